//! Which topics each run of rows has, so that a search for a rare one need not read them all.
//!
//! Rows that no zone covers, such as the last ones of each run of a replica, may have any topic.

use std::collections::BTreeSet;

use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::StoreError;
use super::schema::{key, seal, unseal};
use crate::item::filter::{Topics, each_enclosing_topic};
use crate::protocol::batch::Batch;
use crate::protocol::record::Record;

const FULL_BYTES: usize = 2 << 20;
const FULL_TOPICS: usize = 2048;
/// So that one search does not hold up the replica.
const ZONES_AT_ONCE: i64 = 64;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Zone {
    first_row: u64,
    last_row: u64,
    /// The CRC-32 of each topic, former ones too, and of all that include one.
    topics: BTreeSet<u32>,
    #[serde(skip)]
    bytes: usize,
}

impl Zone {
    /// A row whose commit has failed may be added again.
    pub(super) fn add(&mut self, row: u64, batch: &Batch) {
        if self.first_row == 0 {
            self.first_row = row;
        }
        (self.last_row, self.bytes) = (row, self.bytes + batch.weight());
        let mut previous = None;
        for (_, record) in batch.iter() {
            Record::each_topic(record, |topic| {
                if previous.replace(topic) != Some(topic) {
                    each_enclosing_topic(&String::from_utf8_lossy(topic), |topic| {
                        self.topics.insert(hash(topic));
                    });
                }
            });
        }
    }

    /// Returns whether it was full. If so, begin another once the transaction is committed.
    pub(super) fn save_if_full(&self, transaction: &Connection) -> rusqlite::Result<bool> {
        let is_full = self.bytes >= FULL_BYTES || self.topics.len() >= FULL_TOPICS;
        if is_full {
            let mut insert =
                transaction.prepare_cached("INSERT OR REPLACE INTO zones VALUES (?, ?)")?;
            insert.execute(params![key(self.first_row), seal(self)])?;
        }
        Ok(is_full)
    }
}

/// A row up to this one, or 0, after which none has one of the topics.
pub(super) fn last_row_with(
    connection: &Connection,
    topics: &Topics,
    mut row: u64,
) -> Result<u64, StoreError> {
    let wanted: Vec<_> = topics.folded().iter().map(hash).collect();
    let mut newest_first = connection.prepare_cached(
        "SELECT zone FROM zones WHERE first_row <= ? ORDER BY first_row DESC LIMIT ?",
    )?;
    let mut zones = newest_first.query([key(row), ZONES_AT_ONCE])?;
    while let Some(found) = zones.next()? {
        let zone: Zone = unseal(found, "zone")?;
        if !(zone.first_row..=zone.last_row).contains(&row)
            || wanted.iter().any(|topic| zone.topics.contains(topic))
        {
            break;
        }
        row = zone.first_row - 1;
    }
    Ok(row)
}

fn hash(topic: impl AsRef<str>) -> u32 {
    crc32fast::hash(topic.as_ref().as_bytes())
}
