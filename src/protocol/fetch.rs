//! Fetches single items by their positions.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::address::Address;
use super::batch::Batch;
use super::contacts::{Contacts, Obstacle};
use super::journal::Position;
use super::machine::{Effect, Machine, Side};
use super::message::Message;
use super::time::{Moment, Now, RETRY};

/// Replies may be large, and nothing else paces them.
const OPEN_REQUESTS: usize = 4;

#[derive(Debug)]
pub(crate) struct Fetcher {
    sites: Vec<Contacts>,
    /// With the time of the last request.
    wanted: BTreeMap<Position, Option<Moment>>,
    attempts: usize,
    pub(crate) fetched: BTreeMap<Position, Arc<Batch>>,
}

impl Fetcher {
    pub(crate) fn new(now: Now, sites: usize, wanted: impl Iterator<Item = Position>) -> Self {
        Self {
            sites: (0..sites).map(|side| Contacts::new(now, side)).collect(),
            wanted: wanted.map(|position| (position, None)).collect(),
            attempts: 0,
            fetched: BTreeMap::new(),
        }
    }

    pub(crate) fn missing(&self) -> Option<Position> {
        self.wanted.keys().next().copied()
    }

    /// `None` if replicas answer, and so do not know the position.
    pub(crate) fn obstacle(&self, now: Now) -> Option<Obstacle> {
        let answers = self.sites.iter().any(|site| site.answering(now).next().is_some());
        self.sites.first().filter(|_| !answers).map(|site| site.obstacle(now))
    }
}

impl Machine for Fetcher {
    fn handle(&mut self, now: Now, side: Side, from: Address, message: &Message) {
        self.sites[side].handle(now, from, message);
        if let Message::Fetched(batch) = message
            && self.wanted.remove(&batch.end()).is_some()
        {
            self.fetched.insert(batch.end(), Arc::clone(batch));
        }
    }

    fn advance(&mut self, now: Now) -> Moment {
        let mut next = now.steady + RETRY / 2;
        let mut replicas = Vec::new();
        for (side, site) in self.sites.iter_mut().enumerate() {
            next = site.advance(now, next);
            replicas.extend(site.answering(now).map(|(_, seen)| (side, seen.beacon.id)));
        }
        for (&position, asked_at) in self.wanted.iter_mut().take(OPEN_REQUESTS) {
            if !replicas.is_empty() && asked_at.is_none_or(|at| now.since(at) >= RETRY) {
                self.attempts += usize::from(asked_at.replace(now.steady).is_some());
                let (side, replica) = replicas[(self.attempts / OPEN_REQUESTS) % replicas.len()];
                self.sites[side].out.ask(replica, Message::Fetch(position));
            }
        }
        next
    }

    fn take_effects(&mut self) -> Vec<Effect> {
        self.sites.iter_mut().flat_map(|site| site.out.take()).collect()
    }
}
