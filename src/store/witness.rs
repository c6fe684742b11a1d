//! A file beside the database that says how much has been synced to it.
//!
//! SQLite takes a damaged log for a shorter one, and an empty file for a new database. Only a
//! record that is kept elsewhere shows that acked items have gone.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{StoreError, schema};
use crate::protocol::replica::storage::{LogOffset, Write};
use crate::protocol::time::WallTime;
use crate::sys::lock;
use crate::sys::private_file;

pub(super) const FILE: &str = "witness";
const VERSION: u32 = 1;
/// The witness is at most this far behind the database, plus the time of one sync.
const PERIOD: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Witness {
    pub(super) end: LogOffset,
    /// The age clock, or 0 if it has not started.
    pub(super) clock: WallTime,
}

impl Witness {
    /// One that is absent vouches for nothing. No crash leaves one that is empty or damaged.
    pub(super) fn read(folder: &Path) -> Result<Self, StoreError> {
        let path = folder.join(FILE);
        // A read that meets a write may get some of each.
        Self::read_once(&path).or_else(|_| Self::read_once(&path))
    }

    fn read_once(path: &Path) -> Result<Self, StoreError> {
        let bytes = match fs::read(path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            // The fault is the folder's.
            Err(error) if path.symlink_metadata().is_err() => return Err(named(path, error).into()),
            Err(error) => return Err(StoreError::Witness(format!("cannot be read ({error})"))),
        };
        if let Some(version) = schema::unseal_bytes::<u32>(&bytes).filter(|&v| v > VERSION) {
            return Err(StoreError::Newer {
                file: FILE,
                found: version.into(),
                known: VERSION.into(),
            });
        }
        match schema::unseal_bytes::<(u32, Self)>(&bytes) {
            Some((_, witness)) => Ok(witness),
            None if bytes.is_empty() => Err(StoreError::Witness("is empty".to_owned())),
            None => Err(StoreError::Witness("is damaged".to_owned())),
        }
    }

    /// Fails if the database, which ends at `end`, has lost rows.
    pub(super) fn check(self, end: LogOffset) -> Result<(), StoreError> {
        match end.row < self.end.row {
            true => Err(StoreError::Short(self.end.items.saturating_sub(end.items))),
            false => Ok(()),
        }
    }

    /// Returns the file, for later writes. Whoever may read the database may read a new one.
    pub(super) fn create(self, folder: &Path) -> io::Result<File> {
        let (path, bytes) = (folder.join(FILE), self.sealed());
        let in_place = Self::read_once(&path)
            .ok()
            .and_then(|_| File::options().write(true).open(&path).ok());
        match in_place {
            Some(file) => self.write(&file).map(|()| file),
            None => private_file::replace_like(&path, &bytes, &folder.join(super::FILE)),
        }
        .map_err(|error| named(&path, error))
    }

    /// In place, of one length and within one sector, so it cannot tear, and needs no room on a full disk.
    fn write(self, file: &File) -> io::Result<()> {
        file.write_all_at(&self.sealed(), 0)?;
        file.sync_data()
    }

    fn sealed(self) -> Vec<u8> {
        schema::seal(&(VERSION, self))
    }
}

fn named(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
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
                let witness = *lock(&shared);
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
        let mut latest = lock(&self.latest);
        for write in writes {
            match write {
                Write::Row(header, ..) => {
                    (latest.end, latest.clock) = (header.offset, header.kept_at.max(latest.clock))
                }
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
