//! `GET /api/news`: each stream is a sink, and each event's id is its cursor.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::StatusCode;
use hyper::body::Frame;
use hyper::http::request::Parts;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::query;
use super::reply::{self, Refusal, Reply};
use super::server::Pulse;
use crate::news::json;
use crate::protocol::sink::cursor::Cursor;
use crate::{Client, Event, Notice, Sink};

/// Shows both ends, and any proxy between them, that a quiet stream is alive.
const HEARTBEAT: Duration = Duration::from_secs(15);
/// Events that are ready together are written together, up to this size.
const WRITE_BYTES: usize = 32 << 10;

pub(super) struct Streams {
    client: Client,
    limit: usize,
    places: Arc<Semaphore>,
    pub(super) items: Arc<AtomicU64>,
}

struct Subscription {
    sink: Sink,
    pulse: Pulse,
    items: Arc<AtomicU64>,
    _place: OwnedSemaphorePermit,
}

impl Streams {
    pub(super) fn new(client: Client, limit: usize) -> Self {
        let places = Arc::new(Semaphore::new(limit));
        Self {
            client,
            limit,
            places,
            items: Arc::default(),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.limit - self.places.available_permits()
    }

    pub(super) async fn open(&self, request: &Parts, pulse: Pulse) -> Result<Reply, Refusal> {
        let options = query::sink_options(request.uri.query().unwrap_or_default());
        let options = options.map_err(Refusal::bad_request)?;
        let last_id = request
            .headers
            .get("last-event-id")
            .filter(|id| !id.is_empty());
        let cursor = last_id
            .map(|id| Cursor::from_token(id.as_bytes()))
            .transpose();
        let cursor = cursor.map_err(|cause| {
            Refusal::bad_request(format_args!(
                "Last-Event-ID: {cause}; leave it out to start afresh"
            ))
        })?;
        let place = Arc::clone(&self.places).try_acquire_owned().map_err(|_| {
            let limit = self.limit;
            Refusal::unavailable(format_args!(
                "{limit} streams are open, which is the limit; try another replica"
            ))
        })?;
        let sink = self
            .client
            .resume(options, cursor)
            .await
            .map_err(Refusal::unavailable)?;

        // With this id, a client that reconnects before its first item misses nothing.
        let opening = format!(
            "retry: 1000\nevent: listening\ndata: {{}}\nid: {}\n\n",
            sink.token()
        );
        let items = Arc::clone(&self.items);
        let subscription = Subscription {
            sink,
            pulse,
            items,
            _place: place,
        };
        let events = stream::unfold(subscription, |mut subscription| async move {
            Some((subscription.next_chunk().await.ok()?, subscription))
        });
        let chunks = stream::iter([opening.into_bytes()]).chain(events);
        let body = StreamBody::new(chunks.map(|chunk| Ok(Frame::data(Bytes::from(chunk)))));
        Ok(reply::with_body(
            StatusCode::OK,
            "text/event-stream",
            body.boxed_unsync(),
        ))
    }
}

impl Subscription {
    /// Called only when the client has taken what came before, so a slow one just falls behind.
    async fn next_chunk(&mut self) -> io::Result<Vec<u8>> {
        self.pulse.beat();
        // One that catches up always has more, and must let the others have their turn.
        tokio::task::yield_now().await;
        let Ok(event) = tokio::time::timeout(HEARTBEAT, self.sink.recv()).await else {
            return Ok(b": alive\n\n".to_vec());
        };
        let mut chunk = Vec::with_capacity(1024);
        self.write(&mut chunk, &event)?;
        while chunk.len() < WRITE_BYTES
            && let Some(event) = self.sink.recv().now_or_never()
        {
            self.write(&mut chunk, &event)?;
        }
        Ok(chunk)
    }

    /// The id comes last: whoever has read it has read the event.
    fn write(&self, chunk: &mut Vec<u8>, event: &Event) -> io::Result<()> {
        match event {
            Event::Item(item) => {
                self.items.fetch_add(1, Ordering::Relaxed);
                chunk.extend(b"data: ");
                json::write_item(chunk, item)?;
            }
            Event::Notice(notice) => {
                chunk.extend(b"event: notice\ndata: ");
                json::write_line(chunk, &describe(notice))?;
            }
        }
        writeln!(chunk, "id: {}\n", self.sink.token())
    }
}

fn describe(notice: &Notice) -> Value {
    let mut fields = match notice {
        Notice::Gap { count } => json!({ "kind": "gap", "count": count }),
        Notice::Skipped { count, reason } => {
            json!({ "kind": "skipped", "count": count, "reason": reason.to_string() })
        }
        Notice::Dropped { id, receipt } => {
            json!({ "kind": "dropped", "id": id, "receipt": receipt.to_string() })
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
