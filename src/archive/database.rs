//! The archive's tables.
//!
//! Text is erased by zeros in its place. Rows are only appended, so SQLite leaves no copy of one.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, params};

use super::version::{Arrival, Version};
use super::{ArchiveError, Result};
use crate::item::Status;
use crate::protocol::record::story_key;
use crate::protocol::time::WallTime;
use crate::sys::private_file;

pub(super) const FILE: &str = "archive.sqlite";
const FORMAT: i64 = 1;
const TABLES: &str = "
    CREATE TABLE versions(seq INTEGER PRIMARY KEY, story INTEGER NOT NULL, rank INTEGER NOT NULL,
        digest INTEGER NOT NULL, stored INTEGER NOT NULL, run_time INTEGER NOT NULL, record BLOB NOT NULL);
    CREATE INDEX stories ON versions(story);
    CREATE TABLE gaps(noticed INTEGER NOT NULL, count INTEGER NOT NULL);
    CREATE TABLE erasing(story INTEGER PRIMARY KEY);
    CREATE TABLE state(id INTEGER NOT NULL, cursor TEXT, run_time INTEGER NOT NULL, trimmed INTEGER NOT NULL);
    INSERT INTO state VALUES(random(), NULL, 0, 0);";
/// A lower version that reached the wire this long after a higher one begins a new story of that id.
const REUSE_TIME: Duration = Duration::from_secs(86_400);
/// Deleting rows moves their neighbours, which must be zeros by then.
const TRIM_MARGIN: i64 = 2048;
const TRIM_ROWS: i64 = 4096;
const BUSY_TIME: Duration = Duration::from_millis(50);

pub(super) struct State {
    /// Tells this archive's index from another's.
    pub(super) id: i64,
    pub(super) cursor: Option<String>,
    /// For how many milliseconds gateways have run on it. Unlike the date, that cannot jump.
    pub(super) run_time: i64,
    /// The rows up to this one have passed `--keep`.
    pub(super) trimmed: i64,
    pub(super) last: i64,
}

/// Makes the file with these tables, if it is absent.
pub(super) fn open_with(path: &Path, tables: &str) -> Result<Connection> {
    private_file::open(path)?;
    let connection = Connection::open(path)?;
    let format = format_of(&connection)?;
    connection.execute_batch(
        "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
        PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -32768;
        PRAGMA journal_size_limit = 67108864; PRAGMA wal_autocheckpoint = 4000;",
    )?;
    if format == 0 {
        connection.execute_batch(&format!(
            "BEGIN; {tables} PRAGMA user_version = {FORMAT}; COMMIT;"
        ))?;
    }
    Ok(connection)
}

pub(super) fn open(folder: &Path) -> Result<Connection> {
    let connection = open_with(&folder.join(FILE), TABLES)?;
    connection.busy_timeout(BUSY_TIME)?;
    Ok(connection)
}

pub(super) fn open_to_read(path: &Path) -> Result<Connection> {
    if !path.exists() {
        return Err(ArchiveError::Absent);
    }
    let connection = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    format_of(&connection)?;
    Ok(connection)
}

fn format_of(connection: &Connection) -> Result<i64> {
    match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
        format @ 0..=FORMAT => Ok(format),
        newer => Err(ArchiveError::Newer(newer)),
    }
}

/// Only live rows are copied.
pub(super) fn copy(from: &Path, to: &Path) -> Result<()> {
    let draft = std::path::absolute(to)?.with_added_extension("partial");
    let file = private_file::open(&draft)?;
    open_to_read(from)?.execute(
        "VACUUM INTO CAST(? AS TEXT)",
        [draft.as_os_str().as_encoded_bytes()],
    )?;
    file.sync_all()?;
    fs::rename(&draft, to)?;
    Ok(private_file::sync_parent(to)?)
}

pub(super) fn state(connection: &Connection) -> Result<State> {
    let sql = "SELECT id, cursor, run_time, trimmed, (SELECT ifnull(max(seq), 0) FROM versions) FROM state";
    Ok(connection.prepare_cached(sql)?.query_row([], |row| {
        Ok(State {
            id: row.get(0)?,
            cursor: row.get(1)?,
            run_time: row.get(2)?,
            trimmed: row.get(3)?,
            last: row.get(4)?,
        })
    })?)
}

/// Returns false if a reader still needs the log.
pub(super) fn empty_log(connection: &Connection) -> Result<bool> {
    Ok(
        connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| {
            row.get(0).map(|is_busy: bool| !is_busy)
        })?,
    )
}

pub(super) fn count(connection: &Connection) -> Result<u64> {
    state(connection).map(|state| state.last.abs_diff(state.trimmed))
}

/// It is left out if the archive has it, or a later version. A kill erases all that came before.
pub(super) fn add(
    connection: &Connection,
    Arrival {
        version,
        rank,
        digest,
    }: &Arrival,
    run_time: i64,
) -> Result<()> {
    let (story, rank, digest) = (
        story_key(&version.item.id).cast_signed(),
        rank.cast_signed(),
        digest.cast_signed(),
    );
    let is_late = "SELECT 1 FROM (SELECT rank, digest, stored FROM versions WHERE story = ?1 ORDER BY seq DESC LIMIT 4)
        WHERE stored > ?4 AND (rank > ?2 OR (rank = ?2 AND digest = ?3))";
    let since = version.stored.minus(REUSE_TIME).0;
    if connection
        .prepare_cached(is_late)?
        .exists([story, rank, digest, since])?
    {
        return Ok(());
    }
    if version.item.status == Status::Canceled {
        let erase = "UPDATE versions SET record = zeroblob(length(record)) WHERE story = ?";
        if connection.prepare_cached(erase)?.execute([story])? > 0 {
            connection
                .prepare_cached("INSERT OR IGNORE INTO erasing VALUES(?)")?
                .execute([story])?;
        }
    }
    let mut insert =
        connection.prepare_cached("INSERT INTO versions VALUES(NULL, ?, ?, ?, ?, ?, ?)")?;
    insert.execute(params![
        story,
        rank,
        digest,
        version.stored.0,
        run_time,
        version.pack()?
    ])?;
    Ok(())
}

/// Erases some of the oldest rows, if both clocks say that they are older than these times.
/// Returns whether it did.
pub(super) fn trim(connection: &Connection, stored: WallTime, run_time: i64) -> Result<bool> {
    let State { trimmed, last, .. } = state(connection)?;
    let end = last.min(trimmed + TRIM_ROWS);
    let first_kept = "SELECT seq FROM versions WHERE seq > ? AND seq <= ? AND (stored >= ? OR run_time >= ?) ORDER BY seq LIMIT 1";
    let kept: Option<i64> = connection
        .query_row(first_kept, [trimmed, end, stored.0, run_time], |row| {
            row.get(0)
        })
        .optional()?;
    let through = kept.map_or(end, |seq| seq - 1);
    if through > trimmed {
        connection.execute(
            "UPDATE versions SET record = zeroblob(length(record)) WHERE seq > ? AND seq <= ?",
            [trimmed, through],
        )?;
        connection.execute(
            "DELETE FROM versions WHERE seq <= ?",
            [through - TRIM_MARGIN],
        )?;
        connection.execute("UPDATE state SET trimmed = ?", [through])?;
    }
    Ok(through > trimmed)
}

/// `None` if it has been erased.
pub(super) fn version(connection: &Connection, seq: i64) -> Result<Option<Version>> {
    let mut select =
        connection.prepare_cached("SELECT stored, record FROM versions WHERE seq = ?")?;
    let row: Option<(i64, Vec<u8>)> = select.query_row([seq], |row| row.try_into()).optional()?;
    let row = row.filter(|(_, record)| record.first() != Some(&0));
    row.map(|(stored, record)| {
        Version::unpack(&record, WallTime(stored)).ok_or(ArchiveError::Damaged(seq))
    })
    .transpose()
}

/// The latest first.
pub(super) fn rows_of(connection: &Connection, story: u64, limit: u32) -> Result<Vec<i64>> {
    let mut select = connection
        .prepare_cached("SELECT seq FROM versions WHERE story = ? ORDER BY seq DESC LIMIT ?")?;
    Ok(select
        .query_map([story.cast_signed(), limit.into()], |row| row.get(0))?
        .collect::<rusqlite::Result<_>>()?)
}

pub(super) fn story_at(connection: &Connection, seq: i64) -> Result<Option<u64>> {
    let mut select = connection.prepare_cached("SELECT story FROM versions WHERE seq = ?")?;
    Ok(select
        .query_row([seq], |row| row.get(0))
        .optional()?
        .map(i64::cast_unsigned))
}

/// What counts of a story now.
pub(super) struct Current {
    pub(super) seq: i64,
    pub(super) latest: Version,
    /// The version that the latest withholds.
    pub(super) held: Option<Version>,
    pub(super) has_earlier: bool,
    /// The archive has every version, and each was under embargo.
    pub(super) was_never_public: bool,
}

impl Current {
    /// A hold may follow a hold.
    const ROWS: u32 = 8;

    pub(super) fn of(connection: &Connection, story: u64) -> Result<Option<Self>> {
        let rows = rows_of(connection, story, Self::ROWS)?;
        let Some((&seq, earlier)) = rows.split_first() else {
            return Ok(None);
        };
        let Some(latest) = version(connection, seq)? else {
            return Ok(None);
        };
        let mut held = None;
        let mut was_never_public =
            latest.is_under_embargo && latest.item.version as usize <= rows.len();
        for &seq in earlier {
            was_never_public = was_never_public
                && version(connection, seq)?.is_some_and(|version| version.is_under_embargo);
            if held.is_none() && latest.item.status == Status::Withheld {
                held = version(connection, seq)?
                    .filter(|version| version.item.status == Status::Usable);
            }
        }
        Ok(Some(Self {
            seq,
            latest,
            held,
            has_earlier: !earlier.is_empty(),
            was_never_public,
        }))
    }

    /// The version by whose words the story is found.
    pub(super) fn text(&self) -> &Version {
        self.held.as_ref().unwrap_or(&self.latest)
    }
}
