//! Customers' accounts, and what each may see. `docs/gateway.md` describes them.

#[cfg(feature = "cli")]
pub(crate) mod file;
pub(crate) mod notes;
pub(crate) mod sight;
#[cfg(all(test, feature = "cli"))]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use crate::item::filter::Topics;
use crate::protocol::grant::Grant;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Account {
    pub(crate) name: String,
    /// The hash of its token. An account for links alone needs none.
    pub(crate) token: Option<blake3::Hash>,
    pub(crate) read: Topics,
    pub(crate) publish: Topics,
    /// It gets notes and held text, and may change any story.
    pub(crate) editor: bool,
    pub(crate) embargoed: bool,
    /// It may see the status and the metrics, as an editor may.
    pub(crate) monitor: bool,
    pub(crate) expires: Option<SystemTime>,
    /// Requests a second.
    pub(crate) rate: u32,
    /// Requests, streams or links at once.
    pub(crate) connections: u32,
}

impl Account {
    /// Whoever may use a server that has no accounts.
    pub(crate) fn operator() -> Self {
        Self {
            name: String::new(),
            token: None,
            read: Topics::all(),
            publish: Topics::all(),
            editor: true,
            embargoed: true,
            monitor: true,
            expires: None,
            rate: u32::MAX,
            connections: u32::MAX,
        }
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.expires.is_some_and(|end| end <= SystemTime::now())
    }

    /// Nothing need be kept from it.
    pub(crate) fn sees_all(&self) -> bool {
        self.read.is_all() && self.editor && self.embargoed
    }

    pub(crate) fn may_monitor(&self) -> bool {
        self.editor || self.monitor
    }

    pub(crate) fn grant(&self) -> Grant {
        Grant {
            account: self.name.clone(),
            editor: self.editor,
            topics: self.publish.folded().to_vec(),
        }
    }

    /// The part of these topics that it may read, as a filter has them: none stands for all.
    /// `None` if there is no such part.
    pub(crate) fn narrow(&self, wanted: &[String]) -> Option<Vec<String>> {
        if self.read.is_all() {
            return Some(wanted.to_vec());
        }
        let wanted = if wanted.is_empty() {
            Topics::all()
        } else {
            Topics::new(wanted)
        };
        let own = self
            .read
            .folded()
            .iter()
            .filter(|topic| wanted.includes(topic));
        let below = wanted
            .folded()
            .iter()
            .filter(|topic| self.read.includes(topic));
        let mut both = Vec::from_iter(own.chain(below).cloned());
        both.sort();
        both.dedup();
        (!both.is_empty()).then_some(both)
    }
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Accounts {
    by_name: BTreeMap<String, Arc<Account>>,
    by_token: HashMap<blake3::Hash, Arc<Account>>,
}

impl Accounts {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Account>> {
        self.by_name.values()
    }

    /// `None` also if it has expired.
    pub(crate) fn in_force(&self, name: &str) -> Option<&Arc<Account>> {
        self.by_name
            .get(name)
            .filter(|account| !account.has_expired())
    }

    /// Tokens are random, so how long this takes tells nothing of them.
    pub(crate) fn with_token(&self, token: &str) -> Option<&Arc<Account>> {
        self.by_token.get(&blake3::hash(token.as_bytes()))
    }
}
