//! The edge's participant, with no I/O or clock of its own.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::SocketAddrV4;
use std::time::Duration;

use super::contact::{Contact, Identity, LEASE};
use super::outlet::Outlet;
use super::peer::Peer;
use super::program::{Local, Program};
use super::rtps::history::{Entry, FIRST_NUMBER};
use super::rtps::incoming::{Inbox, Received};
use super::rtps::message::{self, Body, Submessage};
use super::rtps::packer::Packer;
use super::rtps::{BuiltIn, PARTICIPANT, Prefix, announcement, guid, is_cyclone};
use crate::interop::model::Guid;
use crate::interop::topic::{Found, Lead, Topic};
use crate::protocol::time::{Moment, Now};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// A domain suits tens.
const MAX_PARTICIPANTS: usize = 1024;
/// A program that has made and ended this many bytes of endpoints is met afresh.
const MAX_ANNOUNCED_BYTES: usize = 4 << 20;

/// rustdds does not find a program again that returns after its lease, so we go on calling for it.
const RECALL_PERIOD: Duration = Duration::from_secs(2);
const RECALL_FOR: Duration = Duration::from_secs(3600);

/// A participant that fell silent without a farewell.
struct Lost {
    key: Key,
    discovery_address: SocketAddrV4,
    since: Moment,
}

/// The part of a prefix that a program's participants share, and where they listen.
type Key = (Vec<u8>, Vec<SocketAddrV4>);

/// How far the readers of a topic have got.
pub(crate) struct Reach {
    /// Every reader has all before this number.
    pub(crate) settled: u64,
    /// Those that have had their history, or are awaited.
    pub(crate) readers: Vec<Guid>,
    pub(crate) awaits_readers: bool,
}

pub(super) struct Participant {
    local: Local,
    own: Identity,
    leads: BTreeMap<Prefix, Lead>,
    contacts: BTreeMap<Key, Contact>,
    keys: HashMap<Prefix, Key>,
    lost: BTreeMap<Prefix, Lost>,
    recalled_at: Moment,

    /// A program that we meet again must not take our announcements for old ones.
    first_announcement: u64,
    has_news: bool,
    pub(super) out: Packer,
}

impl Participant {
    pub(super) fn new(prefix: Prefix, domain: u16, partition: String) -> Self {
        Self {
            local: Local {
                prefix,
                partition,
                outlets: HashMap::new(),
                inboxes: HashMap::new(),
                entities: 0,
            },
            own: Identity {
                prefix,
                domain,
                addresses: Vec::new(),
                revision: 1,
                assertions: 1,
            },
            leads: BTreeMap::new(),
            contacts: BTreeMap::new(),
            keys: HashMap::new(),
            lost: BTreeMap::new(),
            recalled_at: Moment::ZERO,
            first_announcement: FIRST_NUMBER,
            has_news: false,
            out: Packer::new(prefix),
        }
    }

    pub(super) fn lead(&self) -> Lead {
        Lead {
            participant: self.local.prefix,
            addresses: self.own.addresses.clone(),
            endpoint: None,
        }
    }

    pub(super) fn set_addresses(&mut self, addresses: Vec<SocketAddrV4>) {
        self.own.revision += u64::from(addresses != self.own.addresses);
        self.own.addresses = addresses;
    }

    /// Each lead has an address, the likeliest first.
    pub(super) fn follow(&mut self, now: Now, leads: Vec<Lead>) {
        self.leads = leads
            .into_iter()
            .map(|lead| (lead.participant, lead))
            .collect();
        self.has_news = true;
        self.meet_leads(now);
    }

    fn meet_leads(&mut self, now: Now) {
        let new = self
            .leads
            .values()
            .filter(|lead| !self.keys.contains_key(&lead.participant));
        for Lead {
            participant,
            addresses,
            endpoint,
        } in Vec::from_iter(new.cloned())
        {
            let shared = if is_cyclone(&participant) {
                4
            } else {
                participant.len()
            };
            self.meet(
                now,
                participant,
                (participant[..shared].to_vec(), addresses),
                endpoint.is_none(),
            );
        }
    }

    fn meet(&mut self, now: Now, prefix: Prefix, key: Key, is_replica: bool) {
        if self.keys.len() >= MAX_PARTICIPANTS {
            return;
        }
        let contact = || Contact::new(Program::new(key.1[0], is_replica, self.first_announcement));
        let program = &mut self
            .contacts
            .entry(key.clone())
            .or_insert_with(contact)
            .program;
        program.peers.insert(
            prefix,
            Peer::new(now.steady, prefix, &program.announcements),
        );
        self.keys.insert(prefix, key);
        self.lost.remove(&prefix);
    }

    pub(super) fn handle(&mut self, now: Now, from: SocketAddrV4, datagram: &[u8]) -> Option<()> {
        let senders = message::parse(datagram, self.local.prefix)?.into_iter();
        let heard = senders.filter_map(|(sender, sent)| self.hear(now, from, sender, &sent));
        (heard.count() > 0).then_some(())
    }

    /// `None` if the sender is unknown.
    fn hear(
        &mut self,
        now: Now,
        from: SocketAddrV4,
        sender: Prefix,
        submessages: &[Submessage],
    ) -> Option<()> {
        if let Some(lost) = self.lost.remove(&sender) {
            self.meet(now, sender, lost.key, false);
        }
        let key = self.keys.get(&sender)?;
        let program = &mut self.contacts.get_mut(key)?.program;
        let peer = program.peers.get_mut(&sender)?;
        if peer.heard_at.replace(now.steady).is_none() {
            self.has_news = true;
            program.address = *key
                .1
                .iter()
                .find(|address| address.ip() == from.ip())
                .unwrap_or(&program.address);
        }
        let mut has_left = false;
        for submessage in submessages {
            if let Body::Data(data) = &submessage.body
                && submessage.writer == BuiltIn::PARTICIPANTS.writer
            {
                has_left |= data.is_farewell;
                let port = announcement::discovery_port(data.payload, *program.address.ip());
                program.discovery_port = port.or(program.discovery_port);
            }
            program.handle(now, sender, submessage, &mut self.local);
            if program.has_changed {
                program.plan(now, &mut self.local);
                self.has_news = true;
            }
        }
        // An edge says farewell also when it has merely lost us, and its lead then brings it back.
        if has_left {
            self.forget(now, sender);
        }
        Some(())
    }

    fn forget(&mut self, now: Now, prefix: Prefix) -> Option<()> {
        let key = self.keys.remove(&prefix)?;
        let program = &mut self.contacts.get_mut(&key)?.program;
        program.forget(prefix);
        program.plan(now, &mut self.local);
        self.has_news = true;
        if program.peers.is_empty() {
            let ends = program.announcements.iter().map(|history| history.end());
            self.first_announcement = ends.fold(self.first_announcement, u64::max);
            self.contacts.remove(&key);
        }
        Some(())
    }

    /// A program that was only frozen then starts afresh, as we do.
    fn dismiss(&mut self, now: Now, key: &Key) {
        let program = &self.contacts[key].program;
        self.out.address(program.discovery_address(), None);
        let own = guid(self.local.prefix, PARTICIPANT);
        self.out.farewell(
            BuiltIn::PARTICIPANTS.into(),
            self.own.revision + 1,
            now.wall,
            own,
        );
        self.own.revision += 2;
        for prefix in Vec::from_iter(program.peers.keys().copied()) {
            self.forget(now, prefix);
        }
    }

    pub(super) fn leave(&mut self, now: Now) {
        for key in Vec::from_iter(self.contacts.keys().cloned()) {
            self.dismiss(now, &key);
        }
    }

    /// Sends what is due, and returns how soon there may be more.
    pub(super) fn poll(&mut self, now: Now) -> Duration {
        self.expire(now);
        self.meet_leads(now);
        let mut pause = self.recall(now);
        for ((_, addresses), contact) in &mut self.contacts {
            if contact.program.has_changed {
                contact.program.plan(now, &mut self.local);
            }
            // Its silence becomes a misfit by time alone.
            self.has_news |= !contact.has_answered();
            pause = pause.min(contact.poll(now, &mut self.own, addresses, &mut self.out));
            pause = pause.min(contact.program.poll(now, &mut self.local, &mut self.out));
        }
        for (&topic, outlet) in &mut self.local.outlets {
            let (mut by_all, mut by_moving) = (u64::MAX, u64::MAX);
            for (_, stream) in self
                .contacts
                .values()
                .flat_map(|contact| contact.program.readers(topic))
            {
                by_all = by_all.min(stream.unsettled);
                if !stream.is_stuck(now.steady) {
                    by_moving = by_moving.min(stream.unsettled);
                }
            }
            outlet.trim(now.steady, by_all, by_moving);
        }
        pause
    }

    /// Returns how soon there may be more to do.
    fn recall(&mut self, now: Now) -> Duration {
        if now.since(self.recalled_at) >= RECALL_PERIOD {
            self.recalled_at = now.steady;
            self.lost
                .retain(|_, lost| now.since(lost.since) < RECALL_FOR);
            for address in
                BTreeSet::from_iter(self.lost.values().map(|lost| lost.discovery_address))
            {
                self.own.announce(now, address, &mut self.out);
            }
        }
        if self.lost.is_empty() {
            Duration::MAX
        } else {
            RECALL_PERIOD
        }
    }

    fn expire(&mut self, now: Now) {
        let mut lost = Vec::new();
        for (key, Contact { program, .. }) in &self.contacts {
            let is_bloated = program
                .announcements
                .iter()
                .any(|history| history.bytes() > MAX_ANNOUNCED_BYTES);
            for (prefix, peer) in &program.peers {
                let is_silent = peer.heard_at.is_none_or(|at| now.since(at) > LEASE);
                if is_bloated || (is_silent && !self.leads.contains_key(prefix)) {
                    lost.push((key.clone(), *prefix));
                }
            }
        }
        for (key, prefix) in lost {
            let program = &self.contacts[&key].program;
            // A lead outlasts its farewell for a moment, and so is met again, but never heard.
            let was_heard = program.peers[&prefix].heard_at.is_some();
            if was_heard && !program.is_replica && self.lost.len() < MAX_PARTICIPANTS {
                let (key, discovery_address) = (key.clone(), program.discovery_address());
                self.lost.insert(
                    prefix,
                    Lost {
                        key,
                        discovery_address,
                        since: now.steady,
                    },
                );
            }
            match program.peers.len() {
                1 => self.dismiss(now, &key),
                _ => drop(self.forget(now, prefix)),
            }
        }
    }

    /// Who uses the topics, if that may have changed.
    pub(super) fn news(&mut self, now: Now) -> Option<Found> {
        if !std::mem::take(&mut self.has_news) {
            return None;
        }
        let mut found = Found::default();
        for Contact { program, .. } in self
            .contacts
            .values()
            .filter(|contact| !contact.program.is_replica)
        {
            program.report(&self.local.partition, &mut found);
            for (prefix, peer) in &program.peers {
                if let Some((topic, guid)) = self.leads.get(prefix).and_then(|lead| lead.endpoint)
                    && peer.heard_at.is_none()
                    && now.since(peer.met_at) > ANSWER_TIMEOUT
                {
                    let port = self.own.addresses.first().map_or(0, SocketAddrV4::port);
                    let fault = format!(
                        "it does not answer from {}; let UDP pass between there and this replica's port {port}",
                        program.address
                    );
                    found.add(topic, guid, Some(&fault));
                }
            }
        }
        Some(found)
    }

    fn plan(&mut self, now: Now) {
        for contact in self.contacts.values_mut() {
            contact.program.plan(now, &mut self.local);
        }
    }

    pub(super) fn set_reading(&mut self, now: Now, topic: Topic, is_reading: bool) {
        match is_reading {
            true => self.local.inboxes.insert(topic, Inbox::default()),
            false => self.local.inboxes.remove(&topic),
        };
        self.plan(now);
    }

    pub(super) fn set_writing(&mut self, now: Now, topic: Topic, is_writing: bool) {
        match is_writing {
            true => self.local.outlets.insert(topic, Outlet::new(topic)),
            false => self.local.outlets.remove(&topic),
        };
        self.plan(now);
    }

    pub(super) fn take(&mut self, topic: Topic) -> Option<Received> {
        self.local.inboxes.get_mut(&topic)?.pop()
    }

    pub(super) fn outlet(&mut self, topic: Topic) -> &mut Outlet {
        self.local
            .outlets
            .get_mut(&topic)
            .expect("its writer is open")
    }

    /// Replaces what a topic holds. `served` go on after the new history, and other readers start as new ones do.
    pub(super) fn restart(&mut self, now: Now, topic: Topic, history: Vec<Entry>, served: &[Guid]) {
        let outlet = self
            .local
            .outlets
            .get_mut(&topic)
            .expect("its writer is open");
        outlet.history.drop_oldest_while(|_| true);
        for entry in history {
            outlet.history.push(entry);
        }
        outlet.expect(now.steady, served);
        for contact in self.contacts.values_mut() {
            contact.program.restart(now, topic, outlet);
        }
    }

    pub(super) fn reach(&self, topic: Topic) -> Reach {
        let outlet = &self.local.outlets[&topic];
        let mut reach = Reach {
            settled: outlet.awaited_from().unwrap_or(outlet.history.end()),
            readers: outlet.awaited().collect(),
            awaits_readers: outlet.awaited_from().is_some(),
        };
        for (&reader, stream) in self
            .contacts
            .values()
            .flat_map(|contact| contact.program.readers(topic))
        {
            reach.settled = reach.settled.min(stream.unsettled.max(stream.backlog.end));
            if stream.unsettled >= stream.backlog.end {
                reach.readers.push(reader);
            }
        }
        reach
    }
}
