//! Which sink reads which partition. Every replica keeps the table from what the sinks say, so a
//! new coordinator has it at once.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::protocol::address::{Address, ReplicaId};
use crate::protocol::machine::Outbox;
use crate::protocol::message::{Message, Renew};
use crate::protocol::time::{Moment, Now, SINK_LEASE};

/// So that two coordinators, or a sink that declines, cause no churn.
const MIN_STAY: Duration = Duration::from_secs(2);
const MAX_SINKS: usize = 65_536;
/// So that a returning replica is not met by every catch-up at once.
const MOVES_PER_ROUND: usize = 32;

#[derive(Debug)]
struct Assignment {
    replica: ReplicaId,
    live: bool,
    moved_at: Moment,
    heard_at: Moment,
}

#[derive(Debug)]
pub(super) struct Balance {
    id: ReplicaId,
    assignments: BTreeMap<Address, Assignment>,
    /// Whether some sink may be listening to our partition's stream.
    pub(super) has_listeners: bool,
}

impl Balance {
    pub(super) fn new(id: ReplicaId) -> Self {
        Self {
            id,
            assignments: BTreeMap::new(),
            has_listeners: false,
        }
    }

    pub(super) fn renew(&mut self, now: Now, sink: Address, state: &Renew) {
        let known = self.assignments.get(&sink);
        if known.is_none() && self.assignments.len() >= MAX_SINKS {
            return;
        }
        let stayed = known.filter(|assignment| assignment.replica == state.replica);
        let assignment = Assignment {
            replica: state.replica,
            live: state.live,
            moved_at: stayed.map_or(now.steady, |assignment| assignment.moved_at),
            heard_at: now.steady,
        };
        self.has_listeners |= assignment.live && assignment.replica == self.id;
        self.assignments.insert(sink, assignment);
    }

    pub(super) fn leave(&mut self, sink: Address) {
        self.assignments.remove(&sink);
    }

    pub(super) fn expire(&mut self, now: Now) {
        self.assignments
            .retain(|_, assignment| now.since(assignment.heard_at) < SINK_LEASE);
        let mut assignments = self.assignments.values();
        self.has_listeners =
            assignments.any(|assignment| assignment.live && assignment.replica == self.id);
    }

    pub(super) fn sinks_of(&self, replica: ReplicaId) -> usize {
        self.assignments
            .values()
            .filter(|s| s.replica == replica)
            .count()
    }

    /// The coordinator's answer to JOIN: the least loaded of the `fit` replicas. Among equals, the
    /// sink stays where it is.
    pub(super) fn assign(&mut self, now: Now, sink: Address, fit: &[ReplicaId], out: &mut Outbox) {
        let Some(current) = self
            .assignments
            .get(&sink)
            .map(|assignment| assignment.replica)
        else {
            return;
        };
        let load = |&&id: &&ReplicaId| {
            (
                self.sinks_of(id) - usize::from(id == current),
                id != current,
            )
        };
        if let Some(&replica) = fit.iter().rev().min_by_key(load) {
            self.send_to(now, sink, replica, out);
        }
    }

    /// The coordinator moves sinks from the most loaded replica to the least.
    pub(super) fn rebalance(&mut self, now: Now, fit: &[ReplicaId], out: &mut Outbox) {
        for _ in 0..MOVES_PER_ROUND {
            let loads = fit.iter().map(|&id| (self.sinks_of(id), id));
            let (Some((least, to)), Some((most, from))) = (loads.clone().min(), loads.max()) else {
                return;
            };
            let is_movable = |assignment: &Assignment| {
                assignment.replica == from && now.since(assignment.moved_at) >= MIN_STAY
            };
            // A sink that has died must not take the move that a live one needs.
            let movable = self
                .assignments
                .iter()
                .filter(|(_, assignment)| is_movable(assignment));
            match movable.max_by_key(|(_, assignment)| assignment.heard_at) {
                Some((&sink, _)) if most > least + 1 => self.send_to(now, sink, to, out),
                _ => return,
            }
        }
    }

    fn send_to(&mut self, now: Now, sink: Address, replica: ReplicaId, out: &mut Outbox) {
        if let Some(assignment) = self.assignments.get_mut(&sink) {
            (assignment.replica, assignment.moved_at) = (replica, now.steady);
            out.reply(sink, Message::Assign(replica));
        }
    }
}
