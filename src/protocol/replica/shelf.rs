//! What a replica needs of its disk. `store` provides it with SQLite, the simulator with memory.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::stories::Stories;
use crate::protocol::batch::Batch;
use crate::protocol::journal::{Heads, JournalId, Position};
use crate::protocol::time::WallTime;

/// The store cannot be trusted. Nothing more is read from it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Damage(pub(crate) String);

/// A point in the store's history: how many rows, bytes and items it had taken until then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub(crate) row: u64,
    pub(crate) bytes: u64,
    pub(crate) items: u64,
}

/// What is known of a stored batch without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Label {
    /// Includes this row.
    pub(crate) mark: Mark,
    pub(crate) journal: JournalId,
    pub(crate) first: u64,
    pub(crate) last: u64,
    /// By the author's clock, for `--since`.
    pub(crate) stored_at: WallTime,
    /// By the store's age clock, for retention.
    pub(crate) kept_at: WallTime,
}

impl Label {
    pub(crate) fn holds(&self, position: Position) -> bool {
        self.journal == position.journal && (self.first..=self.last).contains(&position.index)
    }

    pub(crate) fn end(&self) -> Position {
        Position {
            journal: self.journal,
            index: self.last,
        }
    }
}

/// Writes reach the disk in order, and each is whole or absent after a crash.
#[derive(Clone, Debug)]
pub(crate) enum Write {
    Row(Label, Arc<Batch>),
    /// Removes the rows up to this mark, and raises these floors.
    Trim(Mark, Heads),
    /// The age clock has got this far.
    Clock(WallTime),
}

/// Reads rows that are on disk.
pub(crate) trait Shelf: Send {
    /// The first row of the journal that ends at this index or later.
    fn find(&self, position: Position) -> Result<Option<Label>, Damage>;
    fn load(&self, row: u64) -> Result<Arc<Batch>, Damage>;
    /// Up to `limit` rows that follow this one.
    fn labels_after(&self, row: u64, limit: usize) -> Result<Vec<Label>, Damage>;
}

/// What a store held when it was opened.
#[derive(Debug, Default)]
pub(crate) struct Recovered {
    pub(crate) heads: Heads,
    pub(crate) floors: Heads,
    pub(crate) trimmed: Mark,
    pub(crate) end: Mark,
    /// The last reading of its age clock, unless it is new.
    pub(crate) clock: Option<WallTime>,
    pub(crate) stories: Stories,
}
