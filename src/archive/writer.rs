//! All that changes the archive, a step at a time.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use rusqlite::{Connection, params};

use super::database::{self, Current};
use super::version::Arrival;
use super::{ArchiveError, Result, index};
use crate::protocol::time::{WallTime, millis};

/// Each commit of the index makes a segment.
const COMMIT_PERIOD: Duration = Duration::from_millis(400);
/// The index queues what it is given, so this bounds its memory.
const COMMIT_BYTES: usize = 32 << 20;
const TRIM_PERIOD: Duration = Duration::from_secs(1);
/// A restart loses at most this much of the run time, and so keeps stories that much longer.
const CLOCK_PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Batch {
    pub(super) arrivals: Vec<Arrival>,
    /// Items that could no longer be had.
    pub(super) missed: u64,
    /// After all of it, if that has moved.
    pub(super) cursor: Option<String>,
    /// More waits on the wire.
    pub(super) is_full: bool,
}

pub(super) struct Writer {
    connection: Connection,
    index: index::Writer,
    keep: Option<Duration>,
    /// With the run time at that moment.
    opened: (Instant, i64),
    saved_at: Instant,
    trimmed_at: Instant,
    committed_at: Instant,
    uncommitted_bytes: usize,
    has_index_failed: bool,
    is_trimmed_text_in_log: bool,
    _claim: File,
}

impl Writer {
    /// Brings the index up to date first, so that it never gives a story as it was before a kill.
    pub(super) fn open(
        folder: &Path,
        keep: Option<Duration>,
        claim: File,
    ) -> Result<(Self, index::Reader)> {
        let connection = database::open(folder)?;
        let (state, now) = (database::state(&connection)?, Instant::now());
        let index = index::Writer::open(folder, &state)?;
        let reader = index.reader.clone();
        let mut writer = Self {
            connection,
            index,
            keep,
            opened: (now, state.run_time),
            saved_at: now,
            trimmed_at: now,
            committed_at: now,
            uncommitted_bytes: 0,
            has_index_failed: false,
            is_trimmed_text_in_log: keep.is_some(),
            _claim: claim,
        };
        writer.extend_index()?;
        writer.commit()?;
        Ok((writer, reader))
    }

    pub(super) fn cursor(&self) -> Result<Option<String>> {
        database::state(&self.connection).map(|state| state.cursor)
    }

    /// Empties the batch once it is stored. After a failure, call it again.
    pub(super) fn step(&mut self, batch: &mut Batch) -> Result<()> {
        self.store(batch)?;
        let is_full = std::mem::take(batch).is_full;
        if self.is_trimmed_text_in_log && !is_full {
            self.is_trimmed_text_in_log = !database::empty_log(&self.connection)?;
        }
        if self.has_index_failed {
            self.index.roll_back()?;
        }
        self.has_index_failed = true;
        self.extend_index()?;
        if self.index.has_changes() && !is_full && self.committed_at.elapsed() >= COMMIT_PERIOD {
            self.commit()?;
        }
        if !self.index.has_changes() {
            self.finish_erasing()?;
        }
        self.has_index_failed = false;
        Ok(())
    }

    fn store(&mut self, batch: &Batch) -> Result<()> {
        let run_time = self
            .opened
            .1
            .saturating_add_unsigned(millis(self.opened.0.elapsed()));
        let (now, transaction) = (
            WallTime::from(SystemTime::now()),
            self.connection.transaction()?,
        );
        for arrival in &batch.arrivals {
            database::add(&transaction, arrival, run_time)?;
        }
        if batch.missed > 0 {
            transaction.execute(
                "INSERT INTO gaps VALUES(?, ?)",
                [now.0, batch.missed.cast_signed()],
            )?;
        }
        if batch.cursor.is_some() || self.saved_at.elapsed() >= CLOCK_PERIOD {
            transaction.execute(
                "UPDATE state SET cursor = ifnull(?, cursor), run_time = ?",
                params![batch.cursor, run_time],
            )?;
            self.saved_at = Instant::now();
        }
        if let Some(keep) = self
            .keep
            .filter(|_| batch.is_full || self.trimmed_at.elapsed() >= TRIM_PERIOD)
        {
            self.is_trimmed_text_in_log |= database::trim(
                &transaction,
                now.minus(keep),
                run_time.saturating_sub_unsigned(millis(keep)),
            )?;
            transaction.execute("DELETE FROM gaps WHERE noticed < ?", [now.minus(keep).0])?;
            self.trimmed_at = Instant::now();
        }
        Ok(transaction.commit()?)
    }

    fn extend_index(&mut self) -> Result<()> {
        let state = database::state(&self.connection)?;
        self.index.trim(state.trimmed)?;
        while self.index.progress.seq < state.last {
            let reading = self.connection.transaction()?;
            while self.index.progress.seq < state.last && self.uncommitted_bytes < COMMIT_BYTES {
                let seq = self.index.progress.seq + 1;
                if let Some(story) = database::story_at(&reading, seq)?
                    && database::rows_of(&reading, story, 1)? == [seq]
                {
                    match Current::of(&reading, story) {
                        Ok(Some(current)) => {
                            self.index.put(story, &current)?;
                            self.uncommitted_bytes += current.text().item.weight();
                        }
                        Ok(None) => {}
                        Err(error @ ArchiveError::Damaged(_)) => {
                            log::error!("the archive's {error}")
                        }
                        Err(error) => return Err(error),
                    }
                }
                self.index.progress.seq = seq;
            }
            drop(reading);
            if self.uncommitted_bytes >= COMMIT_BYTES {
                self.commit()?;
            }
        }
        Ok(())
    }

    pub(super) fn commit(&mut self) -> Result<()> {
        (self.committed_at, self.uncommitted_bytes) = (Instant::now(), 0);
        self.index.commit()
    }

    /// Takes killed text out of the database's log and the index's files.
    fn finish_erasing(&mut self) -> Result<()> {
        let mut select = self
            .connection
            .prepare_cached("SELECT story FROM erasing LIMIT 4096")?;
        let stories = select
            .query_map([], |row| row.get(0).map(i64::cast_unsigned))?
            .collect::<rusqlite::Result<Vec<_>>>()?;
        if stories.is_empty() {
            return Ok(());
        }
        let erased = self.index.erase(stories)?;
        if erased.is_empty() || !database::empty_log(&self.connection)? {
            return Ok(());
        }
        let transaction = self.connection.unchecked_transaction()?;
        for story in erased {
            transaction
                .prepare_cached("DELETE FROM erasing WHERE story = ?")?
                .execute([story.cast_signed()])?;
        }
        Ok(transaction.commit()?)
    }

    pub(super) fn close(self) -> Result<()> {
        self.index.close()
    }
}
