//! The types of `idl/news.idl`, through which other vendors' programs take part.

pub(crate) mod intake;
#[cfg(test)]
mod tests;

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::address::ReplicaId;
use super::batch::{Batch, Fate, Opened};
use super::journal::{Heads, Position};
use super::message;
use super::record::has_expired;
use super::time::WallTime;
use crate::{Item, Priority, Status};

/// Names a DDS endpoint.
pub(crate) type Guid = [u8; 16];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extra {
    pub(crate) name: String,
    pub(crate) text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct News {
    pub(crate) id: String,
    pub(crate) version: u32,
    pub(crate) status: Status,
    pub(crate) headline: String,
    pub(crate) body: String,
    pub(crate) content_type: String,
    pub(crate) topics: Vec<String>,
    pub(crate) priority: Priority,
    pub(crate) trust: u8,
    pub(crate) source: String,
    pub(crate) link: String,
    pub(crate) published_ms: i64,
    pub(crate) expires_ms: i64,
    pub(crate) embargoed_ms: i64,
    pub(crate) extras: Vec<Extra>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum AckOutcome {
    Stored,
    Duplicate,
    Refused,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ack {
    pub(crate) writer: Guid,
    pub(crate) number: u64,
    pub(crate) id: String,
    pub(crate) version: u32,
    pub(crate) priority: Priority,
    pub(crate) outcome: AckOutcome,
    pub(crate) reason: String,
    pub(crate) after: Heads,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Join {
    pub(crate) sink: String,
    pub(crate) replica: ReplicaId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Assign {
    pub(crate) sink: String,
    pub(crate) replica: ReplicaId,
    pub(crate) partition: String,
    pub(crate) heads: Heads,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delivery {
    pub(crate) replica: ReplicaId,
    pub(crate) place: Position,
    pub(crate) item: News,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pull {
    pub(crate) sink: String,
    pub(crate) replica: ReplicaId,
    pub(crate) cursor: Heads,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pulled {
    pub(crate) sink: String,
    pub(crate) deliveries: Vec<Delivery>,
    pub(crate) cursor: Heads,
    pub(crate) lost: u64,
    pub(crate) more: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Leave {
    pub(crate) sink: String,
}

impl News {
    /// About how much memory this holds.
    pub(crate) fn weight(&self) -> usize {
        let fields = [
            &self.id,
            &self.headline,
            &self.body,
            &self.content_type,
            &self.source,
            &self.link,
        ];
        let texts = fields.into_iter().chain(&self.topics);
        texts.map(|text| 24 + text.len()).sum()
    }
}

impl From<News> for Item {
    fn from(news: News) -> Self {
        let time = |ms| (ms != 0).then(|| WallTime(ms).into());
        let mut item = Self {
            id: news.id,
            version: news.version,
            status: news.status,
            body: news.body,
            topics: news.topics,
            priority: news.priority,
            trust: news.trust,
            source: news.source,
            link: Some(news.link).filter(|link| !link.is_empty()),
            published: time(news.published_ms),
            expires: time(news.expires_ms),
            embargoed: time(news.embargoed_ms),
            ..Self::new(news.headline)
        };
        if !news.content_type.is_empty() {
            item.content_type = news.content_type;
        }
        item
    }
}

impl From<Item> for News {
    fn from(item: Item) -> Self {
        let ms = |time: Option<SystemTime>| time.map_or(0, |time| WallTime::from(time).0);
        let verified = item.verified.then(|| Extra {
            name: "verified".to_owned(),
            text: "true".to_owned(),
        });
        Self {
            id: item.id,
            version: item.version,
            status: item.status,
            headline: item.headline,
            body: item.body,
            content_type: item.content_type,
            topics: item.topics,
            priority: item.priority,
            trust: item.trust,
            source: item.source,
            link: item.link.unwrap_or_default(),
            published_ms: ms(item.published),
            expires_ms: ms(item.expires),
            embargoed_ms: ms(item.embargoed),
            extras: verified.into_iter().collect(),
        }
    }
}

impl Pulled {
    /// Unpacks a replica's reply to `pull`.
    pub(crate) fn new(now: WallTime, pull: Pull, reply: &message::Pulled) -> Self {
        let mut pulled = Self {
            sink: pull.sink,
            deliveries: Vec::new(),
            cursor: pull.cursor,
            lost: 0,
            more: reply.more,
        };
        for batch in &reply.batches {
            pulled.add(now, pull.replica, batch);
        }
        pulled
    }

    fn add(&mut self, now: WallTime, replica: ReplicaId, batch: &Batch) {
        let (journal, read) = (batch.journal, self.cursor.get(batch.journal));
        if batch.lost {
            self.lost += batch.last.saturating_sub(read);
        }
        for (entry, record) in batch.iter() {
            if entry.index > read
                && entry.fate == Fate::Whole
                && let Some(Opened { item, .. }) = batch.open(entry, record)
                && !has_expired(&item, now)
            {
                let index = entry.index;
                self.deliveries.push(Delivery {
                    replica,
                    place: Position { journal, index },
                    item: item.into(),
                });
            }
        }
        self.cursor.raise(journal, batch.last);
    }
}
