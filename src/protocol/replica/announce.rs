//! What the replica says of itself and of the members, among the beacons.

use std::sync::Arc;

use super::{Halt, Replica};
use crate::protocol::address::Channel;
use crate::protocol::machine::Action;
use crate::protocol::members::{Members, NO_NEWCOMER, listed};
use crate::protocol::message::{Beacon, MAX_LABEL_BYTES, Message};
use crate::protocol::time::{Now, millis};

impl Replica {
    /// Puts into effect what the disk now says of the members.
    pub(super) fn follow_members(&mut self) {
        let (members, takes_part) = (self.membership.members(), self.membership.takes_part());
        let old = &self.peers.members;
        if (members, takes_part) == (old, self.peers.takes_part) {
            return;
        }
        let peers =
            |list: &Members| Vec::from_iter(list.involved().filter(|&id| id != self.config.id));
        for id in peers(members).into_iter().filter(|&id| !old.involves(id)) {
            self.out.act(Channel::Copies(id), Action::Listen);
        }
        for id in peers(old).into_iter().filter(|&id| !members.involves(id)) {
            self.out.act(Channel::Copies(id), Action::Ignore);
        }
        self.election.state.members.clone_from(&members.ids);
        (self.peers.members, self.peers.takes_part) = (members.clone(), takes_part);

        // Acks wait until a majority has announced the same list.
        self.next_beacon = self.started_at;
    }

    pub(super) fn advance_members(&mut self, now: Now) {
        self.membership
            .advance(now, &mut self.log, &self.peers, self.serving);
        self.follow_members();
        let is_tick = now.steady >= self.next_beacon;
        let may_be_added = self.membership.joins() && !self.has_served;
        if let Some(mut state) = self.membership.tell(now, &self.log, &self.peers, is_tick) {
            state.lacks = if may_be_added {
                state.lacks
            } else {
                NO_NEWCOMER
            };
            self.out
                .send(Channel::Beacons, Message::MemberState(Box::new(state)));
        }
        let is_dismissed = self.membership.is_dismissed(now.since(self.started_at));
        if is_dismissed && self.has_served {
            self.halt = Some(Halt::Removed);
        } else if is_dismissed && !self.membership.joins() {
            let (id, members) = (self.config.id, listed(&self.members().ids));
            self.halt = Some(Halt::NoMember(format!(
                "replica {id} is not among the members {members}; \
                 to make it one, start it with --join and run `revenge members add {id}`"
            )));
        }
    }

    pub(super) fn send_beacon(&mut self, now: Now) {
        let quorum = self.peers.has_quorum(now);
        // One that is leaving may hold what the rest have yet to copy.
        let Members { ids, previous, .. } = self.members().clone();
        let members = if ids.contains(&self.config.id) {
            ids
        } else {
            previous
        };
        let is_heard = self.peers.takes_part
            || (members.contains(&self.config.id) && members != self.members().ids);
        let disk = self
            .disk_error
            .iter()
            .map(|e| format!("its store cannot be written: {e}"));
        let waiting = (!quorum && self.log.tentative.ends().next().is_some()).then(|| "a change to a story waits for a majority, and its sinks get none of the news that it holds back".to_owned());
        let others = self
            .peers
            .disputes(now)
            .chain(self.troubles.values().flatten());
        let mut troubles: Vec<_> = disk
            .chain(waiting)
            .chain(others.cloned())
            .take(16)
            .collect();
        for trouble in &mut troubles {
            trouble.truncate(trouble.floor_char_boundary(MAX_LABEL_BYTES));
        }
        self.beacon = Arc::new(Beacon {
            id: self.config.id,
            incarnation: self.incarnation,
            uptime_ms: millis(now.since(self.started_at)),
            members,
            hears: self.peers.heard(now),
            algorithm: self.config.algorithm,
            coordinator: self
                .election
                .state
                .coordinator
                .filter(|_| self.peers.takes_part)
                .unwrap_or(0),
            epoch: self.election.state.epoch,
            serving: self.serving && !self.story_sync.is_long(now),
            quorum,
            writable: self.serving && quorum && self.disk_error.is_none(),
            sinks: self.balance.sinks_of(self.config.id) as u32,
            items: self.log.items(),
            bytes: self.log.bytes(),
            journals: self.log.durable.journals() as u32,
            heads: self.log.announce(),
            undecodable: self.undecodable,
            troubles,
        });
        if is_heard {
            self.out
                .send(Channel::Beacons, Message::Beacon(Arc::clone(&self.beacon)));
        }
    }
}
