//! What a sink has received and its application has not yet taken, and the policies between them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::cursor::Cursor;
use super::event::{Event, Notice, Origin, Receipt, SkipReason};
use super::given::Given;
use super::verdict::{Judge, Verdict};
use crate::item::filter::{Condition, Matcher};
use crate::protocol::batch::{Batch, Entry, Fate};
use crate::protocol::journal::Position;
use crate::protocol::lanes::Turns;
use crate::protocol::recent::Recent;
use crate::sys::budget::{Budget, Hold, Standing};

use crate::item::{Item, Priority, Status};
use crate::protocol::time::{Moment, Now, WallTime};
use crate::qos::policy::SinkQos;

/// For each priority. What does not fit stays with the replica.
const LANE_BYTES: usize = 1 << 20;
const MAX_NOTICES: usize = 64;
/// A sink with a budget pulls no more than this, and only when it has less than half as much.
const BUDGETED_PULL_BYTES: usize = 128 << 10;
/// What it takes from the live stream even when the budget is spent, so that news still flows.
const ALLOWANCE: usize = 4 << 10;
/// When the budget is spent, a queue that has not been read for this long is dropped.
const UNREAD: Duration = Duration::from_millis(250);

#[derive(Debug)]
struct Queued {
    batch: Arc<Batch>,
    /// Items up to the batch's first entry that will never come.
    missed: u64,
    entry: usize,
    offset: usize,
    _hold: Option<Hold<Batch>>,
}

#[derive(Debug, Default)]
struct Lane {
    queue: VecDeque<Queued>,
    bytes: usize,
}

/// The result of looking at the front of one lane.
#[expect(clippy::large_enum_variant, reason = "nearly every step is an item")]
enum Step {
    Emit(Event),
    Again,
    /// The item must wait for its pace.
    Held,
    /// The application cannot take the item now.
    Declined,
}

/// The application did not accept the next item, which stays the next of its priority.
#[derive(Debug)]
pub(crate) struct Declined;

#[derive(Debug)]
pub(crate) struct Inbox {
    qos: SinkQos,
    matcher: Matcher,
    pub(crate) cursor: Cursor,
    lanes: [Lane; 3],
    turns: Turns,
    notices: VecDeque<Notice>,
    /// A run of skipped items, told as one.
    skipped: Option<(SkipReason, u64)>,
    pub(super) given: Given,
    slow_sources: Recent<(), 64>,
    not_before: Moment,
    deadline_at: Option<Moment>,
    pub(super) delivered: u64,
    pub(super) missed_deadlines: u64,
    pub(super) mismatches: u64,
    /// Of the last item that was handed over.
    pub(crate) position: Option<Position>,
    pub(crate) stored_at: WallTime,
    /// Of the last event, if that told of a story.
    pub(crate) origin: Option<Origin>,
    pub(crate) condition: Option<Condition>,
    /// Memory that it shares with other sinks.
    pub(crate) budget: Option<Arc<Budget>>,
    pub(crate) standing: Standing,
    /// With a budget, each pull waits for its turn.
    pub(crate) may_pull: bool,
    /// Since when the queue has waited for the application.
    unread_since: Option<Moment>,
    /// It has dropped its queue, and takes nothing until the application could use it.
    resting: bool,
}

impl Inbox {
    pub(super) fn new(qos: &SinkQos) -> Self {
        Self {
            qos: qos.clone(),
            matcher: Matcher::new(&qos.filter),
            cursor: Cursor::default(),
            lanes: Default::default(),
            turns: Turns::default(),
            notices: VecDeque::new(),
            skipped: None,
            given: Given::default(),
            slow_sources: Recent::default(),
            not_before: Moment::ZERO,
            deadline_at: None,
            delivered: 0,
            missed_deadlines: 0,
            mismatches: 0,
            position: None,
            stored_at: WallTime::EARLIEST,
            origin: None,
            condition: None,
            budget: None,
            standing: Standing::New,
            may_pull: true,
            unread_since: None,
            resting: false,
        }
    }

    pub(super) fn start(&mut self, now: Now, cursor: Cursor) {
        self.cursor = cursor;
        self.restart_deadline(now);
    }

    fn restart_deadline(&mut self, now: Now) {
        self.deadline_at = self.qos.deadline.map(|period| now.steady + period);
    }

    pub(super) fn has_room(&self, lane: usize) -> bool {
        let limit = match self.budget {
            Some(_) => BUDGETED_PULL_BYTES / 2,
            None => LANE_BYTES,
        };
        !self.resting && self.lanes[lane].bytes < limit
    }

    pub(super) fn has_room_for_live(&self, batch: &Batch) -> bool {
        let is_affordable = self.budget.as_ref().is_none_or(|budget| {
            budget.has_room(self.standing) || self.bytes() + batch.weight() <= ALLOWANCE
        });
        let lane = &self.lanes[batch.journal.priority().lane()];
        !self.resting && is_affordable && lane.bytes < LANE_BYTES
    }

    pub(super) fn pull_limit(&self) -> u32 {
        match self.budget {
            Some(_) => BUDGETED_PULL_BYTES as u32,
            None => u32::MAX,
        }
    }

    pub(crate) fn should_shed(&mut self, now: Now) -> bool {
        self.unread_since = (self.bytes() > 0).then(|| self.unread_since.unwrap_or(now.steady));
        let is_spent = |budget: &Arc<Budget>| !budget.has_room(Standing::New);
        self.budget.as_ref().is_some_and(is_spent)
            && self
                .unread_since
                .is_some_and(|since| now.since(since) >= UNREAD)
    }

    /// Drops all that lies beyond the cursor.
    pub(super) fn shed(&mut self) {
        (self.lanes, self.resting) = (Default::default(), true);
    }

    pub(crate) fn bytes(&self) -> usize {
        self.lanes.iter().map(|lane| lane.bytes).sum()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.notices.is_empty() && self.lanes.iter().all(|lane| lane.queue.is_empty())
    }

    /// Queues what the batch holds beyond the index `read`.
    pub(super) fn push(&mut self, batch: &Arc<Batch>, read: u64) {
        let entry = batch.entries.partition_point(|entry| entry.index <= read);
        let gone_through = if batch.lost {
            batch.last
        } else {
            batch.first - 1
        };
        let lane = &mut self.lanes[batch.journal.priority().lane()];
        lane.bytes += batch.weight();
        lane.queue.push_back(Queued {
            batch: Arc::clone(batch),
            missed: gone_through.saturating_sub(read),
            entry,
            offset: batch.entries[..entry].iter().map(|e| e.size as usize).sum(),
            _hold: (self.budget.as_ref()).map(|budget| budget.hold(batch, batch.weight())),
        });
    }

    pub(super) fn tell(&mut self, notice: Notice) {
        if self.notices.len() >= MAX_NOTICES {
            self.notices.pop_front();
        }
        self.notices.push_back(notice);
    }

    /// When `next` may have something, though nothing new arrives.
    pub(crate) fn wake_at(&self) -> Option<Moment> {
        let pace = Some(self.not_before).filter(|_| self.resting || !self.is_empty());
        pace.into_iter().chain(self.deadline_at).min()
    }

    #[cfg(test)]
    pub(crate) fn next(&mut self, now: Now) -> Option<Event> {
        self.next_if(now, &mut |_| true).ok().flatten()
    }

    /// The cursor then covers the event, and nothing that the application has not heard of.
    pub(crate) fn next_if(
        &mut self,
        now: Now,
        accept: &mut impl FnMut(&Item) -> bool,
    ) -> Result<Option<Event>, Declined> {
        if let Some(notice) = self.notices.pop_front() {
            return Ok(Some(Event::Notice(notice)));
        }
        let pacing = self.qos.paced && now.steady < self.not_before;
        if !pacing {
            (self.unread_since, self.resting) = (None, false);
        }
        let mut held = [false; 3];
        loop {
            let waits = |p: Priority| !held[p.lane()] && !self.lanes[p.lane()].queue.is_empty();
            // Between two paced items only withdrawals pass, and they use up no one's turn.
            let priority = match pacing {
                true => Priority::DESCENDING.into_iter().find(|&p| waits(p)),
                false => self.turns.next(waits),
            };
            let Some(priority) = priority else { break };
            loop {
                match self.step(now, priority.lane(), accept) {
                    Step::Emit(event) => return Ok(Some(event)),
                    Step::Declined => return Err(Declined),
                    Step::Again if !self.lanes[priority.lane()].queue.is_empty() => continue,
                    Step::Again => {}
                    Step::Held => held[priority.lane()] = true,
                }
                break;
            }
        }
        Ok(self.take_skipped().or_else(|| self.miss_deadline(now)))
    }

    fn take_skipped(&mut self) -> Option<Event> {
        let (reason, count) = self.skipped.take()?;
        Some(Event::Notice(Notice::Skipped { count, reason }))
    }

    fn miss_deadline(&mut self, now: Now) -> Option<Event> {
        let deadline = self.qos.deadline?;
        let due = self.deadline_at.filter(|&due| due <= now.steady)?;
        let on_schedule = Some(due + deadline).filter(|&next| next > now.steady);
        self.deadline_at = Some(on_schedule.unwrap_or(now.steady + deadline));
        self.missed_deadlines += 1;
        Some(Event::Notice(Notice::DeadlineMissed { deadline }))
    }

    fn step(&mut self, now: Now, lane: usize, accept: &mut impl FnMut(&Item) -> bool) -> Step {
        let Some(front) = self.lanes[lane].queue.front_mut() else {
            return Step::Again;
        };
        let (batch, offset) = (Arc::clone(&front.batch), front.offset);
        if front.missed > 0 {
            if self.skipped.is_some() {
                return self.take_skipped().map_or(Step::Again, Step::Emit);
            }
            let count = std::mem::take(&mut front.missed);
            let through = if batch.lost {
                batch.last
            } else {
                batch.first - 1
            };
            self.cursor.heads.raise(batch.journal, through);
            return Step::Emit(Event::Notice(Notice::Gap { count }));
        }
        let Some(entry) = batch.entries.get(front.entry) else {
            self.lanes[lane].queue.pop_front();
            self.lanes[lane].bytes -= batch.weight();
            self.cursor.heads.raise(batch.journal, batch.last);
            return Step::Again;
        };
        let record = &batch.records[offset..offset + entry.size as usize];
        let judge = Judge {
            cursor: &self.cursor,
            given: &self.given,
            matcher: &self.matcher,
            condition: self.condition.as_ref(),
            takes_embargoed: self.qos.embargoed,
        };
        let step = match (judge.judge(now.wall, &batch, entry, record), self.skipped) {
            (Verdict::Silent, _) => Step::Again,
            (Verdict::Unwanted, _) => {
                self.cursor.note_number(&batch, entry);
                Step::Again
            }
            (Verdict::Skip(reason), run) if run.is_none_or(|(other, _)| other == reason) => {
                self.skipped = Some((reason, run.map_or(1, |(_, count)| count + 1)));
                self.cursor.note_number(&batch, entry);
                Step::Again
            }
            (Verdict::Changed(id, lineage), None) => {
                self.origin = Some(Origin::new(&batch, entry, lineage));
                self.given.outdate(entry.story);
                self.cursor.note_number(&batch, entry);
                Step::Emit(Event::Notice(Notice::Changed {
                    id,
                    version: entry.version,
                }))
            }
            (Verdict::Deliver(item, offered, lineage), None) => {
                let too_soon = item.status == Status::Usable && now.steady < self.not_before;
                if too_soon && self.qos.paced {
                    return Step::Held;
                }
                if !too_soon && !accept(&item) {
                    return Step::Declined;
                }
                self.check_offer(&item, offered);
                self.origin = Some(Origin::new(&batch, entry, lineage));
                Step::Emit(self.hand_over(now, &batch, entry, item, too_soon))
            }
            _ => return self.take_skipped().map_or(Step::Again, Step::Emit),
        };
        self.cursor.heads.raise(batch.journal, entry.index);
        // Another replica may have a copy that it does not yet know to be out of date.
        let is_outdated = matches!(entry.fate, Fate::Withdrawn | Fate::Superseded);
        self.cursor.note_rank(entry, is_outdated);
        if let Some(front) = self.lanes[lane].queue.front_mut() {
            front.entry += 1;
            front.offset += record.len();
        }
        step
    }

    fn hand_over(
        &mut self,
        now: Now,
        batch: &Batch,
        entry: &Entry,
        item: Item,
        too_soon: bool,
    ) -> Event {
        assert!(
            entry.index > self.cursor.heads.get(batch.journal),
            "no position is delivered twice"
        );
        self.cursor.note_number(batch, entry);
        self.given.note(entry);
        self.cursor.note_rank(entry, item.embargoed.is_some());
        let (journal, index) = (batch.journal, entry.index);
        if too_soon {
            let receipt = Receipt(Position { journal, index });
            return Event::Notice(Notice::Dropped {
                id: item.id,
                receipt,
            });
        }
        if let Some(separation) = self
            .qos
            .min_separation
            .filter(|_| item.status == Status::Usable)
        {
            self.not_before = now.steady + separation;
        }

        self.restart_deadline(now);
        self.delivered += 1;
        self.position = Some(Position { journal, index });
        self.stored_at = batch.stored_at;
        Event::Item(item)
    }

    fn check_offer(&mut self, item: &Item, offered: Duration) {
        let Some(requested) = self.qos.deadline.filter(|&requested| offered > requested) else {
            return;
        };
        let key = crc32fast::hash(item.source.as_bytes()).into();
        if self.slow_sources.get(key).is_none() {
            self.slow_sources.touch(key, || ());
            self.mismatches += 1;
            let source = item.source.clone();
            self.tell(Notice::SlowSource {
                source,
                offered,
                requested,
            });
        }
    }
}

#[cfg(test)]
mod tests;
