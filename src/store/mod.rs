//! A replica's durable store: one SQLite file in a folder that one process may use.
//!
//! `docs/operations.md` describes the format.

mod backup;
mod changes;
mod compression;
mod database;
mod members;
mod migration;
pub(crate) mod outbox;
mod reader;
mod reserve;
mod schema;
#[cfg(test)]
mod tests;
mod verify;
mod witness;
mod writer;
mod zones;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use self::database::Database;
use self::reserve::Reserve;
use self::witness::{Recorder, Witness};
use crate::protocol::replica::storage::{Corruption, LogOffset, Recovered, Synced};
use crate::protocol::time::WallTime;
use crate::sys::private_file;
pub(crate) use backup::back_up;
pub(crate) use reader::Reader;
pub(crate) use verify::{Scrubber, verify};
pub(crate) use writer::Writer;

const FILE: &str = "store.db";
/// The members that the folder last served with, which outlasts a damaged store.
const MEMBERS_FILE: &str = "members";

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("another process is using it; give each replica its own --data folder")]
    Locked,
    #[error(
        "the format of its {file} is version {found}, and this release reads up to {known}; upgrade revenge"
    )]
    Newer {
        file: &'static str,
        found: i64,
        known: i64,
    },
    #[error(
        "it has lost its latest news, at least {0} items that were on its disk: {FILE} or {FILE}-wal was damaged, emptied or removed"
    )]
    Short(u64),
    #[error("its {file} {0}, so whether it has lost news is unknown", file = witness::FILE)]
    Witness(String),
    #[error("its {FILE} belongs to another program; choose another folder")]
    Foreign,
    #[error("its {FILE} is absent or empty")]
    Absent,
    #[error(
        "its members have never been changed; start its replica with the new --members instead"
    )]
    NoMembers,
    #[error("its disk is full, or failing; opening the store takes 32 KiB of room")]
    NoRoom,
    #[error(
        "its disk is full; migrating the store takes room for two more copies of {FILE}. Nothing is lost: make room and start again"
    )]
    NoRoomToMigrate,
    #[error("the disk is full")]
    Full,
    #[error("it is damaged: {0}")]
    Damaged(#[from] Corruption),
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
                Self::Damaged(Corruption(error.to_string()))
            }
            Some(_) => Self::Sqlite(error),
        }
    }
}

/// What the disk has to tell the replica.
#[derive(Debug)]
pub(crate) enum DiskEvent {
    Synced(Synced),
    /// The write will be tried again.
    Failed(String),
    Damaged(Corruption),
}

/// A data folder, locked for as long as this lives.
#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub(crate) fn lock(path: &Path) -> Result<Self, StoreError> {
        private_file::create_folder(path)?;
        let lock = private_file::open(&path.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self {
                path: path.to_owned(),
                _lock: lock,
            }),
            Err(TryLockError::WouldBlock) => Err(StoreError::Locked),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Fails with `Short` if the store holds less than it once did, and with `Witness` if that is
    /// unknown. It changes nothing, as opening would: SQLite discards what follows the damage in a log.
    pub(crate) fn check_whole(&self) -> Result<(), StoreError> {
        let witness = Witness::read(&self.path)?;
        witness.check(match Reader::open_untouched(&self.path.join(FILE)) {
            Err(StoreError::Absent) => LogOffset::default(),
            reader => reader?.end()?,
        })
    }

    /// Opens the store, making it if need be. Events go to `report`, from other threads.
    pub(crate) fn open(
        &self,
        report: impl Fn(DiskEvent) + Clone + Send + 'static,
    ) -> Result<Store, StoreError> {
        let file = self.path.join(FILE);
        let last_run = match Witness::read(&self.path) {
            // It is for `check_whole` to report.
            Err(StoreError::Witness(_)) => Witness::default(),
            read => read?,
        };
        let mut reserve = Reserve::open(&self.path)?;
        let mut connection = match schema::open_for_writing(&file) {
            Err(StoreError::NoRoom) => reserve.lend(|| schema::open_for_writing(&file))??,
            opened => opened?,
        };
        // A run that was killed may have left writes that were never synced, and we are about to
        // count them as on disk. The checkpoint also writes anew what a failed sync may have
        // dropped; it needs room, and reads must work without.
        let log = self.path.join(format!("{FILE}-wal"));
        if log.exists() {
            File::open(log)?.sync_all()?;
        }
        connection.execute_batch("PRAGMA wal_checkpoint").ok();
        migration::migrate(&mut connection, &file, SystemTime::now().into())?;
        let reader = Reader::open(&file)?;
        let mut recovered = reader.recover()?;
        recovered.clock = recovered.clock.map(|newest| newest.max(last_run.clock));
        let witness = Witness {
            end: recovered.end,
            clock: recovered.clock.unwrap_or_default(),
        };
        private_file::sync_parent(&file)?;
        let recorder = Recorder::start(&self.path, witness)?;
        let database = Database::new(connection, file.clone(), reserve, recovered.trimmed.row > 0);
        Ok(Store {
            recovered,
            reader,
            scrubber: Scrubber::start(Reader::open(&file)?, report.clone())?,
            writer: Writer::start(database, recorder, report)?,
        })
    }

    /// Moves a damaged store into a folder of its own, and returns that.
    pub(crate) fn set_aside(&self) -> Result<PathBuf, StoreError> {
        let WallTime(now) = SystemTime::now().into();
        let aside = self.path.join(format!("damaged-{now}"));
        private_file::create_folder(&aside)?;
        let file = self.path.join(FILE);
        let mode = file.metadata().map(|old| old.permissions());
        // The main file goes last, so that a crash leaves no log beside a fresh store.
        for name in store_files() {
            if self.path.join(&name).exists() {
                fs::rename(self.path.join(&name), aside.join(&name))?;
            }
        }
        if let Ok(mode) = mode {
            private_file::open(&file)?.set_permissions(mode)?;
        }
        Ok(aside)
    }
}

/// The names of all that belongs to one database, and then its own.
fn store_files() -> impl Iterator<Item = String> {
    let own = ["-shm", "-wal", "-journal", ""].map(|suffix| format!("{FILE}{suffix}"));
    [witness::FILE.to_owned()].into_iter().chain(own)
}

pub(crate) struct Store {
    pub(crate) recovered: Recovered,
    pub(crate) reader: Reader,
    pub(crate) writer: Writer,
    pub(crate) scrubber: Scrubber,
}
