//! Reads the store. Nothing leaves this file unchecked.

use std::path::Path;
use std::sync::Arc;

use rusqlite::{Connection, Params};
use serde::de::DeserializeOwned;

use super::StoreError;
use super::schema::{self, Head, key, unseal};
use crate::protocol::batch::Batch;
use crate::protocol::journal::{Heads, Position};
use crate::protocol::replica::shelf::{Damage, Label, Mark, Recovered, Shelf};
use crate::protocol::replica::stories::{Stories, WINDOW};

pub(crate) struct Reader {
    pub(super) connection: Connection,
}

impl Reader {
    pub(super) fn open(file: &Path) -> Result<Self, StoreError> {
        schema::open_for_reading(file).map(|connection| Self { connection })
    }

    pub(super) fn open_untouched(file: &Path) -> Result<Self, StoreError> {
        schema::open_untouched(file).map(|connection| Self { connection })
    }

    /// Hands over the sealed values that `SELECT column rest` finds.
    fn each<T: DeserializeOwned>(
        &self,
        (column, rest): (&str, &str),
        params: impl Params,
        mut take: impl FnMut(T),
    ) -> Result<(), StoreError> {
        let mut statement = self
            .connection
            .prepare_cached(&format!("SELECT {column} {rest}"))?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()? {
            take(unseal(row, column)?);
        }
        Ok(())
    }

    fn all<T: DeserializeOwned>(
        &self,
        query: (&str, &str),
        params: impl Params,
    ) -> Result<Vec<T>, StoreError> {
        let mut values = Vec::new();
        self.each(query, params, |value| values.push(value))?;
        Ok(values)
    }

    fn label(&self, condition: &str, params: impl Params) -> Result<Option<Label>, StoreError> {
        let rest = format!("FROM batches {condition} LIMIT 1");
        Ok(self.all(("label", &rest), params)?.pop())
    }

    pub(super) fn trimmed(&self) -> Result<Mark, StoreError> {
        let mark = self.all(("mark", "FROM trimmed"), [])?.pop();
        mark.ok_or_else(|| Damage("its trim mark is missing".to_owned()).into())
    }

    /// How much the store has ever taken.
    pub(super) fn end(&self) -> Result<Mark, StoreError> {
        self.newest()?
            .map_or_else(|| self.trimmed(), |label| Ok(label.mark))
    }

    fn newest(&self) -> Result<Option<Label>, StoreError> {
        self.label("ORDER BY row DESC", [])
    }

    /// SQLite's own check: of one table, or with "1" of all, up to the first fault.
    pub(super) fn check_structure(&self, scope: &str) -> Result<(), StoreError> {
        let query = format!("PRAGMA quick_check({scope})");
        let verdict: String = self.connection.query_row(&query, [], |row| row.get(0))?;
        match verdict == "ok" {
            true => Ok(()),
            false => Err(Damage(verdict).into()),
        }
    }

    /// The time that this takes does not grow beyond that for `WINDOW` items.
    pub(super) fn recover(&self) -> Result<Recovered, StoreError> {
        // No checksum shows a row that has dropped out, and nothing else refers to these.
        self.check_structure("floors")?;
        self.check_structure("withdrawals")?;
        let (trimmed, end) = (self.trimmed()?, self.end()?);
        let floors: Heads = self
            .all(("position", "FROM floors"), [])?
            .into_iter()
            .collect();

        let mut heads = floors.clone();
        let mut below = Some(i64::MAX);
        let newest = "WHERE journal <= ? ORDER BY journal DESC, last DESC";
        while let Some(limit) = below
            && let Some(label) = self.label(newest, [limit])?
        {
            heads.raise(label.journal, label.last);
            below = key(label.journal.0).min(limit).checked_sub(1);
        }

        let mut stories = Stories::default();
        let withdrawals = ("withdrawal", "FROM withdrawals ORDER BY id");
        self.each(withdrawals, [], |(story, through)| {
            stories.withdraw(story, through)
        })?;
        let start = self.last_row_before(end.items.saturating_sub(WINDOW as u64), trimmed, end)?;
        let recent = ("head", "FROM batches WHERE row > ? ORDER BY row");
        self.each(recent, [key(start)], |head: Head| {
            stories.note_batch(&head.batch)
        })?;
        Ok(Recovered {
            heads,
            floors,
            trimmed,
            end,
            clock: self.newest()?.map(|label| label.kept_at),
            stories,
        })
    }

    /// The last row by which the store had taken no more than this many items.
    fn last_row_before(&self, items: u64, trimmed: Mark, end: Mark) -> Result<u64, StoreError> {
        let (mut low, mut high) = (trimmed.row, end.row);
        while low < high {
            let middle = low + (high - low).div_ceil(2);
            match self.label("WHERE row = ?", [key(middle)])? {
                Some(label) if label.mark.items <= items => low = middle,
                Some(_) => high = middle - 1,
                None => return Err(missing(middle).into()),
            }
        }
        Ok(low)
    }

    fn read_batch(&self, number: u64) -> Result<Batch, StoreError> {
        let query = "SELECT head, records FROM batches WHERE row = ?";
        let mut statement = self.connection.prepare_cached(query)?;
        let mut rows = statement.query([key(number)])?;
        let row = rows.next()?.ok_or_else(|| missing(number))?;
        let head: Head = unseal(row, "head")?;
        let batch = Batch {
            records: row.get::<_, Vec<u8>>("records")?.into(),
            ..head.batch
        };
        let checksum = crc32fast::hash(&batch.records);
        if head.row != number || head.records_checksum != checksum || !batch.is_sound() {
            return Err(Damage(format!("row {number} fails its checksum")).into());
        }
        Ok(batch)
    }
}

impl Shelf for Reader {
    fn find(&self, position: Position) -> Result<Option<Label>, Damage> {
        let condition = "WHERE journal = ? AND last >= ? ORDER BY last";
        self.label(condition, [key(position.journal.0), key(position.index)])
            .map_err(damage)
    }

    fn load(&self, row: u64) -> Result<Arc<Batch>, Damage> {
        self.read_batch(row).map(Arc::new).map_err(damage)
    }

    fn labels_after(&self, row: u64, limit: usize) -> Result<Vec<Label>, Damage> {
        let query = ("label", "FROM batches WHERE row > ? ORDER BY row LIMIT ?");
        let labels: Vec<Label> = self
            .all(query, [key(row), key(limit as u64)])
            .map_err(damage)?;
        match (row + 1..)
            .zip(&labels)
            .find(|(row, label)| label.mark.row != *row)
        {
            Some((row, _)) => Err(missing(row)),
            None => Ok(labels),
        }
    }
}

fn missing(row: u64) -> Damage {
    Damage(format!("row {row} is missing"))
}

/// A store that cannot be read is as good as damaged.
pub(super) fn damage(error: StoreError) -> Damage {
    match error {
        StoreError::Damaged(damage) => damage,
        other => Damage(other.to_string()),
    }
}
