//! The baselines that a node knows, in the order that it learnt them.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::{Arc, Mutex, MutexGuard};

use super::Heads;
use super::baseline::{Baseline, BaselineStep, Extent};
use super::packer::Peer;
use crate::protocol::address::Address;
use crate::protocol::machine::Side;
use crate::sys::lock;

/// Enough for over a million restarts.
const MAX_BASELINES: usize = 1 << 20;
/// Heads try this many of the next baselines. Rivals come from domains that were cut off from each other.
const CANDIDATES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    /// A baseline is made for each this many journals of a priority, so a token lists fewer.
    pub(crate) step: usize,
    /// Messages name baselines only beyond this many journals, as that can cost a round trip.
    pub(crate) pack_above: usize,
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            step: 4,
            pack_above: 1024,
        }
    }
}

/// A handle. The sinks of one client share a catalogue, and so copy it once.
#[derive(Clone, Debug, Default)]
pub(crate) struct Catalogue {
    pub(crate) sizes: Sizes,
    known: Arc<Mutex<Known>>,
}

#[derive(Debug, Default)]
pub(super) struct Known {
    by_id: HashMap<u64, Arc<Baseline>>,
    /// Parents first, each with the digest up to it.
    order: Vec<(Arc<Baseline>, u64)>,
    /// For each priority.
    by_rank: [BTreeMap<(u32, u64), Arc<Baseline>>; 3],
    pub(super) peers: BTreeMap<(Side, Address), Peer>,
}

impl Catalogue {
    #[cfg(test)]
    pub(crate) fn new(sizes: Sizes) -> Self {
        Self {
            sizes,
            known: Arc::default(),
        }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Known> {
        lock(&self.known)
    }

    /// False if the step does not lead on from a known baseline.
    pub(crate) fn add(&self, step: &BaselineStep) -> bool {
        let (known, id) = (&mut *self.lock(), step.id());
        if known.by_id.contains_key(&id) {
            return true;
        }
        let parent = known.by_id.get(&step.parent).cloned();
        let fits = step.is_sound()
            && (parent.is_some() || step.parent == 0)
            && known.order.len() < MAX_BASELINES;
        let Some(baseline) = fits.then(|| Baseline::new(parent, step.clone())).flatten() else {
            return false;
        };
        let (baseline, digest) = (Arc::new(baseline), known.whole().digest.wrapping_add(id));
        known.by_id.insert(id, Arc::clone(&baseline));
        known.by_rank[baseline.lane()].insert(baseline.rank(), Arc::clone(&baseline));
        known.order.push((baseline, digest));
        true
    }

    pub(crate) fn whole(&self) -> Extent {
        self.lock().whole()
    }

    /// The steps that follow the first `count`, and the extent after them.
    pub(crate) fn steps_after(&self, count: u64, limit: usize) -> (Vec<BaselineStep>, Extent) {
        let known = self.lock();
        let start = known.order.len().min(count as usize);
        let steps: Vec<_> = known.order[start..]
            .iter()
            .take(limit)
            .map(|(baseline, _)| baseline.step.clone())
            .collect();
        let end = known.extent(start + steps.len());
        (steps, end)
    }

    /// Moves the heads on to the latest baselines that they cover.
    pub(crate) fn fold(&self, heads: &mut Heads) {
        for (lane, by_rank) in self.lock().by_rank.iter().enumerate() {
            while let rank = heads.base(lane).map(Baseline::rank).unwrap_or_default()
                && let mut next = by_rank.range((Excluded(rank), Unbounded)).take(CANDIDATES)
                && let Some((_, baseline)) =
                    next.find(|(_, baseline)| heads.covers_baseline(baseline))
            {
                heads.rebase(baseline);
            }
        }
    }

    pub(crate) fn packs(&self, heads: &Heads) -> bool {
        heads.journals() > self.sizes.pack_above
    }

    /// `None` if a baseline is unknown. It is never guessed.
    pub(crate) fn unpack(&self, packed: &Heads) -> Option<Heads> {
        let (known, mut heads) = (self.lock(), Heads::default());
        for mark in packed.marks() {
            heads.rebase(known.by_id.get(&mark.journal.0)?);
        }
        packed
            .iter()
            .filter(|head| !head.is_mark())
            .for_each(|head| heads.raise(head.journal, head.index));
        Some(heads)
    }
}

impl Known {
    fn extent(&self, count: usize) -> Extent {
        let digest = count.checked_sub(1).map_or(0, |last| self.order[last].1);
        Extent {
            count: count as u64,
            digest,
        }
    }

    pub(super) fn whole(&self) -> Extent {
        self.extent(self.order.len())
    }

    pub(super) fn starts_with(&self, extent: Extent) -> bool {
        extent.count <= self.order.len() as u64 && self.extent(extent.count as usize) == extent
    }
}
