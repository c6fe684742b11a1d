//! Who the members are, as this replica knows it, and its part in changing that.
//!
//! It acts on, and tells, only what is on its disk.

mod paxos;
mod request;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use self::paxos::Proposer;
use self::target::Target;
use super::Config;
use super::log::Log;
use super::peers::Peers;
use super::storage::{SavedMembers, Write};
use crate::protocol::address::ReplicaId;
use crate::protocol::journal::Heads;
use crate::protocol::live_replicas::majority_of;
use crate::protocol::members::{Acceptor, Ballot, ChangeMembers, MemberState, Members};
use crate::protocol::message::MAX_MEMBERS;
use crate::protocol::time::{Moment, Now};

/// How often the state is told while nothing is under way.
const SLOW_PERIOD: Duration = Duration::from_millis(400);
const STATE_LIFE: Duration = Duration::from_secs(2);
/// A removed replica stays no longer than this after its start, if it hears no members.
const LINGER: Duration = Duration::from_secs(10);
/// Acks may come to wait for a newcomer, so it must be no further behind than this.
const NEWCOMER_LAG: Duration = Duration::from_millis(600);

#[derive(Debug)]
pub(super) struct Membership {
    id: ReplicaId,
    joins: bool,
    saved: SavedMembers,
    next: SavedMembers,
    /// On its way to the disk, as the write of this number.
    saving: Option<SavedMembers>,
    saves: u64,
    heard: BTreeMap<ReplicaId, (MemberState, Moment)>,
    /// Those that have heard of our store, in this generation.
    answered: BTreeSet<ReplicaId>,
    /// A new store may be told a list that is long out of date, and with an absent member of that
    /// list would make a majority. So it takes no part until enough others have named the same.
    is_confirmed: bool,
    proposer: Proposer,
    request: Option<(ChangeMembers, Moment)>,
    /// What our store must copy before it votes or is added.
    to_copy: Target,
    /// What a majority must hold before the change ends.
    to_settle: Target,
    told_at: Option<Moment>,
    /// Until when the state is told with each beacon.
    is_wanted_until: Moment,
}

impl Membership {
    pub(super) fn new(
        config: &Config,
        stored: Option<SavedMembers>,
        rng: &mut fastrand::Rng,
    ) -> Self {
        let joins = config.members.is_empty();
        let outranks_flags =
            |members: &Members| joins || members.generation > 0 || members.ids == config.members;
        let mut saved =
            (stored.filter(|stored| outranks_flags(&stored.members))).unwrap_or_else(|| {
                SavedMembers {
                    members: Members::founded_by(&config.members),
                    acceptor: Acceptor::default(),
                }
            });
        if saved.acceptor.store == 0 {
            saved.acceptor.store = rng.u64(1..);
        }
        Self {
            id: config.id,
            joins,
            is_confirmed: !joins && saved.members.generation == 0,
            next: saved.clone(),
            saved,
            saving: None,
            saves: 0,
            heard: BTreeMap::new(),
            answered: BTreeSet::new(),
            proposer: Proposer::default(),
            request: None,
            to_copy: Target::default(),
            to_settle: Target::default(),
            told_at: None,
            is_wanted_until: Moment::ZERO,
        }
    }

    pub(super) fn members(&self) -> &Members {
        &self.saved.members
    }

    /// Its disk counts towards acks.
    pub(super) fn takes_part(&self) -> bool {
        self.saved.members.ids.contains(&self.id)
            && (self.saved.acceptor.votes || self.is_confirmed)
    }

    /// It is no member, and the members need it no more.
    pub(super) fn is_dismissed(&self, uptime: Duration) -> bool {
        let members = &self.saved.members;
        !members.involves(self.id)
            && members.is_settled()
            && (self.is_in_force() || (!self.joins && uptime > LINGER))
    }

    pub(super) fn votes(&self) -> bool {
        self.saved.acceptor.votes
    }

    pub(super) fn joins(&self) -> bool {
        self.joins
    }

    fn is_in_force(&self) -> bool {
        let members = &self.saved.members;
        let knows = |&&id: &&ReplicaId| {
            id == self.id
                || self
                    .heard
                    .get(&id)
                    .is_some_and(|(state, _)| state.members.rank() >= members.rank())
        };
        members.is_settled()
            && !members.ids.is_empty()
            && (members.generation == 0
                || members.ids.iter().filter(knows).count() >= majority_of(&members.ids))
    }

    /// The replica is a newcomer, or has some generation of our list.
    pub(super) fn shares_history(&self, id: ReplicaId) -> bool {
        self.heard
            .get(&id)
            .is_some_and(|(state, _)| self.is_related(&state.members))
    }

    /// Both lists stem from the same `--members`. A new store may also be given today's.
    fn is_related(&self, other: &Members) -> bool {
        let SavedMembers { members, acceptor } = &self.next;
        members.founders == other.founders
            || members.ids.is_empty()
            || other.ids.is_empty()
            || (members.generation == 0 && !acceptor.votes && members.ids == other.ids)
    }

    /// A replica's beacon names another list than ours. Returns for how long it must keep to that
    /// before one of us goes, unless the two are generations of one list.
    pub(super) fn hear_other_list(
        &mut self,
        now: Now,
        id: ReplicaId,
        list: &[ReplicaId],
    ) -> Option<Duration> {
        self.is_wanted_until = now.steady + STATE_LIFE;
        match self.heard.get(&id) {
            _ if self.joins || self.next.members.generation > 0 => None,
            Some((state, _)) if state.members.ids == list => Some(super::peers::DISPUTE),
            // It is of an older release, or the state that explains this list was lost on the way.
            _ => Some(super::peers::UNEXPLAINED_DISPUTE),
        }
    }

    /// `is_established` says that we serve with a majority, and so believe no stranger.
    pub(super) fn hear(
        &mut self,
        now: Now,
        from: ReplicaId,
        state: &MemberState,
        is_established: bool,
    ) {
        if from == self.id
            || (self.heard.len() >= 2 * MAX_MEMBERS && !self.heard.contains_key(&from))
        {
            return;
        }
        self.heard.insert(from, (state.clone(), now.steady));
        let (own, other) = (&self.next.members, &state.members);
        let is_believed = (own.involves(from) || !is_established) && self.is_related(other);
        // Its flags may have changed since a newcomer last heard of the list.
        let is_founded_anew = !self.takes_part()
            && self.joins
            && state.acceptor.votes
            && other.ids.contains(&from)
            && (own.generation, other.generation) == (0, 0)
            && own != other;
        if (is_believed && other.rank() > own.rank()) || is_founded_anew {
            self.adopt(other.clone());
        }
        let own = &self.next.members;
        if own.involves(from) && (own.generation, &own.ids) == (other.generation, &other.ids) {
            self.proposer
                .hear(now, &mut self.next.acceptor, &state.acceptor);
            if state.answers.contains(&self.next.acceptor.store) {
                self.answered.insert(from);
            }
        }
    }

    fn adopt(&mut self, members: Members) {
        let SavedMembers {
            members: old,
            acceptor,
        } = &mut self.next;
        if (old.generation, &old.ids) != (members.generation, &members.ids) {
            (acceptor.promised, acceptor.accepted) = (Ballot::default(), None);
            acceptor.votes |= members.newcomer == acceptor.store;
            self.answered.clear();
            (self.proposer, self.request, self.to_copy, self.to_settle) = Default::default();
        }
        *old = members;
    }

    pub(super) fn mark_synced(&mut self, saves: u64) {
        if let Some(saved) = self.saving.take_if(|_| saves == self.saves) {
            (self.saved, self.told_at) = (saved, None);
        }
    }

    /// The states of those that vote in the generation on our disk, and hold it on theirs.
    fn voters(&self) -> impl Iterator<Item = &MemberState> {
        let own = &self.saved.members;
        let states = own.ids.iter().filter_map(|id| Some(&self.heard.get(id)?.0));
        states.filter(|state| {
            state.acceptor.votes
                && (state.members.generation, &state.members.ids) == (own.generation, &own.ids)
        })
    }

    /// `may_save` is false while the replica may yet be refused, which must leave its store as it was.
    pub(super) fn advance(&mut self, now: Now, log: &mut Log, peers: &Peers, may_save: bool) {
        self.heard.retain(|_, (_, at)| now.since(*at) < STATE_LIFE);
        if self.next.members == self.saved.members {
            if !self.takes_part() || !self.next.acceptor.votes {
                self.catch_up(now, log, peers);
            }
            match self.saved.members.is_settled() {
                true => self.vote(now, peers),
                false => self.settle(now, log, peers),
            }
        }
        let may_save = may_save || self.joins || self.next.members.generation > 0;
        if may_save && self.saving.is_none() && self.next != self.saved {
            self.saves += 1;
            self.saving = Some(self.next.clone());
            log.writes.push(Write::Members(Box::new(self.next.clone())));
        }
    }

    fn catch_up(&mut self, now: Now, log: &Log, peers: &Peers) {
        let members = &self.saved.members;
        let others = members.involved().filter(|&id| id != self.id);
        let known = others.clone().filter_map(|id| {
            peers
                .live_replicas
                .get(now, id)
                .filter(|seen| seen.is_fully_known())
        });
        let is_listed = members.ids.contains(&self.id);
        let answered = members
            .ids
            .iter()
            .filter(|id| self.answered.contains(id))
            .count();
        self.is_confirmed |=
            is_listed && answered >= majority_of(&members.ids).min(members.ids.len() - 1);
        // Any other member may be the only one that holds, or knows of, what our last store vouched for.
        let has_heard_enough = match is_listed {
            true => self.answered.len().min(known.clone().count()) == others.count(),
            false => known.clone().count() >= majority_of(&members.ids),
        };
        let held = || has_heard_enough.then(|| known.map(|seen| &seen.heads).collect());
        if !log.tentative.is_copying {
            self.to_copy
                .advance(now, held, |heads| log.durable.covers(heads));
        }
        self.next.acceptor.votes |= is_listed && self.to_copy.reached.is_some();
    }

    fn vote(&mut self, now: Now, peers: &Peers) {
        if self.request.is_none() && self.next.acceptor.accepted.is_none() {
            return;
        }
        let (members, is_voter) = (
            self.saved.members.clone(),
            self.saved.acceptor.votes && self.takes_part(),
        );
        let (wish, majority) = (self.wish(now, peers), majority_of(&members.ids));
        let own = is_voter.then_some(&self.saved.acceptor);
        let voters: Vec<_> = self
            .voters()
            .map(|state| &state.acceptor)
            .chain(own)
            .cloned()
            .collect();
        let voters: Vec<_> = voters.iter().collect();
        if let Some(proposal) = paxos::decided(&voters, majority) {
            self.adopt(members.followed_by(proposal));
        } else if is_voter && peers.has_quorum(now) {
            self.proposer
                .advance(now, &mut self.next.acceptor, (&voters, majority), wish);
        }
    }

    /// A member vouches for nothing under the old list once it has saved the new. And the lists
    /// differ by one, so any majority of the new holds, among them, all that the old can have acked.
    fn settle(&mut self, now: Now, log: &Log, peers: &Peers) {
        if !self.takes_part() {
            return;
        }
        let own = self.saved.acceptor.votes.then_some(&log.durable);
        let held: Vec<_> = self.voters().map(|state| &state.held).chain(own).collect();
        let is_enough = held.len() >= majority_of(&self.saved.members.ids);
        let all = is_enough.then(|| held.into_iter().collect());
        self.to_settle.advance(
            now,
            || all,
            |heads| {
                heads
                    .beyond(&log.floors)
                    .all(|head| peers.is_committed(now, &log.durable, head))
            },
        );
        if self.to_settle.reached.is_some() {
            self.next.members.previous.clear();
        }
    }

    /// The state, if it is time to tell it. `is_tick` says that a beacon is due.
    pub(super) fn tell(
        &mut self,
        now: Now,
        log: &Log,
        peers: &Peers,
        is_tick: bool,
    ) -> Option<MemberState> {
        if !is_tick && self.told_at.is_some() {
            return None;
        }
        let SavedMembers { members, acceptor } = &self.saved;
        let is_busy = !members.is_settled()
            || acceptor.accepted.is_some()
            || self.proposer.is_busy(now)
            || now.steady < self.is_wanted_until;
        let is_asked = |(&id, (state, _)): (&ReplicaId, &(MemberState, Moment))| {
            !state.acceptor.votes || !members.involves(id)
        };
        let is_needed = members.generation > 0
            || !acceptor.votes
            || !self.takes_part()
            || self.heard.iter().any(is_asked);
        if self
            .told_at
            .is_some_and(|at| !is_busy && (!is_needed || now.since(at) < SLOW_PERIOD))
        {
            return None;
        }
        self.told_at = Some(now.steady);
        let acceptors = self.heard.values().map(|(state, _)| &state.acceptor);
        let keeps_up = self
            .to_copy
            .reached
            .is_some_and(|at| now.since(at) < NEWCOMER_LAG);
        Some(MemberState {
            members: members.clone(),
            acceptor: acceptor.clone(),
            answers: acceptors
                .filter(|other| !other.votes)
                .map(|other| other.store)
                .collect(),
            held: if members.is_settled() {
                Heads::default()
            } else {
                log.durable.clone()
            },
            lacks: match keeps_up || self.takes_part() {
                true => 0,
                false => log
                    .durable
                    .lacks(&peers.live_replicas.all_heads(now))
                    .max(1),
            },
        })
    }
}
