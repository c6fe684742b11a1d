//! What a sink hands to its application.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use humantime::format_duration;

use crate::item::{InvalidItem, Item};
use crate::protocol::batch::{Batch, Entry, Lineage};
use crate::protocol::journal::{JournalId, MAX_INDEX, Position};
use crate::protocol::time::WallTime;

/// One element of a sink's stream.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "nearly every event is an item")]
pub enum Event {
    /// News.
    Item(Item),
    /// Something that the sink should know.
    Notice(Notice),
}

/// The entry behind an item or a `Changed` notice.
#[derive(Debug)]
pub(crate) struct Origin {
    pub(crate) journal: JournalId,
    pub(crate) session: u64,
    pub(crate) entry: Entry,
    pub(crate) lineage: Lineage,
    pub(crate) stored_at: WallTime,
}

impl Origin {
    pub(super) fn new(batch: &Batch, entry: &Entry, lineage: Lineage) -> Self {
        Self {
            journal: batch.journal,
            session: batch.session,
            entry: *entry,
            lineage,
            stored_at: batch.stored_at,
        }
    }
}

/// What a sink is told besides news. Its `Display` is a sentence for people.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// Items that the sink will never get: retention has passed or, for a best-effort sink, they
    /// were missed. The filter may not have wanted them all.
    #[non_exhaustive]
    Gap {
        /// How many.
        count: u64,
    },
    /// Items that were not handed over, by design.
    #[non_exhaustive]
    Skipped {
        /// How many.
        count: u64,
        /// Why.
        reason: SkipReason,
    },
    /// An item came within the minimum separation.
    #[non_exhaustive]
    Dropped {
        /// The item's id.
        id: String,
        /// Fetches it later.
        receipt: Receipt,
    },
    /// A story that the sink may have been given has a later version, which it does not get: that
    /// fails its filter, is under embargo or has expired.
    #[non_exhaustive]
    Changed {
        /// The story's id.
        id: String,
        /// Earlier versions than this are out of date.
        version: u32,
    },
    /// The deadline passed without an item.
    #[non_exhaustive]
    DeadlineMissed {
        /// The period that the sink asked for.
        deadline: Duration,
    },
    /// A source offers a longer deadline than the sink asks for. Its items are still delivered.
    #[non_exhaustive]
    SlowSource {
        /// Its name.
        source: String,
        /// Its deadline.
        offered: Duration,
        /// The sink's deadline.
        requested: Duration,
    },
    /// The sink moved to another of its sites.
    #[non_exhaustive]
    Roamed {
        /// The index of the new site, in the list that the client was given.
        site: usize,
        /// The name of the old site, such as `domain 1`.
        from: String,
        /// The name of the new one.
        to: String,
    },
    /// No replica answers. The sink keeps trying, and misses nothing.
    #[non_exhaustive]
    Disconnected {
        /// What is known of the cause.
        cause: String,
    },
    /// A replica answers again.
    Reconnected,
}

/// Why an item was skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SkipReason {
    /// Its `expires` or its source's lifespan has passed.
    Expired,
    /// It was withheld or canceled.
    Withdrawn,
    /// There is a later version.
    Superseded,
    /// It could not be decoded.
    Unreadable,
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Expired => "expired",
            Self::Withdrawn => "withdrawn",
            Self::Superseded => "superseded",
            Self::Unreadable => "unreadable",
        })
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items = |count: &u64| format!("{count} item{}", if *count == 1 { "" } else { "s" });
        match self {
            Self::Gap { count } => write!(f, "gap: {} can no longer be had", items(count)),
            Self::Skipped { count, reason } => write!(f, "skipped: {} {reason}", items(count)),
            Self::Dropped { id, receipt } => {
                write!(f, "dropped: {id:?} came too soon; its receipt is {receipt}")
            }
            Self::Changed { id, version } => write!(
                f,
                "changed: {id:?} has a version {version}, which this sink does not get"
            ),
            Self::DeadlineMissed { deadline } => {
                write!(
                    f,
                    "deadline missed: no news for {}",
                    format_duration(*deadline)
                )
            }
            Self::SlowSource {
                source,
                offered,
                requested,
            } => write!(
                f,
                "slow source: {source:?} offers a deadline of {}, and this sink asks for {}",
                format_duration(*offered),
                format_duration(*requested)
            ),
            Self::Roamed { from, to, .. } => write!(f, "roamed from {from} to {to}"),
            Self::Disconnected { cause } => write!(f, "disconnected: {cause}"),
            Self::Reconnected => f.write_str("reconnected"),
        }
    }
}

/// Names one stored item, in every connected domain. It prints and parses as short text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Receipt(pub(crate) Position);

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}:{}", self.0.journal.0, self.0.index)
    }
}

impl FromStr for Receipt {
    type Err = InvalidItem;

    fn from_str(text: &str) -> Result<Self, InvalidItem> {
        let parse = |(journal, index): (&str, &str)| {
            Some(Self(Position {
                journal: JournalId(u64::from_str_radix(journal, 16).ok()?),
                index: index.parse().ok().filter(|i| (1..=MAX_INDEX).contains(i))?,
            }))
        };
        text.trim().split_once(':').and_then(parse).ok_or_else(|| {
            InvalidItem(format!(
                "{text:?} is not a receipt, which looks like 1f0c93a2b47d5e68:42"
            ))
        })
    }
}
