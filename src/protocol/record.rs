//! An item as bytes. A source encodes it once, and the replica that takes it may add fields.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::codec::{self, DecodeError, Skipper};
use super::fields::{self, Field};
use super::publish_options::PublishOptions;
use super::time::{WallTime, millis};
use crate::item::limits::MAX_ITEM_BYTES;
use crate::item::{InvalidItem, Item, Priority, Status};

/// The largest item, with the length and padding of each string, and the name of each field.
pub(crate) const MAX_RECORD_BYTES: usize = MAX_ITEM_BYTES + (128 << 10);

/// Begins the name of each field that only a replica may set.
pub(crate) const WIRE: &str = "wire.";
/// A topic that an earlier version had.
pub(crate) const FORMER_TOPIC: &str = "wire.former-topic";
/// Only sinks that ask get this version, for good. Its release is another.
pub(crate) const UNDER_EMBARGO: &str = "wire.under-embargo";
/// The serial of the story's last hold by an editor.
pub(crate) const HOLD: &str = "wire.hold";
/// The wire has published an earlier version again, as this one.
pub(crate) const REISSUE: &str = "wire.reissue";
/// Its serial, if that is not its number.
pub(crate) const SERIAL: &str = "wire.serial";
/// It takes the place of a rival that had won by its digest, and whose text is gone.
pub(crate) const REPLACES_RIVAL: &str = "wire.replaces-rival";
/// The account that began the story.
pub(crate) const ACCOUNT: &str = "wire.account";
/// One of the latest versions before it.
pub(crate) const FOLLOWS: &str = "wire.follows";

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
    #[serde(skip_deserializing)]
    pub(crate) fields: Vec<Field>,
    /// It ended before `fields`, as those of a store of version 1 do.
    #[serde(skip)]
    pub(crate) predates_fields: bool,
}

impl Record {
    pub(crate) fn new(mut item: Item, now: WallTime) -> Self {
        item.strip_if_withdrawal();
        Self {
            fields: fields::take_fields(&mut item),
            predates_fields: false,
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

    pub(crate) fn with_options(mut self, options: &PublishOptions) -> Self {
        self.revises = options.revises.unwrap_or(self.revises);
        self.fields.extend(options.fields());
        self
    }

    pub(crate) fn field(&self, name: &str) -> Option<&str> {
        let found = self.fields.iter().find(|field| field.name == name);
        found.map(|field| field.text.as_str())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.field(name).is_some()
    }

    pub(crate) fn number(&self, name: &str) -> Option<u32> {
        self.field(name)?.parse().ok()
    }

    pub(crate) fn list(&self, name: &'static str) -> impl Iterator<Item = &String> {
        let named = self.fields.iter().filter(move |field| field.name == name);
        named.map(|field| &field.text)
    }

    /// When its embargo ends, if it is kept from the sinks that do not ask. Only where no replica
    /// could mark it does one clock decide.
    pub(crate) fn embargo(&self, now: WallTime) -> Option<WallTime> {
        self.embargoed
            .filter(|&end| self.has(UNDER_EMBARGO) || (self.predates_fields && end > now))
    }

    pub(crate) fn offer_deadline(&mut self, deadline: Option<Duration>) {
        self.deadline_ms = deadline.map_or(0, millis);
    }

    pub(crate) fn into_item(self, priority: Priority) -> Result<Item, InvalidItem> {
        let mut item = Item {
            expires: self.expiry().map(SystemTime::from),
            id: self.id,
            version: self.version,
            status: self.status,

            body: self.body,
            content_type: self.content_type,
            topics: self.topics,
            priority,
            trust: self.trust,
            source: self.source,
            link: self.link,
            published: Some(self.published.into()),
            embargoed: self.embargoed.map(SystemTime::from),
            ..Item::new(self.headline)
        };
        for field in self.fields {
            fields::set_field(&mut item, field)?;
        }
        item.strip_if_withdrawal();
        Ok(item)
    }

    fn expiry(&self) -> Option<WallTime> {
        self.expires.into_iter().chain(self.stale).min()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        codec::encode(self, self.body.len() + self.headline.len() + 256)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (mut record, rest) = codec::decode_start::<Self>(bytes)?;
        match rest.is_empty() {
            true => record.predates_fields = true,
            false => record.fields = codec::decode(rest)?,
        }
        Ok(record)
    }

    /// Whether `embargoed` is set. Replicas ask it of every item that they send, so it decodes nothing.
    pub(crate) fn names_embargo(bytes: &[u8]) -> bool {
        let mut at = Skipper::new(bytes);
        skip_to_embargo(&mut at, |_| {})
            .and_then(|()| at.number())
            .is_some_and(|is_set| is_set != 0)
    }

    /// Hands over its topics and its former topics, as far as it is readable. It copies nothing.
    pub(crate) fn each_topic<'a>(bytes: &'a [u8], mut take: impl FnMut(&'a [u8])) -> Option<()> {
        let mut at = Skipper::new(bytes);
        skip_to_embargo(&mut at, &mut take)?;
        // `embargoed`, `stale` and the deadline.
        (0..2).try_for_each(|_| at.optional_time())?;
        at.skip(8, 8);
        for _ in 0..at.number()? {
            let (name, text) = (at.string()?, at.string()?);
            if name == FORMER_TOPIC.as_bytes() {
                take(text);
            }
        }
        Some(())
    }

    pub(crate) fn story(&self) -> u64 {
        story_key(&self.id)
    }
}

fn skip_to_embargo<'a>(at: &mut Skipper<'a>, mut take_topic: impl FnMut(&'a [u8])) -> Option<()> {
    at.string()?;
    // The version, the status, `revises` and the trust.
    at.skip(4, 10);
    (0..3).try_for_each(|_| at.string().map(drop))?;
    (0..at.number()?).try_for_each(|_| at.string().map(&mut take_topic))?;
    // The source, the link, and the times of publishing and expiry.
    at.string()?;
    (0..at.number()?).try_for_each(|_| at.string().map(drop))?;
    at.skip(8, 8);
    at.optional_time()
}

/// What stands for a story's id in an `Entry`.
pub(crate) fn story_key(id: &str) -> u64 {
    short_hash(blake3::hash(id.as_bytes()))
}

/// A withdrawal never expires: a sink may still hold the story.
pub(crate) fn has_expired(item: &Item, now: WallTime) -> bool {
    item.status == Status::Usable && item.expires.is_some_and(|end| WallTime::from(end) <= now)
}

pub(crate) fn short_hash(hash: blake3::Hash) -> u64 {
    let [a, b, c, d, e, f, g, h, ..] = *hash.as_bytes();
    u64::from_le_bytes([a, b, c, d, e, f, g, h])
}
