//! The tables, their version, and the checksums. SQLite has none of its own for what it stores.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::StoreError;
use crate::protocol::batch::Batch;
use crate::protocol::codec;
use crate::protocol::replica::shelf::{Damage, Mark};

pub(super) const VERSION: i32 = 1;
/// "RVNG".
const APPLICATION_ID: i32 = 0x5256_4e47;

/// Every blob but `records` is sealed. The other columns only find rows, and are checked
/// against the blobs.
const TABLES: &str = "
    CREATE TABLE batches (
        row INTEGER PRIMARY KEY, journal INTEGER NOT NULL, last INTEGER NOT NULL,
        label BLOB NOT NULL, head BLOB NOT NULL, records BLOB NOT NULL);
    CREATE INDEX by_position ON batches (journal, last);
    CREATE TABLE floors (journal INTEGER PRIMARY KEY, position BLOB NOT NULL);
    CREATE TABLE withdrawals (id INTEGER PRIMARY KEY, withdrawal BLOB NOT NULL);
    CREATE TABLE trimmed (mark BLOB NOT NULL);";

/// A batch without its records, which is all that starting up reads.
#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    pub(super) row: u64,
    pub(super) records_checksum: u32,
    pub(super) batch: Batch,
}

pub(super) fn open_for_writing(file: &Path) -> Result<Connection, StoreError> {
    let mut connection = Connection::open(file)?;
    let is_new = is_blank(&connection)?;
    if !is_new {
        check_version(&connection)?;
    }
    // Large pages keep the number of system calls for a full batch low.
    connection.execute_batch(
        "PRAGMA page_size = 16384;
         PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON;
         PRAGMA wal_autocheckpoint = 256;
         PRAGMA journal_size_limit = 16777216;",
    )?;
    if is_new {
        let transaction = connection.transaction()?;
        transaction.execute_batch(TABLES)?;
        transaction.execute("INSERT INTO trimmed VALUES (?)", [seal(&Mark::default())])?;
        transaction.execute_batch(&format!(
            "CREATE VIEW revenge AS SELECT {VERSION} AS version"
        ))?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", VERSION)?;
        transaction.commit()?;
    }
    Ok(connection)
}

pub(super) fn open_for_reading(file: &Path) -> Result<Connection, StoreError> {
    if !file.exists() {
        return Err(StoreError::Absent);
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(file, flags)?;
    check_version(&connection)?;
    Ok(connection)
}

fn is_blank(connection: &Connection) -> rusqlite::Result<bool> {
    connection.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| {
        row.get(0)
    })
}

fn check_version(connection: &Connection) -> Result<(), StoreError> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    // The header has no checksum. This view tells a flipped bit there from a store that is not ours.
    let witness = || connection.query_row("SELECT version FROM revenge", [], |row| row.get(0));
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, VERSION) => Ok(()),
        _ if witness() == Ok(VERSION) => Err(Damage("its header has changed".to_owned()).into()),
        (APPLICATION_ID, newer) if newer > VERSION => Err(StoreError::Newer(newer)),
        (APPLICATION_ID, other) => Err(Damage(format!("its format version reads {other}")).into()),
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
    let intact = sealed
        .split_last_chunk()
        .filter(|(bytes, checksum)| crc32fast::hash(bytes).to_le_bytes() == **checksum);
    let value = intact.and_then(|(bytes, _)| codec::decode(bytes).ok());
    value.ok_or_else(|| Damage(format!("a {column} fails its checksum")).into())
}

/// SQLite's integers are signed.
pub(super) fn key(number: u64) -> i64 {
    number.cast_signed()
}
