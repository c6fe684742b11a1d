//! The body of one event stream. It is made a piece at a time, as the client takes it.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::large::Key;
use super::listener::Progress;
use super::reader::Reader;
use super::reply::{self, Refusal};
use super::stream::{BUDGET_BYTES, Common, Place};
use super::view::Told;
use crate::formats::json;

use crate::protocol::sink::event::Notice;
use crate::sys::budget::Hold;

/// Shows both ends, and any proxy between them, that a quiet stream is alive.
const HEARTBEAT: Duration = Duration::from_secs(15);
/// Events that are ready together are written together, up to this size. An item above it is
/// large. Each stream holds one piece outside the budget.
const PIECE_BYTES: usize = 16 << 10;
/// The buffers of two sockets hold less, so a client that took this much does read.
const PROOF_BYTES: usize = 512 << 10;
/// How long a client may take nothing of a large item while others need the memory.
const TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Subscription {
    reader: Reader,
    progress: Progress,
    common: Arc<Common>,
    /// Has a permit once the last piece has gone to the socket.
    written: Arc<Semaphore>,
    sent: usize,
    /// An item that is partly sent, and how far.
    large: Option<(Hold<Vec<u8>>, usize)>,
    _place: Place,
}

impl Subscription {
    pub(super) fn new(
        reader: Reader,
        progress: Progress,
        common: Arc<Common>,
        place: Place,
    ) -> Self {
        Self {
            reader,
            progress,
            common,
            written: Arc::new(Semaphore::new(1)),
            sent: 0,
            large: None,
            _place: place,
        }
    }

    /// Waits until the client has taken what came before, so a slow one just falls behind.
    pub(super) async fn next_piece(&mut self) -> Option<Bytes> {
        let unwritten = loop {
            match timeout(TIMEOUT, Arc::clone(&self.written).acquire_owned()).await {
                Ok(permit) => break permit.ok()?,
                // Half an event cannot be taken back, so only closing frees its memory.
                Err(_) if self.large.is_some() && self.common.large.bytes() > BUDGET_BYTES / 2 => {
                    self.progress.end();
                }
                Err(_) => self.review()?,
            }
        };
        self.progress.beat();
        if self.sent > PROOF_BYTES {
            self.reader.note_reading();
        }
        // One that catches up always has more, and must let the others have their turn.
        tokio::task::yield_now().await;
        self.reader.caller.note_contact();
        self.review()?;
        let bytes = self.fill().await.ok()?;
        self.sent = self.sent.saturating_add(bytes.len());
        Some(reply::holding(bytes, unwritten))
    }

    /// Closes the connection if the account may no longer read, or has changed in the middle of an item.
    fn review(&mut self) -> Option<()> {
        let must_end = (self.large.is_some() && self.reader.caller.has_changed())
            || self.reader.review().is_err();
        if must_end {
            self.progress.end();
        }
        (!must_end).then_some(())
    }

    async fn fill(&mut self) -> io::Result<Vec<u8>> {
        let mut piece = Vec::new();
        if self.large.is_none() {
            let Ok(told) = timeout(HEARTBEAT, self.reader.next()).await else {
                return Ok(b": alive\n\n".to_vec());
            };
            self.write(&mut piece, told)?;
        }
        while self.large.is_none()
            && piece.len() < PIECE_BYTES
            && let Some(told) = self.reader.next().now_or_never()
        {
            self.write(&mut piece, told)?;
        }
        if let Some((line, start)) = self.large.take() {
            let room = PIECE_BYTES.saturating_sub(piece.len());
            let end = line.value().len().min(start + room);
            piece.extend(&line.value()[start..end]);
            match end < line.value().len() {
                true => self.large = Some((line, end)),
                false => self.write_id(&mut piece)?,
            }
        }
        Ok(piece)
    }

    fn write(&mut self, piece: &mut Vec<u8>, told: Result<Told, Refusal>) -> io::Result<()> {
        match &told.map_err(|refusal| io::Error::other(refusal.cause))? {
            Told::Notice(notice) => write_notice(piece, notice)?,
            told => {
                self.common.items.fetch_add(1, Ordering::Relaxed);
                told.item().inspect(|item| self.reader.record(item));
                piece.extend(b"data: ");
                self.large = self.write_item(piece, told)?.map(|line| (line, 0));
            }
        }
        match self.large {
            Some(_) => Ok(()),
            None => self.write_id(piece),
        }
    }

    /// A large item is returned instead.
    fn write_item(&self, piece: &mut Vec<u8>, told: &Told) -> io::Result<Option<Hold<Vec<u8>>>> {
        let (Told::Whole(news, has_notes), Some(item)) = (told, told.item()) else {
            return told
                .item()
                .map_or(Ok(()), |item| json::write_item(piece, item))
                .map(|()| None);
        };
        if let Some(line) = news.line.get().filter(|_| !has_notes) {
            piece.extend(line);
            return Ok(None);
        }
        let large = &self.common.large;
        let key = news
            .position
            .map(|position| Key::new(position, item, *has_notes));
        if let Some(line) = key.and_then(|key| large.get(key)) {
            return Ok(Some(line));
        }
        let start = piece.len();
        json::write_item(piece, item)?;
        if !has_notes && piece.len() - start <= PIECE_BYTES && Arc::strong_count(news) > 1 {
            news.line.get_or_init(|| piece[start..].to_vec());
        }
        let key = key.filter(|_| piece.len() - start > PIECE_BYTES);
        Ok(key.map(|key| {
            let line = piece.split_off(start);
            piece.shrink_to_fit();
            large.insert(key, line)
        }))
    }

    /// The id comes last: whoever has read it has read the event.
    fn write_id(&self, piece: &mut Vec<u8>) -> io::Result<()> {
        writeln!(piece, "id: {}\n", self.reader.cursor())
    }
}

pub(super) fn write_notice(out: &mut Vec<u8>, notice: &Notice) -> io::Result<()> {
    out.extend(b"event: notice\ndata: ");
    json::write_line(out, &describe(notice))
}

pub(super) fn describe(notice: &Notice) -> Value {
    let mut fields = match notice {
        Notice::Gap { count } => json!({ "kind": "gap", "count": count }),
        Notice::Skipped { count, reason } => {
            json!({ "kind": "skipped", "count": count, "reason": reason.to_string() })
        }
        Notice::Dropped { id, receipt } => {
            json!({ "kind": "dropped", "id": id, "receipt": receipt.to_string() })
        }
        Notice::Changed { id, version } => {
            json!({ "kind": "changed", "id": id, "version": version })
        }
        Notice::DeadlineMissed { .. } => json!({ "kind": "deadline-missed" }),
        Notice::SlowSource { source, .. } => json!({ "kind": "slow-source", "source": source }),
        Notice::Disconnected { .. } => json!({ "kind": "disconnected" }),
        Notice::Reconnected => json!({ "kind": "reconnected" }),
        _ => json!({ "kind": "other" }),
    };
    fields["text"] = notice.to_string().into();
    fields
}
