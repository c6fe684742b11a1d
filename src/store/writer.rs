//! The thread that writes. Whatever gathers during one sync goes into the next.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::database::{Database, is_trim};

use super::witness::Recorder;
use super::{DiskEvent, StoreError};
use crate::protocol::replica::storage::{Synced, Write};

const RETRY: Duration = Duration::from_millis(250);
/// So that steady retention costs one more checkpoint a second, and no more.
const EMPTY_LOG_DELAY: Duration = Duration::from_secs(1);

/// The replica bounds what is on its way.
pub(crate) struct Writer {
    queue: Sender<Vec<Write>>,
    thread: JoinHandle<()>,
}

impl Writer {
    pub(super) fn start(
        database: Database,
        recorder: Recorder,
        report: impl Fn(DiskEvent) + Send + 'static,
    ) -> io::Result<Self> {
        let (queue, writes) = mpsc::channel();
        let thread = thread::Builder::new()
            .name("store".to_owned())
            .spawn(move || {
                run(database, &writes, &recorder, report);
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
    mut database: Database,
    queue: &Receiver<Vec<Write>>,
    recorder: &Recorder,
    report: impl Fn(DiskEvent),
) {
    let mut synced = Synced::default();
    // The last run may have been killed before it could empty its log.
    let mut empty_log_at = Some(Instant::now());
    loop {
        if empty_log_at.is_some_and(|at| at <= Instant::now()) {
            empty_log_at = (!database.empty_log()).then(|| Instant::now() + EMPTY_LOG_DELAY);
        }
        let wait = empty_log_at.map_or(Duration::MAX, |at| {
            at.saturating_duration_since(Instant::now())
        });
        let mut writes = match queue.recv_timeout(wait) {
            Ok(writes) => writes,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        writes.extend(queue.try_iter().flatten());
        if writes.iter().any(removes_text) {
            empty_log_at.get_or_insert(Instant::now() + EMPTY_LOG_DELAY);
        }
        loop {
            let (count, outcome) = commit(&mut database, &mut writes);
            let done = &writes[..count];
            for write in done {
                if let Write::Row(header, ..) = write {
                    assert!(
                        synced.row == 0 || header.offset.row == synced.row + 1,
                        "rows are numbered in order"
                    );
                }
                synced.add(write);
            }
            // A sync tells the replica that the disk works, which a trim alone does not show.
            if outcome.is_ok() || !done.iter().all(is_retention) {
                report(DiskEvent::Synced(synced));
            }
            recorder.record(done);
            writes.drain(..count);
            match outcome {
                Ok(()) => break,
                Err(StoreError::Damaged(corruption)) => {
                    return report(DiskEvent::Damaged(corruption));
                }
                Err(error) => report(DiskEvent::Failed(error.to_string())),
            }
            empty_log_at.get_or_insert(Instant::now());
            let retry_at = Instant::now() + RETRY;
            loop {
                match queue.recv_timeout(retry_at.saturating_duration_since(Instant::now())) {
                    Ok(more) => writes.extend(more),
                    Err(RecvTimeoutError::Timeout) => break,
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        }
    }
}

/// Commits all at once or, failing that, in small steps. Returns how many are on disk.
fn commit(database: &mut Database, writes: &mut [Write]) -> (usize, Result<(), StoreError>) {
    match database.commit(writes) {
        Ok(()) => return (writes.len(), Ok(())),
        Err(damage @ StoreError::Damaged(_)) => return (0, Err(damage)),
        Err(_) => {}
    }
    // Retention removes only rows that are on disk, so it need not wait for those that lack room.
    writes.sort_by_key(|write| !is_retention(write));
    // A reading of the clock takes no room, and goes to the witness alone.
    writes.sort_by_key(|write| !matches!(write, Write::Clock(_)));
    let mut done = writes.partition_point(|write| matches!(write, Write::Clock(_)));
    database.empty_log();
    while done < writes.len() {
        match database.commit_step(&writes[done..]) {
            Ok(count) => done += count,
            Err(error) => return (done, Err(error)),
        }
    }
    (done, Ok(()))
}

fn is_retention(write: &Write) -> bool {
    matches!(write, Write::Trim(..) | Write::Clock(_))
}

fn removes_text(write: &Write) -> bool {
    is_trim(write)
        || write
            .changes()
            .iter()
            .any(|change| change.story.is_canceled())
}
