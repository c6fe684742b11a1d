//! A replica's durable store: one SQLite file in a folder that one process may use.
//!
//! `docs/operations.md` describes the format.

mod gathering;
mod reader;
mod schema;
#[cfg(test)]
mod tests;
mod verify;
mod writer;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::protocol::replica::shelf::{Damage, Recovered};
use crate::protocol::time::WallTime;
pub(crate) use reader::Reader;
pub(crate) use verify::{Scrubber, back_up, verify};
pub(crate) use writer::Writer;

const FILE: &str = "store.db";
/// The `--members` that the folder last served with.
const MEMBERS_FILE: &str = "members";

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("another process is using it; give each replica its own --data folder")]
    Locked,
    #[error("its format is version {0}, and this release reads up to {max}; upgrade revenge", max = schema::VERSION)]
    Newer(i32),
    #[error("its {FILE} belongs to another program; choose another folder")]
    Foreign,
    #[error("it holds no {FILE}")]
    Absent,
    #[error("its disk is full, or failing; opening the store takes 32 KiB of room")]
    NoRoom,
    #[error("it is damaged: {0}")]
    Damaged(#[from] Damage),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Sqlite(rusqlite::Error),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{ConstraintViolation, DatabaseCorrupt, NotADatabase, Unknown};
        let code = error.sqlite_error().map(|error| error.extended_code.get());
        if code == Some(rusqlite::ffi::SQLITE_IOERR_SHMSIZE) {
            return Self::NoRoom;
        }
        // Our statements are fixed, so when one makes no sense it is the file that has changed.
        match error.sqlite_error_code() {
            Some(ConstraintViolation | DatabaseCorrupt | NotADatabase | Unknown) | None => {
                Self::Damaged(Damage(error.to_string()))
            }
            Some(_) => Self::Sqlite(error),
        }
    }
}

/// What the disk has to tell the replica.
#[derive(Debug)]
pub(crate) enum DiskEvent {
    /// Everything up to this row is on disk.
    Synced(u64),
    /// The write will be tried again.
    Failed(String),
    Damaged(Damage),
}

/// A data folder, locked for as long as this lives.
#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub(crate) fn lock(path: &Path) -> Result<Self, StoreError> {
        fs::create_dir_all(path)?;
        let lock = File::create(path.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self {
                path: path.to_owned(),
                _lock: lock,
            }),
            Err(TryLockError::WouldBlock) => Err(StoreError::Locked),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Opens the store, making it if need be. Events go to `report`, from other threads.
    pub(crate) fn open(
        &self,
        report: impl Fn(DiskEvent) + Clone + Send + 'static,
    ) -> Result<Store, StoreError> {
        let file = self.path.join(FILE);
        let connection = schema::open_for_writing(&file)?;
        // A run that was killed may have left writes that were never synced, and we are about to
        // count them as on disk. The checkpoint also writes anew what a failed sync may have
        // dropped; it needs room, and reads must work without.
        let log = self.path.join(format!("{FILE}-wal"));
        if log.exists() {
            File::open(log)?.sync_all()?;
        }
        connection.execute_batch("PRAGMA wal_checkpoint").ok();
        // A folder that is itself new must survive a power cut too.
        for folder in self.path.canonicalize()?.ancestors().take(3) {
            if let Ok(folder) = File::open(folder) {
                folder.sync_all().ok();
            }
        }
        let reader = Reader::open(&file)?;
        Ok(Store {
            recovered: reader.recover()?,
            reader,
            scrubber: Scrubber::start(Reader::open(&file)?, report.clone())?,
            writer: Writer::start(connection, report)?,
        })
    }

    /// As `--members` takes them. Empty if the folder has never served.
    pub(crate) fn members(&self) -> String {
        let noted = fs::read_to_string(self.path.join(MEMBERS_FILE));
        noted.unwrap_or_default().trim().to_owned()
    }

    pub(crate) fn note_members(&self, members: &str) -> io::Result<()> {
        if self.members() == members {
            return Ok(());
        }
        let draft = self.path.join(format!("{MEMBERS_FILE}.new"));
        fs::write(&draft, format!("{members}\n"))?;
        File::open(&draft)?.sync_all()?;
        fs::rename(draft, self.path.join(MEMBERS_FILE))
    }

    /// Moves a damaged store into a folder of its own, and returns that.
    pub(crate) fn set_aside(&self) -> Result<PathBuf, StoreError> {
        let WallTime(now) = SystemTime::now().into();
        let aside = self.path.join(format!("damaged-{now}"));
        fs::create_dir(&aside)?;
        // The main file goes last, so that a crash leaves no log beside a fresh store.
        for name in ["-shm", "-wal", ""].map(|suffix| format!("{FILE}{suffix}")) {
            if self.path.join(&name).exists() {
                fs::rename(self.path.join(&name), aside.join(&name))?;
            }
        }
        Ok(aside)
    }
}

pub(crate) struct Store {
    pub(crate) recovered: Recovered,
    pub(crate) reader: Reader,
    pub(crate) writer: Writer,
    pub(crate) scrubber: Scrubber,
}
