//! The thread that writes. Whatever gathers during one sync goes into the next.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::group_commit::GroupCommit;
use super::witness::Recorder;
use super::{DiskEvent, StoreError, changes};
use crate::protocol::replica::storage::{Synced, Write};

const RETRY: Duration = Duration::from_millis(250);
/// So that steady retention costs one more checkpoint a second, and no more.
const EMPTY_LOG_DELAY: Duration = Duration::from_secs(1);
const READER_TIMEOUT: Duration = Duration::from_millis(5);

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
    let (mut synced, mut group_commit) = (Synced::default(), GroupCommit::default());
    // The last run may have been killed before it could empty its log.
    let mut empty_log_at = Some(Instant::now());
    loop {
        if empty_log_at.is_some_and(|at| at <= Instant::now()) {
            empty_log_at = (!empty_log(&connection)).then(|| Instant::now() + EMPTY_LOG_DELAY);
        }
        let wait = empty_log_at.map_or(Duration::MAX, |at| {
            at.saturating_duration_since(Instant::now())
        });
        let mut writes = match queue.recv_timeout(wait) {
            Ok(writes) => writes,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        group_commit.gather(&mut writes, queue);
        // A failed transaction is rolled back whole, and its pages are written anew the next
        // time. So no later sync can pass off what an earlier one lost.
        while let Err(error) = commit(&mut connection, &writes) {
            if let StoreError::Damaged(corruption) = error {
                return report(DiskEvent::Damaged(corruption));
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
            if let Write::Row(header, ..) = write {
                assert!(
                    synced.row == 0 || header.offset.row == synced.row + 1,
                    "rows are numbered in order"
                );
            }
            synced.add(write);
        }
        report(DiskEvent::Synced(synced));
        recorder.record(&writes);
        if writes.iter().any(removes_text) {
            empty_log_at.get_or_insert(Instant::now() + EMPTY_LOG_DELAY);
        }
    }
}

fn commit(connection: &mut Connection, writes: &[Write]) -> Result<(), StoreError> {
    let transaction = connection.transaction()?;
    writes
        .iter()
        .try_for_each(|write| changes::apply(&transaction, write))?;
    Ok(transaction.commit()?)
}

fn removes_text(write: &Write) -> bool {
    matches!(write, Write::Trim(..))
        || write
            .changes()
            .iter()
            .any(|change| change.story.is_canceled())
}

/// Until this succeeds, removed text is still in the log or the file. A backup that is under way
/// keeps it from succeeding, and must not hold up the acks.
fn empty_log(connection: &Connection) -> bool {
    let checkpoint = || {
        connection.busy_timeout(READER_TIMEOUT)?;
        let is_busy = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        connection.busy_timeout(Duration::from_secs(5))?;
        is_busy
    };
    checkpoint() == Ok(false)
}
