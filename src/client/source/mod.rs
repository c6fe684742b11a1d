//! Publishing.

mod outbox;
#[cfg(feature = "cli")]
pub(crate) mod saving;

use std::fmt;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};

use self::outbox::{Command, Outbox};
use super::Inner;
use crate::clock;
use crate::error::Error;
use crate::item::{Item, Priority};
use crate::keys::source_key::SourceKey;
use crate::protocol::grant::Grant;
use crate::protocol::machine::Side;
use crate::protocol::message::Outcome;
use crate::protocol::publish_options::PublishOptions;
use crate::protocol::record::{MAX_RECORD_BYTES, Record};
use crate::protocol::source::saved::SavedItem;
use crate::protocol::source::{self, Settled};
use crate::protocol::time::{Moment, Now};
use crate::qos::policy::SourceQos;
use crate::runtime::driver::{Shared, Wiring};
use crate::runtime::site::Site;

/// For each priority. `send` waits while this much is unacked.
const QUEUE_BYTES: usize = 4 << 20;
/// What an item costs beyond its record.
const ITEM_OVERHEAD: usize = 256;

/// A majority of the domain's members has the item on disk.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Ack {
    /// The item's id, which the source made if it had none.
    pub id: String,
    /// Its version. For a best-effort source it is 0 if no replica confirmed the item.
    pub version: u32,
    /// The same had been published before, and is not delivered again.
    pub duplicate: bool,
}

/// Publishes items. Those of one priority reach each sink in the order in which they were sent, and
/// the versions of one story are numbered in that order, whatever their priorities.
///
/// It writes to the nearest of the client's sites that takes writes, and keeps that order when it moves.
///
/// Clones share that order. What was sent is still delivered after the last clone is dropped, for
/// as long as the runtime lives.
#[derive(Clone)]
pub struct Source(Arc<Handle>);

struct Handle {
    shared: Arc<Shared<State>>,
    room: Room,
    sites: Vec<Site>,
    timeout: Duration,
    qos: SourceQos,
    id_prefix: String,
    ids_made: AtomicU64,
}

/// What bounds the items that wait for an ack.
#[derive(Clone)]
enum Room {
    Memory(Arc<[Semaphore; 3]>),
    Outbox(Arc<Outbox>),
}

struct Ticket {
    reply: oneshot::Sender<Settled>,
    lane: usize,
    cost: u32,
}

impl Ticket {
    fn new(id: String, priority: Priority, record: &[u8]) -> (Self, Pending) {
        let (lane, cost) = (priority.lane(), (record.len() + ITEM_OVERHEAD) as u32);
        let (reply, settled) = oneshot::channel();
        (Self { reply, lane, cost }, Pending { id, lane, settled })
    }
}

struct State {
    machine: source::Source<Ticket>,
    room: Room,
    /// The site that was last told of.
    side: Option<Side>,
    deadline_at: Option<Moment>,
    missed_deadlines: u64,
    dropped: bool,
    /// Its outbox is closed, and could note no more acks.
    is_closed: bool,
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.0.qos).finish()
    }
}

impl Source {
    pub(super) fn start(client: &Inner, qos: SourceQos, key: Option<&SourceKey>) -> Self {
        let machine = Self::machine(client, &qos, key);
        Self::drive(client, qos, machine, None)
    }

    fn machine(client: &Inner, qos: &SourceQos, key: Option<&SourceKey>) -> source::Source<Ticket> {
        let (now, rng) = (clock::now(), clock::fresh_rng());
        let mut machine =
            source::Source::new(now, client.sites.len(), qos.clone(), client.timeout, rng);
        machine.set_signer(key.map(|key| key.0.clone()));
        machine.socket_bytes = crate::sys::socket::buffer_bytes();
        machine
    }

    fn drive(
        client: &Inner,
        qos: SourceQos,
        machine: source::Source<Ticket>,
        outbox: Option<Arc<Outbox>>,
    ) -> Self {
        let _runtime = client.runtime.enter();
        let (now, mut rng) = (clock::now(), clock::fresh_rng());
        let memory = || Room::Memory(Arc::new([(); 3].map(|()| Semaphore::new(QUEUE_BYTES))));
        let room = outbox.map_or_else(memory, Room::Outbox);
        let shared = Shared::new(State {
            machine,
            room: room.clone(),
            side: None,
            deadline_at: qos.deadline.map(|period| now.steady + period),
            missed_deadlines: 0,
            dropped: false,
            is_closed: false,
        });
        let wiring = Wiring::to_sites(&client.sites);
        let (driven, sites, policies) = (Arc::clone(&shared), client.sites.clone(), qos.clone());
        let turn = move |state: &mut State, wiring: &mut Wiring, now| {
            if state.is_closed {
                return ControlFlow::Break(());
            }
            let next = wiring.turn(&mut state.machine, now);
            state.settle();
            state.tell_of_move(&sites);
            state.check_deadline(now, &policies);
            match state.dropped && !state.machine.has_unsettled() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(next.min(state.deadline_at.unwrap_or(next))),
            }
        };
        tokio::spawn(async move { driven.drive(wiring, turn).await });
        Self(Arc::new(Handle {
            shared,
            sites: client.sites.clone(),
            timeout: client.timeout,
            room,
            qos,
            id_prefix: format!("urn:revenge:{:016x}:", rng.u64(..)),
            ids_made: AtomicU64::new(0),
        }))
    }

    /// Sends the item and waits for its ack.
    pub async fn publish(&self, item: Item) -> Result<Ack, Error> {
        self.send(item).await?.await
    }

    /// Publishes the next version of a story, even if an earlier version had this very content.
    /// That also lifts a hold. To withdraw a story, publish its id with another `status`.
    pub async fn correct(&self, item: Item) -> Result<Ack, Error> {
        self.publish_with(item, PublishOptions::new().correction())
            .await
    }

    /// Like [`publish`](Self::publish), with a say in how the item joins its story.
    pub async fn publish_with(&self, item: Item, options: PublishOptions) -> Result<Ack, Error> {
        self.send_with(item, options).await?.await
    }

    /// Queues the item, waiting only for room. Await the result for its ack, now or later.
    pub async fn send(&self, item: Item) -> Result<Pending, Error> {
        self.send_with(item, PublishOptions::new()).await
    }

    /// How often the deadline that this source offers has passed without an item.
    pub fn missed_deadlines(&self) -> u64 {
        self.0.shared.lock().missed_deadlines
    }

    /// From now on it publishes for this account. Call it first, and always with the same one.
    pub(crate) fn set_grant(&self, grant: Grant) {
        self.0.shared.lock().machine.grant = Some(grant);
    }

    /// The replica that it writes to.
    pub(crate) fn replica(&self) -> Option<u32> {
        self.0.shared.lock().machine.replica
    }

    /// Its sites, the one in use first, and for how long it tries.
    pub(super) fn sites(&self) -> (Vec<Site>, Duration) {
        let mut sites = self.0.sites.clone();
        sites[..=self.0.shared.lock().machine.side.unwrap_or(0)].rotate_right(1);
        (sites, self.0.timeout)
    }

    /// Like [`send`](Self::send), with a say in how the item joins its story.
    pub async fn send_with(
        &self,
        mut item: Item,
        options: PublishOptions,
    ) -> Result<Pending, Error> {
        let Handle { qos, shared, .. } = &*self.0;
        if item.id.is_empty() {
            let number = self.0.ids_made.fetch_add(1, Ordering::Relaxed) + 1;
            item.id = format!("{}{number}", self.0.id_prefix);
        }
        item.trust = qos.trust.unwrap_or(item.trust);
        item.strip_if_withdrawal();
        if !qos.partitions.is_empty() {
            item.partitions.clone_from(&qos.partitions);
        }
        item.validate()?;
        let (priority, now) = (qos.priority.unwrap_or(item.priority), clock::now());
        let mut record = Record::new(item, now.wall).with_options(&options);
        record.stale = qos.lifespan.map(|lifespan| now.wall.plus(lifespan));
        record.offer_deadline(qos.deadline);
        let (story, bytes) = (record.story(), record.encode());
        if bytes.len() > MAX_RECORD_BYTES {
            return Err(Error::Rejected(format!(
                "its size as it is sent is {}, over the limit of {MAX_RECORD_BYTES}",
                bytes.len()
            )));
        }

        let (ticket, pending) = Ticket::new(record.id, priority, &bytes);
        match &self.0.room {
            Room::Outbox(outbox) => outbox.reserve(ticket.cost.into()).await?,
            Room::Memory(lanes) => {
                if let Ok(permit) = lanes[ticket.lane].acquire_many(ticket.cost).await {
                    permit.forget();
                }
            }
        }
        let now = clock::now();
        let mut state = shared.lock();
        match &self.0.room {
            Room::Outbox(outbox) => outbox.send(Command::Add(SavedItem {
                priority,
                story,
                record: bytes,
                ticket: Some(ticket),
            })),
            Room::Memory(_) => state.machine.publish(now, priority, story, bytes, ticket),
        }
        state.deadline_at = qos.deadline.map(|period| now.steady + period);
        drop(state);
        shared.poke();
        Ok(pending)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.shared.lock().dropped = true;
    }
}

impl State {
    fn settle(&mut self) {
        let mut freed = [0; 3];
        for (ticket, settled) in self.machine.settled.drain(..) {
            freed[ticket.lane] += ticket.cost as usize;
            // The publisher need not wait for the ack.
            ticket.reply.send(settled).ok();
        }
        match &self.room {
            Room::Memory(lanes) => lanes
                .iter()
                .zip(freed)
                .for_each(|(lane, bytes)| lane.add_permits(bytes)),
            Room::Outbox(outbox) => {
                let checkpoints = self.machine.take_checkpoints();
                if !checkpoints.is_empty() {
                    outbox.send(Command::Save(checkpoints));
                }
                if freed != [0; 3] {
                    outbox.release(freed.iter().sum::<usize>() as u64);
                }
            }
        }
    }

    fn tell_of_move(&mut self, sites: &[Site]) {
        let Some(to) = self.machine.side else { return };
        if let Some(from) = self.side.replace(to).filter(|&from| from != to) {
            log::info!("roamed from {} to {}", sites[from].name(), sites[to].name());
        }
    }

    fn check_deadline(&mut self, now: Now, qos: &SourceQos) {
        if let Some((due, period)) = self.deadline_at.zip(qos.deadline)
            && due <= now.steady
        {
            self.missed_deadlines += 1;
            self.deadline_at = Some(now.steady + period);
            let period = humantime::format_duration(period);
            log::warn!("deadline missed: this source offered an item every {period}");
        }
    }
}

/// An item on its way. Awaiting it gives the ack; dropping it does not stop the item.
#[derive(Debug)]
pub struct Pending {
    id: String,
    pub(crate) lane: usize,
    settled: oneshot::Receiver<Settled>,
}

impl Future for Pending {
    type Output = Result<Ack, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let settled = ready!(Pin::new(&mut self.settled).poll(context));
        let id = std::mem::take(&mut self.id);
        let ack = |version, duplicate| {
            Ok(Ack {
                id,
                version,
                duplicate,
            })
        };
        Poll::Ready(match settled {
            Ok(Settled::Answered(Outcome::Stored(version))) => ack(version, false),
            Ok(Settled::Answered(Outcome::Duplicate(version))) => ack(version, true),
            Ok(Settled::Sent) => ack(0, false),
            Ok(Settled::Answered(Outcome::Refused(reason))) => Err(Error::Rejected(reason)),
            Ok(Settled::Unsent(obstacle)) => Err(Error::Unavailable(obstacle.to_string())),
            Ok(Settled::InDoubt(obstacle)) => Err(Error::OutcomeUnknown(obstacle.to_string())),
            Err(_) => Err(Error::OutcomeUnknown(
                "the runtime was shut down".to_owned(),
            )),
        })
    }
}
