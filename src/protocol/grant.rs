//! What the account behind a submission may publish. A gateway or a listening relay states it.

use serde::{Deserialize, Serialize};

use super::message::MAX_LABEL_BYTES;
use crate::item::filter::Topics;
use crate::item::limits::{MAX_ACCOUNT_TOPICS, MAX_TOPIC_BYTES};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) account: String,
    /// It may change the stories of others.
    pub(crate) editor: bool,
    /// Each includes those below it, and an empty one includes all.
    pub(crate) topics: Vec<String>,
}

impl Grant {
    pub(super) fn is_sound(&self) -> bool {
        (1..=MAX_LABEL_BYTES).contains(&self.account.len())
            && self.topics.len() <= MAX_ACCOUNT_TOPICS
            && self
                .topics
                .iter()
                .all(|topic| topic.len() <= MAX_TOPIC_BYTES)
    }

    /// Says why a usable item with these topics may not be published, if it may not.
    pub(crate) fn check_topics(&self, topics: &[String]) -> Result<(), String> {
        let (allowed, account) = (Topics::new(&self.topics), &self.account);
        match topics.iter().find(|topic| !allowed.includes(topic)) {
            Some(topic) => Err(format!(
                "the account {account} may not publish to the topic {topic:?}"
            )),
            None if topics.is_empty() && !allowed.is_all() => Err(format!(
                "the account {account} may not publish without a topic; name one of {:?}",
                self.topics
            )),
            None => Ok(()),
        }
    }
}
