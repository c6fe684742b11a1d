//! Bully: ELECTION to every higher id, OK from those that live, COORDINATOR from the highest.

use std::time::Duration;

use super::{EVERYONE, ElectionState, Rules, Vote, VoteKind};
use crate::protocol::address::ReplicaId;
use crate::protocol::time::Moment;

const OK_WAIT: Duration = Duration::from_millis(300);
/// Long enough for the one that answered to finish an election of its own.
const COORDINATOR_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) enum Bully {
    #[default]
    Settled,
    AwaitingOk(Moment),
    AwaitingCoordinator(Moment),
}

impl Bully {
    fn call_election(&mut self, state: &mut ElectionState, now: Moment) {
        state.coordinator = None;
        let higher: Vec<_> = state
            .members
            .iter()
            .copied()
            .filter(|&m| m > state.id)
            .collect();
        if higher.is_empty() {
            return self.win(state, now);
        }
        for member in higher {
            state.send(VoteKind::Election, member);
        }
        *self = Self::AwaitingOk(now + OK_WAIT);
    }

    fn win(&mut self, state: &mut ElectionState, now: Moment) {
        state.lead(now);
        state.send(VoteKind::Coordinator, EVERYONE);
        *self = Self::Settled;
    }

    /// `from` says that it is the coordinator, and the claim is not stale.
    fn judge_claim(&mut self, state: &mut ElectionState, now: Moment, from: ReplicaId, epoch: u64) {
        if from > state.id {
            state.follow(now, from, epoch);
            *self = Self::Settled;
        } else if state.leads() {
            self.win(state, now);
        } else if matches!(self, Self::Settled) {
            self.call_election(state, now);
        }
    }
}

impl Rules for Bully {
    fn start(&mut self, state: &mut ElectionState, now: Moment) {
        self.call_election(state, now);
    }

    fn handle(&mut self, state: &mut ElectionState, now: Moment, from: ReplicaId, vote: Vote) {
        let stale = vote.epoch < state.epoch;
        match vote.kind {
            VoteKind::Election if from < state.id => {
                state.send(VoteKind::Ok, from);
                if state.leads() {
                    state.send(VoteKind::Coordinator, from);
                } else if !stale && matches!(self, Self::Settled) {
                    self.call_election(state, now);
                }
            }
            VoteKind::Ok if from > state.id && matches!(self, Self::AwaitingOk(_)) => {
                *self = Self::AwaitingCoordinator(now + COORDINATOR_WAIT);
            }
            VoteKind::Coordinator if !stale => self.judge_claim(state, now, from, vote.epoch),
            _ => {}
        }
    }

    /// A coordinator's beacon stands in for a COORDINATOR that was lost, or sent during a split.
    fn observe(
        &mut self,
        state: &mut ElectionState,
        now: Moment,
        from: ReplicaId,
        leader: ReplicaId,
        epoch: u64,
    ) {
        let outranks = from > state.coordinator.unwrap_or(state.id);
        let rivals = state.leads() && epoch >= state.epoch;
        if from == leader && (outranks || rivals) {
            self.judge_claim(state, now, from, epoch);
        }
    }

    fn tick(&mut self, state: &mut ElectionState, now: Moment) {
        match *self {
            Self::Settled if state.has_lost_coordinator(now) => self.call_election(state, now),
            Self::AwaitingOk(until) if now >= until => self.win(state, now),
            Self::AwaitingCoordinator(until) if now >= until => self.call_election(state, now),
            _ => {}
        }
    }
}
