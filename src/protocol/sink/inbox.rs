//! What a sink has received and its application has not yet taken, and the policies between them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::cursor::Cursor;
use super::event::{Event, Notice, Receipt, SkipReason};
use crate::news::filter::Matcher;
use crate::protocol::batch::{Batch, Entry, Fate};
use crate::protocol::journal::Position;
use crate::protocol::lanes::Turns;
use crate::protocol::recent::Recent;
use crate::protocol::record::has_expired;
use crate::protocol::time::{Moment, Now};
use crate::{Item, Priority, SinkQos, Status};

/// For each priority. What does not fit stays with the replica.
const LANE_BYTES: usize = 1 << 20;
const MAX_NOTICES: usize = 64;

#[derive(Debug)]
struct Queued {
    batch: Arc<Batch>,
    /// Items up to the batch's first entry that will never come.
    missed: u64,
    entry: usize,
    offset: usize,
}

#[derive(Debug, Default)]
struct Lane {
    queue: VecDeque<Queued>,
    bytes: usize,
}

#[expect(clippy::large_enum_variant, reason = "nearly every entry is delivered")]
enum Verdict {
    /// Unwanted, or had before.
    Silent,
    Skip(SkipReason),
    Deliver(Item, Duration),
}

/// The result of looking at the front of one lane.
#[expect(clippy::large_enum_variant, reason = "nearly every step is an item")]
enum Step {
    Emit(Event),
    Again,
    /// The item must wait for its pace.
    Held,
}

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
    /// Two sources may hand the same news to two replicas at once.
    contents: Recent<(), 512>,
    slow_sources: Recent<(), 64>,
    not_before: Moment,
    deadline_at: Option<Moment>,
    pub(super) delivered: u64,
    pub(super) missed_deadlines: u64,
    pub(super) mismatches: u64,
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
            contents: Recent::default(),
            slow_sources: Recent::default(),
            not_before: Moment::ZERO,
            deadline_at: None,
            delivered: 0,
            missed_deadlines: 0,
            mismatches: 0,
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
        self.lanes[lane].bytes < LANE_BYTES
    }

    #[cfg(test)]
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
        let pace = Some(self.not_before).filter(|_| !self.is_empty());
        pace.into_iter().chain(self.deadline_at).min()
    }

    /// The cursor then covers the event, and nothing that the application has not heard of.
    pub(crate) fn next(&mut self, now: Now) -> Option<Event> {
        if let Some(notice) = self.notices.pop_front() {
            return Some(Event::Notice(notice));
        }
        let pacing = self.qos.paced && now.steady < self.not_before;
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
                match self.step(now, priority.lane()) {
                    Step::Emit(event) => return Some(event),
                    Step::Again if !self.lanes[priority.lane()].queue.is_empty() => continue,
                    Step::Again => {}
                    Step::Held => held[priority.lane()] = true,
                }
                break;
            }
        }
        self.take_skipped().or_else(|| self.miss_deadline(now))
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

    fn step(&mut self, now: Now, lane: usize) -> Step {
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
        let step = match (self.judge(now, &batch, entry, record), self.skipped) {
            (Verdict::Silent, _) => Step::Again,
            (Verdict::Skip(reason), run) if run.is_none_or(|(other, _)| other == reason) => {
                self.skipped = Some((reason, run.map_or(1, |(_, count)| count + 1)));
                self.cursor.note_number(&batch, entry);
                Step::Again
            }
            (Verdict::Deliver(item, offered), None) => {
                let too_soon = item.status == Status::Usable && now.steady < self.not_before;
                if too_soon && self.qos.paced {
                    return Step::Held;
                }
                self.check_offer(&item, offered);
                Step::Emit(self.hand_over(now, &batch, entry, item, too_soon))
            }
            _ => return self.take_skipped().map_or(Step::Again, Step::Emit),
        };
        self.cursor.heads.raise(batch.journal, entry.index);
        if let Some(front) = self.lanes[lane].queue.front_mut() {
            front.entry += 1;
            front.offset += record.len();
        }
        step
    }

    fn judge(&self, now: Now, batch: &Batch, entry: &Entry, record: &[u8]) -> Verdict {
        if self.cursor.has_twin_of(batch, entry) || self.contents.get(content_key(entry)).is_some()
        {
            return Verdict::Silent;
        }
        let (item, deadline_ms) = match (entry.fate, batch.open(entry, record)) {
            (Fate::Whole, Some(opened)) => opened,
            (Fate::Whole, None) => return Verdict::Skip(SkipReason::Unreadable),
            (Fate::Withdrawn, _) => return Verdict::Skip(SkipReason::Withdrawn),
            (Fate::Superseded, _) => return Verdict::Skip(SkipReason::Superseded),
            (Fate::Expired, _) => return Verdict::Skip(SkipReason::Expired),
        };
        if !self.matcher.passes(&item) {
            return Verdict::Silent;
        }
        match self.cursor.outranked_by(entry) {
            Some(rank) if rank % 2 == 1 => Verdict::Skip(SkipReason::Withdrawn),
            Some(_) => Verdict::Skip(SkipReason::Superseded),
            None if has_expired(&item, now.wall) => Verdict::Skip(SkipReason::Expired),
            None => Verdict::Deliver(item, Duration::from_millis(deadline_ms)),
        }
    }

    fn hand_over(
        &mut self,
        now: Now,
        batch: &Batch,
        entry: &Entry,
        item: Item,
        too_soon: bool,
    ) -> Event {
        self.cursor.note_number(batch, entry);
        self.contents.touch(content_key(entry), || ());
        if too_soon {
            let (journal, index) = (batch.journal, entry.index);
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
        self.cursor.note_rank(entry);
        self.restart_deadline(now);
        self.delivered += 1;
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

fn content_key(entry: &Entry) -> u64 {
    entry.story ^ entry.digest.wrapping_add(entry.version.into())
}
