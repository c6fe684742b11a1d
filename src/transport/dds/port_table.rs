//! Which ports of a transport listen to which channels.

use std::collections::{HashMap, HashSet};

use super::topic::Topic;
use crate::protocol::address::Channel;
use crate::transport::mailbox::{Mailbox, Packet};

/// Tells ports apart even if they claim one address.
pub(super) type PortId = u64;

#[derive(Default)]
pub(super) struct PortTable {
    listeners: HashMap<Channel, HashMap<PortId, Mailbox>>,
    /// Topics whose writers are asked for, until the event loop takes note.
    pub(super) to_prepare: HashSet<Topic>,
}

impl PortTable {
    pub(super) fn listen(&mut self, port: PortId, channel: Channel, mailbox: &Mailbox) {
        self.listeners
            .entry(channel)
            .or_default()
            .insert(port, mailbox.clone());
    }

    pub(super) fn ignore(&mut self, port: PortId, channel: Channel) {
        if let Some(ports) = self.listeners.get_mut(&channel) {
            ports.remove(&port);
            if ports.is_empty() {
                self.listeners.remove(&channel);
            }
        }
    }

    pub(super) fn remove(&mut self, port: PortId) {
        self.listeners.retain(|_, ports| {
            ports.remove(&port);
            !ports.is_empty()
        });
    }

    pub(super) fn is_heard(&self, channel: Channel) -> bool {
        self.listeners.contains_key(&channel)
    }

    pub(super) fn topics(&self) -> HashSet<Topic> {
        self.listeners.keys().copied().map(Topic::of).collect()
    }

    /// Hands `packet` to every listener but `sender`, and says whether there was any.
    pub(super) fn deliver(&self, packet: &Packet, sender: Option<PortId>) -> bool {
        let mut delivered = false;
        for (&port, mailbox) in self.listeners.get(&packet.channel).into_iter().flatten() {
            if Some(port) != sender {
                mailbox.push(packet.clone());
                delivered = true;
            }
        }
        delivered
    }
}
