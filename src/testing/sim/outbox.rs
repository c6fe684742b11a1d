//! A source's outbox. Items are on disk at once, and a crash loses the latest checkpoints.

use std::collections::BTreeSet;

use super::node::{NodeId, Running};
use super::world::World;
use crate::item::Priority;
use crate::protocol::record::Record;
use crate::protocol::source::Source;
use crate::protocol::source::saved::{Checkpoint, SavedItem, SavedLane};
use crate::protocol::time::Now;

pub(super) struct Outbox {
    lanes: [SavedLane; 3],
    /// Every item that it was ever given, with its ticket.
    pub(super) items: Vec<(Priority, Record, usize)>,
    emptied: BTreeSet<(usize, u64)>,
    /// Those of this run, of which a crash spares the first `synced`.
    pub(super) checkpoints: Vec<Checkpoint>,
    pub(super) synced: usize,
}

impl Outbox {
    pub(super) fn crash(&mut self, rng: &mut fastrand::Rng) {
        let unsynced = self.checkpoints.len() - std::mem::take(&mut self.synced);
        let lost = rng.usize(..=unsynced.min(8));
        self.checkpoints.truncate(self.checkpoints.len() - lost);
        for checkpoint in self.checkpoints.drain(..) {
            let unstored = checkpoint.unstored.iter();
            self.emptied
                .extend(unstored.map(|&(number, _)| (checkpoint.lane, number)));
            let lane = &mut self.lanes[checkpoint.lane];
            lane.session = checkpoint.session;
            lane.acks.insert(checkpoint.last, checkpoint.after);
            lane.acks = lane.acks.split_off(&checkpoint.released);
        }
    }

    pub(super) fn resume(&self, now: Now, source: &mut Source<usize>) {
        let mut numbers = [0; 3];
        let items = self.items.iter().filter_map(|(priority, record, ticket)| {
            let (lane, number) = (&self.lanes[priority.lane()], &mut numbers[priority.lane()]);
            *number += 1;
            (*number > lane.released()).then(|| SavedItem {
                priority: *priority,
                story: record.story(),
                record: match self.emptied.contains(&(priority.lane(), *number)) {
                    true => Vec::new(),
                    false => record.encode(),
                },
                ticket: (*number > lane.acked()).then_some(*ticket),
            })
        });
        source.resume(now, &self.lanes, items);
    }
}

impl World {
    /// All the runs of this source, which has yet to publish, then count as one.
    pub(super) fn add_outbox(&mut self, id: NodeId) {
        let outbox = Outbox {
            lanes: std::array::from_fn(|_| SavedLane::new(self.rng.u64(..))),
            items: Vec::new(),
            emptied: BTreeSet::new(),
            checkpoints: Vec::new(),
            synced: 0,
        };
        let node = &mut self.nodes[id];
        let now = node.now(self.time);
        if let Some(Running::Source(source)) = &mut node.running {
            outbox.resume(now, source);
        }
        node.outbox = Some(outbox);
    }
}
