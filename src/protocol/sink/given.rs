//! The stories that this run of a sink has lately handed over.

use crate::protocol::batch::Entry;
use crate::protocol::recent::Recent;

const STORIES: usize = 512;

#[derive(Debug, Default)]
pub(super) struct Given {
    /// The rank and digest of the last version of each.
    last: Recent<(u64, u64), STORIES>,
    count: usize,
}

impl Given {
    /// For a sink that resumes, and so may have been given anything.
    pub(super) fn unknown() -> Self {
        Self {
            count: usize::MAX,
            ..Self::default()
        }
    }

    pub(super) fn note(&mut self, entry: &Entry) {
        self.count = self.count.saturating_add(1);
        *self.last.touch(entry.story, || (0, 0)) = (entry.rank(), entry.digest);
    }

    pub(super) fn last(&self, story: u64) -> Option<(u64, u64)> {
        self.last.get(story).copied()
    }

    pub(super) fn may_include(&self, story: u64) -> bool {
        self.count > STORIES || self.last.get(story).is_some()
    }
}
