//! Reads the next reply of a reader that is catching up, while the last is on its way to it.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::log::Log;
use super::storage::{Corruption, RowHeader};
use crate::protocol::address::Address;
use crate::protocol::batch::Batch;
use crate::protocol::journal::Position;
use crate::protocol::time::{LONG_POLL, Moment, Now};

/// More than this keep the replica busy by themselves.
const MAX_READERS: usize = 4;

/// Consecutive rows of one journal, as stored. They are filtered only when they are sent.
#[derive(Debug, Default)]
pub(super) struct Rows(VecDeque<(RowHeader, Arc<Batch>)>);

impl Rows {
    pub(super) fn find(&self, log: &Log, position: Position) -> Result<RowHeader, Corruption> {
        match self.0.front() {
            Some((header, _)) if header.holds(position) => Ok(*header),
            _ => log.find(position),
        }
    }

    pub(super) fn load(&mut self, log: &Log, header: &RowHeader) -> Result<Arc<Batch>, Corruption> {
        match self.0.pop_front_if(|(next, _)| next == header) {
            Some((_, batch)) => Ok(batch),
            None => log.load(header),
        }
    }
}

/// How much a reply read of one priority, and the row that it had no room for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stretch {
    pub(super) next: RowHeader,
    pub(super) rows: usize,
    pub(super) bytes: usize,
}

#[derive(Debug, Default)]
pub(super) struct ReadAhead {
    planned: BTreeMap<Address, Stretch>,
    ready: BTreeMap<Address, (Moment, Rows)>,
}

impl ReadAhead {
    pub(super) fn plan(&mut self, reader: Address, last: Stretch) {
        if self.planned.len() + self.ready.len() < MAX_READERS {
            self.planned.insert(reader, last);
        }
    }

    pub(super) fn has_work(&self) -> bool {
        !self.planned.is_empty()
    }

    pub(super) fn take(&mut self, reader: Address) -> Rows {
        self.planned.remove(&reader);
        (self.ready.remove(&reader)).map_or_else(Rows::default, |(_, rows)| rows)
    }

    /// Reads for one reader, as much as it had last time.
    pub(super) fn step(&mut self, now: Now, log: &Log) -> Result<(), Corruption> {
        self.ready.retain(|_, (at, _)| now.since(*at) < LONG_POLL);
        let Some((reader, last)) = self.planned.pop_first() else {
            return Ok(());
        };
        let (journal, index) = (last.next.journal, last.next.first);
        let (mut rows, mut bytes, mut next) = (VecDeque::new(), 0, Position { journal, index });
        while rows.len() < last.rows
            && bytes < last.bytes
            && log.heads.holds(next)
            && !log.floors.holds(next)
        {
            let header = log.find(next)?;
            let batch = log.load(&header)?;
            (bytes, next.index) = (bytes + batch.weight(), header.last + 1);
            rows.push_back((header, batch));
        }
        self.ready.insert(reader, (now.steady, Rows(rows)));
        Ok(())
    }
}
