//! A source: it numbers items, sends them in batches, and keeps them until they are acked.

mod kept;
mod lane;
mod records;
pub(crate) mod saved;
mod sites;

use std::collections::VecDeque;
use std::time::Duration;

use self::kept::Kept;
use self::lane::{Flight, Lane, Queued};
use self::saved::{Checkpoint, SavedItem};
use self::sites::Behind;
use super::address::{Address, ReplicaId};
use super::contacts::{Contacts, Obstacle};
use super::grant::Grant;
use super::journal::Heads;
use super::machine::{Effect, Machine, Side};
use super::message::{Acked, Message, Outcome};
use super::reach::LinkState;
use super::roaming::Roaming;
use super::seal::Signer;
use super::story_order::StoryOrder;
use super::time::{BEACON_PERIOD, Moment, Now};
use crate::item::Priority;
use crate::qos::policy::{Reliability, SourceQos};

/// A replica that is heard but acks nothing for this long is left.
const STALL: Duration = Duration::from_secs(1);
/// On a thin link, one large item takes this long to cross.
const LINK_STALL: Duration = Duration::from_secs(30);
/// Each move makes resent copies, so if moves do not help, that time doubles, this often.
const STALL_DOUBLINGS: u32 = 3;
/// A retry repeats about this much. The whole window would bury a replica that is only slow.
const RETRY_BYTES: usize = 64 << 10;
/// A large item takes longer to cross and to sync, and costs more to repeat.
const BYTES_PER_RETRY: usize = 384 << 10;
/// Unacked bytes in each priority: enough to fill a disk's commit.
const WINDOW_BYTES: usize = 1 << 20;
/// Gold waits behind what is in the sockets and in the commit, so for a while after each gold item
/// the other priorities keep less there.
const YIELDING_WINDOW_BYTES: usize = 384 << 10;
const YIELD: Duration = Duration::from_secs(1);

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

/// `T` is whatever the driver needs to tell an item's publisher how it ended.
#[derive(Debug)]
pub(crate) struct Source<T> {
    qos: SourceQos,
    /// How long it tries without progress.
    pub(crate) timeout: Duration,
    /// About what a replica's socket holds. In a domain, a priority's window is no wider.
    pub(crate) socket_bytes: usize,
    sites: Vec<Contacts>,
    roaming: Roaming,
    /// The site in use, or the last one that was.
    pub(crate) side: Option<Side>,
    behind: Option<Behind>,
    pub(crate) replica: Option<ReplicaId>,
    attached_at: Moment,
    /// Replicas that it left for a stall since the last ack.
    stalls: u32,
    advanced_at: Moment,
    yield_until: Moment,
    lanes: [Lane<T>; 3],
    order: StoryOrder,
    rng: fastrand::Rng,
    signer: Option<Signer>,
    /// Its account is set before publishing, and stays.
    pub(crate) grant: Option<Grant>,
    pub(crate) settled: Vec<(T, Settled)>,
    /// `None` without an outbox.
    checkpoints: Option<Vec<Checkpoint>>,
    /// For each checkpoint that is not yet on disk, if it has unstored items: their lane and place.
    unsaved: VecDeque<Option<(usize, u64)>>,
}

impl<T> Source<T> {
    /// The sides are the `sites`, nearest first. There is at least one.
    pub(crate) fn new(
        now: Now,
        sites: usize,
        qos: SourceQos,
        timeout: Duration,
        mut rng: fastrand::Rng,
    ) -> Self {
        let lane =
            |priority| Lane::new(priority, rng.u64(..), Kept::new(sites, 0, Heads::default()));
        Self {
            qos,
            timeout,
            socket_bytes: usize::MAX,
            sites: (0..sites).map(|side| Contacts::new(now, side)).collect(),
            roaming: Roaming::new(now, sites),
            side: None,
            behind: None,
            replica: None,
            attached_at: now.steady,
            stalls: 0,
            advanced_at: now.steady,
            yield_until: Moment::ZERO,
            lanes: [Priority::Basic, Priority::Silver, Priority::Gold].map(lane),
            order: StoryOrder::default(),
            rng,
            signer: None,
            grant: None,
            settled: Vec::new(),
            checkpoints: None,
            unsaved: VecDeque::new(),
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
        let ticket = Some(ticket);
        self.enqueue(
            now,
            SavedItem {
                priority,
                story,
                record,
                ticket,
            },
        );
    }

    fn enqueue(&mut self, now: Now, item: SavedItem<T>) {
        if item.priority == Priority::Gold {
            self.yield_until = now.steady + YIELD;
        }
        let (index, finished) = (item.priority.lane(), self.before_unsaved(Lane::finished));
        let waits_for = self.order.follow(
            item.story,
            (index, self.lanes[index].taken + 1),
            |(lane, place)| place > finished[lane],
        );
        self.lanes[index].enqueue(Queued {
            record: item.record,
            ticket: item.ticket,
            at: now.steady,
            waits_for,
        });
    }

    /// All that the site has acked, in any priority. A replica that lacked some could misjudge a later version.
    fn after(&self, side: Side) -> Heads {
        self.lanes
            .iter()
            .flat_map(|lane| lane.kept.after(side).iter())
            .collect()
    }

    pub(crate) fn has_unsettled(&self) -> bool {
        self.lanes.iter().any(Lane::has_unsettled)
    }

    /// Not even an acked item is on its way, to a site that lacks it.
    pub(crate) fn is_idle(&self) -> bool {
        self.lanes
            .iter()
            .all(|lane| !lane.has_unsent() && lane.flights.is_empty())
    }

    fn is_reliable(&self) -> bool {
        self.qos.reliability == Reliability::Reliable
    }

    fn take_ack(&mut self, now: Now, side: Side, ack: &Acked) {
        let reliable = self.is_reliable();
        let Some(index) = self.lanes.iter().position(|l| l.session == ack.session) else {
            return;
        };
        let answers = |flight: &Flight<T>| {
            flight.submit.first == ack.first && flight.submit.sizes.len() == ack.outcomes.len()
        };
        let Some(at) = self.lanes[index].flights.iter().position(answers) else {
            return;
        };
        self.lanes[index].flights[at].ack = Some(ack.clone());
        self.stalls = 0;
        let mut passed_over = if reliable { 0 } else { at };
        while let lane = &mut self.lanes[index]
            && (passed_over > 0 || lane.flights.front().is_some_and(|f| f.ack.is_some()))
            && let Some(mut flight) = lane.complete_batch()
        {
            passed_over = passed_over.saturating_sub(1);
            lane.note_ack(now, &flight);
            let tickets = std::mem::take(&mut flight.tickets).into_iter();
            let Some(ack) = flight.ack.take() else {
                self.settled.extend(tickets.map(|t| (t, Settled::Sent)));
                continue;
            };
            if reliable {
                // The publisher was told the first answer, so that one stands.
                let outcomes = &ack.outcomes[..tickets.len()];
                if self.sites.len() > 1 {
                    records::empty_unstored(&mut flight.submit, outcomes);
                }
                let (last, place) = (flight.submit.last(), flight.place);
                flight.after.clone_from(&ack.after);
                lane.kept.acked(side, flight);
                self.checkpoint((index, place), last, &ack.after, outcomes);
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
        if let Some(((side, replica), moved_at)) = self.side.zip(self.replica).zip(moved_at)
            && let site = &mut self.sites[side]
            && now.since(moved_at)
                > site
                    .live_replicas
                    .reach()
                    .pick(STALL * (1 << self.stalls), LINK_STALL)
        {
            self.stalls = (self.stalls + 1).min(STALL_DOUBLINGS);
            site.distrust(now, replica);
        }
        if let Some((side, replica)) = self.side.zip(self.replica).filter(|_| moved_at.is_some()) {
            self.sites[side].watch(now, replica);
        }
        let side = self.choose_side(now);
        // With nothing in flight a move is free.
        let chosen = side.and_then(|side| self.sites[side].writer(now, moved_at.and(self.replica)));
        if chosen == self.replica {
            return;
        }
        (self.replica, self.attached_at) = (chosen, now.steady);
        self.drop_best_effort_batches();
        for index in 0..self.lanes.len() {
            let lane = &mut self.lanes[index];
            for flight in &mut lane.flights {
                (flight.submit.resent, flight.ack) = (true, None);
            }
            lane.retries = 0;
            self.resend(now, index, usize::MAX);
        }
    }

    fn drop_best_effort_batches(&mut self) {
        if !self.is_reliable() {
            (0..self.lanes.len()).for_each(|index| self.abandon(index, &Settled::Sent));
        }
    }

    fn abandon(&mut self, index: usize, how: &Settled) {
        let tickets = self.lanes[index].abandon(self.rng.u64(..));
        self.settled.extend(tickets.map(|t| (t, how.clone())));
    }

    /// The site will not come to hold what the lane's items should follow.
    fn renew_session(&mut self, index: usize, side: Side) {
        let lane = &mut self.lanes[index];
        lane.renew(self.rng.u64(..));
        lane.kept.stop_waiting(side);
        let last = lane.kept.released;
        self.checkpoint((index, 0), last, &Heads::default(), &[]);
    }

    fn resend(&mut self, now: Now, index: usize, mut budget: usize) {
        self.lanes[index].sent_at = now.steady;
        let Some((side, replica)) = self.side.zip(self.replica) else {
            return;
        };
        let (after, lane) = (self.after(side), &self.lanes[index]);
        for flight in lane.flights.iter().filter(|flight| flight.ack.is_none()) {
            let message = lane.message(
                now,
                flight,
                &after,
                (self.signer.as_ref(), self.grant.as_ref()),
            );
            self.sites[side].out.ask(replica, message);
            match budget.checked_sub(flight.submit.weight()) {
                Some(rest) => budget = rest,
                None => break,
            }
        }
    }

    fn give_up(&mut self, now: Now, index: usize) {
        let (obstacle, lane) = (self.obstacle(now), &mut self.lanes[index]);
        let unsent: Vec<_> = lane.take_queued().collect();
        if lane.has_unsettled() {
            self.abandon(index, &Settled::InDoubt(obstacle.clone()));
        }
        let how = Settled::Unsent(obstacle);
        self.settled
            .extend(unsent.into_iter().map(|t| (t, how.clone())));
        self.stop_waiting_for_relay(now);
    }

    fn advance_lane(&mut self, now: Now, index: usize) {
        let (reliable, has_outbox) = (self.is_reliable(), self.has_outbox());
        let lane = &mut self.lanes[index];
        // Items that only wait for more items are not waiting for a replica.
        if lane.flights.is_empty() && self.replica.is_some() {
            lane.moved_at = now.steady;
        }
        if lane.has_unsettled() && now.since(lane.moved_at) >= self.timeout && !has_outbox {
            return self.give_up(now, index);
        }
        let Some((side, replica)) = self.side.zip(self.replica) else {
            return;
        };
        let reach = self.sites[side].live_replicas.reach();
        let oldest = lane
            .flights
            .front()
            .map_or(0, |flight| flight.submit.weight());
        let retry = reach.retry() * reach.pick(1 + (oldest / BYTES_PER_RETRY) as u32, 1);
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
        if !self.lanes[index].has_unsent() {
            return;
        }
        let (after, done) = (self.after(side), self.before_unsaved(Lane::done));
        let yields = index != Priority::Gold.lane() && now.steady < self.yield_until;
        let window = if yields {
            YIELDING_WINDOW_BYTES
        } else {
            WINDOW_BYTES
        };
        let window = reach.pick(window.min(self.socket_bytes), window);
        let lane = &mut self.lanes[index];
        while lane.open_batch(now, &self.qos, done, window)
            && let Some(flight) = lane.flights.back()
        {
            let message = lane.message(
                now,
                flight,
                &after,
                (self.signer.as_ref(), self.grant.as_ref()),
            );
            self.sites[side].out.ask(replica, message);
        }
    }
}

impl<T> Machine for Source<T> {
    fn handle(&mut self, now: Now, side: Side, from: Address, message: &Message) {
        self.sites[side].handle(now, from, message);
        // An ack from a replica that we have left would mix two orders of the same items.
        let is_ours = self.side == Some(side) && self.replica.map(Address::replica) == Some(from);
        match message {
            Message::Beacon(_) => self.hear_beacon(now, side),
            Message::Acked(ack) if is_ours => self.take_ack(now, side, ack),
            Message::Orphaned(session) if is_ours => {
                if let Some(index) = self.lanes.iter().position(|l| l.session == *session) {
                    self.renew_session(index, side);
                    for lane in &mut self.lanes {
                        lane.kept.stop_waiting(side);
                    }
                }
            }
            _ => {}
        }
    }

    fn hear_link(&mut self, side: Side, state: LinkState) {
        self.sites[side].live_replicas.hear_link(state);
        // What was crossing is lost, so it is sent again at once.
        self.replica.take_if(|_| self.side == Some(side));
    }

    fn advance(&mut self, now: Now) -> Moment {
        // Time that we slept through does not count against the replicas.
        if now.since(std::mem::replace(&mut self.advanced_at, now.steady)) > STALL {
            for lane in &mut self.lanes {
                lane.moved_at = lane.moved_at.max(now.steady);
            }
        }
        let mut next = now.steady + BEACON_PERIOD / if self.is_idle() { 1 } else { 4 };
        for site in &mut self.sites {
            next = site.advance(now, next);
        }
        if self.has_outbox() && self.has_unsettled() {
            self.stop_waiting_for_relay(now);
        }
        self.choose_replica(now);
        for priority in Priority::DESCENDING {
            self.advance_lane(now, priority.lane());
            let (lane, wait) = (&self.lanes[priority.lane()], self.qos.batch_wait);
            let waited_at = lane.queue.front().map(|q| q.at + wait.unwrap_or_default());
            let due = waited_at.zip(lane.eager_from()).map(|(a, b)| a.max(b));
            next = next.min(due.filter(|&due| due > now.steady).unwrap_or(next));
        }
        next
    }

    fn take_effects(&mut self) -> Vec<Effect> {
        self.sites
            .iter_mut()
            .flat_map(|site| site.out.take())
            .collect()
    }
}

#[cfg(test)]
mod tests;
