//! A disk in memory that loses what was not synced.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use super::acks::Content;
use crate::protocol::batch::Batch;
use crate::protocol::journal::{Heads, Position};
use crate::protocol::replica::log::Log;
use crate::protocol::replica::shelf::{Damage, Label, Mark, Recovered, Shelf, Write};
use crate::protocol::time::WallTime;

#[derive(Clone, Default)]
pub(super) struct Platter {
    rows: BTreeMap<u64, (Label, Arc<Batch>)>,
    index: BTreeMap<Position, u64>,
    withdrawals: Vec<(u64, u32)>,
    pub(super) floors: Heads,
    pub(super) heads: Heads,
    trimmed: Mark,
    end: Mark,
    clock: Option<WallTime>,
}

#[derive(Default)]
pub(super) struct Disk {
    pub(super) platter: Arc<Mutex<Platter>>,
    pub(super) unsynced: Vec<Write>,
    /// All that was ever synced in this store, and in each that was wiped before it.
    pub(super) held: BTreeSet<Content>,
    pub(super) wiped: Vec<BTreeSet<Content>>,
    pub(super) full: bool,
}

impl Disk {
    /// Syncs the first `count` writes, and returns the last row on disk.
    pub(super) fn sync(&mut self, count: usize) -> u64 {
        let mut platter = self.platter.lock().unwrap();
        for write in self.unsynced.drain(..count) {
            match write {
                Write::Row(label, batch) => {
                    assert_eq!(label.mark.row, platter.end.row + 1);
                    assert_eq!(batch.first, platter.heads.get(batch.journal) + 1);
                    for entry in &batch.entries {
                        self.held.insert((entry.story, entry.digest));
                        let withdrawal = entry
                            .withdraws_through()
                            .map(|through| (entry.story, through));
                        platter.withdrawals.extend(withdrawal);
                    }
                    platter.end = label.mark;
                    platter.clock = Some(label.kept_at);
                    platter.heads.raise(batch.journal, batch.last);
                    platter.index.insert(batch.end(), label.mark.row);
                    platter.rows.insert(label.mark.row, (label, batch));
                }
                Write::Trim(mark, floors) => {
                    platter.rows.retain(|&row, _| row > mark.row);
                    platter.index.retain(|_, &mut row| row > mark.row);
                    platter.floors.merge(&floors);
                    platter.trimmed = mark;
                }
                Write::Clock(reading) => platter.clock = Some(reading),
            }
        }
        platter.end.row
    }

    pub(super) fn wipe(&mut self) {
        self.platter = Arc::default();
        self.wiped.push(std::mem::take(&mut self.held));
    }

    pub(super) fn contents_through(&self, row: u64) -> Vec<Content> {
        let platter = self.platter.lock().unwrap();
        let entries = platter
            .rows
            .range(..=row)
            .flat_map(|(_, (_, batch))| &batch.entries);
        entries.map(|entry| (entry.story, entry.digest)).collect()
    }

    pub(super) fn open(&self) -> Log {
        let platter = self.platter.lock().unwrap();
        let mut recovered = Recovered {
            heads: platter.heads.clone(),
            floors: platter.floors.clone(),
            trimmed: platter.trimmed,
            end: platter.end,
            clock: platter.clock,
            ..Recovered::default()
        };
        for &(story, through) in &platter.withdrawals {
            recovered.stories.withdraw(story, through);
        }
        for (_, batch) in platter.rows.values() {
            recovered.stories.note_batch(batch);
        }
        Log::new(Box::new(Arc::clone(&self.platter)), recovered)
    }
}

impl Shelf for Arc<Mutex<Platter>> {
    fn find(&self, position: Position) -> Result<Option<Label>, Damage> {
        let platter = self.lock().unwrap();
        Ok(platter
            .index
            .range(position..)
            .next()
            .map(|(_, row)| platter.rows[row].0))
    }

    fn load(&self, row: u64) -> Result<Arc<Batch>, Damage> {
        Ok(Arc::clone(&self.lock().unwrap().rows[&row].1))
    }

    fn labels_after(&self, row: u64, limit: usize) -> Result<Vec<Label>, Damage> {
        let platter = self.lock().unwrap();
        Ok(platter
            .rows
            .range(row + 1..)
            .take(limit)
            .map(|(_, row)| row.0)
            .collect())
    }
}
