//! How far a sink has read, and what it must remember so as to hand nothing over twice.

use serde::{Deserialize, Serialize};

use crate::protocol::batch::{Batch, Entry};
use crate::protocol::journal::Heads;
use crate::protocol::recent::Recent;

/// Twins are told apart among at least this many source sessions, and as many that failed over.
const SESSIONS: usize = 2048;
/// A late older version is recognised among at least this many corrected stories. In catch-up the
/// replica recognises the rest.
const CORRECTIONS: usize = 4096;
const HOLES: usize = 4;

/// The numbers of one session that were handed over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Numbers {
    highest: u64,
    /// The latest ranges that were passed over: one replica may refuse what another then accepts.
    holes: Vec<(u64, u64)>,
}

impl Numbers {
    fn contains(&self, number: u64) -> bool {
        let in_hole = |&(from, to): &(u64, u64)| (from..=to).contains(&number);
        number <= self.highest && !self.holes.iter().any(in_hole)
    }

    /// Numbers that a gap or the start skipped make no hole: their twins would be out of order.
    fn insert(&mut self, number: u64, left_out: Option<u64>) {
        if number > self.highest {
            if let Some(left_out) = left_out.filter(|&left_out| left_out > self.highest) {
                self.holes.push((self.highest + 1, left_out));
            }
            self.highest = number;
        } else if let Some(at) = self
            .holes
            .iter()
            .position(|h| (h.0..=h.1).contains(&number))
        {
            let (from, to) = self.holes[at];
            let rest = [(from, number.saturating_sub(1)), (number + 1, to)];
            self.holes
                .splice(at..=at, rest.into_iter().filter(|h| h.0 <= h.1));
        }
        let excess = self.holes.len().saturating_sub(HOLES);
        self.holes.drain(..excess);
    }
}

/// Valid at every replica of every connected domain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub(crate) heads: Heads,
    sessions: Recent<Numbers, SESSIONS>,
    /// Their twins may turn up much later, when a dead author returns.
    failed_over: Recent<Numbers, SESSIONS>,
    /// The highest rank handed over, of stories that were corrected or withdrawn.
    ranks: Recent<u64, CORRECTIONS>,
}

impl Cursor {
    pub(crate) fn at(heads: Heads) -> Self {
        Self {
            heads,
            ..Self::default()
        }
    }

    pub(super) fn has_twin_of(&self, batch: &Batch, entry: &Entry) -> bool {
        let numbers = (self.failed_over.get(batch.session)).or(self.sessions.get(batch.session));
        numbers.is_some_and(|numbers| numbers.contains(entry.number))
    }

    /// The rank of a later version that was handed over, if one was.
    pub(super) fn outranked_by(&self, entry: &Entry) -> Option<u64> {
        let rank = self.ranks.get(entry.story).copied();
        rank.filter(|&rank| rank > entry.rank())
    }

    /// The application has had this entry, or has been told why not.
    pub(super) fn note_number(&mut self, batch: &Batch, entry: &Entry) {
        let fresh = || Numbers {
            highest: 0,
            holes: Vec::new(),
        };
        let numbers = if batch.resent || self.failed_over.get(batch.session).is_some() {
            let earlier = self.sessions.remove(batch.session);
            (self.failed_over).touch(batch.session, || earlier.unwrap_or_else(fresh))
        } else {
            self.sessions.touch(batch.session, fresh)
        };
        let left_out = entry.number.checked_sub(entry.left_out.into());
        numbers.insert(entry.number, left_out.filter(|_| entry.left_out > 0));
    }

    pub(super) fn note_rank(&mut self, entry: &Entry) {
        if entry.version > 1 || entry.withdraws_through().is_some() {
            *self.ranks.touch(entry.story, || 0) = entry.rank();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_number_is_seen_once_inserted_and_not_before(order in prop::collection::vec(2..11u64, 0..30)) {
            let mut numbers = Numbers { highest: 1, holes: Vec::new() };
            let mut inserted = std::collections::BTreeSet::from([1]);
            for number in order {
                prop_assert_eq!(numbers.contains(number), inserted.contains(&number));
                numbers.insert(number, Some(number - 1));
                inserted.insert(number);
            }
        }
    }
}
