//! The unit that is stored, copied and delivered: consecutive items of one journal.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::fields::Field;
use super::journal::{Heads, JournalId, MAX_INDEX, Position};
use super::publish_options::{PublishOptions, VIA};
use super::record::{FORMER_TOPIC, REISSUE, Record};
use super::time::WallTime;
use crate::item::{Item, Status};

/// An [`Entry`] on the wire, with its padding.
pub(crate) const ENTRY_BYTES: usize = 64;
/// The version of a cancellation, as far as ordering goes: nothing comes after it.
pub(crate) const FINAL_VERSION: u32 = u32::MAX;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Batch {
    pub(crate) journal: JournalId,
    pub(crate) first: u64,
    pub(crate) last: u64,
    /// The source session that numbered the entries.
    pub(crate) session: u64,
    /// By the author's clock. It never falls within a journal.
    pub(crate) stored_at: WallTime,
    /// A gap: retention has removed these items, and there are no entries.
    pub(crate) lost: bool,
    /// The source sent these items to another replica first, so they may have resent copies.
    pub(crate) resent: bool,
    /// What must be read before this batch.
    pub(crate) after: Heads,
    /// One for each index, but for those that a sink's filter left out.
    pub(crate) entries: Vec<Entry>,
    /// The entries' records, end to end.
    #[serde(deserialize_with = "super::codec::shared")]
    pub(crate) records: Bytes,
}

/// What replicas and sinks need to know of an item without decoding it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) index: u64,
    /// Its number in the source's session.
    pub(crate) number: u64,
    pub(crate) story: u64,
    pub(crate) digest: u64,
    /// If the author checked a signature, the source that the story belongs to. Otherwise 0.
    pub(crate) signer: u64,
    pub(crate) version: u32,
    /// The length of its record.
    pub(crate) size: u32,
    pub(crate) status: Status,
    pub(crate) fate: Fate,
    /// How many numbers back the author last left out an item of this session that another
    /// replica might still accept, or 0.
    pub(crate) left_out: u32,
}

/// Why an entry comes without its text, if it does. A version that is under embargo is `Superseded`,
/// by its release, and has a record with its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Fate {
    Whole,
    Withdrawn,
    Superseded,
    Expired,
}

/// What becomes of an entry when a batch is sifted.
#[derive(Debug)]
pub(crate) enum Sifted {
    Kept,
    LeftOut,
    /// With another record, or none.
    Replaced(Fate, Vec<u8>),
}

/// What a record says of its story, beyond the item.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lineage {
    pub(crate) former_topics: Vec<String>,
    /// See `VIA`.
    pub(crate) via: Vec<String>,
    /// Only those who ask for embargoed news get this version.
    pub(crate) is_under_embargo: bool,
    pub(crate) is_reissue: bool,
}

/// A stored item, with what its record says beside it.
#[derive(Debug)]
pub(crate) struct Opened {
    pub(crate) item: Item,
    pub(crate) lineage: Lineage,
    /// The DEADLINE that its source offers, or 0.
    pub(crate) deadline_ms: u64,
}

impl Opened {
    /// The record of an item that takes this one's place. It must not lead a loop of wires on.
    pub(crate) fn stand_in(&self, item: Item, former_topics: &[String], now: WallTime) -> Vec<u8> {
        let options = PublishOptions {
            via: self.lineage.via.clone(),
            ..PublishOptions::new()
        };
        let mut record = Record::new(item, now).with_options(&options);
        record.fields.extend(
            former_topics
                .iter()
                .map(|topic| Field::new(FORMER_TOPIC, topic)),
        );
        record.encode()
    }
}

impl Entry {
    /// Orders the versions of a story. A withdrawal outranks a usable item of its own version.
    pub(crate) fn rank(&self) -> u64 {
        let version = self.withdraws_through().unwrap_or(self.version);
        u64::from(version) * 2 + u64::from(self.status != Status::Usable)
    }

    /// Its text is kept from this sink.
    pub(crate) fn is_under_embargo(&self) -> bool {
        self.fate == Fate::Superseded && self.size > 0
    }

    /// For a withdrawal, the last version that it hides.
    pub(crate) fn withdraws_through(&self) -> Option<u32> {
        match self.status {
            Status::Usable => None,
            Status::Withheld => Some(self.version),
            Status::Canceled => Some(FINAL_VERSION),
        }
    }
}

impl Batch {
    /// A range with no entries: one that a filter emptied.
    pub(crate) fn empty(journal: JournalId, first: u64, last: u64) -> Self {
        Self {
            journal,
            first,
            last,
            session: 0,
            stored_at: WallTime::default(),
            lost: false,
            resent: false,
            after: Heads::default(),
            entries: Vec::new(),
            records: Bytes::new(),
        }
    }

    pub(crate) fn gap(journal: JournalId, first: u64, last: u64) -> Self {
        Self {
            lost: true,
            ..Self::empty(journal, first, last)
        }
    }

    pub(crate) fn end(&self) -> Position {
        Position {
            journal: self.journal,
            index: self.last,
        }
    }

    pub(crate) fn weight(&self) -> usize {
        72 + self.after.len() * 16 + self.entries.len() * ENTRY_BYTES + self.records.len()
    }

    /// The one rule by which anything is accepted: it continues these heads, and they cover
    /// what it comes after.
    pub(crate) fn continues(&self, heads: &Heads) -> bool {
        (self.first..=self.last).contains(&(heads.get(self.journal) + 1))
            && heads.covers(&self.after)
    }

    /// No filter has left anything out, so a store may take it.
    pub(crate) fn is_complete(&self) -> bool {
        self.lost || self.entries.len() as u64 == self.last - self.first + 1
    }

    /// What the other methods rely on. Checked wherever a batch is decoded.
    pub(crate) fn is_sound(&self) -> bool {
        let sizes: u64 = self.entries.iter().map(|e| u64::from(e.size)).sum();
        let within = |entry: &Entry| (self.first..=self.last).contains(&entry.index);
        (1..=self.last).contains(&self.first)
            && self.last <= MAX_INDEX
            && !self.end().is_mark()
            && self.after.is_sound()
            && sizes == self.records.len() as u64
            && (!self.lost || self.entries.is_empty())
            && self.entries.is_sorted_by(|a, b| a.index < b.index)
            && self
                .entries
                .iter()
                .all(|e| within(e) && e.number <= MAX_INDEX)
    }

    /// Each entry with its record.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Entry, &[u8])> {
        let mut rest = &self.records[..];
        self.entries.iter().map(move |entry| {
            let record;
            (record, rest) = rest.split_at(entry.size as usize);
            (entry, record)
        })
    }

    /// `None` if the record is absent or unreadable.
    pub(crate) fn open(&self, entry: &Entry, record: &[u8]) -> Option<Opened> {
        let record = Record::decode(record).ok()?;
        let deadline_ms = record.deadline_ms;
        let lineage = Lineage {
            former_topics: record.list(FORMER_TOPIC).cloned().collect(),
            via: record.list(VIA).cloned().collect(),
            is_under_embargo: record.embargo(self.stored_at).is_some(),
            is_reissue: record.has(REISSUE),
        };
        let mut item = record.into_item(self.journal.priority()).ok()?;
        item.version = entry.version;
        item.verified = entry.signer != 0;
        Some(Opened {
            item,
            lineage,
            deadline_ms,
        })
    }

    /// Copies nothing if every entry is kept.
    pub(crate) fn sift<E>(
        self: &Arc<Self>,
        mut judge: impl FnMut(&Entry, &[u8]) -> Result<Sifted, E>,
    ) -> Result<Arc<Self>, E> {
        let mut changed = Vec::new();
        for (entry, record) in self.iter() {
            match judge(entry, record)? {
                Sifted::Kept => {}
                sifted => changed.push((entry.index, sifted)),
            }
        }
        if changed.is_empty() {
            return Ok(Arc::clone(self));
        }
        let mut changed = changed.into_iter().peekable();
        let (mut entries, mut records) = (Vec::new(), Vec::new());
        for (entry, record) in self.iter() {
            let sifted = changed.next_if(|(index, _)| *index == entry.index);
            let (fate, kept) = match &sifted {
                Some((_, Sifted::LeftOut)) => continue,
                Some((_, Sifted::Replaced(fate, other))) => (*fate, &other[..]),
                _ => (entry.fate, record),
            };
            records.extend_from_slice(kept);
            entries.push(Entry {
                fate,
                size: kept.len() as u32,
                ..*entry
            });
        }
        Ok(Arc::new(Self {
            entries,
            records: records.into(),
            after: self.after.clone(),
            ..**self
        }))
    }
}
