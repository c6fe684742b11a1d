//! One version of a story, as the archive keeps it.

use crate::accounts::sight::withdrawal_of;
use crate::item::{Item, Priority};
use crate::protocol::fields::Field;
use crate::protocol::record::{FORMER_TOPIC, MAX_RECORD_BYTES, Record};
use crate::protocol::sink::event::{Event, Notice, Origin};
use crate::protocol::time::WallTime;

const LEVEL: i32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Version {
    pub(crate) item: Item,
    pub(super) former_topics: Vec<String>,
    /// It stays so: the end of an embargo brings a version of its own.
    pub(super) is_under_embargo: bool,
    /// When it reached the wire.
    pub(crate) stored: WallTime,
}

/// A version on its way into the archive.
pub(super) struct Arrival {
    pub(super) version: Version,
    pub(super) rank: u64,
    pub(super) digest: u64,
}

impl Arrival {
    /// A version that expired before it was read still puts the earlier ones out of date.
    pub(super) fn of(
        event: Event,
        Origin {
            entry,
            lineage,
            stored_at,
            ..
        }: Origin,
    ) -> Option<Self> {
        let item = match event {
            Event::Item(item) => item,
            Event::Notice(Notice::Changed { id, version }) => withdrawal_of(&id, version),
            Event::Notice(_) => return None,
        };
        let version = Version {
            item,
            former_topics: lineage.former_topics,
            is_under_embargo: lineage.is_under_embargo,
            stored: stored_at,
        };
        Some(Self {
            version,
            rank: entry.rank(),
            digest: entry.digest,
        })
    }
}

impl Version {
    /// One Zstandard frame, of a byte of flags and the wire's record.
    pub(super) fn pack(&self) -> std::io::Result<Vec<u8>> {
        let flags = self.item.priority.lane() as u8
            | u8::from(self.item.verified) << 2
            | u8::from(self.is_under_embargo) << 3;
        let mut record = Record::new(self.item.clone(), self.stored);
        record.fields.extend(
            self.former_topics
                .iter()
                .map(|topic| Field::new(FORMER_TOPIC, topic)),
        );
        zstd::bulk::compress(&[&[flags], &record.encode()[..]].concat(), LEVEL)
    }

    pub(super) fn unpack(packed: &[u8], stored: WallTime) -> Option<Self> {
        let length = zstd::zstd_safe::get_frame_content_size(packed).ok()??;
        let bytes =
            zstd::bulk::decompress(packed, (length as usize).min(2 * MAX_RECORD_BYTES)).ok()?;
        let (flags, record) = bytes.split_first()?;
        let record = Record::decode(record).ok()?;
        let priority = Priority::DESCENDING
            .into_iter()
            .find(|priority| priority.lane() == usize::from(flags & 3))?;
        let former_topics = record.list(FORMER_TOPIC).cloned().collect();
        let item = Item {
            verified: flags & 4 != 0,
            ..record.into_item(priority).ok()?
        };
        Some(Self {
            item,
            former_topics,
            is_under_embargo: flags & 8 != 0,
            stored,
        })
    }
}
