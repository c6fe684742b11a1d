//! Hands each message to the part of the replica that it is for.

use std::sync::Arc;

use super::peers::{self, DISPUTE};
use super::storage::Corruption;
use super::{Halt, Replica, reading, selection, story_sync};
use crate::protocol::address::{Address, Channel, ReplicaId};
use crate::protocol::journal::Position;
use crate::protocol::message::{Beacon, Message, Pulled, Took};
use crate::protocol::time::Now;

impl Replica {
    pub(super) fn hear(
        &mut self,
        now: Now,
        from: Address,
        message: &Message,
    ) -> Result<(), Corruption> {
        let is_live =
            |id| self.peers.is_peer(id) && self.peers.live_replicas.get(now, id).is_some();
        let is_copying = |id| {
            matches!(message, Message::Pull(_) | Message::PullStories(_))
                && self.membership.shares_history(id)
        };
        match (from.as_replica(), message) {
            (_, Message::Beacon(beacon)) => self.hear_beacon(now, beacon),
            (Some(id @ 1..), Message::MemberState(state)) => {
                self.membership.hear(now, id, state, self.beacon.writable)
            }
            (Some(id), _) if !is_live(id) && !is_copying(id) => {}
            (Some(id), _) => {
                self.hear_peer(now, id, message)?;
                self.hear_client(now, from, message)?;
            }
            (None, _) => self.hear_client(now, from, message)?,
        }
        Ok(())
    }

    fn hear_beacon(&mut self, now: Now, beacon: &Arc<Beacon>) {
        if beacon.incarnation == self.incarnation {
            return;
        }
        let mut is_peer = self.peers.is_peer(beacon.id);
        let mut dispute = peers::disagreement(&self.config, beacon).map(|cause| (cause, DISPUTE));
        if beacon.id != self.config.id && beacon.members != self.members().ids {
            let patience = self
                .membership
                .hear_other_list(now, beacon.id, &beacon.members);
            let cause = |patience| (peers::other_members(&self.config, beacon), patience);
            dispute = patience.map(cause).or(dispute);
            is_peer &= self.membership.shares_history(beacon.id);
        }
        if let Some(cause) = dispute {
            let uptime = now.since(self.started_at);
            if let Some(cause) = self.peers.dispute(now, uptime, beacon, cause) {
                self.halt = Some(Halt::Refused(cause));
            }
            return;
        }
        let invented = |head: Position| self.submissions.author.owns(head.journal);
        if is_peer && !beacon.heads.beyond(&self.log.heads).any(invented) {
            self.peers.live_replicas.observe(now, beacon);
            self.election
                .observe(beacon.id, beacon.coordinator, beacon.epoch);
            self.commits_moved = true;
        }
    }

    fn hear_peer(
        &mut self,
        now: Now,
        peer: ReplicaId,
        message: &Message,
    ) -> Result<(), Corruption> {
        match message {
            Message::Vote(vote) if self.peers.takes_part => self.election.handle(peer, *vote),
            Message::Copy(batch) if !self.submissions.author.owns(batch.journal) => {
                self.copies.pushed(now, &mut self.log, peer, batch)?;
            }
            Message::Pulled(reply) if self.is_foreign(reply) => {
                self.copies
                    .pulled(now, &mut self.log, &self.peers, peer, reply)?;
                if self.log.took_gap {
                    self.story_sync.suppliers.insert(peer);
                }
            }
            Message::Stored(stored) => {
                self.peers.report(peer, stored);
                self.commits_moved = true;
            }
            Message::Clock(wall) => drop(self.peers.clocks.insert(peer, (*wall, now.steady))),
            Message::PullStories(pull) => {
                if let Some(reply) = story_sync::answer(now, &self.log, &self.peers, *pull)? {
                    self.out.ask(peer, Message::PulledStories(reply));
                }
            }
            Message::PulledStories(reply) => {
                self.story_sync.pulled(now, &mut self.log, peer, reply)?
            }
            _ => {}
        }
        Ok(())
    }

    /// No one else can extend the journals that we write.
    fn is_foreign(&self, reply: &Pulled) -> bool {
        let mut batches = reply.batches.iter();
        batches.all(|b| !self.submissions.author.owns(b.journal) || self.log.heads.holds(b.end()))
    }

    fn hear_client(
        &mut self,
        now: Now,
        from: Address,
        message: &Message,
    ) -> Result<(), Corruption> {
        match message {
            Message::Ping(bytes) => self.out.reply(from, Message::Pong(bytes.clone())),
            Message::Pull(pull) => self.delivery.pull(now, from, pull, false),
            Message::PullEmbargoed(pull) => self.delivery.pull(now, from, pull, true),
            Message::Find(find) if !self.story_sync.is_copying(now) => {
                let found = selection::find(now.wall, &self.log, *find)?;
                self.out.reply(from, Message::Found(found));
            }
            Message::ChangeMembers(change) if self.serving => {
                let answer = self.membership.request(now, &self.peers, *change);
                self.out
                    .reply(from, Message::MembersAnswer(Box::new(answer)));
            }
            Message::Renew(state) => {
                self.balance.renew(now, from, state);
                self.reports.hear_sink(now, state);
            }
            Message::Describe => {
                let description = self.reports.describe(now, self.incarnation);
                self.out.reply(from, Message::Description(description));
            }
            Message::Trouble(trouble) => self.reports.hear_trouble(now, trouble),
            Message::RelayBeacon(beacon) => self.relays.hear(now, beacon),
            Message::Leave => self.balance.leave(from),
            Message::Join(join) => {
                self.balance.renew(now, from, &join.state);
                self.reports.hear_sink(now, &join.state);
                if self.coordinates() {
                    let fit = self.fit_replicas(now);
                    self.balance.assign(now, from, &fit, &mut self.out);
                }
            }
            Message::Locate(locate) => {
                self.delivery
                    .locate(now, &self.log, from, locate, &mut self.out)?
            }
            Message::Fetch(position) if self.log.heads.holds(*position) => {
                let batch = reading::fetch(&self.log, *position)?;
                self.out.reply(from, Message::Fetched(batch));
            }
            Message::Submit(submit) if self.is_writable() => {
                if submit.seal.is_some() && self.submissions.author.sources.is_none() {
                    let trouble = "it has taken signed news unverified, as it has no --sources";
                    self.troubles.insert("seals", vec![trouble.to_owned()]);
                }
                let backlog = || self.peers.backlog(now, &self.log.heads);
                self.submissions
                    .submit(now, from, submit, backlog, &mut self.out);
            }
            Message::PullStories(pull)
                if from.as_replica().is_none() && !self.story_sync.is_copying(now) =>
            {
                if let Some(reply) = story_sync::answer(now, &self.log, &self.peers, *pull)? {
                    self.out.reply(from, Message::PulledStories(reply));
                }
            }
            Message::OfferStories(page)
                if self.is_writable() && story_sync::has_room(&self.log) =>
            {
                story_sync::merge(now, &mut self.log, page)?;
                if from.as_replica().is_none() {
                    // The peers ask for them after the gap, but we may be gone by then.
                    self.out
                        .send(Channel::Copies(self.config.id), message.clone());
                    let (request, heads) = (page.request, self.log.heads.clone());
                    self.out.reply(from, Message::Took(Took { request, heads }));
                }
            }
            Message::Offer(offer) if self.is_foreign(offer) => self.take_offer(now, from, offer)?,
            _ => {}
        }
        Ok(())
    }

    fn take_offer(&mut self, now: Now, relay: Address, offer: &Pulled) -> Result<(), Corruption> {
        for batch in &offer.batches {
            // The other domain has let go of these, but one of our own may still have them.
            if !self.is_writable()
                || (batch.lost
                    && self
                        .copies
                        .may_refill(now, &self.log, &self.peers, batch.journal))
            {
                break;
            }
            self.delivery.skip(relay, batch.end());
            if let Some(stored) = self.copies.take(now, &mut self.log, batch)? {
                self.out
                    .send(Channel::Copies(self.config.id), Message::Copy(stored));
            }
        }
        let (request, heads) = (offer.request, self.log.heads.clone());
        self.out
            .reply(relay, Message::Took(Took { request, heads }));
        Ok(())
    }
}
