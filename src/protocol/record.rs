//! An item as bytes. A source encodes it once, and it reaches every sink unchanged.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::codec::{self, DecodeError};
use super::time::{WallTime, millis};
use crate::news::item::MAX_ITEM_BYTES;
use crate::{Item, Priority, Status};

/// The largest item, with the length and padding of each of its strings.
pub(crate) const MAX_RECORD_BYTES: usize = MAX_ITEM_BYTES + 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) id: String,
    /// 0 leaves the numbering to the replica.
    pub(crate) version: u32,
    pub(crate) status: Status,
    /// A deliberate correction: a new version even if an earlier one had the same content.
    pub(crate) revises: bool,
    pub(crate) trust: u8,
    pub(crate) headline: String,
    pub(crate) body: String,
    pub(crate) content_type: String,
    pub(crate) topics: Vec<String>,
    pub(crate) source: String,
    pub(crate) link: Option<String>,
    pub(crate) published: WallTime,
    pub(crate) expires: Option<WallTime>,
    pub(crate) embargoed: Option<WallTime>,
    /// The end of the source's LIFESPAN. Apart from `expires`, as it is no part of the content.
    pub(crate) stale: Option<WallTime>,
    /// The DEADLINE that the source offers, or 0.
    pub(crate) deadline_ms: u64,
}

impl Record {
    pub(crate) fn new(item: Item, now: WallTime) -> Self {
        Self {
            id: item.id,
            version: item.version,
            status: item.status,
            revises: item.status != Status::Usable,
            trust: item.trust,
            headline: item.headline,
            body: item.body,
            content_type: item.content_type,
            topics: item.topics,
            source: item.source,
            link: item.link,
            published: item.published.map_or(now, WallTime::from),
            expires: item.expires.map(WallTime::from),
            embargoed: item.embargoed.map(WallTime::from),
            stale: None,
            deadline_ms: 0,
        }
    }

    pub(crate) fn offer_deadline(&mut self, deadline: Option<Duration>) {
        self.deadline_ms = deadline.map_or(0, millis);
    }

    pub(crate) fn into_item(self, priority: Priority) -> Item {
        Item {
            expires: self.expiry().map(SystemTime::from),
            id: self.id,
            version: self.version,
            status: self.status,
            headline: self.headline,
            body: self.body,
            content_type: self.content_type,
            topics: self.topics,
            priority,
            trust: self.trust,
            source: self.source,
            link: self.link,
            published: Some(self.published.into()),
            embargoed: self.embargoed.map(SystemTime::from),
            verified: false,
        }
    }

    fn expiry(&self) -> Option<WallTime> {
        self.expires.into_iter().chain(self.stale).min()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        codec::encode(self, self.body.len() + self.headline.len() + 256)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        codec::decode(bytes)
    }

    pub(crate) fn story(&self) -> u64 {
        short_hash(blake3::hash(self.id.as_bytes()))
    }

    /// Tells content apart. It leaves out what changes when the same news is sent again: the
    /// time of publishing, and what the source says of itself.
    pub(crate) fn digest(&self) -> u64 {
        let content = (
            (self.status, &self.headline, &self.body, &self.content_type),
            (&self.topics, &self.link, self.expires, self.embargoed),
        );
        let size_hint = self.body.len() + self.headline.len() + 128;
        short_hash(blake3::hash(&codec::encode(&content, size_hint)))
    }
}

/// A withdrawal never expires: a sink may still hold the story.
pub(crate) fn has_expired(item: &Item, now: WallTime) -> bool {
    item.status == Status::Usable && item.expires.is_some_and(|end| WallTime::from(end) <= now)
}

pub(super) fn short_hash(hash: blake3::Hash) -> u64 {
    let [a, b, c, d, e, f, g, h, ..] = *hash.as_bytes();
    u64::from_le_bytes([a, b, c, d, e, f, g, h])
}
