//! The nodes that share the connecting end of a link, and their ports.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::dialer::Link;
use super::frame::{EVERY_NODE, Frame, NodeId};
use super::streams::Sender;
use crate::protocol::address::{Address, Channel, ReplicaId};
use crate::protocol::machine::Action;
use crate::protocol::message::{MAX_MEMBERS, Message};
use crate::protocol::reach::{LINK_BEACON_PERIOD, LinkState};
use crate::sys::lock;
use crate::transport;
use crate::transport::mailbox::{Mailbox, Packet};

struct Node {
    mailbox: Mailbox,
    /// It knows the present state of the link.
    informed: bool,
    /// When a relay may next send its beacon.
    next_beacon: Instant,
}

pub(super) struct Nodes {
    nodes: HashMap<NodeId, Node>,
    last_id: NodeId,
    /// Or why there is no connection. Meanwhile nothing is queued: the protocol will repeat it.
    sender: Result<Arc<Sender>, String>,
    /// The latest of each replica, so that a new node need not wait for the next.
    beacons: HashMap<ReplicaId, (Packet, Instant)>,
}

impl Nodes {
    pub(super) fn new(trouble: String) -> Self {
        Self {
            nodes: HashMap::new(),
            last_id: EVERY_NODE,
            sender: Err(trouble),
            beacons: HashMap::new(),
        }
    }

    pub(super) fn connect(&mut self, sender: Arc<Sender>) {
        self.change(Ok(sender));
    }

    pub(super) fn disconnect(&mut self, trouble: String) {
        self.change(Err(trouble));
    }

    fn change(&mut self, sender: Result<Arc<Sender>, String>) {
        self.sender = sender;
        self.beacons.clear();
        for node in self.nodes.values_mut() {
            node.informed = false;
        }
    }

    pub(super) fn deliver(&mut self, frame: Frame) {
        let Some(message) = frame.message else { return };
        let mut packet = Packet {
            side: 0,
            from: Address::replica(frame.replica),
            channel: Channel::Beacons,
            message,
        };
        if let Some(node) = self.nodes.get(&frame.node) {
            packet.channel = Channel::Direct(Address(frame.node.into()));
            node.mailbox.push(packet);
        } else if frame.node == EVERY_NODE {
            for node in self.nodes.values() {
                node.mailbox.push(packet.clone());
            }
            self.forget_old_beacons();
            if self.beacons.len() <= MAX_MEMBERS {
                self.beacons.insert(frame.replica, (packet, Instant::now()));
            }
        }
    }

    fn forget_old_beacons(&mut self) {
        self.beacons
            .retain(|_, (_, at)| at.elapsed() < 2 * LINK_BEACON_PERIOD);
    }

    fn send(&self, frame: Frame) {
        if let Ok(sender) = &self.sender {
            sender.push(frame);
        }
    }
}

/// One node's place on a link. It hears the beacons, and what replicas send to it alone.
pub(crate) struct Port {
    link: Link,
    id: NodeId,
}

impl Port {
    pub(super) fn open(link: Link, mailbox: Mailbox) -> Self {
        let mut nodes = lock(link.nodes());
        nodes.forget_old_beacons();
        for (beacon, _) in nodes.beacons.values() {
            mailbox.push(beacon.clone());
        }
        let mut id = nodes.last_id;
        while id == nodes.last_id || id == EVERY_NODE || nodes.nodes.contains_key(&id) {
            id = id.wrapping_add(1);
        }
        let node = Node {
            mailbox,
            informed: false,
            next_beacon: Instant::now(),
        };
        nodes.last_id = id;
        nodes.nodes.insert(id, node);
        drop(nodes);
        Self { link, id }
    }
}

impl transport::Port for Port {
    fn act(&self, channel: Channel, action: Action) {
        let Action::Send(message) = action else {
            return;
        };
        let mut nodes = lock(self.link.nodes());
        if let Message::RelayBeacon(_) = *message
            && let Some(node) = nodes.nodes.get_mut(&self.id)
        {
            if Instant::now() < node.next_beacon {
                return;
            }
            node.next_beacon = Instant::now() + LINK_BEACON_PERIOD;
        }
        let replica = match channel {
            Channel::Direct(to) => to.as_replica(),
            _ => None,
        };
        nodes.send(Frame::new(self.id, replica.unwrap_or(0), message));
    }

    fn take_link_state(&self) -> Option<LinkState> {
        let mut nodes = lock(self.link.nodes());
        let informed = std::mem::replace(&mut nodes.nodes.get_mut(&self.id)?.informed, true);
        (!informed).then(|| match &nodes.sender {
            Ok(_) => LinkState::Up,
            Err(trouble) => LinkState::Down(trouble.clone()),
        })
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        let mut nodes = lock(self.link.nodes());
        nodes.nodes.remove(&self.id);
        nodes.send(Frame {
            node: self.id,
            replica: 0,
            message: None,
        });
    }
}
