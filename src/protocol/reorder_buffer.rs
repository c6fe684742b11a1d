//! Batches that came before what they follow.

use std::collections::VecDeque;
use std::sync::Arc;

use super::batch::Batch;
use super::journal::Heads;

/// Enough to bridge one pull at full speed.
const MAX_BYTES: usize = 2 << 20;
/// The search for the next batch is linear.
const MAX_BATCHES: usize = 256;

/// When full it drops the oldest, which the next pull brings again.
#[derive(Debug, Default)]
pub(crate) struct ReorderBuffer {
    batches: VecDeque<Arc<Batch>>,
    bytes: usize,
}

impl ReorderBuffer {
    /// Keeps no gap, which must not be taken on one replica's word.
    pub(crate) fn put(&mut self, batch: &Arc<Batch>) {
        if batch.lost {
            return;
        }
        self.bytes += batch.weight();
        self.batches.push_back(Arc::clone(batch));
        while self.bytes > MAX_BYTES || self.batches.len() > MAX_BATCHES {
            self.remove(0);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// The next batch that continues `heads`. Forgets those that they already cover.
    pub(crate) fn take_next(&mut self, heads: &Heads) -> Option<Arc<Batch>> {
        loop {
            let due = |batch: &Arc<Batch>| heads.holds(batch.end()) || batch.continues(heads);
            let at = self.batches.iter().position(due)?;
            let batch = self.remove(at)?;
            if !heads.holds(batch.end()) {
                return Some(batch);
            }
        }
    }

    fn remove(&mut self, at: usize) -> Option<Arc<Batch>> {
        let batch = self.batches.remove(at)?;
        self.bytes -= batch.weight();
        Some(batch)
    }
}
