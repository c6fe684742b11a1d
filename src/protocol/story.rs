//! What the versions of one story add up to.
//!
//! Replicas get them in any order, and merging gives each the same result. Of two versions the
//! later is a cancellation, or else the one whose author knew of the later hold by an editor, or
//! else the one with the higher serial, or else the one with the higher digest. A *serial* is the
//! number that a version's source stated, or that it would have if the wire made none of its own.
//!
//! Sinks go by numbers alone. Where those would mislead them, the story is *due*: the wire
//! publishes its latest version again, under the next number. An embargo ends in the same way.

use std::cmp::Ordering;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Entry, FINAL_VERSION};
use super::fields::{Field, REVISION, UPDATED};
use super::journal::{MAX_INDEX, Position};
use super::publish_options::FROM_FEED;
use super::record::{FOLLOWS, FORMER_TOPIC, HOLD, REISSUE, REPLACES_RIVAL, Record, SERIAL};
use super::time::WallTime;
use crate::item::Status;
use crate::item::limits::{MAX_REVISION_BYTES, MAX_TOPIC_BYTES};
use crate::item::time::parse_time;

/// A sink of an older topic than these gets a notice in place of the correction.
const MAX_TOPICS: usize = 32;
const MAX_NUMBERED: usize = 8;

/// One stored copy of one version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) position: Position,
    pub(crate) digest: u64,
    pub(crate) signer: u64,
    pub(crate) number: u32,
    /// 0 if its record never came.
    pub(crate) serial: u32,
    /// A hash of its digest, and of the session and number that it was sent under.
    pub(crate) origin: u32,
    pub(crate) status: Status,
    pub(crate) predates_fields: bool,
}

/// How an item was numbered. If its source has sent it to a second replica, that must number it
/// the same, or it could come to outrank its own correction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Numbered {
    pub(crate) serial: u32,
    pub(crate) number: u32,
    pub(crate) origin: u32,
}

/// The last word of the feed or agency that a story comes from. A desk's correction leaves it be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Upstream {
    pub(crate) serial: u32,
    pub(crate) digest: u64,
    pub(crate) updated: Option<WallTime>,
    pub(crate) revision: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Story {
    pub(crate) key: u64,
    /// The copy of the latest version that has the highest number.
    pub(crate) latest: Version,

    /// The last hold by an editor that its author knew of.
    pub(crate) hold: u32,
    pub(crate) is_from_feed: bool,
    /// See `REPLACES_RIVAL`.
    pub(crate) replaces_rival: bool,
    /// When the embargo ends that `latest` is under.
    pub(crate) embargo: Option<WallTime>,
    /// The highest rank of all other versions.
    pub(crate) other_rank: u64,
    pub(crate) highest_serial: u32,
    /// The text of the versions up to this one is sent to no one.
    pub(crate) hidden_through: u32,
    /// The source that signed it, or 0.
    pub(crate) owner: u64,
    /// Those of the latest versions first.
    pub(crate) topics: Vec<String>,
    pub(crate) upstream: Option<Upstream>,
    /// The latest versions, oldest first.
    pub(crate) numbered: Vec<Numbered>,
    /// The record of `latest` while the story is due, since retention may remove its row before then.
    pub(crate) record: Bytes,
}

pub(crate) fn origin(session: u64, number: u64, digest: u64) -> u32 {
    (session.wrapping_add(number) ^ digest) as u32
}

impl Numbered {
    pub(crate) fn field(self) -> Field {
        Field::new(
            FOLLOWS,
            format_args!("{} {} {}", self.serial, self.number, self.origin),
        )
    }

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(' ').map(|part| part.parse().ok());
        Some(Self {
            serial: parts.next()??,
            number: parts.next()??,
            origin: parts.next()??,
        })
    }
}

/// Of one number, a withdrawal is later than a usable version.
fn rank(number: u32, status: Status) -> u64 {
    u64::from(number) * 2 + u64::from(status != Status::Usable)
}

impl Version {
    pub(crate) fn is_known_as(&self, number: u32) -> bool {
        self.serial == number || self.number == number
    }

    fn rank(&self) -> u64 {
        rank(self.number, self.status)
    }
}

impl Story {
    /// The story as one entry tells it.
    pub(crate) fn of(now: WallTime, batch: &Batch, entry: &Entry, bytes: &[u8]) -> Self {
        let position = Position {
            journal: batch.journal,
            index: entry.index,
        };
        let mut story = Self::without_record(
            entry.story,
            Version {
                position,
                digest: entry.digest,
                signer: entry.signer,
                number: entry.version,
                serial: 0,
                origin: origin(batch.session, entry.number, entry.digest),
                status: entry.status,
                predates_fields: false,
            },
        );
        if let Ok(record) = Record::decode(bytes) {
            story.read(now, &record);
        }
        story
    }

    /// All that a store of version 1 kept of a withdrawal once retention had removed it.
    pub(crate) fn withdrawn(key: u64, through: u32) -> Self {
        let (number, status) = match through {
            FINAL_VERSION => (1, Status::Canceled),
            _ => (through, Status::Withheld),
        };
        let version = Version {
            position: Position::FIRST,
            digest: 0,
            signer: 0,
            number,
            serial: number,
            origin: 0,
            status,
            predates_fields: true,
        };
        Self::without_record(key, version)
    }

    fn without_record(key: u64, latest: Version) -> Self {
        Self {
            key,
            latest,

            hold: 0,
            is_from_feed: false,
            replaces_rival: false,
            embargo: None,
            other_rank: 0,
            highest_serial: latest.serial,
            hidden_through: match latest.status {
                Status::Usable => 0,
                Status::Withheld => latest.number,
                Status::Canceled => FINAL_VERSION,
            },
            owner: latest.signer,
            topics: Vec::new(),
            upstream: None,
            numbered: Vec::new(),
            record: Bytes::new(),
        }
    }

    fn read(&mut self, now: WallTime, record: &Record) {
        let Version { number, origin, .. } = self.latest;
        let serial = record.number(SERIAL).unwrap_or(number);
        (
            self.latest.serial,
            self.highest_serial,
            self.latest.predates_fields,
        ) = (serial, serial, record.predates_fields);
        let own = (!record.has(REISSUE)).then_some(Numbered {
            serial,
            number,
            origin,
        });
        self.add_numbered(
            record
                .list(FOLLOWS)
                .filter_map(|text| Numbered::parse(text))
                .chain(own),
        );
        self.hold = record.number(HOLD).unwrap_or(0);
        self.embargo = record.embargo(now);
        self.add_topics(record.topics.iter().chain(record.list(FORMER_TOPIC)));
        self.is_from_feed = record.is_from_feed();
        self.replaces_rival = record.has(REPLACES_RIVAL);
        self.upstream = Upstream::of(record, self.latest.digest)
            .map(|upstream| Upstream { serial, ..upstream });
    }

    fn add_numbered(&mut self, numbered: impl IntoIterator<Item = Numbered>) {
        self.numbered.extend(numbered);
        self.numbered.sort_unstable();
        self.numbered.dedup();
        self.numbered
            .drain(..self.numbered.len().saturating_sub(MAX_NUMBERED));
    }

    fn add_topics<'a>(&mut self, topics: impl Iterator<Item = &'a String>) {
        for topic in topics {
            if self.topics.len() < MAX_TOPICS
                && topic.len() <= MAX_TOPIC_BYTES
                && !self.topics.contains(topic)
            {
                self.topics.push(topic.clone());
            }
        }
    }

    pub(crate) fn merge(self, other: Self) -> Self {
        let copy = |story: &Self| {
            (
                story.precedence(),
                story.latest.number,
                story.embargo.is_none(),
                story.latest.position,
            )
        };
        let (mut later, earlier) = if copy(&other) > copy(&self) {
            (other, self)
        } else {
            (self, other)
        };
        if earlier.precedence() != later.precedence() {
            later.other_rank = later.other_rank.max(earlier.latest.rank());
        }
        later.other_rank = later.other_rank.max(earlier.other_rank);
        later.highest_serial = later.highest_serial.max(earlier.highest_serial);
        later.add_numbered(earlier.numbered);
        later.hidden_through = later.hidden_through.max(earlier.hidden_through);
        // A story stays with whoever signed it, whatever unsigned versions it has.
        if later.owner == 0 {
            later.owner = earlier.owner;
        }
        later.add_topics(earlier.topics.iter());
        let upstreams = [earlier.upstream, later.upstream.take()]
            .into_iter()
            .flatten();
        later.upstream = upstreams.reduce(Upstream::merge);
        later
    }

    fn precedence(&self) -> (bool, u32, u64, bool, u64) {
        let Version {
            serial,
            status,
            digest,
            ..
        } = self.latest;
        (
            self.is_canceled(),
            self.hold,
            rank(serial, status),
            self.replaces_rival,
            digest,
        )
    }

    /// So that the record reaches the sinks of the story's other topics.
    pub(crate) fn name_former_topics(&self, record: &mut Record) {
        let former = self
            .topics
            .iter()
            .filter(|topic| !record.topics.contains(topic));
        record
            .fields
            .extend(former.map(|topic| Field::new(FORMER_TOPIC, topic)));
    }

    pub(crate) fn is_canceled(&self) -> bool {
        self.latest.status == Status::Canceled
    }

    /// The highest number of any version.
    pub(crate) fn highest(&self) -> u32 {
        u32::try_from(self.other_rank / 2)
            .unwrap_or(FINAL_VERSION)
            .max(self.latest.number)
    }

    /// From when the latest version should be published again.
    pub(crate) fn due(&self) -> Option<WallTime> {
        if self.is_canceled() || self.latest.serial == 0 || self.highest() >= FINAL_VERSION - 1 {
            None
        } else if self.other_rank >= self.latest.rank() && !self.latest.predates_fields {
            Some(WallTime::EARLIEST)
        } else {
            self.embargo
                .filter(|_| self.latest.status == Status::Usable)
        }
    }

    /// Whether the entry's text may be sent to no one.
    pub(crate) fn withdraws(&self, entry: &Entry) -> bool {
        match entry.status {
            Status::Usable => entry.version <= self.hidden_through,
            Status::Withheld => self.is_canceled(),
            Status::Canceled => false,
        }
    }

    /// Whether the entry's number would pass for the end of a hold that its author had not heard of.
    pub(crate) fn is_held_against(&self, entry: &Entry) -> bool {
        self.latest.status == Status::Withheld && entry.status == Status::Usable
    }

    pub(crate) fn supersedes(&self, entry: &Entry) -> bool {
        let (own, latest) = (rank(entry.version, entry.status), self.latest.rank());
        entry.status != Status::Canceled
            && (own < latest || (own == latest && entry.digest != self.latest.digest))
    }

    /// Checked wherever a peer's story is decoded.
    pub(crate) fn is_sound(&self) -> bool {
        let revision = self.upstream.iter().flat_map(|upstream| &upstream.revision);
        self.latest.position.index <= MAX_INDEX
            && !self.latest.position.is_mark()
            && self.topics.len() <= MAX_TOPICS
            && self.numbered.len() <= MAX_NUMBERED
            && self
                .topics
                .iter()
                .all(|topic| topic.len() <= MAX_TOPIC_BYTES)
            && revision
                .map(String::len)
                .all(|length| length <= MAX_REVISION_BYTES)
    }

    pub(crate) fn weight(&self) -> usize {
        256 + self.record.len()
            + self
                .topics
                .iter()
                .map(|topic| 24 + topic.len())
                .sum::<usize>()
    }
}

impl Record {
    /// In a store of version 1, only an agency's documents can be told.
    pub(crate) fn is_from_feed(&self) -> bool {
        self.has(FROM_FEED) || (self.predates_fields && self.content_type.ends_with("ninjs+json"))
    }
}

impl Upstream {
    /// `None` for a person's own version.
    pub(crate) fn of(record: &Record, digest: u64) -> Option<Self> {
        let updated = record.field(UPDATED).and_then(|text| parse_time(text).ok());
        let revision = match record.field(REVISION) {
            Some(text) => Some(text[..text.floor_char_boundary(MAX_REVISION_BYTES)].to_owned()),
            None => (record.predates_fields && record.is_from_feed() && record.version != 0)
                .then(|| record.version.to_string()),
        };
        let is_stamped = updated.is_some() || revision.is_some();
        (record.is_from_feed() || (is_stamped && !record.revises)).then(|| Self {
            serial: 0,
            digest,
            updated: updated.map(WallTime::from),
            revision,
        })
    }

    /// The content of the later version, with the highest time and revision of both.
    fn merge(self, other: Self) -> Self {
        let is_earlier = (self.serial, self.digest) < (other.serial, other.digest);
        let (earlier, later) = if is_earlier {
            (self, other)
        } else {
            (other, self)
        };
        let (serial, digest) = (later.serial, later.digest);
        let (low, high) = if later.compare(&earlier).is_lt() {
            (later, earlier)
        } else {
            (earlier, later)
        };
        Self {
            serial,
            digest,
            updated: high.updated.or(low.updated),
            revision: high.revision.or(low.revision),
        }
    }

    /// By time, and then by revision. `Equal` where neither tells, as with two hashes.
    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        let times = self.updated.zip(other.updated);
        let revisions = || self.revision_numbers().zip(other.revision_numbers());
        (times.map_or(Ordering::Equal, |(own, other)| own.cmp(&other)))
            .then_with(|| revisions().map_or(Ordering::Equal, |(own, other)| own.cmp(&other)))
    }

    fn revision_numbers(&self) -> Option<Vec<u128>> {
        let parts = self
            .revision
            .as_ref()?
            .trim()
            .trim_start_matches(['v', 'V'])
            .split('.');
        parts.map(|part| part.parse().ok()).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn one_version() -> impl Strategy<Value = Story> {
        let status = prop::sample::select(
            &[
                Status::Usable,
                Status::Usable,
                Status::Withheld,
                Status::Canceled,
            ][..],
        );
        (
            1..4_u32,
            0..3_u32,
            0..3_u32,
            0..3_u64,
            any::<[bool; 2]>(),
            status,
        )
            .prop_map(
                |(serial, reissues, hold, digest, [is_held, replaces_rival], status)| {
                    let mut version = Story::withdrawn(7, 1).latest;
                    (version.number, version.digest, version.status) =
                        (serial + reissues, digest * 3 + status as u64, status);
                    version.serial = serial;
                    let embargo = is_held.then_some(WallTime(9));
                    Story {
                        hold,
                        embargo,
                        replaces_rival,
                        ..Story::without_record(7, version)
                    }
                },
            )
    }

    proptest! {
        #[test]
        fn versions_add_up_to_the_same_in_any_order(
            (versions, shuffled) in prop::collection::vec(one_version(), 1..6).prop_flat_map(|v| (Just(v.clone()), Just(v).prop_shuffle()))
        ) {
            let sum = |versions: &[Story]| versions.iter().cloned().reduce(Story::merge).unwrap();
            prop_assert_eq!(sum(&versions), sum(&shuffled));
            prop_assert_eq!(sum(&versions).merge(sum(&shuffled)), sum(&versions));
        }
    }

    #[test]
    fn upstream_order_goes_by_time_and_then_by_revision() {
        let upstream = |updated: Option<i64>, revision: &str| Upstream {
            serial: 0,
            digest: 0,
            updated: updated.map(WallTime),
            revision: Some(revision.to_owned()),
        };
        for (earlier, later) in [
            ("0", "1"),
            ("1.9", "1.10"),
            ("2", "2.1"),
            ("v9", "v10"),
            ("20260302100000", "20260302110000"),
        ] {
            assert!(
                upstream(None, earlier)
                    .compare(&upstream(Some(1), later))
                    .is_lt()
            );
            assert!(
                upstream(Some(2), earlier)
                    .compare(&upstream(Some(1), later))
                    .is_gt()
            );
        }
        assert!(
            upstream(None, "9f3a")
                .compare(&upstream(None, "10"))
                .is_eq()
        );
    }
}
