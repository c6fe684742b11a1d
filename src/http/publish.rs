//! `POST /api/news`: reads what `revenge pub` reads, and answers after the acks.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::stream::{self, BoxStream, StreamExt};
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::header::CONTENT_ENCODING;
use hyper::http::request::Parts;
use serde::Serialize;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::reply::{self, Refusal, Reply};
use super::server::Pulse;
use crate::news::input::{self, Entry, MAX_DOCUMENT_BYTES, Place};
use crate::{Ack, Client, Error, Source};

/// The items and their acks are held until the answer.
const MAX_ITEMS: usize = 100_000;
/// For all the bodies in hand together.
const ROOM_BYTES: usize = 2 * MAX_DOCUMENT_BYTES;
/// Enough unacked items to fill the source's batches.
const WINDOW: usize = 4096;

pub(super) struct Desk {
    client: Client,
    room: Semaphore,
    pub(super) acked: AtomicU64,
}

#[derive(Default, Serialize)]
struct Answer {
    /// In the order of the body.
    acks: Vec<Ack>,
    refused: Vec<String>,
    /// Items that have neither an ack nor a refusal.
    unacked: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Desk {
    pub(super) fn new(client: Client) -> Self {
        Self {
            client,
            room: Semaphore::new(ROOM_BYTES),
            acked: AtomicU64::new(0),
        }
    }

    pub(super) async fn publish(
        &self,
        head: &Parts,
        body: Incoming,
        pulse: &Pulse,
    ) -> Result<Reply, Refusal> {
        if head.uri.query().is_some_and(|query| !query.is_empty()) {
            return Err(Refusal::bad_request(
                "POST takes no parameters; put the fields in the items",
            ));
        }
        if head
            .headers
            .get(CONTENT_ENCODING)
            .is_some_and(|coding| coding != "identity")
        {
            return Err(Refusal::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "send the body uncompressed",
            ));
        }
        let (bytes, _room) = self.receive(body, pulse).await?;
        let parsing = tokio::task::spawn_blocking(move || parse(&bytes));
        let entries = parsing.await.map_err(Refusal::unavailable)??;

        let mut answer = Answer {
            unacked: entries.len(),
            ..Answer::default()
        };
        let mut outcomes = send_all(self.client.default_source().clone(), entries);
        let mut status = StatusCode::OK;
        while let Some((place, outcome)) = outcomes.next().await {
            pulse.beat();
            match outcome {
                Ok(ack) => answer.acks.push(ack),
                Err(Error::Rejected(cause)) => {
                    status = StatusCode::UNPROCESSABLE_ENTITY;
                    answer.refused.push(format!("{place}: {cause}"));
                    answer.error = Some("not every item was accepted".to_owned());
                }
                Err(error) => {
                    status = match error {
                        Error::OutcomeUnknown(_) => StatusCode::GATEWAY_TIMEOUT,
                        _ => StatusCode::SERVICE_UNAVAILABLE,
                    };
                    answer.error = Some(error.to_string());
                    break;
                }
            }
            answer.unacked -= 1;
        }
        self.acked
            .fetch_add(answer.acks.len() as u64, Ordering::Relaxed);
        Ok(reply::json(status, &answer))
    }

    async fn receive(
        &self,
        mut body: Incoming,
        pulse: &Pulse,
    ) -> Result<(Vec<u8>, SemaphorePermit<'_>), Refusal> {
        let take_room = |bytes: usize| {
            let room = self.room.try_acquire_many(bytes as u32);
            room.map_err(|_| Refusal::unavailable("too much is being posted at once; try again"))
        };
        let (mut bytes, mut room) = (Vec::new(), take_room(0)?);
        loop {
            if body.size_hint().lower().saturating_add(bytes.len() as u64)
                > MAX_DOCUMENT_BYTES as u64
            {
                return Err(too_large(format!("{} MiB", MAX_DOCUMENT_BYTES >> 20)));
            }
            let Some(frame) = body.frame().await else {
                return Ok((bytes, room));
            };
            let data = frame
                .map_err(Refusal::bad_request)?
                .into_data()
                .unwrap_or_default();
            room.merge(take_room(data.len())?);
            bytes.extend_from_slice(&data);
            pulse.beat();
        }
    }
}

/// Sends in order, without waiting for each ack.
fn send_all(
    source: Source,
    entries: Vec<Entry>,
) -> BoxStream<'static, (Place, Result<Ack, Error>)> {
    let sent = stream::iter(entries).then(move |Entry { item, place, .. }| {
        let source = source.clone();
        async move { (place, source.send(item).await) }
    });
    let acked = sent.map(|(place, sent)| async move { (place, async { sent?.await }.await) });
    acked.buffered(WINDOW).boxed()
}

/// All is read before any is sent, so a malformed body publishes nothing.
fn parse(bytes: &[u8]) -> Result<Vec<Entry>, Refusal> {
    let mut entries = Vec::new();
    let keep = |entry| {
        entries.push(entry);
        match entries.len() > MAX_ITEMS {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    };
    input::read("the body", bytes, keep).map_err(Refusal::bad_request)?;
    match entries.len() {
        0 => Err(Refusal::bad_request(
            r#"the body holds no items; the simplest is {"headline": "Hello"}"#,
        )),
        1..=MAX_ITEMS => Ok(entries),
        _ => Err(too_large(format!("{MAX_ITEMS} items"))),
    }
}

fn too_large(limit: String) -> Refusal {
    let cause = format!("the body is over the limit of {limit}; post it in parts");
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
}
