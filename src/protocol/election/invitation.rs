//! Invitation: each replica starts as its own group, and a coordinator that sees another invites
//! it, with all its members.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{ElectionState, Rules, Vote, VoteKind};
use crate::protocol::address::ReplicaId;
use crate::protocol::time::{BEACON_PERIOD, Moment};

/// A coordinator waits this long for the rest to show themselves, and as long again for each
/// higher one that it sees. So as a rule one invites, and the others need not.
const STAGGER: Duration = Duration::from_millis(200);
/// While its own invitations are out, a coordinator accepts only those of higher ids.
const ACCEPT_WAIT: Duration = Duration::from_millis(300);

#[derive(Debug, Default)]
pub(super) struct Invitation {
    /// The others in our group, while we lead it.
    group: BTreeSet<ReplicaId>,
    /// Other coordinators, and when each last said so.
    rivals: BTreeMap<ReplicaId, Moment>,
    rivals_since: Option<Moment>,
    inviting_until: Moment,
}

impl Invitation {
    fn join(&mut self, state: &mut ElectionState, now: Moment, invitation: Vote) {
        state.follow(now, invitation.leader, invitation.epoch);
        for member in std::mem::take(self).group {
            state.send(VoteKind::Invite, member);
        }
        state.send(VoteKind::Accept, invitation.leader);
    }

    fn invite(&mut self, state: &mut ElectionState, now: Moment) {
        state.lead(now);
        for rival in std::mem::take(&mut self.rivals).into_keys() {
            state.send(VoteKind::Invite, rival);
        }
        self.rivals_since = None;
        self.inviting_until = now + ACCEPT_WAIT;
    }
}

impl Rules for Invitation {
    fn start(&mut self, state: &mut ElectionState, now: Moment) {
        *self = Self::default();
        state.lead(now);
    }

    fn handle(&mut self, state: &mut ElectionState, now: Moment, from: ReplicaId, vote: Vote) {
        match vote.kind {
            VoteKind::Invite if vote.leader != state.id => {
                let welcome = if state.leads() {
                    let busy = now < self.inviting_until && from < state.id;
                    from == vote.leader && !busy && vote.epoch >= state.epoch
                } else {
                    state.coordinator == Some(from) && vote.epoch >= state.epoch
                };
                if welcome {
                    self.join(state, now, vote);
                }
            }
            VoteKind::Accept if state.leads() && vote.leader == state.id => {
                self.group.insert(from);
                self.rivals.remove(&from);
            }
            _ => {}
        }
    }

    fn observe(
        &mut self,
        state: &mut ElectionState,
        now: Moment,
        from: ReplicaId,
        leader: ReplicaId,
        _: u64,
    ) {
        if !state.leads() {
            return;
        }
        if leader == state.id {
            self.group.insert(from);
        } else if now >= self.inviting_until {
            self.group.remove(&from);
        }
        if leader == from && now >= self.inviting_until {
            self.rivals.insert(from, now);
        } else {
            self.rivals.remove(&from);
        }
    }

    fn tick(&mut self, state: &mut ElectionState, now: Moment) {
        if state.has_lost_coordinator(now) {
            return self.start(state, now);
        }
        self.rivals
            .retain(|_, seen| now.saturating_sub(*seen) <= BEACON_PERIOD * 4);
        if self.rivals.is_empty() {
            self.rivals_since = None;
            return;
        }
        let since = *self.rivals_since.get_or_insert(now);
        let higher = self.rivals.range(state.id..).count() as u32;
        if now >= since + STAGGER * (1 + higher) {
            self.invite(state, now);
        }
    }
}
