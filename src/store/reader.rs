//! Reads the store. Nothing leaves this file unchecked.

use std::path::Path;
use std::sync::Arc;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Params};
use serde::de::DeserializeOwned;

use super::compression::decompress;
use super::schema::{
    self, ACCEPTOR, Head, LACKS_STORIES, MEMBERS, MIGRATED_THROUGH, block_key, key, unseal,
};
use super::{StoreError, zones};
use crate::item::filter::Topics;
use crate::protocol::batch::{Batch, Fate, Sifted};
use crate::protocol::journal::{Heads, Position};
use crate::protocol::replica::index::{Index, MAX_FILTERS, SEGMENT_ITEMS, SegmentHeader};
use crate::protocol::replica::storage::{
    Corruption, LogOffset, Recovered, RowHeader, SavedMembers, Storage,
};
use crate::protocol::replica::stories::Stories;
use crate::protocol::story::{Story, Version};

pub(crate) struct Reader {
    pub(super) connection: Connection,
}

impl Reader {
    pub(super) fn open(file: &Path) -> Result<Self, StoreError> {
        schema::open_for_reading(file).map(|connection| Self { connection })
    }

    pub(super) fn open_untouched(file: &Path) -> Result<Self, StoreError> {
        schema::open_untouched(file).map(|connection| Self { connection })
    }

    /// Hands over the sealed values that `SELECT column rest` finds.
    fn each<T: DeserializeOwned>(
        &self,
        (column, rest): (&str, &str),
        params: impl Params,
        mut take: impl FnMut(T),
    ) -> Result<(), StoreError> {
        let mut statement = self
            .connection
            .prepare_cached(&format!("SELECT {column} {rest}"))?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()? {
            take(unseal(row, column)?);
        }
        Ok(())
    }

    fn all<T: DeserializeOwned>(
        &self,
        query: (&str, &str),
        params: impl Params,
    ) -> Result<Vec<T>, StoreError> {
        let mut values = Vec::new();
        self.each(query, params, |value| values.push(value))?;
        Ok(values)
    }

    fn header(
        &self,
        condition: &str,
        params: impl Params,
    ) -> Result<Option<RowHeader>, StoreError> {
        let rest = format!("FROM batches {condition} LIMIT 1");
        Ok(self.all(("label", &rest), params)?.pop())
    }

    pub(super) fn trimmed(&self) -> Result<LogOffset, StoreError> {
        let offset = self.all(("mark", "FROM trimmed"), [])?.pop();
        offset.ok_or_else(|| Corruption("its trim mark is missing".to_owned()).into())
    }

    /// How much the store has ever taken.
    pub(super) fn end(&self) -> Result<LogOffset, StoreError> {
        self.newest()?
            .map_or_else(|| self.trimmed(), |header| Ok(header.offset))
    }

    fn newest(&self) -> Result<Option<RowHeader>, StoreError> {
        let newest = self.header("ORDER BY row DESC", [])?;
        // The order is no good if the column is not the key that it should be.
        match newest {
            Some(RowHeader { offset, .. })
                if self.header("WHERE row = ?", [key(offset.row)])? != newest =>
            {
                Err(missing(offset.row).into())
            }
            _ => Ok(newest),
        }
    }

    /// SQLite's own check: of one table, or with "1" of all, up to the first fault.
    pub(super) fn check_structure(&self, scope: &str) -> Result<(), StoreError> {
        let query = format!("PRAGMA quick_check({scope})");
        let verdict: String = self.connection.query_row(&query, [], |row| row.get(0))?;
        match verdict == "ok" {
            true => Ok(()),
            false => Err(Corruption(verdict).into()),
        }
    }

    pub(super) fn state<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StoreError> {
        Ok(self
            .all(("value", "FROM state WHERE name = ?"), [name])?
            .pop())
    }

    /// Of a store of version 1: each story with the last version that is hidden.
    pub(super) fn withdrawals(&self) -> Result<Vec<(u64, u32)>, StoreError> {
        self.check_structure("withdrawals")?;
        self.all(("withdrawal", "FROM withdrawals ORDER BY id"), [])
    }

    /// The time that this takes grows with the listed stories, and not with the others.
    pub(super) fn recover(&self) -> Result<Recovered, StoreError> {
        // No checksum shows a row that has dropped out, and nothing else refers to these.
        self.check_structure("floors")?;
        let (trimmed, end) = (self.trimmed()?, self.end()?);
        let floors: Heads = self
            .all::<Position>(("position", "FROM floors"), [])?
            .into_iter()
            .collect();

        let mut heads = floors.clone();
        let mut below = Some(i64::MAX);
        let newest = "INDEXED BY by_position WHERE journal <= ? AND row > ? ORDER BY journal DESC, last DESC";
        while let Some(limit) = below
            && let Some(header) = self.header(newest, [limit, key(trimmed.row)])?
        {
            heads.raise(header.journal, header.last);
            below = key(header.journal.0).min(limit).checked_sub(1);
        }

        let mut recovered = Recovered {
            heads,
            floors,
            trimmed,
            end,
            clock: self.newest()?.map(|header| header.kept_at),
            ..Recovered::default()
        };
        if schema::version(&self.connection)? > 1 {
            self.check_structure("state")?;
            self.check_structure("baselines")?;
            let mut is_whole = true;
            self.each(("step", "FROM baselines ORDER BY number"), [], |step| {
                is_whole &= recovered.catalogue.add(&step)
            })?;
            if !is_whole {
                return Err(Corruption("a baseline is missing".to_owned()).into());
            }
            recovered.lacks_stories = self.state::<u64>(LACKS_STORIES)?.is_some();
            let acceptor = self.state(ACCEPTOR)?.unwrap_or_default();
            recovered.members = self
                .state(MEMBERS)?
                .map(|members| SavedMembers { members, acceptor });
            recovered.stories = self.recover_stories(
                trimmed.row,
                self.state(MIGRATED_THROUGH)?.unwrap_or(end.row),
            )?;
        }
        Ok(recovered)
    }

    fn recover_stories(&self, trimmed_row: u64, last_row: u64) -> Result<Stories, StoreError> {
        let mut segments: Vec<SegmentHeader> =
            self.all(("header", "FROM segments ORDER BY last_row"), [])?;
        if !segments.is_sorted_by(|a, b| a.last_row == b.base_row)
            || segments
                .first()
                .is_some_and(|first| first.base_row > trimmed_row)
        {
            return Err(Corruption("a segment of its index is missing".to_owned()).into());
        }
        for header in segments.iter_mut().rev().take(MAX_FILTERS) {
            let filter = self.all(
                ("filter", "FROM segments WHERE last_row = ?"),
                [key(header.last_row)],
            )?;
            header.filter = filter.into_iter().next().flatten();
        }
        let mut stories = Stories::default();
        stories.index = Index::new(SEGMENT_ITEMS, segments, trimmed_row);
        let newest = (
            "head",
            "FROM batches WHERE row > ? AND row <= ? ORDER BY row",
        );
        self.each(
            newest,
            [key(stories.index.base_row()), key(last_row)],
            |head: Head| stories.index.add_row(head.row, &head.batch.entries),
        )?;
        self.check_structure("stories")?;
        let mut statement = self
            .connection
            .prepare("SELECT story, change, state FROM stories")?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let (change, story) = unseal_story(row)?;
            stories.recover(change, &story);
        }
        Ok(stories)
    }

    /// Reads the values that only a lookup would.
    pub(super) fn check_lookups(&self) -> Result<(), StoreError> {
        if schema::version(&self.connection)? > 1 {
            for query in [
                ("version", "FROM versions"),
                ("slots", "FROM blocks"),
                ("zone", "FROM zones"),
                ("record", "FROM stories WHERE record NOT NULL"),
            ] {
                self.each(query, [], |()| {})?;
            }
        }
        Ok(())
    }

    fn read_story(&self, condition: &str, value: u64) -> Result<Option<(u64, Story)>, StoreError> {
        let query =
            format!("SELECT story, change, state, record FROM stories WHERE {condition} LIMIT 1");
        let mut statement = self.connection.prepare_cached(&query)?;
        let mut rows = statement.query([key(value)])?;
        let Some(row) = rows.next()? else {
            return Ok(None);
        };
        let (change, mut story) = unseal_story(row)?;
        if row.get_ref("record")? != ValueRef::Null {
            story.record = unseal(row, "record")?;
        }
        Ok(Some((change, story)))
    }
}

fn unseal_story(row: &rusqlite::Row<'_>) -> Result<(u64, Story), StoreError> {
    let (change, story): (u64, Story) = unseal(row, "state")?;
    match (row.get("story")?, row.get("change")?) == (key(story.key), key(change)) {
        true => Ok((change, story)),
        false => Err(Corruption("a story is wrongly indexed".to_owned()).into()),
    }
}

/// With zeros where text was erased. Also returns how many bytes its records take.
pub(super) fn read_stored(
    connection: &Connection,
    number: u64,
) -> Result<(Batch, usize), StoreError> {
    let mut statement =
        connection.prepare_cached("SELECT head, records FROM batches WHERE row = ?")?;
    let mut rows = statement.query([key(number)])?;
    let row = rows.next()?.ok_or_else(|| missing(number))?;
    let head: Head = unseal(row, "head")?;
    let stored = row.get_ref("records")?.as_blob().unwrap_or_default();
    let length = head
        .batch
        .entries
        .iter()
        .map(|entry| entry.size as usize)
        .sum();
    let is_intact = head.row == number && head.records_checksum == crc32fast::hash(stored);
    let records = is_intact.then(|| decompress(stored, length)).flatten();
    match records.map(|records| Batch {
        records: records.into(),
        ..head.batch
    }) {
        Some(batch) if batch.is_sound() => Ok((batch, stored.len())),
        _ => Err(Corruption(format!("row {number} fails its checksum")).into()),
    }
}

impl Storage for Reader {
    fn story(&self, key: u64) -> Result<Option<Story>, Corruption> {
        let found = self.read_story("story = ?", key).map_err(corruption)?;
        Ok(found.map(|(_, story)| story))
    }

    fn story_after(&self, change: u64) -> Result<Option<(u64, Story)>, Corruption> {
        self.read_story("change > ? ORDER BY change", change)
            .map_err(corruption)
    }

    fn versions(&self, story: u64, digest: Option<u64>) -> Result<Vec<Version>, Corruption> {
        let versions = match digest {
            Some(digest) => self.all(
                ("version", "FROM versions WHERE story = ? AND digest = ?"),
                [key(story), key(digest)],
            ),
            None => self.all(("version", "FROM versions WHERE story = ?"), [key(story)]),
        };
        versions.map_err(corruption)
    }

    fn index_block(&self, segment: u64, block: u32) -> Result<Vec<u64>, Corruption> {
        let id = block_key(segment, block);
        match self
            .all::<(i64, _)>(("slots", "FROM blocks WHERE block = ?"), [id])
            .map_err(corruption)?
            .pop()
        {
            Some((found, slots)) if found == id => Ok(slots),
            _ => Err(Corruption("a block of its index is missing".to_owned())),
        }
    }

    fn find(&self, position: Position) -> Result<Option<RowHeader>, Corruption> {
        let condition = "WHERE journal = ? AND last >= ? ORDER BY last";
        self.header(condition, [key(position.journal.0), key(position.index)])
            .map_err(corruption)
    }

    fn load(&self, row: u64) -> Result<Arc<Batch>, Corruption> {
        let stored = Arc::new(read_stored(&self.connection, row).map_err(corruption)?.0);
        stored.sift(|entry, zeros| {
            Ok(match entry.fate == Fate::Whole || zeros.is_empty() {
                true => Sifted::Kept,
                false => Sifted::Replaced(entry.fate, Vec::new()),
            })
        })
    }

    fn last_row_with(&self, topics: &Topics, row: u64) -> Result<u64, Corruption> {
        zones::last_row_with(&self.connection, topics, row).map_err(corruption)
    }

    fn headers_after(&self, row: u64, limit: usize) -> Result<Vec<RowHeader>, Corruption> {
        let query = ("label", "FROM batches WHERE row > ? ORDER BY row LIMIT ?");
        let headers: Vec<RowHeader> = self
            .all(query, [key(row), key(limit as u64)])
            .map_err(corruption)?;
        match (row + 1..)
            .zip(&headers)
            .find(|(row, header)| header.offset.row != *row)
        {
            Some((row, _)) => Err(missing(row)),
            None => Ok(headers),
        }
    }
}

fn missing(row: u64) -> Corruption {
    Corruption(format!("row {row} is missing"))
}

/// A store that cannot be read is as good as damaged.
pub(super) fn corruption(error: StoreError) -> Corruption {
    match error {
        StoreError::Damaged(corruption) => corruption,
        other => Corruption(other.to_string()),
    }
}
