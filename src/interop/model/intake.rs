//! Takes in the news of interop writers, which know of no replica and never resend.
//!
//! Every replica hears each sample, and holds it until it sees an ack. The coordinator submits it
//! at once, and the others if no ack comes. An item bears its writer's GUID and sequence number,
//! so whoever submits it, sinks know its resent copies.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::{Ack, AckOutcome, Guid, News, Unreadable};
use crate::item::limits::MAX_BATCH_BYTES;
use crate::item::{Item, Priority};
use crate::protocol::batch::ENTRY_BYTES;
use crate::protocol::journal::{Heads, MAX_INDEX};
use crate::protocol::message::{Acked, Beacon, Message, Outcome, Submit};

use crate::protocol::record::Record;
use crate::protocol::session::as_interop;
use crate::protocol::story_order::{Place, StoryOrder};
use crate::protocol::time::{Moment, Now, WallTime};

/// How long the first in line leaves an item to the coordinator. Each next waits `STAGGER` more.
const GRACE: Duration = Duration::from_millis(1500);
const STAGGER: Duration = Duration::from_millis(500);
/// A coordinator that missed a writer's start lets those go first that may hold it.
const LATECOMER_WAIT: Duration = Duration::from_secs(3);
/// For this long, a new coordinator reckons that the old one still submits too.
const HANDOVER: Duration = Duration::from_secs(3);
const RESEND: Duration = Duration::from_millis(500);
pub(super) const HOLD: Duration = Duration::from_secs(60);
/// Seconds of the fastest interop writer.
pub(super) const MAX_HELD_BYTES: usize = 32 << 20;
const ITEM_OVERHEAD: usize = 256;
const MAX_WRITERS: usize = 1024;
/// For each writer: acks that overtook their items.
const MAX_EARLY_ACKS: usize = 16_384;
const ROUND_BYTES: usize = 1 << 20;
const ROUND_BATCHES: usize = 256;

#[derive(Debug)]
struct Held {
    id: String,
    record: Vec<u8>,
    at: Moment,
    attempts: u32,
    waits_for: Option<Place>,
}

/// One priority of one writer.
#[derive(Debug, Default)]
struct Lane {
    held: BTreeMap<u64, Held>,
    /// Submitted together. The next round waits until these are settled.
    round: VecDeque<Submit>,
    sent_at: Moment,
    /// The highest number that anyone is known to have submitted.
    highest: u64,
    after: Heads,
    acked_elsewhere_at: Option<Moment>,
}

#[derive(Debug, Default)]
struct Writer {
    lanes: [Lane; 3],
    order: StoryOrder,
    /// The number of the first sample that we heard, and when.
    first: Option<(u64, Moment)>,
    early_acks: BTreeSet<u64>,
    highest_acked: u64,
    heard_at: Moment,
}

#[derive(Debug, Default)]
pub(crate) struct Intake {
    writers: BTreeMap<Guid, Writer>,
    held_bytes: usize,
    coordinates_since: Option<Moment>,
    /// For our own replica.
    pub(crate) submits: Vec<Submit>,
    /// For the writers and the other replicas.
    pub(crate) acks: Vec<Ack>,
}

impl Intake {
    pub(crate) fn is_idle(&self) -> bool {
        self.held_bytes == 0
    }

    pub(crate) fn has_room(&self) -> bool {
        self.held_bytes < MAX_HELD_BYTES
    }

    /// Takes a sample. `stale` is the end of its writer's LIFESPAN.
    pub(crate) fn hear(
        &mut self,
        now: Now,
        guid: Guid,
        number: u64,
        news: Result<News, Unreadable>,
        stale: Option<WallTime>,
    ) {
        let converted = news.and_then(|news| {
            let id = news.id.clone();
            <(Item, _)>::try_from(news).map_err(|invalid| Unreadable {
                id,
                reason: invalid.to_string(),
            })
        });
        let (mut item, options) = match converted {
            Ok(converted) => converted,
            Err(Unreadable { id, reason }) => {
                return self.turn_away(failure(guid, number, &id, AckOutcome::Refused, reason));
            }
        };
        if item.id.is_empty() {
            item.id = format!("urn:revenge:{:032x}:{number}", u128::from_be_bytes(guid));
        }
        let obstacle = if let Err(invalid) = item.validate() {
            Some((AckOutcome::Refused, invalid.to_string()))
        } else if !(1..MAX_INDEX / 4).contains(&number) {
            let reason = "its sequence number is out of range; use a new writer";
            Some((AckOutcome::Refused, reason.to_owned()))
        } else if !self.has_room() || self.writer(now, guid).is_none() {
            let reason = "too much news is waiting; slow down, and send it again";
            Some((AckOutcome::Unknown, reason.to_owned()))
        } else {
            None
        };
        let priority = item.priority;
        match obstacle {
            Some((outcome, why)) => self.turn_away(failure(guid, number, &item.id, outcome, why)),
            None => {
                let mut record = Record::new(item, now.wall).with_options(&options);
                record.stale = stale;
                self.hold(now, guid, number, priority, record);
            }
        }
    }

    /// Every replica refuses, as the coordinator may have just died. That one of the others has no
    /// room says nothing of the item.
    fn turn_away(&mut self, ack: Ack) {
        if self.coordinates_since.is_some() || ack.outcome == AckOutcome::Refused {
            self.acks.push(ack);
        }
    }

    fn writer(&mut self, now: Now, guid: Guid) -> Option<&mut Writer> {
        if self.writers.len() >= MAX_WRITERS && !self.writers.contains_key(&guid) {
            return None;
        }
        let writer = self.writers.entry(guid).or_default();
        writer.heard_at = now.steady;
        Some(writer)
    }

    fn hold(&mut self, now: Now, guid: Guid, number: u64, priority: Priority, record: Record) {
        let Some(writer) = self.writers.get_mut(&guid) else {
            return;
        };
        writer.first.get_or_insert((number, now.steady));
        let lane = priority.lane();
        let is_held = |(lane, number): Place| writer.lanes[lane].held.contains_key(&number);
        if writer.early_acks.remove(&number) || is_held((lane, number)) {
            return;
        }

        let waits_for = writer
            .order
            .follow(record.story(), (lane, number), is_held)
            .filter(|&(_, earlier)| earlier < number);
        let held = Held {
            record: record.encode(),
            id: record.id,
            at: now.steady,
            attempts: 0,
            waits_for,
        };
        self.held_bytes += held.weight();
        writer.lanes[lane].held.insert(number, held);
    }

    /// Takes an ack that another replica published.
    pub(crate) fn overhear(&mut self, now: Now, ack: Ack) {
        if ack.outcome == AckOutcome::Unknown || !ack.after.is_sound() {
            return;
        }
        let Some(writer) = self.writer(now, ack.writer) else {
            return;
        };
        writer.highest_acked = writer.highest_acked.max(ack.number);
        let lane = &mut writer.lanes[ack.priority.lane()];
        if ack.outcome != AckOutcome::Refused && ack.number >= lane.highest {
            (lane.highest, lane.after) = (ack.number, ack.after);
            lane.acked_elsewhere_at = Some(now.steady);
        }
        if let Some(held) = lane.held.remove(&ack.number) {
            self.held_bytes -= held.weight();
        } else if writer.early_acks.insert(ack.number) && writer.early_acks.len() > MAX_EARLY_ACKS {
            writer.early_acks.pop_first();
        }
    }

    /// Takes an answer of our own replica.
    pub(crate) fn handle(&mut self, message: &Message) {
        for (&guid, writer) in &mut self.writers {
            let session = |lane: &Lane| lane.round.front().map(|submit| submit.session);
            match message {
                Message::Acked(acked) => {
                    for lane in writer
                        .lanes
                        .iter_mut()
                        .filter(|lane| session(lane) == Some(acked.session))
                    {
                        self.held_bytes -= lane.land(guid, acked, &mut self.acks);
                    }
                }
                Message::Orphaned(orphan)
                    if writer
                        .lanes
                        .iter()
                        .any(|lane| session(lane) == Some(*orphan)) =>
                {
                    for lane in &mut writer.lanes {
                        lane.after = Heads::default();
                    }
                }
                _ => {}
            }
        }
    }

    /// `beacon` is our own replica's.
    pub(crate) fn advance(&mut self, now: Now, beacon: &Beacon) {
        let coordinates = beacon.serving && beacon.coordinator == beacon.id;
        self.coordinates_since = coordinates.then(|| self.coordinates_since.unwrap_or(now.steady));
        let is_sole_submitter = beacon.members.len() == 1
            || (self.coordinates_since).is_some_and(|since| now.since(since) > HANDOVER);
        let ahead = |&&peer: &&u32| peer > beacon.id && peer != beacon.coordinator;
        let grace = GRACE + STAGGER * beacon.hears.iter().filter(ahead).count() as u32;
        for (&guid, writer) in &mut self.writers {
            let timeout = match coordinates {
                false => grace,
                true if beacon.hears.is_empty() || !writer.missed_start(now) => Duration::ZERO,
                true => LATECOMER_WAIT,
            };
            for priority in Priority::DESCENDING {
                let after = writer
                    .lanes
                    .iter()
                    .flat_map(|lane| lane.after.iter())
                    .collect();
                let oldest = writer
                    .lanes
                    .each_ref()
                    .map(|lane| lane.held.keys().next().copied().unwrap_or(u64::MAX));
                let lane = &mut writer.lanes[priority.lane()];
                while let Some(oldest) = lane.held.first_entry()
                    && now.since(oldest.get().at) > HOLD
                {
                    let (number, held) = oldest.remove_entry();
                    self.held_bytes -= held.weight();
                    let reason = "no majority of the replicas took it in time".to_owned();
                    let ack = failure(guid, number, &held.id, AckOutcome::Unknown, reason);
                    self.acks.push(ack);
                }
                lane.round.retain(|submit| {
                    let mut open = lane.held.range(submit.first..=submit.last());
                    open.next().is_some()
                });
                let is_fresh = beacon.writable && lane.is_due(now, timeout);
                if is_fresh {
                    lane.build_batch(now, guid, priority, is_sole_submitter, oldest);
                }
                if is_fresh || now.since(lane.sent_at) >= RESEND {
                    lane.send(now, &after, &mut self.submits);
                }
            }
        }
        self.writers
            .retain(|_, writer| now.since(writer.heard_at) <= HOLD || !writer.is_idle());
    }
}

impl Held {
    fn weight(&self) -> usize {
        ITEM_OVERHEAD + self.id.len() + self.record.len()
    }
}

impl Writer {
    fn is_idle(&self) -> bool {
        self.lanes.iter().all(|lane| lane.held.is_empty())
    }

    fn missed_start(&self, now: Now) -> bool {
        self.first.is_some_and(|(number, at)| {
            number - 1 > self.highest_acked && now.since(at) < LATECOMER_WAIT
        })
    }
}

impl Lane {
    fn is_due(&self, now: Now, timeout: Duration) -> bool {
        let waited = |since| now.since(since) >= timeout;
        self.round.is_empty()
            && self.held.first_key_value().is_some_and(|(&number, held)| {
                let is_passed_over = number <= self.highest;
                waited(held.at) && (is_passed_over || self.acked_elsewhere_at.is_none_or(waited))
            })
    }

    /// Makes a round of the oldest items. `unsettled` is the lowest number that each priority holds.
    fn build_batch(
        &mut self,
        now: Now,
        writer: Guid,
        priority: Priority,
        is_sole_submitter: bool,
        unsettled: [u64; 3],
    ) {
        let Some((&first, oldest)) = self.held.first_key_value() else {
            return;
        };
        let (mut session, mut end) = (session_of(writer, priority), u64::MAX);
        // A replica's session never goes back, so a number that was passed over needs another.
        if first <= self.highest {
            let salt = hash(
                &[first, oldest.attempts.into()]
                    .map(u64::to_le_bytes)
                    .concat(),
            );
            (session, end) = (session ^ salt, self.highest);
        }
        let mut waiting = self
            .held
            .range_mut(first..=end)
            .take_while(|(_, held)| {
                held.waits_for
                    .is_none_or(|(lane, number)| number < unsettled[lane])
            })
            .peekable();
        let mut bytes = 0;
        while bytes < ROUND_BYTES
            && self.round.len() < ROUND_BATCHES
            && let Some((first, at)) = waiting.peek().map(|(number, held)| (**number, held.at))
        {
            let (mut sizes, mut records) = (Vec::new(), Vec::new());
            while let Some((&number, held)) = waiting.next_if(|(number, held)| {
                let size = records.len() + held.record.len() + (sizes.len() + 1) * ENTRY_BYTES;
                let is_next = **number == first + sizes.len() as u64;
                sizes.is_empty() || (is_next && size <= MAX_BATCH_BYTES)
            }) {
                held.attempts += 1;
                sizes.push(held.record.len() as u32);
                records.extend_from_slice(&held.record);
                self.highest = self.highest.max(number);
            }
            bytes += records.len();
            self.round.push_back(Submit {
                session,
                first,
                settled: 0,
                priority,
                // Other priorities take some of the writer's numbers.
                reliable: false,
                resent: !is_sole_submitter || now.since(at) > RESEND,
                after: Heads::default(),
                sizes,
                records: records.into(),
                plain_writer: as_interop(hash(&writer)),
                seal: None,
                grant: None,
            });
        }
    }

    fn send(&mut self, now: Now, after: &Heads, out: &mut Vec<Submit>) {
        self.sent_at = now.steady;
        let settled = self.round.front().map_or(0, |submit| submit.first - 1);
        out.extend(self.round.iter().map(|submit| Submit {
            settled,
            after: after.clone(),
            ..submit.clone()
        }));
    }

    /// Returns the bytes that this frees. Batches that the replica passed over stay held.
    fn land(&mut self, writer: Guid, acked: &Acked, acks: &mut Vec<Ack>) -> usize {
        let answers = |s: &Submit| s.first == acked.first && s.sizes.len() == acked.outcomes.len();
        let Some(at) = self.round.iter().position(answers) else {
            return 0;
        };
        let priority = self.round[at].priority;
        self.round.drain(..=at);
        self.after = acked.after.clone();
        let mut freed = 0;
        for (number, outcome) in (acked.first..).zip(&acked.outcomes) {
            let Some(held) = self.held.remove(&number) else {
                continue;
            };
            freed += held.weight();
            let (outcome, version, reason) = match outcome {
                Outcome::Stored(version) => (AckOutcome::Stored, *version, String::new()),
                Outcome::Duplicate(version) => (AckOutcome::Duplicate, *version, String::new()),
                Outcome::Refused(reason) => (AckOutcome::Refused, 0, reason.clone()),
            };
            acks.push(Ack {
                writer,
                number,
                id: held.id,
                version,
                priority,
                outcome,
                reason,
                after: acked.after.clone(),
            });
        }
        freed
    }
}

fn failure(writer: Guid, number: u64, id: &str, outcome: AckOutcome, reason: String) -> Ack {
    Ack {
        writer,
        number,
        id: id[..id.floor_char_boundary(crate::item::limits::MAX_ID_BYTES)].replace('\0', ""),
        version: 0,
        priority: Priority::Basic,
        outcome,
        reason,
        after: Heads::default(),
    }
}

fn session_of(writer: Guid, priority: Priority) -> u64 {
    hash(&[&writer[..], &[priority.lane() as u8]].concat())
}

fn hash(bytes: &[u8]) -> u64 {
    crate::protocol::record::short_hash(blake3::hash(bytes))
}
