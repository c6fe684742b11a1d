//! What a source with an outbox needs on disk, so that its next run goes on under the same numbers.
//!
//! An item must be on disk before it is published. A checkpoint may come late, or be lost with
//! those after it: the items are then sent again, and known for copies.

use std::collections::BTreeMap;

use super::Source;
use super::kept::Kept;
use super::lane::Lane;
use crate::item::Priority;
use crate::protocol::journal::Heads;
use crate::protocol::message::Outcome;
use crate::protocol::time::Now;

/// A batch was acked, or a session began.
#[derive(Clone, Debug)]
pub(crate) struct Checkpoint {
    pub(crate) lane: usize,
    pub(crate) session: u64,
    /// Items up to this number can go, and so can checkpoints below it.
    pub(crate) released: u64,
    pub(crate) last: u64,
    pub(crate) after: Heads,
    /// The numbers that were not stored. From now on their records are empty.
    pub(crate) unstored: Vec<(u64, Outcome)>,
}

/// What the checkpoints of one priority add up to.
#[derive(Clone, Debug, Default)]
pub(crate) struct SavedLane {
    pub(crate) session: u64,
    /// Each `after` by its `last`, from `released` on.
    pub(crate) acks: BTreeMap<u64, Heads>,
}

/// The items of a priority are numbered in the order of publishing, from 1.
#[derive(Debug)]
pub(crate) struct SavedItem<T> {
    pub(crate) priority: Priority,
    pub(crate) story: u64,
    pub(crate) record: Vec<u8>,
    /// `None` if a checkpoint covers it.
    pub(crate) ticket: Option<T>,
}

impl SavedLane {
    pub(crate) fn released(&self) -> u64 {
        self.acks.keys().next().copied().unwrap_or(0)
    }

    pub(crate) fn acked(&self) -> u64 {
        self.acks.keys().next_back().copied().unwrap_or(0)
    }

    pub(crate) fn new(session: u64) -> Self {
        Self {
            session,
            acks: [(0, Heads::default())].into(),
        }
    }
}

impl<T> Source<T> {
    /// Call it before publishing. From now on it gives up on no item. `items` are all that follow
    /// `released`, in the order of publishing.
    pub(crate) fn resume(
        &mut self,
        now: Now,
        lanes: &[SavedLane; 3],
        items: impl IntoIterator<Item = SavedItem<T>>,
    ) {
        self.checkpoints = Some(Vec::new());
        for priority in Priority::DESCENDING {
            let saved = &lanes[priority.lane()];
            let after = saved.acks.values().next().cloned().unwrap_or_default();
            let kept = Kept::new(self.sites.len(), saved.released(), after);
            self.lanes[priority.lane()] = Lane::new(priority, saved.session, kept);
        }
        for item in items {
            self.enqueue(now, item);
        }
        for (lane, saved) in self.lanes.iter_mut().zip(lanes) {
            lane.resumed = lane.taken;
            for (previous, (last, after)) in saved.acks.keys().zip(saved.acks.iter().skip(1)) {
                let mut batch = lane.cut_batch(now, &self.qos, (last - previous) as usize);
                batch.after.clone_from(after);
                lane.kept.push(batch);
            }
        }
    }

    pub(super) fn has_outbox(&self) -> bool {
        self.checkpoints.is_some()
    }

    pub(crate) fn take_checkpoints(&mut self) -> Vec<Checkpoint> {
        self.checkpoints
            .as_mut()
            .map(std::mem::take)
            .unwrap_or_default()
    }

    /// The oldest `count` checkpoints that were taken are now on disk.
    pub(crate) fn saved(&mut self, count: usize) {
        self.unsaved.drain(..count.min(self.unsaved.len()));
    }

    /// Each lane's `progress`, short of any item that was not stored and that the next run would send
    /// again. That could then be accepted, so the later versions of its story must not have left.
    pub(super) fn before_unsaved(&self, progress: fn(&Lane<T>) -> u64) -> [u64; 3] {
        let mut places = self.lanes.each_ref().map(progress);
        for &(lane, place) in self.unsaved.iter().flatten() {
            places[lane] = places[lane].min(place);
        }
        places
    }

    /// `outcomes` follow `place` and end at `last`.
    pub(super) fn checkpoint(
        &mut self,
        (index, place): (usize, u64),
        last: u64,
        after: &Heads,
        outcomes: &[Outcome],
    ) {
        let lane = &self.lanes[index];
        if let Some(checkpoints) = &mut self.checkpoints {
            let is_stored = |outcome: &Outcome| matches!(outcome, Outcome::Stored(_));
            self.unsaved
                .push_back((!outcomes.iter().all(is_stored)).then_some((index, place)));
            checkpoints.push(Checkpoint {
                lane: index,
                session: lane.session,
                released: lane.kept.released,
                last,
                after: after.clone(),
                unstored: (last + 1 - outcomes.len() as u64..)
                    .zip(outcomes)
                    .filter(|(_, outcome)| !is_stored(outcome))
                    .map(|(number, outcome)| (number, outcome.clone()))
                    .collect(),
            });
        }
    }
}
