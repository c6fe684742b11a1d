//! A map that forgets what has not been touched for a while.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Remembers at least the last `N` keys that were touched, and at most twice as many.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Recent<V, const N: usize> {
    new: BTreeMap<u64, V>,
    old: BTreeMap<u64, V>,
}

impl<V, const N: usize> Default for Recent<V, N> {
    fn default() -> Self {
        Self {
            new: BTreeMap::new(),
            old: BTreeMap::new(),
        }
    }
}

impl<V, const N: usize> Recent<V, N> {
    pub(crate) fn get(&self, key: u64) -> Option<&V> {
        self.new.get(&key).or_else(|| self.old.get(&key))
    }

    pub(crate) fn remove(&mut self, key: u64) -> Option<V> {
        self.new.remove(&key).or_else(|| self.old.remove(&key))
    }

    /// The value of `key`, made if it is not remembered.
    pub(crate) fn touch(&mut self, key: u64, make: impl FnOnce() -> V) -> &mut V {
        let older = self.old.remove(&key);
        if self.new.len() >= N && !self.new.contains_key(&key) {
            self.old = std::mem::take(&mut self.new);
        }
        self.new
            .entry(key)
            .or_insert_with(|| older.unwrap_or_else(make))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_touched_and_forgets_the_rest() {
        let mut recent = Recent::<u64, 4>::default();
        for key in 1..100 {
            *recent.touch(0, || 0) += 1;
            recent.touch(key, || key);
        }
        assert_eq!(recent.get(0), Some(&99));
        assert_eq!(recent.get(97), Some(&97));
        assert_eq!(recent.get(90), None);
        assert!(recent.new.len() + recent.old.len() <= 8);
    }
}
