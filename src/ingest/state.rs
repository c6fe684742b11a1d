//! The file in which `--follow` keeps what it has published. It holds hashes, and no text.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, OptionalExtension, TransactionBehavior};

use crate::sys::lock;
use crate::sys::private_file;
use crate::sys::terminal::Tell;

const FORMAT: i64 = 1;
/// About 80 MB. Beyond it, the entries that no input has shown for longest are forgotten.
const MAX_ENTRIES: i64 = 2_000_000;
/// Counting takes a scan, so the limit is checked after this many writes.
const PRUNE_EVERY: usize = 50_000;
/// Other followers write to the same file.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS entries (
    story INTEGER NOT NULL, mention INTEGER NOT NULL, content INTEGER NOT NULL,
    updated INTEGER, seen_day INTEGER NOT NULL, PRIMARY KEY (story, mention)) WITHOUT ROWID";

/// One entry of an input.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    /// A hash of the site, the input and the id.
    pub(crate) story: i64,
    /// How many entries of the same story come before it in the input.
    pub(crate) mention: i64,
    pub(crate) content: i64,
    /// In seconds. Once stored, the latest that the story has had.
    pub(crate) updated: Option<i64>,
}

pub(crate) struct State {
    pub(crate) name: String,
    connection: Mutex<Connection>,
    writes: AtomicUsize,
    is_failing: AtomicBool,
    tell: Tell,
}

impl State {
    /// With no `folder` named, a home that cannot be written is only a warning.
    pub(crate) fn open(folder: Option<&Path>, tell: Tell) -> Result<Self, String> {
        let chosen = folder.map(Path::to_owned).or_else(default_folder);
        let path = chosen.unwrap_or_default().join("follow.db");
        let mut name = path.display().to_string();
        let (connection, format) = match open_file(&path) {
            Ok(opened) => opened,
            Err(cause) if folder.is_some() || path.exists() => {
                return Err(format!(
                    "cannot use {name}: {cause}; name another --state DIR, or remove the file to start afresh"
                ));
            }
            Err(cause) => {
                tell(format_args!(
                    "warning: cannot make {name}: {cause}; what is published is forgotten at exit, unless you name a --state DIR"
                ));
                name = "memory".to_owned();
                let made = Connection::open_in_memory().and_then(|connection| {
                    connection.execute_batch(SCHEMA)?;
                    Ok((connection, FORMAT))
                });
                made.map_err(|error| error.to_string())?
            }
        };
        if format > FORMAT {
            return Err(format!(
                "{name} has format {format}, and this release reads up to {FORMAT}; upgrade, or name another --state DIR"
            ));
        }
        let state = Self {
            name,
            connection: Mutex::new(connection),
            writes: AtomicUsize::new(0),
            is_failing: AtomicBool::new(false),
            tell,
        };
        state.with(|connection| prune(connection, MAX_ENTRIES));
        Ok(state)
    }

    /// The story's row for this mention, or else its last one before that.
    pub(crate) fn get(&self, story: i64, mention: i64) -> Option<Row> {
        self.with(|connection| {
            let sql = "SELECT mention, content, updated, seen_day FROM entries
                WHERE story = ?1 AND mention <= ?2 ORDER BY mention DESC LIMIT 1";
            let read = |row: &rusqlite::Row<'_>| row.try_into();
            let found = connection
                .prepare_cached(sql)?
                .query_row((story, mention), read);
            let Some((mention, content, updated, seen_day)) = found.optional()? else {
                return Ok(None);
            };
            if today() != seen_day {
                let sql = "UPDATE entries SET seen_day = ?3 WHERE story = ?1 AND mention = ?2";
                connection
                    .prepare_cached(sql)?
                    .execute((story, mention, today().max(seen_day)))?;
            }
            Ok(Some(Row {
                story,
                mention,
                content,
                updated,
            }))
        })?
    }

    /// Each row becomes the last of its story.
    pub(crate) fn put(&self, rows: &[Row]) {
        let writes = self.writes.fetch_add(rows.len(), Ordering::Relaxed) + rows.len();
        self.with(|connection| {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for row in rows {
                let sql =
                    "SELECT updated FROM entries WHERE story = ?1 ORDER BY mention DESC LIMIT 1";
                let last = transaction
                    .prepare_cached(sql)?
                    .query_row([row.story], |row| row.get(0));
                let updated = row.updated.max(last.optional()?.flatten());
                let sql = "DELETE FROM entries WHERE story = ?1 AND mention >= ?2";
                transaction
                    .prepare_cached(sql)?
                    .execute((row.story, row.mention))?;
                let values = (row.story, row.mention, row.content, updated, today());
                let sql = "INSERT INTO entries VALUES (?1, ?2, ?3, ?4, ?5)";
                transaction.prepare_cached(sql)?.execute(values)?;
            }
            if writes >= PRUNE_EVERY {
                self.writes.store(0, Ordering::Relaxed);
                prune(&transaction, MAX_ENTRIES)?;
            }
            transaction.commit()
        });
    }

    /// A fault here must not stop the news. The replicas still know what they hold.
    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Option<T> {
        let result = work(&mut lock(&self.connection));
        if let Err(error) = &result
            && !self.is_failing.swap(true, Ordering::Relaxed)
        {
            let name = &self.name;
            (self.tell)(format_args!(
                "warning: cannot use {name}: {error}; old entries may be sent again"
            ));
        }
        result.ok()
    }
}

/// The XDG specification says to ignore a relative path.
fn default_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let named = named.filter(|path| path.is_absolute());
    Some(
        named
            .or_else(|| Some(env::home_dir()?.join(".local/state")))?
            .join("revenge"),
    )
}

/// Returns its format too. A newer one is left untouched.
fn open_file(path: &Path) -> Result<(Connection, i64), Box<dyn Error>> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    private_file::create_folder(folder.ok_or("there is no home folder")?)?;
    // SQLite does not wait for another process that is changing the journal mode.
    let setting_up = private_file::open(&path.with_extension("lock"))?;
    setting_up.lock()?;
    private_file::open(path)?;
    let connection = Connection::open(std::path::absolute(path)?)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    let format = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if format <= FORMAT {
        connection.execute_batch(&format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {SCHEMA}; PRAGMA user_version = {FORMAT}"
        ))?;
    }
    Ok((connection, format))
}

fn prune(connection: &Connection, limit: i64) -> rusqlite::Result<usize> {
    let count: i64 = connection.query_row("SELECT count(*) FROM entries", [], |row| row.get(0))?;
    if count <= limit {
        return Ok(0);
    }
    let sql = "DELETE FROM entries WHERE (story, mention) IN
        (SELECT story, mention FROM entries ORDER BY seen_day LIMIT ?1)";
    connection.execute(sql, [count - limit])
}

fn today() -> i64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    (elapsed.as_secs() / 86_400) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entries_that_were_seen_longest_ago_are_forgotten() {
        let folder = tempfile::tempdir().unwrap();
        let state = State::open(Some(folder.path()), |warning| panic!("{warning}")).unwrap();
        state.put(&[1, 2, 3].map(|story| Row {
            story,
            mention: 0,
            content: 0,
            updated: None,
        }));
        state.with(|connection| connection.execute("UPDATE entries SET seen_day = story", []));
        state.get(1, 0);
        assert_eq!(state.with(|connection| prune(connection, 2)), Some(1));
        assert_eq!(
            [1, 2, 3].map(|story| state.get(story, 0).is_some()),
            [true, false, true]
        );
    }
}
