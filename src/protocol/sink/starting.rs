//! Gets a sink with no cursor its first one.

use std::collections::BTreeMap;

use crate::protocol::address::ReplicaId;
use crate::protocol::contacts::Contacts;
use crate::protocol::journal::Heads;
use crate::protocol::message::{Locate, Located, Message};
use crate::protocol::roster::majority_of;
use crate::protocol::time::{Moment, Now, RETRY, WallTime};
use crate::{Filter, SinkQos, Start};

#[derive(Debug)]
pub(super) struct Starting {
    locate: Locate,
    /// Else a majority must answer, or what was acked before the start could pass for new.
    one_will_do: bool,
    asked_at: BTreeMap<ReplicaId, Moment>,
    answers: BTreeMap<ReplicaId, Located>,
}

impl Starting {
    pub(super) fn new(now: Now, qos: &SinkQos) -> Self {
        let (since, last, filter) = match qos.start {
            Start::Now => (WallTime::LATEST, 0, Filter::default()),
            Start::Last(count) => (WallTime::LATEST, count, qos.filter.clone()),
            Start::Since(span) => (
                now.wall.minus(span).max(WallTime::EARLIEST),
                0,
                Filter::default(),
            ),
            Start::All => (WallTime::EARLIEST, 0, Filter::default()),
        };
        Self {
            locate: Locate {
                since,
                last,
                filter,
            },
            one_will_do: qos.start == Start::All,
            asked_at: BTreeMap::new(),
            answers: BTreeMap::new(),
        }
    }

    pub(super) fn answer(&mut self, from: ReplicaId, located: &Located) {
        if self.asked_at.contains_key(&from) {
            self.answers.insert(from, located.clone());
        }
    }

    /// For a change of site.
    pub(super) fn forget(&mut self) {
        self.asked_at.clear();
        self.answers.clear();
    }

    /// Asks those that have not answered. Returns the cursor once enough have.
    pub(super) fn advance(&mut self, now: Now, site: &mut Contacts) -> Option<Heads> {
        let (_, any) = site.answering(now).next()?;
        let needed = if self.one_will_do {
            1
        } else {
            majority_of(&any.beacon.members)
        };
        if self.answers.len() >= needed {
            let answers = self.answers.values();
            return match self.locate.last {
                0 => Some(answers.flat_map(|answer| answer.cursor.iter()).collect()),
                _ => answers.max_by_key(|a| a.known).map(|a| a.cursor.clone()),
            };
        }
        let ids: Vec<_> = site
            .answering(now)
            .map(|(_, seen)| seen.beacon.id)
            .collect();
        for id in ids {
            let due = self
                .asked_at
                .get(&id)
                .is_none_or(|&at| now.since(at) >= RETRY);
            if due && !self.answers.contains_key(&id) {
                self.asked_at.insert(id, now.steady);
                site.out.ask(id, Message::Locate(self.locate.clone()));
            }
        }
        None
    }
}
