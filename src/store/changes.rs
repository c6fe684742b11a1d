//! What each write does to the tables.

use bytes::Bytes;

use rusqlite::{Connection, Params, params};
use serde::Serialize;

use super::StoreError;
use super::compression::{compress, compress_to};
use super::reader::read_stored;
use super::schema::{
    ACCEPTOR, Head, LACKS_STORIES, MEMBERS, PAGE_BYTES, block_key, key, seal, unseal,
};
use crate::item::Status;
use crate::protocol::batch::{Batch, Fate};
use crate::protocol::journal::Heads;
use crate::protocol::replica::index::{Segment, SegmentHeader};
use crate::protocol::replica::storage::{LogOffset, RowHeader, StoryChange, Write};
use crate::protocol::story::Story;

/// SQLite balances three pages at a time.
const MARGIN_BYTES: i64 = 4 * PAGE_BYTES as i64;
/// Of a larger row, the rest may be in pages of its own.
const LEAST_IN_PAGE: i64 = 2000;

/// What a page holds of a row that has it to itself.
const OVERFLOW_BYTES: i64 = PAGE_BYTES as i64 - 4;

pub(super) fn apply(transaction: &Connection, write: &Write) -> Result<(), StoreError> {
    match write {
        Write::Row(header, batch, _) => insert(transaction, header, batch)?,
        Write::Trim(offset, floors) => trim(transaction, offset, floors)?,
        Write::Segment(segment) => insert_segment(transaction, segment)?,
        Write::StoriesComplete => clear_state(transaction, LACKS_STORIES)?,
        Write::Baselines(steps) => {
            let insert = "INSERT OR IGNORE INTO baselines (id, step) VALUES (?, ?)";
            for step in steps {
                execute(transaction, insert, params![key(step.id()), seal(step)])?;
            }
        }
        Write::Members(saved) => {
            set_state(transaction, MEMBERS, &saved.members)?;
            set_state(transaction, ACCEPTOR, &saved.acceptor)?;
        }
        Write::Stories(_) | Write::Clock(_) => {}
    }
    write
        .changes()
        .iter()
        .try_for_each(|change| change_story(transaction, change))
}

fn execute(transaction: &Connection, statement: &str, params: impl Params) -> rusqlite::Result<()> {
    transaction
        .prepare_cached(statement)?
        .execute(params)
        .map(drop)
}

pub(super) fn set_state(
    transaction: &Connection,
    name: &str,
    value: &impl Serialize,
) -> rusqlite::Result<()> {
    execute(
        transaction,
        "INSERT OR REPLACE INTO state VALUES (?, ?)",
        params![name, seal(value)],
    )
}

pub(super) fn clear_state(transaction: &Connection, name: &str) -> rusqlite::Result<()> {
    execute(transaction, "DELETE FROM state WHERE name = ?", [name])
}

fn seal_head(row: u64, batch: &Batch, stored: &[u8]) -> Vec<u8> {
    seal(&Head {
        row,
        records_checksum: crc32fast::hash(stored),
        batch: Batch {
            records: Bytes::new(),
            ..batch.clone()
        },
    })
}

fn insert(transaction: &Connection, header: &RowHeader, batch: &Batch) -> rusqlite::Result<()> {
    let (row, stored) = (
        header.offset.row,
        compress(&batch.records, batch.entries.len()),
    );
    let values = params![
        key(row),
        key(batch.journal.0),
        key(batch.last),
        seal(header),
        seal_head(row, batch, &stored),
        &stored[..]
    ];
    execute(
        transaction,
        "INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?)",
        values,
    )?;
    match batch.lost {
        true => set_state(transaction, LACKS_STORIES, &row),
        false => Ok(()),
    }
}

fn trim(transaction: &Connection, offset: &LogOffset, floors: &Heads) -> Result<(), StoreError> {
    remove_rows(transaction, offset.row)?;
    execute(
        transaction,
        "DELETE FROM versions WHERE row <= ?",
        [key(offset.row)],
    )?;
    execute(
        transaction,
        "DELETE FROM segments WHERE last_row <= ?",
        [key(offset.row)],
    )?;
    execute(
        transaction,
        "DELETE FROM blocks WHERE block < ?",
        [block_key(offset.row + 1, 0)],
    )?;
    execute(
        transaction,
        "DELETE FROM zones WHERE first_row <= ?",
        [key(offset.row)],
    )?;
    execute(transaction, "UPDATE trimmed SET mark = ?", [seal(offset)])?;
    for floor in floors.iter() {
        execute(
            transaction,
            "INSERT OR REPLACE INTO floors VALUES (?, ?)",
            params![key(floor.journal.0), seal(&floor)],
        )?;
    }
    Ok(())
}

/// A deletion makes SQLite move the rows of the next pages, and it may leave copies of their text
/// behind. So the text is zeroed in place, and a row is deleted only once zeroed rows surround it.
fn remove_rows(transaction: &Connection, through: u64) -> Result<(), StoreError> {
    let trimmed = trimmed(transaction)?;
    // A long row gives up whole pages of its own, which leaves its part of a shared page as it is.
    let zero =
        "UPDATE batches SET records = zeroblob(min(length(records), ?3 + length(records) % ?3))
        WHERE row > ?1 AND row <= ?2";
    execute(
        transaction,
        zero,
        [key(trimmed.row), key(through), OVERFLOW_BYTES],
    )?;
    let mut newest_first = transaction.prepare_cached(
        "SELECT row, length(head) + length(records) FROM batches WHERE row <= ? ORDER BY row DESC",
    )?;
    let (mut rows, mut margin) = (newest_first.query([key(through)])?, 0);
    while let Some(row) = rows.next()? {
        if margin >= MARGIN_BYTES {
            let last: i64 = row.get(0)?;
            drop(rows);
            return Ok(execute(
                transaction,
                "DELETE FROM batches WHERE row <= ?",
                [last],
            )?);
        }
        margin += row.get::<_, i64>(1)?.min(LEAST_IN_PAGE);
    }
    Ok(())
}

fn trimmed(transaction: &Connection) -> Result<LogOffset, StoreError> {
    let mut statement = transaction.prepare_cached("SELECT mark FROM trimmed")?;
    let mut rows = statement.query([])?;
    unseal(
        rows.next()?.ok_or(rusqlite::Error::QueryReturnedNoRows)?,
        "mark",
    )
}

fn insert_segment(transaction: &Connection, segment: &Segment) -> rusqlite::Result<()> {
    let header = &segment.header;
    let bare = SegmentHeader {
        filter: None,
        ..*header
    };
    let values = params![key(header.last_row), seal(&bare), seal(&header.filter)];
    execute(transaction, "INSERT INTO segments VALUES (?, ?, ?)", values)?;
    (0..header.blocks).try_for_each(|block| {
        let id = block_key(header.last_row, block);
        execute(
            transaction,
            "INSERT INTO blocks VALUES (?, ?)",
            params![id, seal(&(id, segment.block(block)))],
        )
    })
}

fn change_story(
    transaction: &Connection,
    StoryChange {
        change,
        story,
        versions,
    }: &StoryChange,
) -> Result<(), StoreError> {
    let state = seal(&(
        change,
        Story {
            record: Bytes::new(),
            ..Story::clone(story)
        },
    ));
    // SQLite may leave copies of a row's first page behind as it moves rows, but never of the rest.
    let record = Some(&story.record)
        .filter(|record| !record.is_empty())
        .map(seal);
    let padding = record.as_ref().map(|_| vec![0_u8; PAGE_BYTES]);
    let values = params![key(story.key), key(*change), state, padding, record];
    execute(
        transaction,
        "INSERT OR REPLACE INTO stories VALUES (?, ?, ?, ?, ?)",
        values,
    )?;
    // On a full disk, retention may have overtaken this change.
    let trimmed = trimmed(transaction)?.row;
    for (row, version) in versions.iter().filter(|(row, _)| *row > trimmed) {
        let values = params![
            key(story.key),
            key(version.digest),
            key(*row),
            seal(version)
        ];
        execute(
            transaction,
            "INSERT OR REPLACE INTO versions VALUES (?, ?, ?, ?)",
            values,
        )?;
    }
    if story.is_canceled() {
        let mut rows =
            transaction.prepare_cached("SELECT DISTINCT row FROM versions WHERE story = ?")?;
        for row in rows.query_map([key(story.key)], |row| row.get::<_, i64>(0))? {
            erase(transaction, row?.cast_unsigned(), story.key)?;
        }
    }
    Ok(())
}

/// Zeros take the place of the text. The row keeps its size, so SQLite overwrites it where it is.
fn erase(transaction: &Connection, row: u64, story: u64) -> Result<(), StoreError> {
    let (mut batch, stored_length) = read_stored(transaction, row)?;
    let (mut records, mut start) = (batch.records.to_vec(), 0);
    for entry in &mut batch.entries {
        let end = start + entry.size as usize;
        if entry.story == story && entry.status != Status::Canceled {
            records[start..end].fill(0);
            entry.fate = Fate::Withdrawn;
        }
        start = end;
    }
    if records != batch.records {
        let stored = compress_to(&records, stored_length);
        let values = params![seal_head(row, &batch, &stored), &stored[..], key(row)];
        execute(
            transaction,
            "UPDATE batches SET head = ?, records = ? WHERE row = ?",
            values,
        )?;
    }
    Ok(())
}
