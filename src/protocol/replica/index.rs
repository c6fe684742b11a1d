//! Finds the rows that hold the first version of a story, in bounded memory.
//!
//! Most stories never get another version, so this is all that is kept of them. The newest are in a
//! hash table. When that is full it goes to disk as a sorted *segment*, in one sequential write,
//! and a Bloom filter stays behind. So a new story costs no read, and no write of its own.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use super::storage::{Corruption, Storage};
use crate::item::Status;
use crate::protocol::batch::Entry;
use crate::protocol::bloom::Bloom;

/// Just fits a table of 2^20 slots, which takes 9 MB.
pub(crate) const SEGMENT_ITEMS: usize = 900_000;
/// The newest segments keep their filters, of 1 MiB each. An older one costs a read for each new story.
pub(crate) const MAX_FILTERS: usize = 16;
const FILTER_BITS_PER_ITEM: usize = 8;
/// About 4 KB, which one lookup reads.
const BLOCK_ITEMS: usize = 512;
pub(crate) const MAX_BLOCKS: usize = 4096;

/// 32 bits of the story's key, and 32 for its row, counted from the segment's base.
type Slot = u64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SegmentHeader {
    /// It covers the rows after this one, up to `last_row`, which also names it.
    pub(crate) base_row: u64,
    pub(crate) last_row: u64,
    pub(crate) blocks: u32,
    pub(crate) filter: Option<Bloom>,
}

#[derive(Debug)]
pub(crate) struct Segment {
    pub(crate) header: SegmentHeader,
    /// Sorted.
    slots: Vec<Slot>,
}

impl SegmentHeader {
    fn block_of(&self, slot: Slot) -> u32 {
        (((slot >> 32) * u64::from(self.blocks)) >> 32) as u32
    }
}

impl Segment {
    pub(crate) fn block(&self, block: u32) -> &[Slot] {
        let start = |block| {
            self.slots
                .partition_point(|&slot| self.header.block_of(slot) < block)
        };
        &self.slots[start(block)..start(block + 1)]
    }
}

#[derive(Debug)]
pub(crate) struct Index {
    segment_items: usize,
    /// Oldest first.
    segments: VecDeque<SegmentHeader>,
    unsynced: Vec<Arc<Segment>>,
    base_row: u64,
    newest: HashTable<Slot>,
    /// Items and empty rows since `base_row`, which a restart reads again.
    unsaved: usize,
}

impl Default for Index {
    fn default() -> Self {
        Self::new(SEGMENT_ITEMS, Vec::new(), 0)
    }
}

pub(crate) fn is_first_version(entry: &Entry) -> bool {
    entry.version == 1 && entry.status == Status::Usable
}

fn hash(slot: Slot) -> u64 {
    (slot >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Index {
    /// Each row after `base_row()` must then be added.
    pub(crate) fn new(
        segment_items: usize,
        segments: Vec<SegmentHeader>,
        trimmed_row: u64,
    ) -> Self {
        let base_row = segments
            .last()
            .map_or(0, |last| last.last_row)
            .max(trimmed_row);
        Self {
            segment_items,
            segments: segments.into(),
            unsynced: Vec::new(),
            base_row,
            newest: HashTable::new(),
            unsaved: 0,
        }
    }

    pub(crate) fn base_row(&self) -> u64 {
        self.base_row
    }

    pub(crate) fn add_row(&mut self, row: u64, entries: &[Entry]) {
        self.unsaved += entries.len().max(1);
        for entry in entries.iter().filter(|entry| is_first_version(entry)) {
            let slot = entry.story >> 32 << 32 | (row - self.base_row);
            self.newest
                .insert_unique(hash(slot), slot, |&slot| hash(slot));
        }
    }

    /// The segment that the disk must take, if the table is full. `row` was added last.
    pub(super) fn take_segment(&mut self, row: u64) -> Option<Arc<Segment>> {
        if self.unsaved < self.segment_items {
            return None;
        }
        let mut slots: Vec<_> = self.newest.drain().collect();
        slots.sort_unstable();
        let mut filter = Bloom::new(slots.len() * FILTER_BITS_PER_ITEM);
        slots.iter().for_each(|&slot| filter.insert(slot));
        let header = SegmentHeader {
            base_row: std::mem::replace(&mut self.base_row, row),
            last_row: row,
            blocks: (slots.len() / BLOCK_ITEMS).clamp(1, MAX_BLOCKS) as u32,
            filter: Some(filter),
        };
        self.segments.push_back(header.clone());
        if let Some(older) = self.segments.iter_mut().nth_back(MAX_FILTERS) {
            older.filter = None;
        }
        let segment = Arc::new(Segment { header, slots });
        self.unsaved = 0;
        self.unsynced.push(Arc::clone(&segment));
        Some(segment)
    }

    pub(super) fn mark_synced(&mut self, last_row: u64) {
        self.unsynced
            .retain(|segment| segment.header.last_row > last_row);
    }

    pub(super) fn trim(&mut self, row: u64) {
        self.segments.retain(|header| header.last_row > row);
    }

    /// The rows that may hold the story, among the newest and in up to `depth` segments.
    pub(super) fn rows(
        &self,
        storage: &dyn Storage,
        key: u64,
        depth: usize,
    ) -> Result<Vec<u64>, Corruption> {
        let mut rows = Vec::new();
        let mut look_in = |slots: &mut dyn Iterator<Item = &Slot>, base_row: u64| {
            let found = slots.filter(|&slot| slot >> 32 == key >> 32);
            rows.extend(found.map(|&slot| base_row + u64::from(slot as u32)));
        };
        look_in(&mut self.newest.iter_hash(hash(key)), self.base_row);
        for header in self.segments.iter().rev().take(depth) {
            if header
                .filter
                .as_ref()
                .is_some_and(|filter| !filter.may_hold(key))
            {
                continue;
            }
            let (block, name) = (header.block_of(key), header.last_row);
            match self.unsynced.iter().find(|s| s.header.last_row == name) {
                Some(segment) => look_in(&mut segment.block(block).iter(), header.base_row),
                None => look_in(
                    &mut storage.index_block(name, block)?.iter(),
                    header.base_row,
                ),
            }
        }
        rows.sort_unstable();
        rows.dedup();
        Ok(rows)
    }
}
