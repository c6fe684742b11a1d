//! The edge: a second participant, which answers each program with endpoints that suit its QoS.
//!
//! It speaks RTPS itself. rustdds has no PARTITION or XCDR2, holds samples whatever their size, and
//! acknowledges what it has no room for. rustdds still finds the programs, so the edge needs no
//! multicast, and our own sources and sinks never see it.

mod contact;
mod mirror;
pub(crate) mod outlet;
mod participant;
mod peer;
mod program;
pub(crate) mod rtps;
mod socket;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, watch};

use self::participant::Participant;
pub(crate) use self::participant::Reach;
use self::rtps::history::Entry;
use self::rtps::incoming::Received;
use self::socket::EdgeSocket;
use super::model::Guid;
use super::topic::{Found, Lead, Topic};
use crate::clock;
use crate::protocol::address::{ReplicaId, partition_name};
use crate::sys::lock;
use crate::transport::dds::DdsTransport;
use crate::transport::dds::interface::{self, Interface};

const MAX_DATAGRAM_BYTES: usize = 65_536;
/// Datagrams that are read before any is answered.
const BURST: usize = 128;
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// Clones share one participant.
#[derive(Clone)]
pub(crate) struct Edge(Arc<Shared>);

struct Shared {
    participant: Mutex<Participant>,
    socket: EdgeSocket,
    interfaces: Vec<Interface>,
    /// There is something to send.
    poked: Notify,
    /// Samples may have come, or room for more.
    turned: Notify,
}

impl Edge {
    pub(crate) fn open(dds: &DdsTransport, replica: ReplicaId) -> io::Result<Self> {
        // The first two bytes are a vendor's id, and we have none.
        let mut prefix = [0; 12];
        clock::fresh_rng().fill(&mut prefix[2..]);
        let participant = Participant::new(prefix, dds.domain(), partition_name(replica));
        Ok(Self(Arc::new(Shared {
            participant: Mutex::new(participant),
            socket: EdgeSocket::bind(dds.interfaces())?,
            interfaces: dds.interfaces().to_vec(),
            poked: Notify::new(),
            turned: Notify::new(),
        })))
    }

    /// How another replica's edge finds this one.
    pub(crate) fn lead(&self) -> Lead {
        self.lock().lead()
    }

    /// Names all the participants to talk to.
    pub(crate) fn follow(&self, mut leads: Vec<Lead>) -> io::Result<()> {
        let attachments = interface::resolve(&self.0.interfaces).map_err(io::Error::other)?;
        let addresses = self.0.socket.attach(&attachments)?;
        for lead in &mut leads {
            socket::rank(&mut lead.addresses, &attachments);
        }
        leads.retain(|lead| !lead.addresses.is_empty());
        self.change(|participant| {
            participant.set_addresses(addresses);
            participant.follow(clock::now(), leads);
        });
        Ok(())
    }

    /// Moves the datagrams, and keeps `found` up to date.
    pub(crate) async fn run(self, found: watch::Sender<Found>) -> Infallible {
        let (socket, mut buffer) = (&self.0.socket, vec![0; MAX_DATAGRAM_BYTES]);
        loop {
            let pause = {
                let (mut participant, now) = (self.lock(), clock::now());
                for _ in 0..BURST {
                    let Some((size, from)) = socket.receive(&mut buffer) else {
                        break;
                    };
                    participant.handle(now, from, &buffer[..size]);
                }
                let pause = participant.poll(now);
                socket.send(participant.out.take());
                if let Some(news) = participant
                    .news(now)
                    .filter(|news| *news != *found.borrow())
                {
                    found.send_replace(news);
                }
                pause
            };
            self.0.turned.notify_waiters();
            tokio::task::yield_now().await;
            tokio::select! {
                () = socket.readable() => {}
                () = self.0.poked.notified() => {}
                () = tokio::time::sleep(pause.min(LONGEST_PAUSE)) => {}
            }
        }
    }

    /// One at a time for each topic.
    pub(super) fn reader(&self, topic: Topic) -> Reader {
        self.change(|participant| participant.set_reading(clock::now(), topic, true));
        Reader {
            edge: self.clone(),
            topic,
        }
    }

    /// One at a time for each topic.
    pub(super) fn writer(&self, topic: Topic) -> Writer {
        self.change(|participant| participant.set_writing(clock::now(), topic, true));
        Writer {
            edge: self.clone(),
            topic,
        }
    }

    fn lock(&self) -> MutexGuard<'_, Participant> {
        lock(&self.0.participant)
    }

    fn change(&self, change: impl FnOnce(&mut Participant)) {
        change(&mut self.lock());
        self.0.poked.notify_one();
    }

    /// Cancel-safe.
    async fn until<T>(&self, mut test: impl FnMut(&mut Participant) -> Option<T>) -> T {
        tokio::task::coop::consume_budget().await;
        loop {
            let turned = self.0.turned.notified();
            if let Some(value) = test(&mut self.lock()) {
                return value;
            }
            turned.await;
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let participant = self
            .participant
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        participant.leave(clock::now());
        self.socket.send(participant.out.take());
    }
}

pub(super) struct Reader {
    edge: Edge,
    pub(super) topic: Topic,
}

impl Reader {
    /// Cancel-safe.
    pub(super) async fn recv(&self) -> Received {
        let take = |participant: &mut Participant| {
            std::iter::from_fn(|| participant.take(self.topic)).find(|sample| !sample.is_farewell)
        };
        self.edge.until(take).await
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.edge
            .change(|participant| participant.set_reading(clock::now(), self.topic, false));
    }
}

pub(super) struct Writer {
    edge: Edge,
    topic: Topic,
}

impl Writer {
    /// Waits while a reader that is still taking samples lies too far behind.
    pub(super) async fn write(&self, entry: Entry) {
        self.edge
            .until(|participant| (!participant.outlet(self.topic).is_full()).then_some(()))
            .await;
        self.edge
            .change(|participant| participant.outlet(self.topic).history.push(entry));
    }

    /// The number of the next sample.
    pub(super) fn end(&self) -> u64 {
        self.edge.lock().outlet(self.topic).history.end()
    }

    pub(super) fn reach(&self) -> Reach {
        self.edge.lock().reach(self.topic)
    }

    pub(super) fn restart(&self, history: Vec<Entry>, served: &[Guid]) {
        self.edge
            .change(|participant| participant.restart(clock::now(), self.topic, history, served));
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.edge
            .change(|participant| participant.set_writing(clock::now(), self.topic, false));
    }
}
