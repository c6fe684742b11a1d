//! Bully: ELECTION to every higher id, OK from those that live, COORDINATOR from the highest.

use std::time::Duration;

use super::{EVERYONE, Rules, Seat, Vote, VoteKind};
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
    fn call_election(&mut self, seat: &mut Seat, now: Moment) {
        seat.coordinator = None;
        let higher: Vec<_> = seat
            .members
            .iter()
            .copied()
            .filter(|&m| m > seat.id)
            .collect();
        if higher.is_empty() {
            return self.win(seat, now);
        }
        for member in higher {
            seat.send(VoteKind::Election, member);
        }
        *self = Self::AwaitingOk(now + OK_WAIT);
    }

    fn win(&mut self, seat: &mut Seat, now: Moment) {
        seat.lead(now);
        seat.send(VoteKind::Coordinator, EVERYONE);
        *self = Self::Settled;
    }

    /// `from` says that it is the coordinator, and the claim is not stale.
    fn judge_claim(&mut self, seat: &mut Seat, now: Moment, from: ReplicaId, epoch: u64) {
        if from > seat.id {
            seat.follow(now, from, epoch);
            *self = Self::Settled;
        } else if seat.leads() {
            self.win(seat, now);
        } else if matches!(self, Self::Settled) {
            self.call_election(seat, now);
        }
    }
}

impl Rules for Bully {
    fn start(&mut self, seat: &mut Seat, now: Moment) {
        self.call_election(seat, now);
    }

    fn handle(&mut self, seat: &mut Seat, now: Moment, from: ReplicaId, vote: Vote) {
        let stale = vote.epoch < seat.epoch;
        match vote.kind {
            VoteKind::Election if from < seat.id => {
                seat.send(VoteKind::Ok, from);
                if seat.leads() {
                    seat.send(VoteKind::Coordinator, from);
                } else if !stale && matches!(self, Self::Settled) {
                    self.call_election(seat, now);
                }
            }
            VoteKind::Ok if from > seat.id && matches!(self, Self::AwaitingOk(_)) => {
                *self = Self::AwaitingCoordinator(now + COORDINATOR_WAIT);
            }
            VoteKind::Coordinator if !stale => self.judge_claim(seat, now, from, vote.epoch),
            _ => {}
        }
    }

    /// A coordinator's beacon stands in for a COORDINATOR that was lost, or sent during a split.
    fn observe(
        &mut self,
        seat: &mut Seat,
        now: Moment,
        from: ReplicaId,
        leader: ReplicaId,
        epoch: u64,
    ) {
        let outranks = from > seat.coordinator.unwrap_or(seat.id);
        let rivals = seat.leads() && epoch >= seat.epoch;
        if from == leader && (outranks || rivals) {
            self.judge_claim(seat, now, from, epoch);
        }
    }

    fn tick(&mut self, seat: &mut Seat, now: Moment) {
        match *self {
            Self::Settled if seat.has_lost_coordinator(now) => self.call_election(seat, now),
            Self::AwaitingOk(until) if now >= until => self.win(seat, now),
            Self::AwaitingCoordinator(until) if now >= until => self.call_election(seat, now),
            _ => {}
        }
    }
}
