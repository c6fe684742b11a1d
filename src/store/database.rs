//! Commits writes, and keeps the room that it takes to free a full disk.
//!
//! SQLite writes each page to its log before the database. So on a full disk it can neither remove
//! news nor reuse the pages of removed news, until the reserve lends it room for a log.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use rusqlite::Connection;

use super::reserve::Reserve;
use super::zones::Zone;
use super::{StoreError, changes, schema};
use crate::protocol::replica::storage::{STEP_BYTES, Write};

/// The log of one step: the largest row or, in a large store, a segment of its index.
const MIN_STEP_ROOM: u64 = 2 << 20;
const MAX_STEP_ROOM: u64 = 32 << 20;
/// A backup that is under way keeps the log from being emptied, and must not hold up the acks.
const READER_TIMEOUT: Duration = Duration::from_millis(5);
/// On a full disk there are no acks until it is emptied.
const PATIENT_READER_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct Database {
    connection: Connection,
    file: PathBuf,
    reserve: Reserve,
    zone: Zone,
    /// Until retention has removed something, the reserve could gain nothing.
    has_trimmed: bool,
    /// The free pages were too few, and retention has freed none since.
    is_exhausted: bool,
}

impl Database {
    pub(super) fn new(
        connection: Connection,
        file: PathBuf,
        reserve: Reserve,
        has_trimmed: bool,
    ) -> Self {
        Self {
            connection,
            file,
            reserve,
            zone: Zone::default(),
            has_trimmed,
            is_exhausted: false,
        }
    }

    /// A failed transaction is rolled back whole, and its pages are written anew the next time. So
    /// no later sync can pass off what an earlier one lost.
    pub(super) fn commit(&mut self, writes: &[Write]) -> Result<(), StoreError> {
        if writes
            .iter()
            .any(|write| !write.changes().is_empty() || matches!(write, Write::Row(..)))
        {
            // Emptying the log may grow the database by all that the log holds.
            let log = schema::beside(&self.file, "-wal")
                .metadata()
                .map_or(0, |log| log.len());
            let bytes: u64 = writes.iter().map(size).sum();
            self.reserve
                .hold(log + bytes + self.step_room())
                .map_err(name_full_disk)?;
        }
        self.transact(writes, true)?;
        self.has_trimmed |= writes.iter().any(is_trim);
        self.is_exhausted = false;
        Ok(())
    }

    /// After `commit` has failed: commits the first few writes with the least room that it can,
    /// and returns how many. A trim is a step of its own.
    pub(super) fn commit_step(&mut self, writes: &[Write]) -> Result<usize, StoreError> {
        let mut bytes = 0;
        let fitting = writes.iter().take_while(|write| {
            bytes += size(write);
            bytes <= STEP_BYTES && !is_trim(write)
        });
        let step = &writes[..fitting.count().max(1)];
        let may_borrow = is_trim(&step[0]) || (self.has_trimmed && !self.is_exhausted);
        match self.commit(step) {
            Err(error) if may_borrow && !matches!(error, StoreError::Damaged(_)) => {
                self.reserve.release()?;
                let committed = self.commit_on_loan(step);
                self.reserve.refill(self.step_room());
                committed?;
            }
            committed => committed?,
        }
        Ok(step.len())
    }

    /// What is borrowed goes to the log alone, which gives it back.
    fn commit_on_loan(&mut self, step: &[Write]) -> Result<(), StoreError> {
        let was_emptied = self.checkpoint(PATIENT_READER_TIMEOUT);
        let frees = is_trim(&step[0]);
        if !frees && self.commit(step).is_ok() {
            return Ok(());
        }
        if !frees && !was_emptied {
            return Err(StoreError::Full);
        }
        self.reserve.release()?;
        let committed = self.transact(step, frees);
        self.checkpoint(PATIENT_READER_TIMEOUT);
        self.has_trimmed |= committed.is_ok();
        self.is_exhausted = matches!(committed, Err(StoreError::Full));
        committed
    }

    fn transact(&mut self, writes: &[Write], may_grow: bool) -> Result<(), StoreError> {
        let transaction = self.connection.transaction()?;
        let pages =
            || transaction.pragma_query_value(None, "page_count", |row| row.get::<_, i64>(0));
        let most_pages = (!may_grow).then(pages).transpose()?;
        for write in writes {
            changes::apply(&transaction, write)?;
            if let Write::Row(header, batch, _) = write {
                self.zone.add(header.offset.row, batch);
            }
        }
        let has_rows = writes.iter().any(|write| matches!(write, Write::Row(..)));
        let is_zone_saved = has_rows && self.zone.save_if_full(&transaction)?;
        if let Some(most) = most_pages
            && pages()? > most
        {
            return Err(StoreError::Full);
        }
        transaction.commit()?;
        if is_zone_saved {
            self.zone = Zone::default();
        }
        Ok(())
    }

    fn step_room(&self) -> u64 {
        let size = self.file.metadata().map_or(0, |file| file.len());
        (size / 16).clamp(MIN_STEP_ROOM, MAX_STEP_ROOM)
    }

    /// Until this succeeds, removed text is still in the log or the file.
    pub(super) fn empty_log(&self) -> bool {
        self.checkpoint(READER_TIMEOUT)
    }

    fn checkpoint(&self, patience: Duration) -> bool {
        let connection = &self.connection;
        let checkpoint = || {
            connection.busy_timeout(patience)?;
            let is_busy =
                connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
            connection.busy_timeout(Duration::from_secs(5))?;
            is_busy
        };
        checkpoint() == Ok(false)
    }
}

pub(super) fn is_trim(write: &Write) -> bool {
    matches!(write, Write::Trim(..))
}

/// About how much of the log it takes.
fn size(write: &Write) -> u64 {
    let own = match write {
        Write::Row(_, batch, _) => batch.weight(),
        _ => 0,
    };
    let stories = write
        .changes()
        .iter()
        .map(|change| 2 * schema::PAGE_BYTES + change.story.record.len());
    (256 + own + stories.sum::<usize>()) as u64
}

fn name_full_disk(error: io::Error) -> StoreError {
    match error.kind() {
        io::ErrorKind::StorageFull => StoreError::Full,
        _ => error.into(),
    }
}
