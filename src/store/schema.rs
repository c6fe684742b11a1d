//! The tables, their version, and the checksums. SQLite has none of its own for what it stores.

use std::path::{Path, PathBuf};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::StoreError;
use crate::protocol::batch::Batch;
use crate::protocol::codec;
use crate::protocol::replica::index::MAX_BLOCKS;
use crate::protocol::replica::storage::{Corruption, LogOffset};
use crate::sys::private_file;

pub(super) const VERSION: i32 = 2;
/// "RVNG".
const APPLICATION_ID: i32 = 0x5256_4e47;

const READ_ONLY: OpenFlags =
    OpenFlags::SQLITE_OPEN_READ_ONLY.union(OpenFlags::SQLITE_OPEN_NO_MUTEX);

/// A connection that believes itself alone indexes the log in its own memory.
const UNSHARED: &str = "vfs=unix-none";

/// Every blob but `records` is sealed. The other columns only find rows, and are checked
/// against the blobs.
const TABLES: &str = "
    CREATE TABLE batches (
        row INTEGER PRIMARY KEY, journal INTEGER NOT NULL, last INTEGER NOT NULL,
        label BLOB NOT NULL, head BLOB NOT NULL, records BLOB NOT NULL);
    CREATE INDEX by_position ON batches (journal, last);
    CREATE TABLE floors (journal INTEGER PRIMARY KEY, position BLOB NOT NULL);
    CREATE TABLE trimmed (mark BLOB NOT NULL);";

/// Those that version 1 lacks.
const TABLES_OF_VERSION_2: &str = "
    CREATE TABLE stories (
        story INTEGER PRIMARY KEY, change INTEGER NOT NULL, state BLOB NOT NULL,
        padding BLOB, record BLOB);
    CREATE UNIQUE INDEX by_change ON stories (change);
    CREATE TABLE versions (
        story INTEGER, digest INTEGER, row INTEGER, version BLOB NOT NULL,
        PRIMARY KEY (story, digest, row)) WITHOUT ROWID;
    CREATE INDEX by_row ON versions (row);
    CREATE TABLE segments (last_row INTEGER PRIMARY KEY, header BLOB NOT NULL, filter BLOB NOT NULL);
    CREATE TABLE blocks (block INTEGER PRIMARY KEY, slots BLOB NOT NULL);
    CREATE TABLE zones (first_row INTEGER PRIMARY KEY, zone BLOB NOT NULL);
    CREATE TABLE baselines (number INTEGER PRIMARY KEY, id INTEGER NOT NULL UNIQUE, step BLOB NOT NULL);
    CREATE TABLE state (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;";

/// In `state` while it is so. See `Recovered::lacks_stories`.
pub(super) const LACKS_STORIES: &str = "lacks stories";
/// In `state` during the migration from version 1: the last row whose stories are known.
pub(super) const MIGRATED_THROUGH: &str = "migrated through";
/// In `state`: the two halves of `SavedMembers`. A backup lacks the second, as the original may vote again.
pub(super) const MEMBERS: &str = "members";
pub(super) const ACCEPTOR: &str = "acceptor";
/// Large pages keep the number of system calls for a full batch low.
pub(super) const PAGE_BYTES: usize = 16_384;

/// A batch without its records, which is all that starting up reads.
#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    pub(super) row: u64,
    /// Of the records as they are stored.
    pub(super) records_checksum: u32,
    pub(super) batch: Batch,
}

pub(super) fn open_for_writing(file: &Path) -> Result<Connection, StoreError> {
    // SQLite would make it readable by all. Its log takes the mode of this file.
    drop(private_file::open(file)?);
    let mut connection = Connection::open(file)?;
    let is_new = is_blank(&connection)?;
    if !is_new {
        check_version(&connection)?;
    }
    connection.pragma_update(None, "page_size", PAGE_BYTES as u32)?;
    connection.execute_batch(
        "PRAGMA secure_delete = ON;
         PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON;
         PRAGMA wal_autocheckpoint = 256;
         PRAGMA journal_size_limit = 16777216;",
    )?;
    if is_new {
        let transaction = connection.transaction()?;
        transaction.execute_batch(TABLES)?;
        transaction.execute(
            "INSERT INTO trimmed VALUES (?)",
            [seal(&LogOffset::default())],
        )?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        raise_to_version_2(&transaction)?;
        transaction.commit()?;
    }
    Ok(connection)
}

pub(super) fn raise_to_version_2(transaction: &Connection) -> rusqlite::Result<()> {
    transaction.execute_batch(TABLES_OF_VERSION_2)?;
    transaction.execute_batch("DROP VIEW IF EXISTS revenge; CREATE VIEW revenge AS SELECT 2 AS version; PRAGMA user_version = 2")
}

pub(super) fn version(connection: &Connection) -> rusqlite::Result<i32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// For the process that also writes the file.
pub(super) fn open_for_reading(file: &Path) -> Result<Connection, StoreError> {
    let connection = Connection::open_with_flags(file, READ_ONLY)?;
    check_version(&connection)?;
    Ok(connection)
}

/// Makes and changes no file, whether the store's replica runs, has stopped or was killed.
pub(super) fn open_untouched(file: &Path) -> Result<Connection, StoreError> {
    if !file.try_exists()? || file.metadata()?.len() == 0 {
        return Err(StoreError::Absent);
    }
    // SQLite's own message would not name the cause.
    let file = std::fs::File::open(file).and_then(|_| file.canonicalize())?;
    let has = |suffix| beside(&file, suffix).exists();
    match (has("-wal"), has("-shm")) {
        (false, _) => open_as(&file, "immutable=1"),
        (true, false) => open_as(&file, UNSHARED),
        (true, true) => match open_as(&file, "readonly_shm=1") {
            // SQLite gives up so, after 10 s, if a crash has left only the header of a log.
            Err(StoreError::Sqlite(error))
                if error.sqlite_error_code() == Some(ErrorCode::FileLockingProtocolFailed) =>
            {
                open_as(&file, UNSHARED)
            }
            opened => opened,
        },
    }
}

fn open_as(file: &Path, parameters: &str) -> Result<Connection, StoreError> {
    let uri = url::Url::from_file_path(file).map_err(|()| StoreError::Absent)?;
    let connection = Connection::open_with_flags(
        format!("{uri}?{parameters}"),
        READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
    )?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    if parameters == UNSHARED {
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    }
    match is_blank(&connection)? {
        true => Err(StoreError::Absent),
        false => check_version(&connection).map(|()| connection),
    }
}

/// One of the files that SQLite keeps beside a database.
pub(super) fn beside(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(super) fn is_blank(connection: &Connection) -> rusqlite::Result<bool> {
    connection.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| {
        row.get(0)
    })
}

fn check_version(connection: &Connection) -> Result<(), StoreError> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    // The header has no checksum. This view tells a flipped bit there from a store that is not ours.
    let copy = || connection.query_row("SELECT version FROM revenge", [], |row| row.get(0));
    match (pragma("application_id")?, version(connection)?) {
        (APPLICATION_ID, known @ 1..=VERSION) if copy() == Ok(known) => Ok(()),
        _ if matches!(copy(), Ok(1..=VERSION)) => {
            Err(Corruption("its header has changed".to_owned()).into())
        }
        (APPLICATION_ID, newer) if newer > VERSION => Err(StoreError::Newer {
            file: super::FILE,
            found: newer.into(),
            known: VERSION.into(),
        }),
        (APPLICATION_ID, other) => {
            Err(Corruption(format!("its format version reads {other}")).into())
        }
        // Unless it is cut so short that its tables cannot be listed.
        _ => is_blank(connection)
            .map_err(StoreError::from)
            .and(Err(StoreError::Foreign)),
    }
}

/// CDR, then its CRC-32.
pub(super) fn seal(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = codec::encode(value, 256);
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

pub(super) fn unseal<T: DeserializeOwned>(
    row: &rusqlite::Row<'_>,
    column: &str,
) -> Result<T, StoreError> {
    let sealed = row.get_ref(column)?.as_blob().unwrap_or_default();
    unseal_bytes(sealed).ok_or_else(|| Corruption(format!("a {column} fails its checksum")).into())
}

pub(super) fn unseal_bytes<T: DeserializeOwned>(sealed: &[u8]) -> Option<T> {
    let (bytes, checksum) = sealed.split_last_chunk()?;
    let is_intact = crc32fast::hash(bytes).to_le_bytes() == *checksum;
    is_intact.then(|| codec::decode(bytes).ok())?
}

pub(super) fn block_key(segment: u64, block: u32) -> i64 {
    key(segment * MAX_BLOCKS as u64 + u64::from(block))
}

/// SQLite's integers are signed.
pub(super) fn key(number: u64) -> i64 {
    number.cast_signed()
}
