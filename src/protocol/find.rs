//! Finds the latest version of a story, by asking the replicas of the nearest site that answers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::address::{Address, ReplicaId};
use super::batch::Batch;
use super::contacts::{Contacts, Obstacle};
use super::live_replicas::majority_of;
use super::machine::{Effect, Machine, Side};
use super::message::{Find, Message};
use super::reach::LinkState;
use super::time::{BEACON_PERIOD, Moment, Now};

/// The nearest site has this long before a farther one will do.
const HEAD_START: Duration = Duration::from_secs(1);

#[derive(Debug)]
struct Site {
    contacts: Contacts,
    asked_at: BTreeMap<ReplicaId, Moment>,
    answers: BTreeMap<ReplicaId, Option<Arc<Batch>>>,
}

#[derive(Debug)]
pub(crate) struct Finder {
    sites: Vec<Site>,
    find: Find,
    started_at: Moment,
}

impl Finder {
    pub(crate) fn new(now: Now, sites: usize, find: Find) -> Self {
        let site = |side| Site {
            contacts: Contacts::new(now, side),
            asked_at: BTreeMap::new(),
            answers: BTreeMap::new(),
        };
        Self {
            sites: (0..sites).map(site).collect(),
            find,
            started_at: now.steady,
        }
    }

    /// The answer, once a majority of some site has given its own. Among those is one that holds
    /// the last version that was acked there.
    pub(crate) fn found(&self, now: Now) -> Option<Option<Arc<Batch>>> {
        let has_majority = |site: &&Site| {
            let any = site.contacts.live_replicas.alive(now).next();
            any.is_some_and(|seen| site.answers.len() >= majority_of(&seen.beacon.members))
        };
        let sites = if now.since(self.started_at) < HEAD_START {
            1
        } else {
            usize::MAX
        };
        let site = self.sites.iter().take(sites).find(has_majority)?;
        let rank = |batch: &&Arc<Batch>| {
            batch
                .entries
                .first()
                .map(|entry| (entry.rank(), entry.digest, entry.size))
        };
        Some(site.answers.values().flatten().max_by_key(rank).cloned())
    }

    pub(crate) fn obstacle(&self, now: Now) -> Obstacle {
        self.sites[0].contacts.obstacle(now)
    }
}

impl Machine for Finder {
    fn handle(&mut self, now: Now, side: Side, from: Address, message: &Message) {
        let site = &mut self.sites[side];
        site.contacts.handle(now, from, message);
        if let Message::Found(found) = message
            && found.story == self.find.story
            && let Some(replica) = from
                .as_replica()
                .filter(|id| site.asked_at.contains_key(id))
        {
            site.answers.insert(replica, found.latest.clone());
        }
    }

    fn hear_link(&mut self, side: Side, state: LinkState) {
        self.sites[side].contacts.live_replicas.hear_link(state);
    }

    fn advance(&mut self, now: Now) -> Moment {
        let mut next = now.steady + BEACON_PERIOD;
        for Site {
            contacts,
            asked_at,
            answers,
        } in &mut self.sites
        {
            next = contacts.advance(now, next);
            let retry = contacts.live_replicas.reach().retry();
            let ids: Vec<_> = contacts
                .answering(now)
                .map(|(_, seen)| seen.beacon.id)
                .collect();
            for id in ids.into_iter().filter(|id| !answers.contains_key(id)) {
                if asked_at.get(&id).is_none_or(|&at| now.since(at) >= retry) {
                    asked_at.insert(id, now.steady);
                    contacts.out.ask(id, Message::Find(self.find));
                }
            }
        }
        next
    }

    fn take_effects(&mut self) -> Vec<Effect> {
        self.sites
            .iter_mut()
            .flat_map(|site| site.contacts.out.take())
            .collect()
    }
}
