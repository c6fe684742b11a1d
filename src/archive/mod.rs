//! The gateway's archive: every version of every story, and an index of the latest ones.
//! `docs/search.md` describes it.
//!
//! The database holds the versions and the cursor, which are committed together. The index is made
//! from the database alone, and says in each commit how far it has come.

mod database;
pub(crate) mod deliveries;
mod follower;
mod index;
mod range;
pub(crate) mod reading;
mod schema;
#[cfg(test)]
mod tests;
mod version;
mod writer;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rusqlite::Connection;
use tokio::sync::watch;

pub(crate) use self::follower::Follower;
use self::writer::Writer;
use crate::sys::{lock, private_file};

const IDLE_CONNECTIONS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ArchiveError {
    #[error("another gateway is using it")]
    InUse,
    #[error("its format is version {0}, which this release cannot read; upgrade revenge")]
    Newer(i64),
    #[error("it holds no archive; give a gateway's --data folder")]
    Absent,
    #[error("row {0} is damaged; restore a backup")]
    Damaged(i64),
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error("its index: {0}")]
    Index(#[from] tantivy::TantivyError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(crate) type Result<T> = std::result::Result<T, ArchiveError>;

/// How the archive keeps up with the wire.
#[derive(Clone, Default)]
pub(crate) struct Condition {
    /// It has had the chance to hear of kills that came while it was stopped.
    pub(crate) is_ready: bool,
    /// Why it cannot store the news.
    pub(crate) trouble: Option<String>,
    pub(crate) behind: u64,
    /// How many items the wire has ever had.
    pub(crate) wire_length: u64,
}

/// Reads the archive. Its calls block.
pub(crate) struct Archive {
    folder: PathBuf,
    index: index::Reader,
    connections: Mutex<Vec<Connection>>,
    pub(crate) condition: watch::Sender<Condition>,
}

impl Archive {
    /// Makes it if it is absent. Nothing is added unless the follower runs.
    pub(crate) fn open(folder: &Path, keep: Option<Duration>) -> Result<(Arc<Self>, Follower)> {
        private_file::create_folder(folder)?;
        let (writer, index) = Writer::open(folder, keep, claim(folder)?)?;
        let archive = Arc::new(Self {
            folder: folder.to_owned(),
            index,
            connections: Mutex::default(),
            condition: watch::Sender::default(),
        });
        Ok((Arc::clone(&archive), Follower { archive, writer }))
    }

    /// Everything that `read` sees is of one moment.
    fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let idle = lock(&self.connections).pop();
        let mut connection = idle.map_or_else(
            || database::open_to_read(&self.folder.join(database::FILE)),
            Ok,
        )?;
        let value = read(&*connection.transaction()?);
        let mut idle = lock(&self.connections);
        if idle.len() < IDLE_CONNECTIONS {
            idle.push(connection);
        }
        value
    }
}

fn claim(folder: &Path) -> Result<File> {
    let file = private_file::open(&folder.join("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(ArchiveError::InUse),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// Copies the archive as it is at this moment, without its index. Returns the number of versions.
pub(crate) fn back_up(folder: &Path, target: &Path) -> Result<u64> {
    database::open_to_read(&folder.join(database::FILE))?;
    if target
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_some())
    {
        return Err(io::Error::other("the target is not empty; name a new folder").into());
    }
    private_file::create_folder(target)?;
    // The archive comes last: a folder that has it is a whole backup.
    for name in [deliveries::FILE, database::FILE] {
        if folder.join(name).exists() {
            database::copy(&folder.join(name), &target.join(name))?;
        }
    }
    database::count(&database::open_to_read(&target.join(database::FILE))?)
}

/// Makes the index anew. Returns the number of stories.
pub(crate) fn rebuild(folder: &Path) -> Result<u64> {
    database::open_to_read(&folder.join(database::FILE))?;
    let claim = claim(folder)?;
    index::remove(folder)?;
    let (writer, index) = Writer::open(folder, None, claim)?;
    writer.close()?;
    Ok(index.stories())
}
