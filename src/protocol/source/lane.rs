//! One priority of a source, which is a session of its own: its queue and its batches.

use std::collections::VecDeque;
use std::time::Duration;

use super::kept::Kept;
use super::records;
use crate::item::Priority;
use crate::item::limits::MAX_BATCH_BYTES;
use crate::protocol::batch::ENTRY_BYTES;
use crate::protocol::grant::Grant;
use crate::protocol::journal::Heads;
use crate::protocol::machine::Side;
use crate::protocol::message::{Acked, Message, Submit};
use crate::protocol::seal::Signer;
use crate::protocol::story_order::Place;
use crate::protocol::time::{Moment, Now};
use crate::qos::policy::{Reliability, SourceQos};

/// Past this many open batches only full ones leave, so items gather while the disks sync.
pub(super) const EAGER_BATCHES: usize = 4;
/// Unless acks have been this quick. Then it is one slow sync and no overload, and sinks, which get
/// news before it is synced, need not wait for it.
const QUICK_ACK: Duration = Duration::from_millis(5);
pub(super) const BRIDGING_BATCHES: usize = 128;
const BRIDGING_GAP: Duration = Duration::from_micros(500);
const WINDOW_BATCHES: usize = 256;

#[derive(Debug)]
pub(super) struct Queued<T> {
    pub(super) record: Vec<u8>,
    /// `None` if an earlier run had its ack.
    pub(super) ticket: Option<T>,
    pub(super) at: Moment,
    pub(super) waits_for: Option<Place>,
}

#[derive(Debug)]
pub(super) struct Flight<T> {
    pub(super) submit: Submit,
    /// Empty once some site has acked it.
    pub(super) tickets: Vec<T>,
    pub(super) batched_at: Moment,
    /// How many items were queued before it, and how many of each priority it waits for.
    pub(super) place: u64,
    waits_for: [u64; 3],
    /// Its ack, if that came before the ack of an earlier batch.
    pub(super) ack: Option<Acked>,
    /// That of its latest ack.
    pub(super) after: Heads,
}

/// Oldest first, an item is in `kept`, `flights`, `resends` or `queue`.
#[derive(Debug)]
pub(super) struct Lane<T> {
    priority: Priority,
    pub(super) session: u64,
    pub(super) kept: Kept<T>,
    pub(super) flights: VecDeque<Flight<T>>,
    flying_bytes: usize,
    /// Batches that another site was sent, and this one not yet.
    resends: VecDeque<Flight<T>>,
    pub(super) queue: VecDeque<Queued<T>>,
    queued_bytes: usize,
    /// How many items have been queued, and the last number that one was given.
    pub(super) taken: u64,
    numbered: u64,
    /// An earlier run may have sent the numbers up to this one.
    pub(super) resumed: u64,
    /// When an ack last came, or waiting for one began.
    pub(super) moved_at: Moment,
    pub(super) sent_at: Moment,
    pub(super) retries: u32,
    /// How many batches in a row have had a slow ack.
    slow_acks: usize,
}

impl<T> Lane<T> {
    pub(super) fn new(priority: Priority, session: u64, kept: Kept<T>) -> Self {
        Self {
            priority,
            session,
            flights: VecDeque::new(),
            flying_bytes: 0,
            resends: VecDeque::new(),
            queue: VecDeque::new(),
            queued_bytes: 0,
            taken: kept.released,
            numbered: kept.released,
            resumed: 0,
            kept,
            moved_at: Moment::ZERO,
            sent_at: Moment::ZERO,
            retries: 0,
            slow_acks: 0,
        }
    }

    pub(super) fn has_unsent(&self) -> bool {
        !self.queue.is_empty() || !self.resends.is_empty()
    }

    /// A publisher waits for one of its items.
    pub(super) fn has_unsettled(&self) -> bool {
        let newest = self.resends.back().or(self.flights.back());
        !self.queue.is_empty() || newest.is_some_and(|batch| !batch.tickets.is_empty())
    }

    /// How many items the site in use needs no more. They settle in order.
    pub(super) fn done(&self) -> u64 {
        let oldest = self.flights.front().or(self.resends.front());
        oldest.map_or(self.taken - self.queue.len() as u64, |batch| batch.place)
    }

    /// How many items no site needs any more.
    pub(super) fn finished(&self) -> u64 {
        self.kept.oldest().map_or(self.done(), |batch| batch.place)
    }

    pub(super) fn enqueue(&mut self, item: Queued<T>) {
        if !self.has_unsettled() {
            self.moved_at = item.at;
        }
        self.taken += 1;
        self.queued_bytes += item.record.len() + ENTRY_BYTES;
        self.queue.push_back(item);
    }

    pub(super) fn take_queued(&mut self) -> impl Iterator<Item = T> {
        self.queued_bytes = 0;
        self.queue.drain(..).filter_map(|item| item.ticket)
    }

    pub(super) fn complete_batch(&mut self) -> Option<Flight<T>> {
        let flight = self.flights.pop_front()?;
        self.flying_bytes -= flight.submit.weight();
        Some(flight)
    }

    pub(super) fn note_ack(&mut self, now: Now, flight: &Flight<T>) {
        (self.moved_at, self.sent_at, self.retries) = (now.steady, now.steady, 0);
        self.slow_acks = match now.since(flight.batched_at) < QUICK_ACK {
            true => 0,
            false => self.slow_acks.saturating_add(1),
        };
    }

    /// Calls back every open batch. Those that some site has acked are kept, and the rest returned.
    fn recall(&mut self) -> VecDeque<Flight<T>> {
        let mut open = std::mem::take(&mut self.flights);
        open.append(&mut self.resends);
        self.flying_bytes = 0;
        while let Some(acked) = open.pop_front_if(|batch| batch.tickets.is_empty()) {
            self.kept.push(acked);
        }
        open
    }

    /// Goes back to the first batch that the site lacks.
    pub(super) fn rewind(&mut self, side: Side, holds: impl Fn(&Heads) -> bool) {
        let mut unacked = self.recall();
        self.kept.observe(side, false, holds);
        self.resends = self.kept.take_lacked(side);
        self.resends.append(&mut unacked);
    }

    /// The unacked batches go on in another session. Under it, the acked ones would be repeats.
    pub(super) fn renew(&mut self, session: u64) {
        self.resends = self.recall();
        self.kept.release_all();
        self.session = session;
    }

    /// Gives up on the unacked batches. What follows cannot be ordered after them.
    pub(super) fn abandon(&mut self, session: u64) -> impl Iterator<Item = T> {
        self.renew(session);
        self.resends.drain(..).flat_map(|batch| batch.tickets)
    }

    /// `flight` is one of `flights`.
    pub(super) fn message(
        &self,
        now: Now,
        flight: &Flight<T>,
        after: &Heads,
        (signer, grant): (Option<&Signer>, Option<&Grant>),
    ) -> Message {
        let mut submit = Submit {
            session: self.session,
            settled: self.flights[0].submit.first - 1,
            after: after.clone(),
            grant: grant.cloned().map(Box::new),
            ..flight.submit.clone()
        };
        submit.seal = signer.map(|signer| Box::new(signer.seal(&submit, now.wall)));
        Message::Submit(submit)
    }

    /// From when a batch may leave that is not full.
    pub(super) fn eager_from(&self) -> Option<Moment> {
        let latest = self.flights.back().map_or(Moment::ZERO, |f| f.batched_at);
        match self.flights.len() {
            ..EAGER_BATCHES => Some(Moment::ZERO),
            ..BRIDGING_BATCHES if self.slow_acks < BRIDGING_BATCHES => Some(latest + BRIDGING_GAP),
            _ => None,
        }
    }

    /// Adds the next batch to `flights`, if the send window has room and one is ready.
    pub(super) fn open_batch(
        &mut self,
        now: Now,
        qos: &SourceQos,
        done: [u64; 3],
        window: usize,
    ) -> bool {
        if self.flying_bytes >= window || self.flights.len() >= WINDOW_BATCHES {
            return false;
        }
        let next = if self.resends.is_empty() {
            self.ready_items(now, qos, done)
                .map(|count| self.cut_batch(now, qos, count))
        } else {
            let may_go =
                |batch: &mut Flight<T>| (0..3).all(|lane| batch.waits_for[lane] <= done[lane]);
            self.resends.pop_front_if(may_go).map(|mut batch| {
                (batch.submit.resent, batch.ack) = (true, None);
                if batch.tickets.is_empty() {
                    records::force(&mut batch.submit);
                }
                batch
            })
        };
        let Some(flight) = next else { return false };
        if self.flights.is_empty() {
            self.sent_at = now.steady;
        }
        self.flying_bytes += flight.submit.weight();
        self.flights.push_back(flight);
        true
    }

    /// How many items make the next batch. `None` if a partial batch should wait for more.
    fn ready_items(&self, now: Now, qos: &SourceQos, done: [u64; 3]) -> Option<usize> {
        let may_go = |item: &Queued<T>| {
            item.waits_for
                .is_none_or(|(lane, number)| number <= done[lane])
        };
        let limit = qos.batch_bytes.unwrap_or(MAX_BATCH_BYTES);
        let largest = qos.batch_item_bytes.unwrap_or(usize::MAX);
        let oldest = self.queue.front().filter(|item| may_go(item))?;
        if oldest.record.len() > largest {
            return Some(1);
        }
        let waited = now.since(oldest.at) >= qos.batch_wait.unwrap_or_default();
        let is_eager = self.eager_from().is_some_and(|from| from <= now.steady);
        let mut size = 0;
        let fits = |item: &&Queued<T>| {
            size += item.record.len() + ENTRY_BYTES;
            may_go(item) && item.record.len() <= largest && size <= limit
        };
        (self.queued_bytes >= limit || (waited && is_eager))
            .then(|| self.queue.iter().take_while(fits).count().max(1))
    }

    /// Numbers the oldest `count` items of the queue.
    pub(super) fn cut_batch(&mut self, now: Now, qos: &SourceQos, count: usize) -> Flight<T> {
        let (first, place) = (self.numbered + 1, self.taken - self.queue.len() as u64);
        let bytes = self
            .queue
            .range(..count)
            .map(|item| item.record.len())
            .sum();
        let (mut records, mut sizes) = (Vec::with_capacity(bytes), Vec::with_capacity(count));
        let (mut tickets, mut waits_for) = (Vec::with_capacity(count), [0; 3]);
        for item in self.queue.drain(..count) {
            records.extend_from_slice(&item.record);
            sizes.push(item.record.len() as u32);
            tickets.extend(item.ticket);
            if let Some((lane, number)) = item.waits_for {
                waits_for[lane] = number.max(waits_for[lane]);
            }
        }
        self.queued_bytes -= bytes + count * ENTRY_BYTES;
        self.numbered += count as u64;
        let submit = Submit {
            session: 0,
            first,
            settled: 0,
            priority: self.priority,
            reliable: qos.reliability == Reliability::Reliable,
            resent: first <= self.resumed,
            after: Heads::default(),
            sizes,
            records: records.into(),
            plain_writer: 0,
            seal: None,
            grant: None,
        };
        Flight {
            submit,
            tickets,
            batched_at: now.steady,
            place,
            waits_for,
            ack: None,
            after: Heads::default(),
        }
    }
}
