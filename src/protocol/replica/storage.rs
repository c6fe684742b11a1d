//! What a replica needs of its disk. `store` provides it with SQLite, the simulator with memory.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::index::Segment;
use super::stories::Stories;
use crate::item::filter::Topics;
use crate::protocol::batch::Batch;
use crate::protocol::journal::baseline::BaselineStep;
use crate::protocol::journal::catalogue::Catalogue;
use crate::protocol::journal::{Heads, JournalId, Position};
use crate::protocol::members::{Acceptor, Members};
use crate::protocol::story::{Story, Version};
use crate::protocol::time::WallTime;

/// A full disk is freed and filled again in steps of about this many bytes.
pub(crate) const STEP_BYTES: u64 = 256 << 10;

/// The store cannot be trusted. Nothing more is read from it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Corruption(pub(crate) String);

/// A point in the store's history: how many rows, bytes and items it had taken until then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogOffset {
    pub(crate) row: u64,
    pub(crate) bytes: u64,
    pub(crate) items: u64,
}

/// What is known of a stored batch without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RowHeader {
    /// Includes this row.
    pub(crate) offset: LogOffset,
    pub(crate) journal: JournalId,
    pub(crate) first: u64,
    pub(crate) last: u64,
    /// By the author's clock, for `--since`.
    pub(crate) stored_at: WallTime,
    /// By the store's age clock, for retention.
    pub(crate) kept_at: WallTime,
}

impl RowHeader {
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

/// The new state of a listed story. If that is canceled, the text of its other versions is erased.
#[derive(Clone, Debug)]
pub(crate) struct StoryChange {
    pub(crate) change: u64,
    pub(crate) story: Arc<Story>,
    /// Those that were not listed before, with their rows.
    pub(crate) versions: Vec<(u64, Version)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SavedMembers {
    pub(crate) members: Members,
    /// Its `store` is 0 in a backup.
    pub(crate) acceptor: Acceptor,
}

/// The last row, change and segment that this run has put on disk, and how many writes of
/// members and of baselines.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Synced {
    pub(crate) row: u64,
    pub(crate) change: u64,
    pub(crate) segment: u64,
    pub(crate) members: u64,
    pub(crate) baselines: u64,
}

impl Synced {
    pub(crate) fn add(&mut self, write: &Write) {
        match write {
            Write::Row(header, ..) => self.row = header.offset.row,
            Write::Segment(segment) => self.segment = segment.header.last_row,
            Write::Members(_) => self.members += 1,
            Write::Baselines(_) => self.baselines += 1,
            _ => {}
        }
        self.change = write
            .changes()
            .last()
            .map_or(self.change, |last| last.change);
    }
}

impl Write {
    pub(crate) fn changes(&self) -> &[StoryChange] {
        match self {
            Self::Row(.., changes) | Self::Stories(changes) => changes,
            _ => &[],
        }
    }
}

/// Writes reach the disk in order, and each is whole or absent after a crash. On a full disk,
/// `Trim` and `Clock` overtake the others.
#[derive(Clone, Debug)]
pub(crate) enum Write {
    /// A gap also notes that stories may be missing.
    Row(RowHeader, Arc<Batch>, Vec<StoryChange>),
    /// What peers know of stories whose rows were gone before they could be copied.
    Stories(Vec<StoryChange>),
    /// No stories are missing any more.
    StoriesComplete,
    Segment(Arc<Segment>),
    /// Removes the rows up to this mark, and raises these floors.
    Trim(LogOffset, Heads),
    /// The age clock has got this far.
    Clock(WallTime),
    Members(Box<SavedMembers>),
    /// Parents first. The store may have some already.
    Baselines(Vec<BaselineStep>),
}

/// Reads rows that are on disk.
pub(crate) trait Storage: Send {
    /// The first row of the journal that ends at this index or later.
    fn find(&self, position: Position) -> Result<Option<RowHeader>, Corruption>;
    fn load(&self, row: u64) -> Result<Arc<Batch>, Corruption>;
    /// A row up to this one, or 0, after which none has one of the topics, even as a former one.
    fn last_row_with(&self, _: &Topics, row: u64) -> Result<u64, Corruption> {
        Ok(row)
    }

    /// Up to `limit` rows that follow this one.
    fn headers_after(&self, row: u64, limit: usize) -> Result<Vec<RowHeader>, Corruption>;
    fn story(&self, key: u64) -> Result<Option<Story>, Corruption>;
    /// The story that changed next after this change, with the number of its own.
    fn story_after(&self, change: u64) -> Result<Option<(u64, Story)>, Corruption>;
    /// Those of a listed story: all, or those with one digest.
    fn versions(&self, key: u64, digest: Option<u64>) -> Result<Vec<Version>, Corruption>;
    fn index_block(&self, segment: u64, block: u32) -> Result<Vec<u64>, Corruption>;
}

/// What a store held when it was opened.
#[derive(Debug, Default)]
pub(crate) struct Recovered {
    pub(crate) heads: Heads,
    pub(crate) floors: Heads,
    pub(crate) trimmed: LogOffset,
    pub(crate) end: LogOffset,
    /// The last reading of its age clock, unless it is new.
    pub(crate) clock: Option<WallTime>,
    pub(crate) stories: Stories,
    /// It has taken a gap, and not yet asked its peers for the stories in it.
    pub(crate) lacks_stories: bool,
    pub(crate) members: Option<SavedMembers>,
    pub(crate) catalogue: Catalogue,
}
