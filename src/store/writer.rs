//! The thread that writes. Whatever gathers during one sync goes into the next.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use bytes::Bytes;
use rusqlite::{Connection, Transaction, params};

use super::gathering::Gathering;
use super::schema::{Head, key, seal};
use super::witness::Recorder;
use super::{DiskEvent, StoreError};
use crate::protocol::batch::Batch;
use crate::protocol::journal::Heads;
use crate::protocol::replica::shelf::{Label, Mark, Write};
use crate::protocol::replica::stories::MAX_WITHDRAWALS;

const RETRY: Duration = Duration::from_millis(250);

/// The replica bounds what is on its way.
pub(crate) struct Writer {
    queue: Sender<Vec<Write>>,
    thread: JoinHandle<()>,
}

impl Writer {
    pub(super) fn start(
        connection: Connection,
        recorder: Recorder,
        report: impl Fn(DiskEvent) + Send + 'static,
    ) -> io::Result<Self> {
        let (queue, writes) = mpsc::channel();
        let thread = thread::Builder::new()
            .name("store".to_owned())
            .spawn(move || {
                run(connection, &writes, &recorder, report);
                recorder.stop();
            })?;
        Ok(Self { queue, thread })
    }

    pub(crate) fn write(&self, writes: Vec<Write>) {
        // The thread ends early only after reporting damage.
        if !writes.is_empty() {
            self.queue.send(writes).ok();
        }
    }

    /// Blocks until what is queued is written, or has failed.
    pub(crate) fn stop(self) {
        drop(self.queue);
        self.thread.join().ok();
    }
}

fn run(
    mut connection: Connection,
    queue: &Receiver<Vec<Write>>,
    recorder: &Recorder,
    report: impl Fn(DiskEvent),
) {
    let (mut last_row, mut gathering) = (0, Gathering::default());
    while let Ok(mut writes) = queue.recv() {
        gathering.gather(&mut writes, queue);
        // A failed transaction is rolled back whole, and its pages are written anew the next
        // time. So no later sync can pass off what an earlier one lost.
        while let Err(error) = commit(&mut connection, &writes) {
            if let StoreError::Damaged(damage) = error {
                return report(DiskEvent::Damaged(damage));
            }
            report(DiskEvent::Failed(error.to_string()));
            let retry_at = Instant::now() + RETRY;
            loop {
                match queue.recv_timeout(retry_at.saturating_duration_since(Instant::now())) {
                    Ok(more) => writes.extend(more),
                    Err(RecvTimeoutError::Timeout) => break,
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        }
        for write in &writes {
            if let Write::Row(label, _) = write {
                last_row = label.mark.row;
            }
        }
        report(DiskEvent::Synced(last_row));
        recorder.record(&writes);
    }
}

fn commit(connection: &mut Connection, writes: &[Write]) -> Result<(), StoreError> {
    let transaction = connection.transaction()?;
    for write in writes {
        match write {
            Write::Row(label, batch) => insert(&transaction, label, batch)?,
            Write::Trim(mark, floors) => trim(&transaction, mark, floors)?,
            Write::Clock(_) => {}
        }
    }
    Ok(transaction.commit()?)
}

fn insert(transaction: &Transaction<'_>, label: &Label, batch: &Batch) -> rusqlite::Result<()> {
    let head = Head {
        row: label.mark.row,
        records_checksum: crc32fast::hash(&batch.records),
        batch: Batch {
            records: Bytes::new(),
            ..batch.clone()
        },
    };
    let (row, journal, last) = (key(label.mark.row), key(batch.journal.0), key(batch.last));
    transaction
        .prepare_cached("INSERT INTO batches VALUES (?, ?, ?, ?, ?, ?)")?
        .execute(params![
            row,
            journal,
            last,
            seal(label),
            seal(&head),
            &batch.records[..]
        ])?;
    for entry in &batch.entries {
        if let Some(through) = entry.withdraws_through() {
            transaction
                .prepare_cached("INSERT INTO withdrawals (withdrawal) VALUES (?)")?
                .execute([seal(&(entry.story, through))])?;
            transaction
                .prepare_cached("DELETE FROM withdrawals WHERE id <= ?")?
                .execute([transaction.last_insert_rowid() - key(MAX_WITHDRAWALS as u64)])?;
        }
    }
    Ok(())
}

fn trim(transaction: &Transaction<'_>, mark: &Mark, floors: &Heads) -> rusqlite::Result<()> {
    transaction.execute("DELETE FROM batches WHERE row <= ?", [key(mark.row)])?;
    transaction.execute("UPDATE trimmed SET mark = ?", [seal(mark)])?;
    for floor in floors.iter() {
        transaction
            .prepare_cached("INSERT OR REPLACE INTO floors VALUES (?, ?)")?
            .execute(params![key(floor.journal.0), seal(&floor)])?;
    }
    Ok(())
}
