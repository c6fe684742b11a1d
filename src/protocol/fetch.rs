//! Fetches one item by its position, asking the replicas in turn.

use std::sync::Arc;

use super::address::Address;
use super::batch::Batch;
use super::contacts::{Contacts, Obstacle};
use super::journal::Position;
use super::machine::{Effect, Machine, Side};
use super::message::Message;
use super::reach::LinkState;
use super::time::{Moment, Now, RETRY};

#[derive(Debug)]
pub(crate) struct Fetcher {
    sites: Vec<Contacts>,
    wanted: Position,
    ask_at: Moment,
    attempts: usize,
    pub(crate) fetched: Option<Arc<Batch>>,
}

impl Fetcher {
    pub(crate) fn new(now: Now, sites: usize, wanted: Position) -> Self {
        Self {
            sites: (0..sites).map(|side| Contacts::new(now, side)).collect(),
            wanted,
            ask_at: now.steady,
            attempts: 0,
            fetched: None,
        }
    }

    /// `None` if replicas answer, and so do not know the position.
    pub(crate) fn obstacle(&self, now: Now) -> Option<Obstacle> {
        let answers = self
            .sites
            .iter()
            .any(|site| site.answering(now).next().is_some());
        self.sites
            .first()
            .filter(|_| !answers)
            .map(|site| site.obstacle(now))
    }
}

impl Machine for Fetcher {
    fn handle(&mut self, now: Now, side: Side, from: Address, message: &Message) {
        self.sites[side].handle(now, from, message);
        if let Message::Fetched(batch) = message
            && batch.end() == self.wanted
        {
            self.fetched = Some(Arc::clone(batch));
        }
    }

    fn hear_link(&mut self, side: Side, state: LinkState) {
        self.sites[side].live_replicas.hear_link(state);
    }

    fn advance(&mut self, now: Now) -> Moment {
        let mut next = now.steady + RETRY;
        let mut replicas = Vec::new();
        for (side, site) in self.sites.iter_mut().enumerate() {
            next = site.advance(now, next);
            replicas.extend(site.answering(now).map(|(_, seen)| (side, seen.beacon.id)));
        }
        if now.steady >= self.ask_at && !replicas.is_empty() {
            let (side, replica) = replicas[self.attempts % replicas.len()];
            self.sites[side]
                .out
                .ask(replica, Message::Fetch(self.wanted));
            (self.ask_at, self.attempts) = (now.steady + RETRY, self.attempts + 1);
        }
        next
    }

    fn take_effects(&mut self) -> Vec<Effect> {
        self.sites
            .iter_mut()
            .flat_map(|site| site.out.take())
            .collect()
    }
}
