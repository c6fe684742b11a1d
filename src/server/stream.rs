//! `GET /api/news`: a stream of events, each with a cursor as its id.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use axum::body::Body;
use bytes::Bytes;
use futures::{StreamExt, stream};
use hyper::header::ACCEPT;
use hyper::http::request::Parts;
use hyper::{HeaderMap, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::customers::Caller;
use super::large::LargeItems;
use super::listener::Progress;
use super::query;
use super::reader::{Reader, Wire};
use super::reply::{self, Refusal, Reply};
use super::subscription::{Subscription, write_notice};
use super::trimmer::{TrimOnDrop, Trimmer};
use crate::protocol::sink::cursor::Cursor;
use crate::protocol::sink::event::Notice;

/// For the news that all streams have fetched and not yet sent.
pub(super) const BUDGET_BYTES: usize = 96 << 20;
/// A stream keeps several copies of its filter and cursor, so long ones take further places.
const PLACE_BYTES: usize = 8 << 10;
const MEDIA_TYPE: &str = "text/event-stream";
const RETRY: &str = "retry: 1000\n";

pub(super) struct Streams {
    pub(super) wire: Arc<Wire>,
    limit: usize,
    places: Arc<Semaphore>,
    trimmer: Trimmer,
    pub(super) common: Arc<Common>,
}

/// What all the streams of a server share.
pub(super) struct Common {
    pub(super) large: LargeItems,
    pub(super) items: AtomicU64,
    open: AtomicUsize,
}

/// Counts a stream as open.
pub(super) struct Place {
    common: Arc<Common>,
    _permit: OwnedSemaphorePermit,
    _trim: TrimOnDrop,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.common.open.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Streams {
    pub(super) fn new(wire: Wire, limit: usize, trimmer: Trimmer) -> Self {
        let budget = Arc::clone(&wire.budget);
        Self {
            wire: Arc::new(wire),
            limit,
            places: Arc::new(Semaphore::new(limit)),
            trimmer,
            common: Arc::new(Common {
                large: LargeItems::new(budget),
                items: AtomicU64::new(0),
                open: AtomicUsize::new(0),
            }),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.common.open.load(Ordering::Relaxed)
    }

    pub(super) async fn open(
        &self,
        request: &Parts,
        caller: Caller,
        progress: Progress,
    ) -> Result<Reply, Refusal> {
        let query = request.uri.query().unwrap_or_default();
        let wanted = query::wanted(Some(query), |_, _| Ok(false))?;
        let last_id = request
            .headers
            .get("last-event-id")
            .filter(|id| !id.is_empty());
        last_id
            .map(|id| Cursor::from_token(id.as_bytes()))
            .transpose()
            .map_err(|cause| {
                Refusal::bad_request(format_args!(
                    "Last-Event-ID: {cause}; leave it out to start afresh"
                ))
            })?;
        let last_id = last_id.and_then(|id| id.to_str().ok());
        let Some(place) = self.place(query.len() + last_id.map_or(0, str::len)) else {
            let cause = format!(
                "the limit of {} streams is reached; try another replica",
                self.limit
            );
            return put_off(&request.headers, cause);
        };
        let reader = match Reader::open(&self.wire, caller, wanted, last_id, "stream").await {
            Ok(reader) => reader,
            Err(refusal) if refusal.status == StatusCode::SERVICE_UNAVAILABLE => {
                return put_off(&request.headers, refusal.cause);
            }
            Err(refusal) => return Err(refusal),
        };

        // With this id, a client that reconnects before its first item misses nothing.
        let id = reader.cursor();
        let opening = format!("{RETRY}event: listening\ndata: {{}}\nid: {id}\n\n");
        let subscription = Subscription::new(reader, progress, Arc::clone(&self.common), place);
        let events = stream::unfold(subscription, |mut subscription| async move {
            Some((subscription.next_piece().await?, subscription))
        });
        let pieces = stream::iter([Bytes::from(opening)]).chain(events);
        let body = Body::from_stream(pieces.map(Ok::<_, Infallible>));
        Ok(reply::with_body(StatusCode::OK, MEDIA_TYPE, body))
    }

    pub(super) fn place(&self, request_bytes: usize) -> Option<Place> {
        let places = 1 + (request_bytes / PLACE_BYTES) as u32;
        let permit = Arc::clone(&self.places)
            .try_acquire_many_owned(places)
            .ok()?;
        self.common.open.fetch_add(1, Ordering::Relaxed);
        Some(Place {
            common: Arc::clone(&self.common),
            _permit: permit,
            _trim: self.trimmer.on_drop(),
        })
    }
}

/// Says that a stream cannot be had just now. An `EventSource` gives up for good at any status but
/// 200, and comes back when a stream ends. So it gets one that ends at once, and keeps its id.
pub(super) fn put_off(headers: &HeaderMap, cause: String) -> Result<Reply, Refusal> {
    let accepted = headers.get_all(ACCEPT).iter();
    let mut accepted = accepted.flat_map(|list| list.to_str().unwrap_or("").split([',', ';']));
    if !accepted.any(|name| name.trim().eq_ignore_ascii_case(MEDIA_TYPE)) {
        return Err(Refusal::unavailable(cause));
    }
    let mut body = Vec::from(RETRY);
    write_notice(&mut body, &Notice::Disconnected { cause }).map_err(Refusal::unavailable)?;
    body.push(b'\n');
    Ok(reply::whole(StatusCode::OK, MEDIA_TYPE, body))
}
