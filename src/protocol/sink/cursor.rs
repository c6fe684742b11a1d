//! How far a sink has read, and what it must remember so as to hand nothing over twice.

mod token;

use serde::{Deserialize, Serialize};

use super::event::Origin;
use crate::protocol::batch::{Batch, Entry};
use crate::protocol::journal::Heads;
use crate::protocol::recent::Recent;
use crate::protocol::session::{as_interop, is_interop};

/// Resent copies are told apart among at least this many source sessions, and as many that failed over.
const SESSIONS: usize = 2048;
/// A late older version is recognised among at least this many corrected stories. In catch-up the
/// replica recognises the rest.
const CORRECTIONS: usize = 4096;
/// The same for blocks of 64 numbers of interop writers: eight times what one may leave unacked.
const BLOCKS: usize = 512;
/// That of a usable version 1.
const FIRST_RANK: u64 = 2;
/// A source that changes sites may send thousands of items again, and several be refused.
const HOLES: usize = 32;
/// A token tells resent copies apart among this many sessions, at 16 characters each.
const LATEST_SESSIONS: usize = 8;

/// The numbers of one session that were handed over.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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

    /// Numbers that a gap or the start skipped make no hole: their resent copies would be out of order.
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

/// Replicas hear different parts of an interop writer's news, so no number vouches for a lower one.
/// Each has a bit of its own: this gives the key of its block, and the bit.
fn bit_of(writer: u64, number: u64) -> (u64, u64) {
    (
        as_interop(writer.wrapping_add(number / 64)),
        1 << (number % 64),
    )
}

/// The value of `key`, which moves for good to `failed_over` once any of its items was resent.
fn touch<'a, V: Default, const N: usize>(
    ordinary: &'a mut Recent<V, N>,
    failed_over: &'a mut Recent<V, N>,
    key: u64,
    resent: bool,
) -> &'a mut V {
    if resent || failed_over.get(key).is_some() {
        let earlier = ordinary.remove(key);
        failed_over.touch(key, || earlier.unwrap_or_default())
    } else {
        ordinary.touch(key, V::default)
    }
}

/// Valid at every replica of every connected domain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub(crate) heads: Heads,
    sessions: Recent<Numbers, SESSIONS>,
    /// Their resent copies may turn up much later, when a dead author returns.
    failed_over: Recent<Numbers, SESSIONS>,
    #[serde(default)]
    blocks: Recent<u64, BLOCKS>,
    #[serde(default)]
    failed_over_blocks: Recent<u64, BLOCKS>,
    /// The highest rank that was read, of stories that were corrected or withdrawn.
    ranks: Recent<u64, CORRECTIONS>,
    /// The sessions and blocks that a token carries, oldest first.
    #[serde(skip)]
    latest_sessions: Vec<u64>,
}

impl Cursor {
    pub(crate) fn at(heads: Heads) -> Self {
        Self {
            heads,
            ..Self::default()
        }
    }

    pub(super) fn has_copy_of(&self, session: u64, entry: &Entry) -> bool {
        if is_interop(session) {
            let (block, bit) = bit_of(session, entry.number);
            return self.block(block).is_some_and(|bits| bits & bit != 0);
        }
        self.numbers(session)
            .is_some_and(|numbers| numbers.contains(entry.number))
    }

    /// For an event of another sink, which began later: whether this cursor had passed that very
    /// version, or a later one.
    pub(crate) fn has_had(&self, Origin { session, entry, .. }: &Origin) -> bool {
        let highest = self.rank(entry.story).unwrap_or(FIRST_RANK);
        highest > entry.rank() || (highest == entry.rank() && self.has_copy_of(*session, entry))
    }

    fn numbers(&self, session: u64) -> Option<&Numbers> {
        self.failed_over.get(session).or(self.sessions.get(session))
    }

    fn block(&self, block: u64) -> Option<u64> {
        let bits = self.failed_over_blocks.get(block);
        bits.or(self.blocks.get(block)).copied()
    }

    pub(super) fn rank(&self, story: u64) -> Option<u64> {
        self.ranks.get(story).copied()
    }

    /// The application has had this entry, or has been told why not.
    pub(super) fn note_number(&mut self, batch: &Batch, entry: &Entry) {
        if is_interop(batch.session) {
            let (block, bit) = bit_of(batch.session, entry.number);
            let (ordinary, failed_over) = (&mut self.blocks, &mut self.failed_over_blocks);
            *touch(ordinary, failed_over, block, batch.resent) |= bit;
            return self.note_session(block);
        }
        let (ordinary, failed_over) = (&mut self.sessions, &mut self.failed_over);
        let numbers = touch(ordinary, failed_over, batch.session, batch.resent);
        let left_out = entry.number.checked_sub(entry.left_out.into());
        numbers.insert(entry.number, left_out.filter(|_| entry.left_out > 0));
        self.note_session(batch.session);
    }

    fn note_session(&mut self, session: u64) {
        if self.latest_sessions.last() != Some(&session) {
            self.latest_sessions.retain(|&other| other != session);
            if self.latest_sessions.len() >= LATEST_SESSIONS {
                self.latest_sessions.remove(0);
            }
            self.latest_sessions.push(session);
        }
    }

    /// No earlier version is to be handed over. A usable version 1 has none, and is noted only if asked.
    pub(super) fn note_rank(&mut self, entry: &Entry, even_if_first: bool) {
        // A copy with the same number may be free of the embargo.
        let rank = entry.rank().saturating_sub(entry.is_under_embargo().into());
        if rank > FIRST_RANK || even_if_first {
            let highest = self.ranks.touch(entry.story, || 0);
            *highest = rank.max(*highest);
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
