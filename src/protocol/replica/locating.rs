//! Finds the cursor at which a new sink starts.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::author::CLOCK_TOLERANCE;
use super::log::Log;
use super::selection::is_under_embargo;
use super::storage::{Corruption, RowHeader};
use crate::item::Status;
use crate::item::filter::Matcher;
use crate::protocol::batch::Fate;
use crate::protocol::journal::{Heads, JournalId, Position};
use crate::protocol::message::{Locate, Located};
use crate::protocol::record::has_expired;
use crate::protocol::time::{Now, WallTime};

/// One step reads about this much, so that a long search holds up no write.
const STEP_BYTES: usize = 256 << 10;
/// Resent copies lie close together, so this many recent items are enough to count each pair once.
const RESENT_MEMORY: usize = 65_536;

/// Walks back from the heads, newest first.
#[derive(Debug)]
pub(super) struct Locating {
    started: WallTime,
    matcher: Matcher,
    wanted: u32,
    found: u64,
    cursor: Heads,
    /// For each journal with rows left, the time of its newest.
    frontier: BTreeSet<(WallTime, JournalId)>,
    counted: HashSet<(u64, u64)>,
    /// From where each journal has skipped back, over rows that lack the filter's topics.
    skipped_from: BTreeMap<JournalId, u64>,
}

impl Locating {
    pub(super) fn new(now: Now, log: &Log, locate: &Locate) -> Result<Self, Corruption> {
        let mut locating = Self {
            started: now.wall,
            matcher: Matcher::new(&locate.filter),
            wanted: locate.last,
            found: 0,
            cursor: log.floors.clone(),
            frontier: BTreeSet::new(),
            counted: HashSet::new(),
            skipped_from: BTreeMap::new(),
        };
        if locate.last == 0 && locate.since == WallTime::LATEST {
            locating.cursor.clone_from(&log.heads);
            return Ok(locating);
        }
        for mut head in log.heads.beyond(&log.floors) {
            if locate.last == 0 {
                head.index = last_before(log, head, locate.since)?;
            }
            locating.move_to(log, head)?;
        }
        Ok(locating)
    }

    fn move_to(&mut self, log: &Log, position: Position) -> Result<(), Corruption> {
        self.cursor.remove(position.journal);
        self.cursor.raise(position.journal, position.index);
        if self.wanted > 0 && !log.floors.holds(position) {
            let header = log.find(position)?;
            // A time yet to come is from a clock that was ahead.
            let newest = match header.stored_at > self.started.plus(CLOCK_TOLERANCE) {
                true => self.started.minus(log.clock.age_of(header.kept_at)),
                false => header.stored_at,
            };
            self.frontier.insert((newest, position.journal));
        }
        Ok(())
    }

    /// Returns whether the row that holds `index`, and maybe earlier ones, need not be read.
    fn skip_back(&mut self, log: &Log, header: &RowHeader, index: u64) -> Result<bool, Corruption> {
        let (journal, own_row) = (header.journal, header.offset.row);
        let row = match self.matcher.topics() {
            Some(topics) => log.storage.last_row_with(topics, own_row)?,
            None => own_row,
        };
        if row == own_row {
            self.skipped_from.remove(&journal);
            return Ok(false);
        }
        self.skipped_from.entry(journal).or_insert(index);
        let index = last_where(log, header.end(), log.floors.get(journal), |other| {
            other.offset.row <= row
        })?;
        self.move_to(log, Position { journal, index })
            .map(|()| true)
    }

    /// The sink starts at `time`, so no journal need go back further.
    fn undo_skips(&mut self, log: &Log, time: WallTime) -> Result<(), Corruption> {
        for (&journal, &index) in &self.skipped_from {
            if !log.floors.holds(Position { journal, index }) {
                self.cursor.raise(
                    journal,
                    last_before(log, Position { journal, index }, time)?.min(index),
                );
            }
        }
        Ok(())
    }

    /// Returns the answer once there is one.
    pub(super) fn step(&mut self, now: Now, log: &Log) -> Result<Option<Located>, Corruption> {
        let mut scanned = 0;
        while self.wanted > 0
            && let Some((_, journal)) = self.frontier.pop_last()
        {
            let index = self.cursor.get(journal);
            if log.floors.holds(Position { journal, index }) {
                continue;
            }
            let header = log.find(Position { journal, index })?;
            if self.skip_back(log, &header, index)? {
                scanned += STEP_BYTES / 8;
                if scanned > STEP_BYTES {
                    return Ok(None);
                }
                continue;
            }
            let batch = log.censor(&log.load(&header)?)?;
            if batch.lost {
                continue;
            }
            if self.counted.len() > RESENT_MEMORY {
                self.counted.clear();
            }
            let mut index = batch.first - 1;
            for (entry, record) in batch.iter().collect::<Vec<_>>().into_iter().rev() {
                let item = batch.open(entry, record).filter(|_| {
                    entry.fate == Fate::Whole
                        && entry.status == Status::Usable
                        && !is_under_embargo(now.wall, record)
                });
                if item.is_some_and(|o| {
                    self.matcher.passes(&o.item, &o.lineage.former_topics)
                        && !has_expired(&o.item, now.wall)
                }) && self.counted.insert((batch.session, entry.number))
                {
                    (self.wanted, self.found) = (self.wanted - 1, self.found + 1);
                }
                if self.wanted == 0 {
                    index = entry.index - 1;
                    break;
                }
            }
            self.move_to(log, Position { journal, index })?;
            if self.wanted == 0 {
                self.undo_skips(log, header.stored_at)?;
            }
            scanned += batch.weight() + 512;
            if scanned > STEP_BYTES {
                return Ok(None);
            }
        }
        Ok(Some(Located {
            known: match self.wanted {
                0 => log.heads.items(),
                _ => self.found,
            },
            cursor: std::mem::take(&mut self.cursor),
        }))
    }
}

/// The last index of the journal that was stored before `time`, or is gone.
fn last_before(log: &Log, head: Position, time: WallTime) -> Result<u64, Corruption> {
    let journal = head.journal;
    let mut low = log.floors.get(journal);

    // A gap has no time, and may follow rows that are still held.
    while time == WallTime::EARLIEST && low < head.index {
        let header = log.find(Position {
            journal,
            index: low + 1,
        })?;
        if !log.load(&header)?.lost {
            return Ok(low);
        }
        low = header.last;
    }
    last_where(log, head, low, |header| header.stored_at < time)
}

/// The end of the last row between `low` and `head` that is early, or else `low`.
fn last_where(
    log: &Log,
    head: Position,
    mut low: u64,
    is_early: impl Fn(&RowHeader) -> bool,
) -> Result<u64, Corruption> {
    let (journal, mut high) = (head.journal, head.index);
    while low < high {
        let index = low + (high - low).div_ceil(2);
        let header = log.find(Position { journal, index })?;
        if is_early(&header) {
            low = header.last;
        } else {
            high = header.first - 1;
        }
    }
    Ok(low)
}
