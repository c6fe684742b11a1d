//! What an account finds in the archive.
//!
//! The index narrows a search, and may be a moment old. The database decides what is given.

use std::ops::Range;
use std::time::SystemTime;

use rusqlite::Connection;
use serde::Serialize;

use super::database::{self, Current};
pub(crate) use super::index::Order;
use super::schema::{ANY_TOPIC, Flag};
pub(crate) use super::version::Version;
use super::{Archive, Result};
use crate::accounts::Account;
use crate::accounts::notes::without_notes;
use crate::accounts::sight::{Sight, withdrawal};
use crate::item::time::format_time;
use crate::item::{Item, Status};
use crate::protocol::record::{has_expired, story_key};
use crate::protocol::time::WallTime;
use crate::query::Query;
use crate::query::document::{Key, Terms};

/// A story is shown with this many of its versions, and this much of their text.
const MAX_VERSIONS: u32 = 200;
const MAX_TEXT_BYTES: usize = 8 << 20;
const MAX_GAPS: u32 = 100;

pub(crate) struct Search {
    pub(crate) query: Query,
    pub(crate) order: Order,
    pub(crate) page: Range<usize>,
    /// For editors: also stories that are held, killed or have expired.
    pub(crate) includes_withdrawn: bool,
}

pub(crate) struct Hit {
    pub(crate) item: Item,
    /// The text that it withholds.
    pub(crate) held: Option<Item>,
}

pub(crate) struct Story {
    pub(crate) latest: Version,
    /// The account has only a withdrawal in the place of the latest.
    pub(crate) is_hidden: bool,
    /// The oldest first. The latest is among them.
    pub(crate) versions: Vec<Version>,
}

#[derive(Serialize)]
pub(crate) struct Gap {
    noticed: String,
    count: i64,
}

#[derive(Serialize)]
pub(crate) struct Summary {
    pub(crate) stories: u64,
    pub(crate) versions: u64,
    /// Killed stories whose text is no longer given, and is still being taken off the disk.
    pub(crate) erasing: u32,
    pub(crate) gaps: Vec<Gap>,
}

impl Version {
    fn sight(&self, account: &Account) -> Sight {
        match account.sight(&self.item, &self.former_topics, self.is_under_embargo) {
            Sight::Whole
                if !account.editor && has_expired(&self.item, SystemTime::now().into()) =>
            {
                Sight::Withdrawal
            }
            sight => sight,
        }
    }

    fn for_account(mut self, account: &Account) -> Option<Self> {
        match self.sight(account) {
            Sight::Whole if account.editor => {}
            Sight::Whole => self.item = without_notes(&self.item).unwrap_or(self.item),
            Sight::Withdrawal
                if account
                    .read
                    .admit(self.item.topics.iter().chain(&self.former_topics)) =>
            {
                self.item = withdrawal(&self.item)
            }
            Sight::Withdrawal | Sight::Hidden => return None,
        }
        Some(self)
    }
}

impl Archive {
    /// The number of all matches, and those on the page.
    pub(crate) fn search(&self, account: &Account, search: &Search) -> Result<(usize, Vec<Hit>)> {
        let includes_withdrawn = search.includes_withdrawn && account.editor;
        let mut parts = vec![search.query.clone()];
        parts.extend((!account.read.is_all()).then(|| any_of("topic", account.read.folded())));
        parts.extend((!account.embargoed).then(|| without(Flag::UnderEmbargo)));
        parts.extend((!includes_withdrawn).then(|| without(Flag::Withdrawn)));
        let now = (!includes_withdrawn).then(|| SystemTime::now().into());
        let (total, rows) =
            self.index
                .find(&Query::All(parts), now, search.order, search.page.clone())?;
        let mut hits = Vec::new();
        self.read(|connection| {
            for &seq in &rows {
                let Some(current) = current_at(connection, seq)? else {
                    continue;
                };
                let text = current.text();
                if text.sight(account) == Sight::Whole
                    && (includes_withdrawn || current.latest.item.status == Status::Usable)
                    && (current.seq == seq || search.query.matches(&Terms::of(&text.item)))
                    && let Some(latest) = current.latest.for_account(account)
                {
                    hits.push(Hit {
                        item: latest.item,
                        held: current.held.map(|held| held.item),
                    });
                }
            }
            Ok(())
        })?;
        Ok((total.saturating_sub(rows.len() - hits.len()), hits))
    }

    /// The stories that changed last, with withdrawals. No topics stand for all.
    pub(crate) fn latest(
        &self,
        account: &Account,
        topics: &[String],
        limit: usize,
    ) -> Result<Vec<Version>> {
        let mut parts = Vec::from_iter((!topics.is_empty()).then(|| any_of(ANY_TOPIC, topics)));
        parts.extend((!account.embargoed).then(|| without(Flag::NeverPublic)));
        let (_, rows) = self
            .index
            .find(&Query::All(parts), None, Order::Changed, 0..limit)?;
        self.read(|connection| {
            let (mut versions, mut bytes) = (Vec::new(), 0);
            for seq in rows {
                if let Some(version) = current_at(connection, seq)?
                    .and_then(|current| current.latest.for_account(account))
                {
                    bytes += version.item.text_bytes();
                    // A withdrawal is never left out for lack of room.
                    if bytes <= MAX_TEXT_BYTES || version.item.status != Status::Usable {
                        versions.push(version);
                    }
                }
            }
            Ok(versions)
        })
    }

    /// `None` also if the account could see no version of it.
    pub(crate) fn story(&self, account: &Account, id: &str) -> Result<Option<Story>> {
        self.read(|connection| {
            let (mut latest, mut versions, mut bytes) = (None, Vec::new(), 0);
            let (mut is_withdrawn, mut was_visible, mut is_hidden) = (false, false, false);
            for seq in database::rows_of(connection, story_key(id), MAX_VERSIONS)? {
                let Some(version) =
                    database::version(connection, seq)?.filter(|version| version.item.id == id)
                else {
                    break;
                };
                let (is_whole, is_usable) = (
                    version.sight(account) == Sight::Whole,
                    version.item.status == Status::Usable,
                );
                let is_latest = latest.is_none();
                was_visible |= is_whole;
                is_hidden |= is_latest && !is_whole;
                let is_listed = is_latest
                    || (is_whole && (account.editor || !is_withdrawn) && bytes < MAX_TEXT_BYTES);
                // What a hold or an expiry has withdrawn is for editors alone, also once it is lifted.
                is_withdrawn |= !is_usable || has_expired(&version.item, SystemTime::now().into());
                if is_listed {
                    let Some(version) = version.for_account(account) else {
                        return Ok(None);
                    };
                    bytes += version.item.text_bytes();
                    latest.get_or_insert_with(|| version.clone());
                    versions.push(version);
                }
            }
            versions.reverse();
            Ok(latest.filter(|_| was_visible).map(|latest| Story {
                latest,
                is_hidden,
                versions,
            }))
        })
    }

    pub(crate) fn gaps(&self) -> Result<Vec<Gap>> {
        self.read(|connection| {
            let mut select = connection
                .prepare_cached("SELECT noticed, count FROM gaps ORDER BY rowid DESC LIMIT ?")?;
            let gaps = select.query_map([MAX_GAPS], |row| {
                Ok(Gap {
                    noticed: format_time(WallTime(row.get(0)?).into()),
                    count: row.get(1)?,
                })
            })?;
            Ok(gaps.collect::<rusqlite::Result<_>>()?)
        })
    }

    pub(crate) fn summary(&self) -> Result<Summary> {
        let gaps = self.gaps()?;
        self.read(|connection| {
            let erasing =
                connection.query_row("SELECT count(*) FROM erasing", [], |row| row.get(0))?;
            Ok(Summary {
                stories: self.index.stories(),
                versions: database::count(connection)?,
                erasing,
                gaps,
            })
        })
    }
}

fn current_at(connection: &Connection, seq: i64) -> Result<Option<Current>> {
    database::story_at(connection, seq)?.map_or(Ok(None), |story| Current::of(connection, story))
}

fn any_of(kind: &str, folded_topics: &[String]) -> Query {
    Query::Any(
        folded_topics
            .iter()
            .map(|topic| Query::Key(Key::new(kind, topic)))
            .collect(),
    )
}

fn without(flag: Flag) -> Query {
    Query::Not(Box::new(Query::Key(flag.key())))
}
