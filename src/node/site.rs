//! A place where replicas can be reached, and a node's connection to it.

use std::sync::Arc;

use crate::dds::{self, Hub};
use crate::mailbox::Mailbox;
use crate::protocol::address::Channel;
use crate::protocol::machine::Action;

/// Each costs a DDS participant.
const MAX_SITES: usize = 16;

/// One node's end of a transport. It never blocks.
pub(crate) trait Port: Send + Sync {
    fn act(&self, channel: Channel, action: Action);
}

impl Port for dds::Port {
    fn act(&self, channel: Channel, action: Action) {
        match action {
            Action::Send(message) => self.send(channel, message),
            Action::Listen => self.listen(channel),
            Action::Ignore => self.ignore(channel),
            Action::Prepare => self.prepare(channel),
        }
    }
}

#[derive(Clone)]
pub(crate) enum Site {
    Domain(Hub),
}

impl Site {
    /// Says what is wrong with a list of domains for one node, if anything is.
    pub(crate) fn check_domains(domains: &[u16]) -> Result<(), String> {
        if domains.len() > MAX_SITES {
            return Err(format!(
                "{} domains are over the limit of {MAX_SITES}",
                domains.len()
            ));
        }
        match (0..domains.len()).find(|&at| domains[..at].contains(&domains[at])) {
            Some(at) => Err(format!("domain {} is named twice", domains[at])),
            None => Ok(()),
        }
    }

    pub(crate) fn name(&self) -> String {
        match self {
            Self::Domain(hub) => format!("domain {}", hub.domain()),
        }
    }

    pub(crate) fn port(&self, mailbox: Mailbox) -> Arc<dyn Port> {
        match self {
            Self::Domain(hub) => Arc::new(hub.port(mailbox)),
        }
    }

    /// Sends what is queued, and leaves.
    pub(crate) async fn close(&self) {
        match self {
            Self::Domain(hub) => hub.close().await,
        }
    }
}
