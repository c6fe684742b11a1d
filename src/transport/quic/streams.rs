//! Moves frames over a connection, each on a stream of its own, so that none waits for another.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use quinn::{Connection, ReadError, RecvStream};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::ending::Ending;
use super::frame::{Frame, MAX_FRAME_BYTES};
use super::outbox::{Outbox, Ticket};
use crate::sys::lock;
use crate::sys::rate_limiter::RateLimiter;

const MAX_NEWS_WINDOW: usize = 2 << 20;
/// Above all that an outbox lets cross at once.
pub(super) const MAX_UNFINISHED_BYTES: usize = 24 << 20;

#[derive(Default)]
pub(super) struct Sender {
    outbox: Mutex<Outbox>,
    pushed: Notify,
}

impl Sender {
    /// Never waits.
    pub(super) fn push(&self, frame: Frame) {
        lock(&self.outbox).push(frame);
        self.pushed.notify_one();
    }

    /// The other end has everything.
    pub(super) fn is_idle(&self) -> bool {
        lock(&self.outbox).is_idle()
    }

    /// Sends until it is dropped.
    pub(super) async fn run(&self, connection: &Connection, bytes: &RateLimiter) -> Ending {
        let mut crossing = FuturesUnordered::new();
        let compresses = super::endpoint::compresses(connection);
        loop {
            // Enough to keep the path full. More would only stand in the way of later gold.
            let window = (connection.stats().path.cwnd as usize * 2).min(MAX_NEWS_WINDOW);
            let held_until = loop {
                let held_until = bytes.overdrawn_until();
                let window = held_until.is_none().then_some(window);
                let Some((ticket, frame)) = lock(&self.outbox).pop(Instant::now(), window) else {
                    break held_until;
                };
                bytes.spend(ticket.weight);
                crossing.push(async move {
                    send(connection, ticket, (&frame, compresses)).await;
                    ticket
                });
            };
            tokio::select! {
                Some(ticket) = crossing.next() => lock(&self.outbox).arrived(ticket),
                () = self.pushed.notified() => {}
                () = sleep_until(held_until.unwrap_or_else(Instant::now)), if held_until.is_some() => {}
            }
        }
    }
}

/// Returns once the other end has the frame. The receiving half notices a lost connection.
async fn send(
    connection: &Connection,
    ticket: Ticket,
    (frame, compresses): (&Frame, bool),
) -> Option<()> {
    let mut stream = connection.open_uni().await.ok()?;
    stream.set_priority((!ticket.is_news()).into()).ok()?;
    stream
        .write_chunk(frame.encode(compresses).into())
        .await
        .ok()?;
    stream.finish().ok()?;
    stream.stopped().await.ok().map(drop)
}

/// Hands on each frame and its size. `take` answers with a time if reading should pause until then.
pub(super) async fn receive(
    connection: &Connection,
    mut take: impl FnMut(Frame, usize) -> Result<Option<Instant>, Ending>,
) -> Ending {
    let unfinished = AtomicUsize::new(0);
    let mut reading = FuturesUnordered::new();
    loop {
        let read = tokio::select! {
            biased;
            Some(read) = reading.next() => read,
            stream = connection.accept_uni() => match stream {
                Ok(stream) => {
                    reading.push(read(stream, &unfinished));
                    continue;
                }
                Err(error) => return error.into(),
            },
        };
        match read.and_then(|(frame, size)| take(frame, size)) {
            Ok(Some(pause)) => sleep_until(pause).await,
            Ok(None) => tokio::task::coop::consume_budget().await,
            Err(ending) => return ending,
        }
    }
}

async fn read(mut stream: RecvStream, unfinished: &AtomicUsize) -> Result<(Frame, usize), Ending> {
    let refuse = |why: &str| Ending::Refusing(why.to_owned());
    let broken = |error| match error {
        ReadError::ConnectionLost(error) => error.into(),
        _ => refuse("a message was broken off"),
    };
    let mut bytes = Vec::new();
    while let Some(chunk) = stream.read_chunk(usize::MAX, true).await.map_err(broken)? {
        let size = chunk.bytes.len();
        if bytes.len() + size > MAX_FRAME_BYTES {
            return Err(refuse("a message is over the limit of 4 MiB"));
        }
        if unfinished.fetch_add(size, Ordering::Relaxed) + size > MAX_UNFINISHED_BYTES {
            return Err(refuse("unfinished messages are over the limit of 24 MiB"));
        }
        bytes.extend_from_slice(&chunk.bytes);
    }
    unfinished.fetch_sub(bytes.len(), Ordering::Relaxed);
    let frame = Frame::decode(&bytes).ok_or_else(|| refuse("a message is malformed"))?;
    let size = bytes.len().max(frame.weight());
    Ok((frame, size))
}
