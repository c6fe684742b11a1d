//! Opens a source with an outbox, and writes that on a thread of its own.

use std::fmt::Display;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use log::warn;
use tokio::task::{JoinHandle, spawn_blocking};

use super::outbox::{Command, Outbox};
use super::{Pending, Source, State, Ticket};
use crate::client::Client;
use crate::clock;
use crate::error::Error;
use crate::formats::json;
use crate::item::Priority;
use crate::keys::source_key::SourceKey;
use crate::protocol::contacts::Obstacle;
use crate::protocol::message::Outcome;
use crate::protocol::record::Record;
use crate::protocol::source::Settled;
use crate::protocol::source::saved::{Checkpoint, SavedItem};
use crate::qos::policy::SourceQos;
use crate::runtime::driver::Shared;
use crate::store::outbox::{OutboxError, OutboxFile};
use crate::sys::private_file;

/// The outbox may have held the only copy of a refused item.
const REFUSED_FILE: &str = "refused.jsonl";
/// One sync takes no more, so that the first items leave while a long input is still read.
const MAX_COMMANDS: usize = 1024;
const PURGE_PERIOD: Duration = Duration::from_secs(1);

/// An open outbox. Dropping it ends its thread.
pub(crate) struct Saving {
    source: Source,
    outbox: Arc<Outbox>,
    writer: JoinHandle<u64>,
}

impl Saving {
    /// Also returns the items that earlier runs left, which are on their way. `qos` is reliable.
    pub(crate) fn open(
        client: &Client,
        qos: SourceQos,
        key: Option<&SourceKey>,
        folder: &Path,
        limit: u64,
    ) -> Result<(Self, Source, Vec<Pending>), Error> {
        let signer = key.map_or("no key".to_owned(), |key| {
            format!("the key {}", key.0.public_key())
        });
        let opened = OutboxFile::open(folder, &signer, &mut clock::fresh_rng());
        let (file, saved) = opened.map_err(|error| Error::Options(trouble(folder, error)))?;
        let (mut waiting, mut bytes) = (Vec::new(), 0);
        let with_ticket = |item: SavedItem<()>| {
            let ticket = item.ticket.map(|()| {
                let id = Record::decode(&item.record).map(|record| record.id);
                let (ticket, pending) =
                    Ticket::new(id.unwrap_or_default(), item.priority, &item.record);
                bytes += u64::from(ticket.cost);
                waiting.push(pending);
                ticket
            });
            SavedItem {
                priority: item.priority,
                story: item.story,
                record: item.record,
                ticket,
            }
        };
        let mut machine = Source::machine(&client.0, &qos, key);
        machine.resume(
            clock::now(),
            &saved.lanes,
            saved.items.into_iter().map(with_ticket),
        );
        let (commands, received) = mpsc::channel();
        let outbox = Arc::new(Outbox::new(commands, bytes, limit, client.0.timeout));
        let source = Source::drive(&client.0, qos, machine, Some(Arc::clone(&outbox)));
        let writer = Writer {
            file,
            limit,
            shared: Arc::clone(&source.0.shared),
            unsaved: Vec::new(),
            failure: None,
        };
        let writer = spawn_blocking(move || writer.run(&received));
        Ok((
            Self {
                source: source.clone(),
                outbox,
                writer,
            },
            source,
            waiting,
        ))
    }

    /// Returns when all is acked, or the timeout has passed without an ack.
    pub(crate) async fn drained(&self) {
        self.outbox.drains_to(0).await;
    }

    /// Why items wait.
    pub(crate) fn obstacle(&self) -> String {
        self.source
            .0
            .shared
            .lock()
            .machine
            .obstacle(clock::now())
            .to_string()
    }

    /// Returns how many items wait on disk. The acks of all others are ready.
    pub(crate) async fn close(mut self) -> Result<u64, tokio::task::JoinError> {
        {
            let mut state = self.source.0.shared.lock();
            state.is_closed = true;
            self.outbox.send(Command::Close);
        }
        (&mut self.writer).await
    }
}

impl Drop for Saving {
    fn drop(&mut self) {
        self.outbox.send(Command::Close);
    }
}

struct Writer {
    file: OutboxFile,
    limit: u64,
    shared: Arc<Shared<State>>,
    unsaved: Vec<Checkpoint>,
    /// A write that failed may yet be on disk, so no later item can be given a number.
    failure: Option<String>,
}

impl Writer {
    fn run(mut self, commands: &mpsc::Receiver<Command>) -> u64 {
        let (mut is_open, mut purged_at) = (true, Instant::now());
        while is_open {
            if purged_at.elapsed() >= PURGE_PERIOD {
                purged_at = Instant::now();
                if let Err(error) = self.file.purge() {
                    warn!("{}", trouble(&self.file.folder, error));
                }
            }
            let first = match commands.recv_timeout(PURGE_PERIOD) {
                Ok(first) => first,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => break,
            };
            let mut items = Vec::new();
            for command in [first]
                .into_iter()
                .chain(commands.try_iter().take(MAX_COMMANDS))
            {
                match command {
                    Command::Add(item) => items.push(item),
                    Command::Save(checkpoints) => {
                        checkpoints
                            .iter()
                            .for_each(|checkpoint| self.keep_refused(checkpoint));
                        self.unsaved.extend(checkpoints);
                    }
                    Command::Close => is_open = false,
                }
            }
            self.write(items);
        }
        let (waiting, folder) = (self.file.waiting(), self.file.folder.clone());
        if let Err(error) = self.file.close() {
            warn!("{}", trouble(&folder, error));
        }
        waiting
    }

    fn write(&mut self, items: Vec<SavedItem<Ticket>>) {
        let taken = if self.failure.is_none() {
            &items[..]
        } else {
            &[]
        };
        let mut saved = 0;
        match self.file.write(taken, &self.unsaved) {
            Ok(()) => saved = std::mem::take(&mut self.unsaved).len(),
            Err(error) => drop(
                self.failure
                    .get_or_insert_with(|| trouble(&self.file.folder, error)),
            ),
        }
        let (mut state, now) = (self.shared.lock(), clock::now());
        state.machine.saved(saved);
        for item in items {
            let Some(ticket) = item.ticket else { continue };
            match self.failure.clone() {
                None => state
                    .machine
                    .publish(now, item.priority, item.story, item.record, ticket),
                Some(cause) => state
                    .machine
                    .settled
                    .push((ticket, Settled::Unsent(Obstacle::Outbox(cause)))),
            }
        }
        state.settle();
        drop(state);
        self.shared.poke();
    }

    fn keep_refused(&self, checkpoint: &Checkpoint) {
        for (number, outcome) in &checkpoint.unstored {
            if matches!(outcome, Outcome::Refused(_))
                && let Err(error) = self.append_refused(checkpoint.lane, *number)
            {
                warn!("a refused item is not kept in {REFUSED_FILE}: {error}");
            }
        }
    }

    fn append_refused(&self, lane: usize, number: u64) -> Result<(), OutboxError> {
        let priority = Priority::DESCENDING
            .into_iter()
            .find(|priority| priority.lane() == lane);
        // A feed still has its own.
        let record = Record::decode(&self.file.record(lane, number)?)
            .ok()
            .filter(|record| !record.is_from_feed());
        let Some(Ok(item)) = record
            .zip(priority)
            .map(|(record, priority)| record.into_item(priority))
        else {
            return Ok(());
        };
        let (path, mut line) = (self.file.folder.join(REFUSED_FILE), Vec::new());
        json::write_item(&mut line, &item)?;
        let mut file = private_file::open(&path)?;
        if file.seek(SeekFrom::End(0))? + line.len() as u64 > self.limit {
            return Err(std::io::Error::other("it is as large as the outbox may be").into());
        }
        file.write_all(&line)?;
        file.sync_all()?;
        warn!(
            "the refused item {:?} is kept in {}",
            item.id,
            path.display()
        );
        Ok(private_file::sync_parent(&path)?)
    }
}

fn trouble(folder: &Path, cause: impl Display) -> String {
    format!("cannot use the outbox {}: {cause}", folder.display())
}
