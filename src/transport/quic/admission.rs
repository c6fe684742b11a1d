//! How much of a listener each peer may use. A peer is the name in a credential.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::sys::lock;
use crate::sys::rate_limiter::RateLimiter;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) connections: usize,
    pub(crate) peer_connections: usize,
    /// In a second, each way.
    pub(crate) peer_bytes: u64,
    /// In a second, from the peer.
    pub(crate) peer_messages: u64,
}

/// Each connection of a peer holds one reference to this.
pub(super) struct Allowance {
    pub(super) bytes_in: RateLimiter,
    pub(super) bytes_out: RateLimiter,
    pub(super) messages_in: RateLimiter,
}

pub(super) struct Admission {
    limits: Limits,
    /// They outlive connections, so that connecting again clears no debt. There is one for each
    /// name that the authority has signed and that has connected.
    allowances: Mutex<HashMap<String, Arc<Allowance>>>,
}

impl Admission {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            limits,
            allowances: Mutex::default(),
        }
    }

    /// `own_limit` is that of the peer's account.
    pub(super) fn admit(
        &self,
        name: &str,
        own_limit: Option<u32>,
    ) -> Result<Arc<Allowance>, String> {
        let connections = |allowance: &Arc<Allowance>| Arc::strong_count(allowance) - 1;
        let (limits, mut allowances) = (self.limits, lock(&self.allowances));
        if allowances.values().map(connections).sum::<usize>() >= limits.connections {
            return Err(format!(
                "the relay is at its limit, --max-connections {}",
                limits.connections
            ));
        }
        let allowance = allowances.entry(name.to_owned()).or_insert_with(|| {
            Arc::new(Allowance {
                bytes_in: RateLimiter::new(limits.peer_bytes),
                bytes_out: RateLimiter::new(limits.peer_bytes),
                messages_in: RateLimiter::new(limits.peer_messages),
            })
        });
        if connections(allowance) >= limits.peer_connections {
            return Err(format!(
                "{name} is at the relay's limit, --peer-connections {}",
                limits.peer_connections
            ));
        }
        if let Some(limit) = own_limit.filter(|&limit| connections(allowance) >= limit as usize) {
            return Err(format!(
                "{name} is at its account's limit of {limit} connections"
            ));
        }
        Ok(Arc::clone(allowance))
    }
}
