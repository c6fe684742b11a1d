//! A file beside the database that says how much has been synced to it.
//!
//! SQLite takes a damaged log for a shorter one, and an empty file for a new database. Only a
//! record that is kept elsewhere shows that acked items have gone.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{StoreError, schema};
use crate::private_file;
use crate::protocol::replica::shelf::{Mark, Write};
use crate::protocol::time::WallTime;

pub(super) const FILE: &str = "witness";
const VERSION: u32 = 1;
/// The witness is at most this far behind the database, plus the time of one sync.
const PERIOD: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Witness {
    pub(super) end: Mark,
    /// The age clock, or 0 if it has not started.
    pub(super) clock: WallTime,
}

impl Witness {
    /// One that is absent or damaged vouches for nothing.
    pub(super) fn read(folder: &Path) -> Result<Self, StoreError> {
        let bytes = match fs::read(folder.join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        if let Some(version) = schema::unseal_bytes::<u32>(&bytes).filter(|&v| v > VERSION) {
            return Err(StoreError::Newer {
                file: FILE,
                found: version.into(),
                known: VERSION.into(),
            });
        }
        let witness = schema::unseal_bytes::<(u32, Self)>(&bytes).map(|(_, witness)| witness);
        if witness.is_none() && !bytes.is_empty() {
            log::warn!(
                "the {FILE} in {} is damaged, so a loss from the store would not show",
                folder.display()
            );
        }
        Ok(witness.unwrap_or_default())
    }

    /// Fails if the database, which ends at `end`, has lost rows.
    pub(super) fn check(self, end: Mark) -> Result<(), StoreError> {
        match end.row < self.end.row {
            true => Err(StoreError::Short(self.end.items.saturating_sub(end.items))),
            false => Ok(()),
        }
    }

    /// Returns the file, for later writes.
    pub(super) fn create(self, folder: &Path) -> io::Result<File> {
        let file = private_file::open(&folder.join(FILE))?;
        self.write(&file)?;
        private_file::sync_parent(&folder.join(FILE))?;
        Ok(file)
    }

    /// In place and within one sector, so it cannot tear, and needs no room on a full disk.
    fn write(self, file: &File) -> io::Result<()> {
        let bytes = schema::seal(&(VERSION, self));
        file.write_all_at(&bytes, 0)?;
        file.set_len(bytes.len() as u64)?;
        file.sync_data()
    }
}

/// Writes the witness on a thread of its own, so that no ack waits for it.
pub(super) struct Recorder {
    latest: Arc<Mutex<Witness>>,
    /// Holds one signal at most, so the thread wakes once a period however many syncs there are.
    changed: SyncSender<()>,
    thread: JoinHandle<()>,
}

impl Recorder {
    /// `witness` is true of the database now. On a full disk it may be written only later.
    pub(super) fn start(folder: &Path, witness: Witness) -> io::Result<Self> {
        let (folder, latest) = (folder.to_owned(), Arc::new(Mutex::new(witness)));
        let (changed, changes) = mpsc::sync_channel(1);
        let (mut file, shared) = (witness.create(&folder).ok(), Arc::clone(&latest));
        let record = move || {
            let mut is_failing = false;
            while changes.recv().is_ok() {
                let due = Instant::now() + PERIOD;
                let witness = *shared.lock().unwrap_or_else(PoisonError::into_inner);
                let written = match &file {
                    Some(file) => witness.write(file),
                    None => witness.create(&folder).map(|made| file = Some(made)),
                };
                if let (false, Err(error)) = (is_failing, &written) {
                    log::warn!(
                        "the {FILE} in {} cannot be written: {error}",
                        folder.display()
                    );
                }
                is_failing = written.is_err();
                thread::park_timeout(due.saturating_duration_since(Instant::now()));
            }
        };
        let thread = thread::Builder::new().name(FILE.to_owned()).spawn(record)?;
        Ok(Self {
            latest,
            changed,
            thread,
        })
    }

    /// These writes are on disk.
    pub(super) fn record(&self, writes: &[Write]) {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        for write in writes {
            match write {
                Write::Row(label, ..) => (latest.end, latest.clock) = (label.mark, label.kept_at),
                Write::Clock(reading) => latest.clock = *reading,
                _ => {}
            }
        }
        self.changed.try_send(()).ok();
    }

    /// Blocks until the last of it is written.
    pub(super) fn stop(self) {
        drop(self.changed);
        self.thread.thread().unpark();
        self.thread.join().ok();
    }
}
