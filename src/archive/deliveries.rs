//! Which account was sent which version, and when.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, params};
use serde::Serialize;

use super::{Result, database};
use crate::item::Item;
use crate::item::time::format_time;
use crate::protocol::record::story_key;
use crate::protocol::time::WallTime;
use crate::sys::lock;

pub(super) const FILE: &str = "deliveries.sqlite";
/// One row names all the accounts that were sent a version between two saves.
const TABLES: &str = "
    CREATE TABLE deliveries(story INTEGER NOT NULL, version INTEGER NOT NULL, status TEXT NOT NULL,
        route TEXT NOT NULL, sent INTEGER NOT NULL, accounts TEXT NOT NULL);
    CREATE INDEX stories ON deliveries(story);";
pub(crate) const SAVE_PERIOD: Duration = Duration::from_millis(250);
/// Beyond it the oldest records go.
const MAX_BYTES: i64 = 1 << 30;
/// While the disk takes none.
const MAX_UNSAVED: usize = 500_000;
const MAX_ROWS_READ: u32 = 100_000;

#[derive(PartialEq, Eq, Hash)]
struct Sending {
    story: u64,
    version: u32,
    status: crate::item::Status,
    route: &'static str,
}

#[derive(Serialize)]
pub(crate) struct Delivery {
    account: String,
    version: u32,
    status: String,
    route: String,
    sent: String,
}

pub(crate) struct Deliveries {
    connection: Mutex<Connection>,
    /// With the time of the first, and the accounts, one to a line.
    unsaved: Mutex<HashMap<Sending, (SystemTime, String)>>,
}

impl Deliveries {
    /// In the folder of an archive that is open.
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let connection = database::open_with(&folder.join(FILE), TABLES)?;
        connection.execute_batch(
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF; PRAGMA cache_size = -8192;",
        )?;
        Ok(Self {
            connection: Mutex::new(connection),
            unsaved: Mutex::default(),
        })
    }

    pub(crate) fn record(&self, account: &str, item: &Item, route: &'static str) {
        let sending = Sending {
            story: story_key(&item.id),
            version: item.version,
            status: item.status,
            route,
        };
        let mut unsaved = lock(&self.unsaved);
        if unsaved.len() < MAX_UNSAVED {
            let (_, accounts) = unsaved
                .entry(sending)
                .or_insert_with(|| (SystemTime::now(), String::new()));
            accounts.extend([account, "\n"]);
        }
    }

    /// It blocks. What it cannot save is kept for the next time.
    pub(crate) fn save(&self) -> Result<()> {
        let mut connection = lock(&self.connection);
        let sendings = std::mem::take(&mut *lock(&self.unsaved));
        if sendings.is_empty() {
            return Ok(());
        }
        insert(&mut connection, &sendings).inspect_err(|_| {
            let mut unsaved = lock(&self.unsaved);
            for (sending, (time, accounts)) in std::mem::replace(&mut *unsaved, sendings) {
                if unsaved.len() < MAX_UNSAVED {
                    unsaved.entry(sending).or_insert((time, String::new())).1 += &accounts;
                }
            }
        })
    }

    /// The first time that each account was sent each version, the earliest first. It blocks.
    pub(crate) fn of(&self, id: &str) -> Result<Vec<Delivery>> {
        self.save()?;
        let connection = lock(&self.connection);
        let mut select = connection.prepare_cached("SELECT version, status, route, sent, accounts FROM deliveries WHERE story = ? ORDER BY rowid DESC LIMIT ?")?;
        let mut firsts = HashMap::new();
        for row in select.query_map([story_key(id).cast_signed(), MAX_ROWS_READ.into()], |row| {
            row.try_into()
        })? {
            let (version, status, route, sent, accounts): (u32, String, String, i64, String) = row?;
            firsts.extend(accounts.lines().map(|account| {
                (
                    (version, account.to_owned(), status.clone()),
                    (sent, route.clone()),
                )
            }));
        }
        let mut firsts = Vec::from_iter(firsts);
        firsts.sort_by(|(one, (early, _)), (other, (late, _))| (early, one).cmp(&(late, other)));
        let describe = |((version, account, status), (sent, route))| Delivery {
            account,
            version,
            status,
            route,
            sent: format_time(WallTime(sent).into()),
        };
        Ok(firsts.into_iter().map(describe).collect())
    }
}

fn insert(
    connection: &mut Connection,
    sendings: &HashMap<Sending, (SystemTime, String)>,
) -> Result<()> {
    let transaction = connection.transaction()?;
    for (
        Sending {
            story,
            version,
            status,
            route,
        },
        (time, accounts),
    ) in sendings
    {
        let values = params![
            story.cast_signed(),
            version,
            status.to_string(),
            route,
            WallTime::from(*time).0,
            accounts
        ];
        transaction
            .prepare_cached("INSERT INTO deliveries VALUES(?, ?, ?, ?, ?, ?)")?
            .execute(values)?;
    }
    let used = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    while transaction.query_row(used, [], |row| row.get::<_, i64>(0))? > MAX_BYTES {
        transaction.execute(
            "DELETE FROM deliveries WHERE rowid < (SELECT min(rowid) FROM deliveries) + 1000",
            [],
        )?;
    }
    Ok(transaction.commit()?)
}
