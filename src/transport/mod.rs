//! Carries the protocol's messages: over DDS within a network, and over QUIC between networks.

pub(crate) mod dds;
pub(crate) mod mailbox;
pub(crate) mod queue;
pub(crate) mod quic;

use crate::protocol::address::Channel;
use crate::protocol::machine::Action;
use crate::protocol::reach::LinkState;

/// One node's end of a transport. It never blocks.
pub(crate) trait Port: Send + Sync {
    fn act(&self, channel: Channel, action: Action);

    /// The state of a link, if it has changed since the last call or this is the first.
    fn take_link_state(&self) -> Option<LinkState> {
        None
    }
}
