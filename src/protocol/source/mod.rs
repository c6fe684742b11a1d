//! A source: it numbers items, sends them in batches, and keeps them until they are acked.

use std::collections::VecDeque;
use std::time::Duration;

use super::address::{Address, ReplicaId};
use super::batch::ENTRY_BYTES;
use super::contacts::{Contacts, Obstacle};
use super::journal::Heads;
use super::machine::{Effect, Machine, Side};
use super::message::{Acked, Message, Outcome, Submit};
use super::reach::LinkState;
use super::seal::Signer;
use super::story_order::{Place, StoryOrder};
use super::time::{BEACON_PERIOD, Moment, Now};
use crate::item::Priority;
use crate::item::limits::MAX_BATCH_BYTES;
use crate::qos::policy::{Reliability, SourceQos};

/// Unacked bytes in each priority: enough to fill a disk's commit, and little for gold to wait behind.
const WINDOW_BYTES: usize = 1 << 20;
/// Past this many open batches only full ones leave, so items gather while the disks sync.
const EAGER_BATCHES: usize = 4;
/// Unless acks have been this quick. Then it is one slow sync and no overload, and sinks, which get
/// news before it is synced, need not wait for it.
const QUICK_ACK: Duration = Duration::from_millis(5);
const BRIDGING_BATCHES: usize = 128;
const BRIDGING_GAP: Duration = Duration::from_micros(500);
const WINDOW_BATCHES: usize = 256;
/// A replica that is heard but acks nothing for this long is left.
const STALL: Duration = Duration::from_secs(1);
/// On a thin link, one large item takes this long to cross.
const LINK_STALL: Duration = Duration::from_secs(30);
/// Each move makes resent copies, so if moves do not help, that time doubles, this often.
const STALL_DOUBLINGS: u32 = 3;
/// A retry repeats about this much. The whole window would bury a replica that is only slow.
const RETRY_BYTES: usize = 64 << 10;

/// How publishing one item ended.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Settled {
    Answered(Outcome),
    /// A best-effort item left, and no answer came.
    Sent,
    /// It never left.
    Unsent(Obstacle),
    /// It left, and may or may not be stored.
    InDoubt(Obstacle),
}

#[derive(Debug)]
struct Queued<T> {
    record: Vec<u8>,
    ticket: T,
    at: Moment,
    waits_for: Option<Place>,
}

#[derive(Debug)]
struct Flight<T> {
    submit: Submit,
    tickets: Vec<T>,
    batched_at: Moment,
    /// Its ack, if that came before the ack of an earlier batch.
    ack: Option<Acked>,
}

/// One priority of the source, which is a session of its own.
#[derive(Debug)]
struct Lane<T> {
    session: u64,
    settled: u64,
    after: Heads,
    queue: VecDeque<Queued<T>>,
    queued_bytes: usize,
    /// How many items have been queued, and how many of them settled. They settle in order.
    taken: u64,
    done: u64,
    flights: VecDeque<Flight<T>>,
    flying_bytes: usize,
    /// When an ack last came, or waiting for one began.
    moved_at: Moment,
    sent_at: Moment,
    retries: u32,
    /// How many batches in a row have had a slow ack.
    slow_acks: usize,
}

impl<T> Lane<T> {
    fn new(session: u64) -> Self {
        Self {
            session,
            settled: 0,
            after: Heads::default(),
            queue: VecDeque::new(),
            queued_bytes: 0,
            taken: 0,
            done: 0,
            flights: VecDeque::new(),
            flying_bytes: 0,
            moved_at: Moment::ZERO,
            sent_at: Moment::ZERO,
            retries: 0,
            slow_acks: 0,
        }
    }

    fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.flights.is_empty()
    }

    fn complete_batch(&mut self) -> Option<Flight<T>> {
        let flight = self.flights.pop_front()?;
        self.flying_bytes -= flight.submit.weight();
        self.settled = flight.submit.last();
        self.done += flight.tickets.len() as u64;
        Some(flight)
    }

    fn message(
        &self,
        now: Now,
        flight: &Flight<T>,
        after: &Heads,
        signer: Option<&Signer>,
    ) -> Message {
        let mut submit = Submit {
            session: self.session,
            settled: self.settled,
            after: after.clone(),
            ..flight.submit.clone()
        };
        submit.seal = signer.map(|signer| Box::new(signer.seal(&submit, now.wall)));
        Message::Submit(submit)
    }

    /// From when a batch may leave that is not full.
    fn eager_from(&self) -> Option<Moment> {
        let latest = self.flights.back().map_or(Moment::ZERO, |f| f.batched_at);
        match self.flights.len() {
            ..EAGER_BATCHES => Some(Moment::ZERO),
            ..BRIDGING_BATCHES if self.slow_acks < BRIDGING_BATCHES => Some(latest + BRIDGING_GAP),
            _ => None,
        }
    }

    /// `None` if the send window is full, or a partial batch should wait for more items.
    fn build_batch(
        &mut self,
        now: Now,
        priority: Priority,
        qos: &SourceQos,
        done: [u64; 3],
    ) -> Option<Flight<T>> {
        let may_go = |item: &Queued<T>| {
            item.waits_for
                .is_none_or(|(lane, number)| number <= done[lane])
        };
        let limit = qos.batch_bytes.unwrap_or(MAX_BATCH_BYTES);
        let largest = qos.batch_item_bytes.unwrap_or(usize::MAX);
        let oldest = self.queue.front().filter(|item| may_go(item))?;
        let alone = oldest.record.len() > largest;
        let full = alone || self.queued_bytes >= limit;
        let waited = now.since(oldest.at) >= qos.batch_wait.unwrap_or_default();
        let room = self.flying_bytes < WINDOW_BYTES && self.flights.len() < WINDOW_BATCHES;
        let is_eager = self.eager_from().is_some_and(|from| from <= now.steady);
        if !(room && (full || (waited && is_eager))) {
            return None;
        }
        let mut records = Vec::with_capacity(self.queued_bytes.min(limit));
        let (mut sizes, mut tickets) = (Vec::new(), Vec::new());
        while let Some(next) = self.queue.pop_front_if(|next| {
            let size = records.len() + next.record.len() + (sizes.len() + 1) * ENTRY_BYTES;
            sizes.is_empty()
                || (!alone && may_go(next) && next.record.len() <= largest && size <= limit)
        }) {
            self.queued_bytes -= next.record.len() + ENTRY_BYTES;
            records.extend_from_slice(&next.record);
            sizes.push(next.record.len() as u32);
            tickets.push(next.ticket);
        }
        let submit = Submit {
            session: 0,
            first: self
                .flights
                .back()
                .map_or(self.settled, |f| f.submit.last())
                + 1,
            settled: 0,
            priority,
            reliable: qos.reliability == Reliability::Reliable,
            resent: false,
            after: Heads::default(),
            sizes,
            records: records.into(),
            plain_writer: 0,
            seal: None,
        };
        Some(Flight {
            submit,
            tickets,
            batched_at: now.steady,
            ack: None,
        })
    }
}

/// `T` is whatever the driver needs to tell an item's publisher how it ended.
#[derive(Debug)]
pub(crate) struct Source<T> {
    qos: SourceQos,
    /// How long it tries without progress.
    timeout: Duration,
    contacts: Contacts,
    pub(crate) replica: Option<ReplicaId>,
    attached_at: Moment,
    /// Replicas that it left for a stall since the last ack.
    stalls: u32,
    advanced_at: Moment,
    lanes: [Lane<T>; 3],
    order: StoryOrder,
    rng: fastrand::Rng,
    signer: Option<Signer>,
    pub(crate) settled: Vec<(T, Settled)>,
}

impl<T> Source<T> {
    pub(crate) fn new(now: Now, qos: SourceQos, timeout: Duration, mut rng: fastrand::Rng) -> Self {
        Self {
            qos,
            timeout,
            contacts: Contacts::new(now, 0),
            replica: None,
            attached_at: now.steady,
            stalls: 0,
            advanced_at: now.steady,
            lanes: std::array::from_fn(|_| Lane::new(rng.u64(..))),
            order: StoryOrder::default(),
            rng,
            signer: None,
            settled: Vec::new(),
        }
    }

    /// Call it before publishing: a session belongs to one key.
    pub(crate) fn set_signer(&mut self, signer: Option<Signer>) {
        self.signer = signer;
    }

    /// The driver bounds what is queued.
    pub(crate) fn publish(
        &mut self,
        now: Now,
        priority: Priority,
        story: u64,
        record: Vec<u8>,
        ticket: T,
    ) {
        let (place, done) = (
            (priority.lane(), self.lanes[priority.lane()].taken + 1),
            self.done(),
        );
        let waits_for = self
            .order
            .follow(story, place, |(lane, number)| number > done[lane]);
        let lane = &mut self.lanes[priority.lane()];
        lane.taken += 1;
        if lane.is_idle() {
            lane.moved_at = now.steady;
        }
        lane.queued_bytes += record.len() + ENTRY_BYTES;
        let at = now.steady;
        lane.queue.push_back(Queued {
            record,
            ticket,
            at,
            waits_for,
        });
    }

    fn done(&self) -> [u64; 3] {
        self.lanes.each_ref().map(|lane| lane.done)
    }

    /// All that was acked, in any priority. A replica that lacked some could misjudge a later version.
    fn after(&self) -> Heads {
        self.lanes
            .iter()
            .flat_map(|lane| lane.after.iter())
            .collect()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.lanes.iter().all(Lane::is_idle)
    }

    fn is_reliable(&self) -> bool {
        self.qos.reliability == Reliability::Reliable
    }

    fn take_ack(&mut self, now: Now, ack: &Acked) {
        let reliable = self.is_reliable();
        let Some(lane) = self.lanes.iter_mut().find(|l| l.session == ack.session) else {
            return;
        };
        let answers = |flight: &Flight<T>| {
            flight.submit.first == ack.first && flight.tickets.len() == ack.outcomes.len()
        };
        let Some(at) = lane.flights.iter().position(answers) else {
            return;
        };
        lane.flights[at].ack = Some(ack.clone());
        self.stalls = 0;
        let mut passed_over = if reliable { 0 } else { at };
        while (passed_over > 0 || lane.flights.front().is_some_and(|f| f.ack.is_some()))
            && let Some(flight) = lane.complete_batch()
        {
            passed_over = passed_over.saturating_sub(1);
            (lane.moved_at, lane.sent_at, lane.retries) = (now.steady, now.steady, 0);
            lane.slow_acks = match now.since(flight.batched_at) < QUICK_ACK {
                true => 0,
                false => lane.slow_acks.saturating_add(1),
            };
            let tickets = flight.tickets.into_iter();
            let Some(ack) = flight.ack else {
                self.settled.extend(tickets.map(|t| (t, Settled::Sent)));
                continue;
            };
            if reliable {
                lane.after = ack.after;
            }
            let outcomes = ack.outcomes.into_iter().map(Settled::Answered);
            self.settled.extend(tickets.zip(outcomes));
        }
    }

    fn choose_replica(&mut self, now: Now) {
        let waiting = self.lanes.iter().filter(|lane| !lane.flights.is_empty());
        let moved_at = waiting
            .map(|lane| lane.moved_at.max(self.attached_at))
            .max();
        if let Some((replica, moved_at)) = self.replica.zip(moved_at)
            && now.since(moved_at)
                > self
                    .contacts
                    .live_replicas
                    .reach()
                    .pick(STALL * (1 << self.stalls), LINK_STALL)
        {
            self.stalls = (self.stalls + 1).min(STALL_DOUBLINGS);
            self.contacts.distrust(now, replica);
        }
        // With nothing in flight a move is free.
        let chosen = self.contacts.writer(now, moved_at.and(self.replica));
        if chosen == self.replica {
            return;
        }
        (self.replica, self.attached_at) = (chosen, now.steady);
        for index in 0..self.lanes.len() {
            if !self.is_reliable() {
                self.abandon(index, &Settled::Sent);
            }
            let lane = &mut self.lanes[index];
            for flight in &mut lane.flights {
                (flight.submit.resent, flight.ack) = (true, None);
            }
            lane.retries = 0;
            self.resend(now, index, usize::MAX);
        }
    }

    /// Gives up on the lane's open batches. What follows cannot be ordered after them.
    fn abandon(&mut self, index: usize, how: &Settled) {
        let lane = &mut self.lanes[index];
        while let Some(flight) = lane.complete_batch() {
            let tickets = flight.tickets.into_iter();
            self.settled.extend(tickets.map(|t| (t, how.clone())));
        }
        lane.session = self.rng.u64(..);
    }

    fn resend(&mut self, now: Now, index: usize, mut budget: usize) {
        let after = self.after();
        let lane = &mut self.lanes[index];
        lane.sent_at = now.steady;
        if let Some(replica) = self.replica {
            for flight in lane.flights.iter().filter(|flight| flight.ack.is_none()) {
                let message = lane.message(now, flight, &after, self.signer.as_ref());
                self.contacts.out.ask(replica, message);
                match budget.checked_sub(flight.submit.weight()) {
                    Some(rest) => budget = rest,
                    None => break,
                }
            }
        }
    }

    fn advance_lane(&mut self, now: Now, priority: Priority) {
        let (index, reliable) = (priority.lane(), self.is_reliable());
        let lane = &mut self.lanes[index];
        // Items that only wait for more items are not waiting for a replica.
        if lane.flights.is_empty() && self.replica.is_some() {
            lane.moved_at = now.steady;
        }
        if !lane.is_idle() && now.since(lane.moved_at) >= self.timeout {
            let obstacle = self.contacts.obstacle(now);
            let unsent = lane
                .queue
                .drain(..)
                .map(|queued| queued.ticket)
                .collect::<Vec<_>>();
            lane.queued_bytes = 0;
            lane.done += unsent.len() as u64;
            self.abandon(index, &Settled::InDoubt(obstacle.clone()));
            let how = Settled::Unsent(obstacle);
            return self
                .settled
                .extend(unsent.into_iter().map(|t| (t, how.clone())));
        }
        let Some(replica) = self.replica else { return };
        let retry = self.contacts.live_replicas.reach().retry();
        if !lane.flights.is_empty() && now.since(lane.sent_at) >= retry * (1 + lane.retries.min(2))
        {
            lane.retries += 1;
            if reliable {
                self.resend(now, index, RETRY_BYTES);
            } else {
                lane.moved_at = now.steady;
                while let Some(flight) = lane.complete_batch() {
                    let tickets = flight.tickets.into_iter();
                    self.settled.extend(tickets.map(|t| (t, Settled::Sent)));
                }
            }
        }
        if self.lanes[index].queue.is_empty() {
            return;
        }
        let (after, done) = (self.after(), self.done());
        let lane = &mut self.lanes[index];
        while let Some(flight) = lane.build_batch(now, priority, &self.qos, done) {
            if lane.flights.is_empty() {
                lane.sent_at = now.steady;
            }
            let message = lane.message(now, &flight, &after, self.signer.as_ref());
            self.contacts.out.ask(replica, message);
            lane.flying_bytes += flight.submit.weight();
            lane.flights.push_back(flight);
        }
    }
}

impl<T> Machine for Source<T> {
    fn handle(&mut self, now: Now, _: Side, from: Address, message: &Message) {
        self.contacts.handle(now, from, message);
        // An ack from a replica that we have left would mix two orders of the same items.
        if from.as_replica().is_none() || from.as_replica() != self.replica {
            return;
        }
        match message {
            Message::Acked(ack) => self.take_ack(now, ack),
            Message::Orphaned(session) => {
                if let Some(index) = self.lanes.iter().position(|l| l.session == *session) {
                    self.lanes[index].session = self.rng.u64(..);
                    for lane in &mut self.lanes {
                        lane.after = Heads::default();
                    }
                    for flight in &mut self.lanes[index].flights {
                        flight.ack = None;
                    }
                    self.resend(now, index, usize::MAX);
                }
            }
            _ => {}
        }
    }

    fn hear_link(&mut self, _: Side, state: LinkState) {
        self.contacts.live_replicas.hear_link(state);
    }

    fn advance(&mut self, now: Now) -> Moment {
        // Time that we slept through does not count against the replicas.
        if now.since(std::mem::replace(&mut self.advanced_at, now.steady)) > STALL {
            for lane in &mut self.lanes {
                lane.moved_at = lane.moved_at.max(now.steady);
            }
        }
        let pause = if self.is_idle() {
            BEACON_PERIOD
        } else {
            BEACON_PERIOD / 4
        };
        let mut next = self.contacts.advance(now, now.steady + pause);
        self.choose_replica(now);
        for priority in Priority::DESCENDING {
            self.advance_lane(now, priority);
            let (lane, wait) = (&self.lanes[priority.lane()], self.qos.batch_wait);
            let waited_at = lane.queue.front().map(|q| q.at + wait.unwrap_or_default());
            let due = waited_at.zip(lane.eager_from()).map(|(a, b)| a.max(b));
            next = next.min(due.filter(|&due| due > now.steady).unwrap_or(next));
        }
        next
    }

    fn take_effects(&mut self) -> Vec<Effect> {
        self.contacts.out.take()
    }
}

#[cfg(test)]
mod tests;
