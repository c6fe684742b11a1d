//! Brings a store of version 1 up to date.
//!
//! Each step is a transaction, and the store notes how far it has got. So a crash or a full disk
//! loses nothing, and the next start goes on from there.

use std::path::Path;

use rusqlite::Connection;

use super::reader::Reader;
use super::schema::{self, MIGRATED_THROUGH, PAGE_BYTES};
use super::{StoreError, changes};
use crate::protocol::replica::log::Log;
use crate::protocol::replica::shelf::{Synced, Write};
use crate::protocol::story::Story;
use crate::protocol::time::WallTime;

const STEP_ROWS: usize = 256;
const STEP_PAGES: i64 = 256;

pub(super) fn migrate(
    connection: &mut Connection,
    file: &Path,
    now: WallTime,
) -> Result<(), StoreError> {
    if schema::version(connection)? == 1 {
        log::info!(
            "migrating {} to format 2, which reads all of it once",
            file.display()
        );
        zero_free_pages(connection)?;
        let transaction = connection.transaction()?;
        schema::raise_to_version_2(&transaction)?;
        changes::set_state(&transaction, MIGRATED_THROUGH, Some(0))?;
        transaction.commit()?;
    }
    let reader = Reader::open(file)?;
    let Some(through) = reader.state(MIGRATED_THROUGH)? else {
        return Ok(());
    };
    let (withdrawals, recovered) = (reader.withdrawals()?, reader.recover()?);
    let (mut row, end) = (through.max(recovered.trimmed.row), recovered.end.row);
    let mut log = Log::new(Box::new(reader), recovered);
    let mut synced = Synced::default();
    let mut commit = |log: &mut Log, writes: Vec<Write>, row| {
        let transaction = connection.transaction()?;
        for write in &writes {
            changes::apply(&transaction, write)?;
            synced.add(write);
        }
        changes::set_state(&transaction, MIGRATED_THROUGH, Some(row))?;
        transaction.commit()?;
        log.stories.mark_synced(synced);
        Ok::<_, StoreError>(())
    };
    while row < end {
        let mut writes = Vec::new();
        for next in (row + 1..=end).take(STEP_ROWS) {
            writes.extend(log.note_stored_row(now, next)?);
            row = next;
        }
        commit(&mut log, writes, row)?;
    }
    for step in withdrawals.chunks(STEP_ROWS) {
        let mut changes = Vec::new();
        for &(story, through) in step {
            changes.extend(log.merge_story(now, Story::withdrawn(story, through), None)?);
        }
        commit(&mut log, vec![Write::Stories(changes)], row)?;
    }
    let transaction = connection.transaction()?;
    transaction.execute_batch("DROP TABLE withdrawals")?;
    changes::set_state(&transaction, MIGRATED_THROUGH, None)?;
    Ok(transaction.commit()?)
}

/// Version 1 left in them what retention had removed. Unlike VACUUM, this needs no room.
fn zero_free_pages(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch("CREATE TABLE IF NOT EXISTS zeros (zeros BLOB)")?;
    while let free @ 1.. =
        connection.pragma_query_value(None, "freelist_count", |row| row.get::<_, i64>(0))?
    {
        connection.execute(
            "INSERT INTO zeros VALUES (zeroblob(?))",
            [free.min(STEP_PAGES) * PAGE_BYTES as i64],
        )?;
    }
    connection
        .execute_batch("PRAGMA secure_delete = OFF; DROP TABLE zeros; PRAGMA secure_delete = ON")
}
