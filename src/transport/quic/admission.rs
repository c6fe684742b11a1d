//! How much of a listener each peer may use. A peer is the name in a credential.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::lock;
use super::rate_limiter::RateLimiter;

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
pub(super) struct Account {
    pub(super) bytes_in: RateLimiter,
    pub(super) bytes_out: RateLimiter,
    pub(super) messages_in: RateLimiter,
}

pub(super) struct Admission {
    limits: Limits,
    /// They outlive connections, so that connecting again clears no debt. There is one for each
    /// name that the authority has signed and that has connected.
    accounts: Mutex<HashMap<String, Arc<Account>>>,
}

impl Admission {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            limits,
            accounts: Mutex::default(),
        }
    }

    pub(super) fn admit(&self, name: &str) -> Result<Arc<Account>, String> {
        let connections = |account: &Arc<Account>| Arc::strong_count(account) - 1;
        let (limits, mut accounts) = (self.limits, lock(&self.accounts));
        if accounts.values().map(connections).sum::<usize>() >= limits.connections {
            return Err(format!(
                "the relay is at its limit, --max-connections {}",
                limits.connections
            ));
        }
        let account = accounts.entry(name.to_owned()).or_insert_with(|| {
            Arc::new(Account {
                bytes_in: RateLimiter::new(limits.peer_bytes),
                bytes_out: RateLimiter::new(limits.peer_bytes),
                messages_in: RateLimiter::new(limits.peer_messages),
            })
        });
        if connections(account) >= limits.peer_connections {
            return Err(format!(
                "{name} is at the relay's limit, --peer-connections {}",
                limits.peer_connections
            ));
        }
        Ok(Arc::clone(account))
    }
}
