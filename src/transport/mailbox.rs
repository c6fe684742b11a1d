//! Where a node's messages wait, whichever transport brought them.

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;

use super::queue::Lanes;
use crate::protocol::address::{Address, Channel};
use crate::protocol::machine::Side;
use crate::protocol::message::Message;
use crate::sys::lock;

/// A message as it arrived.
#[derive(Clone, Debug)]
pub(crate) struct Packet {
    /// Set by the mailbox that takes it.
    pub(crate) side: Side,
    pub(crate) from: Address,
    pub(crate) channel: Channel,
    pub(crate) message: Arc<Message>,
}

/// A bounded queue of packets, served by priority. Clones share the queue.
#[derive(Clone)]
pub(crate) struct Mailbox {
    shared: Arc<Shared>,
    side: Side,
}

struct Shared {
    lanes: Mutex<Lanes<Packet>>,
    arrival: Notify,
}

impl Mailbox {
    /// Each of the four lanes may hold `byte_limit`.
    pub(crate) fn new(byte_limit: usize) -> Self {
        let shared = Arc::new(Shared {
            lanes: Mutex::new(Lanes::new(byte_limit)),
            arrival: Notify::new(),
        });
        Self { shared, side: 0 }
    }

    /// The same queue, for the transport of another side to fill.
    pub(crate) fn for_side(&self, side: Side) -> Self {
        let shared = Arc::clone(&self.shared);
        Self { shared, side }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lanes().is_empty()
    }

    /// Never waits: a packet whose lane is full is dropped.
    pub(crate) fn push(&self, packet: Packet) {
        let (priority, weight) = (packet.message.priority(), packet.message.weight());
        self.lanes().push(
            priority,
            weight,
            Packet {
                side: self.side,
                ..packet
            },
        );
        self.shared.arrival.notify_one();
    }

    pub(crate) fn try_recv(&self) -> Option<Packet> {
        self.lanes().pop()
    }

    /// Cancel-safe. Meant for one receiving task.
    pub(crate) async fn recv(&self) -> Packet {
        // A mailbox that is never empty must not keep other tasks off the thread.
        tokio::task::coop::consume_budget().await;
        loop {
            if let Some(packet) = self.try_recv() {
                return packet;
            }
            self.shared.arrival.notified().await;
        }
    }

    fn lanes(&self) -> MutexGuard<'_, Lanes<Packet>> {
        lock(&self.shared.lanes)
    }
}
