//! A map of bounded size, for inputs of any length.

use std::collections::HashMap;
use std::hash::Hash;

/// A map keeps at least this many of its latest keys, and at most twice as many.
const KEPT: usize = 200_000;

#[derive(Default)]
pub(crate) struct RecentMap<K, V> {
    newer: HashMap<K, V>,
    older: HashMap<K, V>,
}

impl<K: Hash + Eq, V: Copy> RecentMap<K, V> {
    pub(crate) fn get(&self, key: &K) -> Option<V> {
        self.newer.get(key).or_else(|| self.older.get(key)).copied()
    }

    pub(crate) fn insert(&mut self, key: K, value: V) {
        if self.newer.len() == KEPT {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(key, value);
    }
}
