//! The JSON of large items. It is made once for all the streams that are sending the same item.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use crate::item::Item;
use crate::protocol::journal::{JournalId, Position};
use crate::sys::budget::{Budget, Hold};
use crate::sys::lock;

/// One position is not always one line: a withdrawal has its text for some sinks and not for others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    journal: JournalId,
    index: u64,
    text_bytes: usize,
    has_notes: bool,
}

impl Key {
    pub(super) fn new(position: Position, item: &Item, has_notes: bool) -> Self {
        Self {
            journal: position.journal,
            index: position.index,
            text_bytes: item.text_bytes(),
            has_notes,
        }
    }
}

type Lines = HashMap<Key, (Weak<Vec<u8>>, usize)>;

pub(super) struct LargeItems {
    budget: Arc<Budget>,
    /// Each with its size.
    lines: Mutex<Lines>,
}

impl LargeItems {
    pub(super) fn new(budget: Arc<Budget>) -> Self {
        let lines = Mutex::default();
        Self { budget, lines }
    }

    /// The line of the item, if some stream holds it.
    pub(super) fn get(&self, key: Key) -> Option<Hold<Vec<u8>>> {
        let line = lock(&self.lines).get(&key)?.0.upgrade()?;
        Some(self.budget.hold(&line, line.len()))
    }

    pub(super) fn insert(&self, key: Key, mut line: Vec<u8>) -> Hold<Vec<u8>> {
        line.shrink_to_fit();
        let line = Arc::new(line);
        let mut lines = lock(&self.lines);
        // Only when the map would grow, so that the cost is spread over many items.
        if lines.len() == lines.capacity() {
            lines.retain(|_, (line, _)| line.strong_count() > 0);
        }
        lines.insert(key, (Arc::downgrade(&line), line.len()));
        self.budget.hold(&line, line.len())
    }

    pub(super) fn bytes(&self) -> usize {
        let lines = lock(&self.lines);
        let held = lines.values().filter(|(line, _)| line.strong_count() > 0);
        held.map(|(_, bytes)| bytes).sum()
    }
}
