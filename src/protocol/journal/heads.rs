//! The last index of each journal: what a replica holds, or what a sink has read.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::baseline::Baseline;
use super::{JournalId, MAX_INDEX, MAX_JOURNALS, Position};

/// Baselines change nothing of what heads mean. They make them short, and quick to compare.
#[derive(Clone, Debug, Default)]
pub(crate) struct Heads {
    /// For each priority.
    bases: [Option<Arc<Baseline>>; 3],
    /// Those that lie beyond the baselines.
    listed: BTreeMap<JournalId, u64>,
}

impl Heads {
    pub(crate) fn get(&self, journal: JournalId) -> u64 {
        self.listed
            .get(&journal)
            .copied()
            .unwrap_or_else(|| self.in_base(journal))
    }

    pub(crate) fn in_base(&self, journal: JournalId) -> u64 {
        self.base(journal.priority().lane())
            .map_or(0, |base| base.get(journal))
    }

    pub(crate) fn base(&self, lane: usize) -> Option<&Baseline> {
        self.bases[lane].as_deref()
    }

    /// Never moves a head back.
    pub(crate) fn raise(&mut self, journal: JournalId, index: u64) {
        if index > self.get(journal) {
            self.listed.insert(journal, index);
        }
    }

    /// Moves the head back to where the baseline has it.
    pub(crate) fn remove(&mut self, journal: JournalId) {
        self.listed.remove(&journal);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for base in other.bases.iter().flatten() {
            if self.base(base.lane()).map(Baseline::rank) < Some(base.rank()) {
                self.rebase(base);
            }
        }
        for head in Vec::from_iter(other.beyond(self)) {
            self.raise(head.journal, head.index);
        }
    }

    /// Takes in all that the baseline stands for.
    pub(super) fn rebase(&mut self, new: &Arc<Baseline>) {
        let old = self.bases[new.lane()].replace(Arc::clone(new));
        if !self.listed.is_empty() {
            for Position { journal, index } in Baseline::apart_from(Some(new), old.as_deref()) {
                if self.listed.get(&journal).is_some_and(|&own| own <= index) {
                    self.listed.remove(&journal);
                }
            }
        }
        for Position { journal, index } in Baseline::apart_from(old.as_deref(), Some(new)) {
            self.raise(journal, index);
        }
    }

    pub(crate) fn holds(&self, position: Position) -> bool {
        self.get(position.journal) >= position.index
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        other.beyond(self).next().is_none()
    }

    pub(super) fn covers_baseline(&self, baseline: &Baseline) -> bool {
        Baseline::apart_from(Some(baseline), self.base(baseline.lane()))
            .all(|position| self.holds(position))
    }

    /// How many items lie up to these heads.
    pub(crate) fn items(&self) -> u64 {
        Self::default().lacks(self)
    }

    /// How many items `other` has beyond these heads.
    pub(crate) fn lacks(&self, other: &Self) -> u64 {
        let lacking = other
            .beyond(self)
            .map(|head| head.index - self.get(head.journal));
        lacking.fold(0, u64::saturating_add)
    }

    /// Our heads that `other` does not hold, those of the oldest baselines last. It takes no time
    /// over the baselines that both have.
    pub(crate) fn beyond<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = Position> + Clone + 'a {
        let in_bases =
            (0..3).flat_map(|lane| Baseline::apart_from(self.base(lane), other.base(lane)));
        let current = in_bases.filter(|position| self.get(position.journal) == position.index);
        self.listed()
            .chain(current)
            .filter(|&head| !other.holds(head))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Position> + Clone + '_ {
        static NONE: Heads = Heads {
            bases: [None, None, None],
            listed: BTreeMap::new(),
        };
        self.beyond(&NONE)
    }

    pub(crate) fn listed(&self) -> impl Iterator<Item = Position> + Clone + '_ {
        self.listed
            .iter()
            .map(|(&journal, &index)| Position { journal, index })
    }

    /// The baselines alone.
    pub(crate) fn unlisted(&self) -> Self {
        Self {
            bases: self.bases.clone(),
            listed: BTreeMap::new(),
        }
    }

    /// With a mark in place of each baseline. Only a catalogue can make sense of it again.
    pub(crate) fn packed(&self) -> Self {
        self.listed()
            .chain(self.bases.iter().flatten().map(|base| base.mark()))
            .collect()
    }

    pub(crate) fn marks(&self) -> impl Iterator<Item = Position> {
        let last_first = self
            .listed
            .iter()
            .rev()
            .map(|(&journal, &index)| Position { journal, index });
        last_first.take_while(|position| position.is_mark())
    }

    /// How many heads are listed, which is what they cost in memory.
    pub(crate) fn len(&self) -> usize {
        self.listed.len()
    }

    pub(crate) fn journals(&self) -> usize {
        let in_bases: usize = self.bases.iter().flatten().map(|base| base.journals).sum();
        match in_bases {
            0 => self.listed.len(),
            _ => {
                in_bases
                    + self
                        .listed
                        .keys()
                        .filter(|&&journal| self.in_base(journal) == 0)
                        .count()
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.listed.is_empty() && self.bases.iter().all(Option::is_none)
    }

    pub(crate) fn is_in_range(&self) -> bool {
        self.listed.values().all(|&index| index <= MAX_INDEX)
    }

    /// For a message.
    pub(crate) fn is_sound(&self) -> bool {
        self.len() <= MAX_JOURNALS && self.is_in_range()
    }
}

impl PartialEq for Heads {
    fn eq(&self, other: &Self) -> bool {
        self.covers(other) && other.covers(self)
    }
}

impl Eq for Heads {}

/// Every journal is written out, so what is stored needs no baseline.
impl Serialize for Heads {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.bases.iter().all(Option::is_none) {
            true => self.listed.serialize(serializer),
            false => BTreeMap::from_iter(self.iter().map(|head| (head.journal, head.index)))
                .serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Heads {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(|listed| Self {
            bases: Default::default(),
            listed,
        })
    }
}

impl FromIterator<Position> for Heads {
    fn from_iter<I: IntoIterator<Item = Position>>(positions: I) -> Self {
        let mut heads = Self::default();
        for position in positions {
            heads.raise(position.journal, position.index);
        }
        heads
    }
}

/// The least that covers all.
impl<'a> FromIterator<&'a Self> for Heads {
    fn from_iter<I: IntoIterator<Item = &'a Self>>(all: I) -> Self {
        let mut heads = Self::default();
        all.into_iter().for_each(|other| heads.merge(other));
        heads
    }
}
