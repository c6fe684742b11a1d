//! `POST /api/news`: reads what `revenge pub` reads, and answers after the acks.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::body::{Body, HttpBody};
use futures::stream::{self, BoxStream, StreamExt};
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};
use hyper::http::request::Parts;
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::customers::Caller;
use super::listener::Progress;
use super::query;
use super::reply::{self, Refusal, Reply};
use super::sources::Sources;
use super::trimmer::Trimmer;
use crate::client::source::{Ack, Source};
use crate::error::Error;
use crate::formats::agency::{self, Settings};
use crate::formats::input::{self, Context, Entry, MAX_DOCUMENT_BYTES, Place, Remark};
use crate::item::Status;
use crate::item::limits::MAX_ITEM_BYTES;

/// The items and their acks are held until the answer.
const MAX_ITEMS: usize = 100_000;
/// For all the bodies in hand together.
const ROOM_BYTES: usize = 2 * MAX_DOCUMENT_BYTES;
/// For the items of all those bodies in memory, and so for those of one. The most items that
/// fit a body take about twice its size.
const ITEM_ROOM_BYTES: usize = 3 * MAX_DOCUMENT_BYTES;
/// Parsing takes a few times the size of an entry, whatever comes of it.
const MAX_PARSERS: usize = 4;
/// Enough unacked items to fill the source's batches.
const WINDOW: usize = 4096;
/// So that no one account can take all the room.
const ACCOUNT_BODY_BYTES: usize = 16 << 20;
const MAX_WARNINGS: usize = 100;

pub(super) struct PublishHandler {
    sources: Sources,
    room: Arc<Semaphore>,
    item_room: Arc<Semaphore>,
    parsers: Arc<Semaphore>,
    trimmer: Trimmer,
    pub(super) acked: AtomicU64,
}

#[derive(Default, Serialize)]
struct Answer {
    /// In the order of the body.
    acks: Vec<Ack>,
    refused: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    /// Items that have neither an ack nor a refusal.
    unacked: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl PublishHandler {
    pub(super) fn new(sources: Sources, trimmer: Trimmer) -> Self {
        Self {
            sources,
            room: Arc::new(Semaphore::new(ROOM_BYTES)),
            item_room: Arc::new(Semaphore::new(ITEM_ROOM_BYTES)),
            parsers: Arc::new(Semaphore::new(MAX_PARSERS)),
            trimmer,
            acked: AtomicU64::new(0),
        }
    }

    pub(super) async fn publish(
        &self,
        head: &Parts,
        body: Body,
        mut caller: Caller,
        progress: &Progress,
    ) -> Result<Reply, Refusal> {
        check_rights(&caller, &[])?;
        let Parameters {
            agency,
            corrects,
            if_version,
        } = Parameters::parse(head.uri.query())?;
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
        let turn = Arc::new(caller.turn().await);
        let limit = if caller.is_customer() {
            ACCOUNT_BODY_BYTES
        } else {
            MAX_DOCUMENT_BYTES
        };
        let (bytes, room) = self.receive(body, limit, progress).await?;
        let _trim = (bytes.len() > MAX_ITEM_BYTES).then(|| self.trimmer.on_drop());
        let parser = Arc::clone(&self.parsers).acquire_owned().await;
        let item_room = Arc::clone(&self.item_room);
        let media_type = head.headers.get(CONTENT_TYPE).cloned();
        let parsers_turn = Arc::clone(&turn);
        let parsing = tokio::task::spawn_blocking(move || {
            // Parsing goes on if the client leaves, so it keeps these itself.
            let _held = (room, parser, parsers_turn);
            let context = Context {
                name: "the body",
                media_type: media_type.as_ref().and_then(|text| text.to_str().ok()),
                agency,
                ..Context::default()
            };
            parse(&bytes, context, &item_room)
        });
        let (mut entries, warnings, _item_room) = parsing.await.map_err(Refusal::unavailable)??;
        caller.refresh()?;
        check_rights(&caller, &entries)?;
        if if_version.is_some() && entries.len() > 1 {
            return Err(Refusal::bad_request(
                "if-version is for a body with one item",
            ));
        }
        for Entry { options, .. } in &mut entries {
            options.revises = corrects.then_some(true).or(options.revises);
            options.if_version = if_version;
        }

        let mut answer = Answer {
            unacked: entries.len(),
            warnings,
            ..Answer::default()
        };
        let mut outcomes = send_all(
            self.sources.of(&caller).map_err(Refusal::unavailable)?,
            entries,
        );
        let mut status = StatusCode::OK;
        while let Some((place, outcome)) = outcomes.next().await {
            progress.beat();
            caller.refresh()?;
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
        mut body: Body,
        limit: usize,
        progress: &Progress,
    ) -> Result<(Vec<u8>, OwnedSemaphorePermit), Refusal> {
        let (mut bytes, mut room) = (Vec::new(), take(&self.room, 0)?);
        loop {
            if body.size_hint().lower().saturating_add(bytes.len() as u64) > limit as u64 {
                return Err(too_large(format!("{} MiB", limit >> 20)));
            }
            let Some(frame) = body.frame().await else {
                return Ok((bytes, room));
            };
            let data = frame
                .map_err(Refusal::bad_request)?
                .into_data()
                .unwrap_or_default();
            room.merge(take(&self.room, data.len())?);
            bytes.extend_from_slice(&data);
            progress.beat();
        }
    }
}

#[derive(Default)]
struct Parameters {
    agency: Settings,
    corrects: bool,
    if_version: Option<u32>,
}

impl Parameters {
    fn parse(query: Option<&str>) -> Result<Self, Refusal> {
        let mut parameters = Self::default();
        query::each_parameter(query, |name, value| {
            match name {
"zone" => parameters.agency.zone = Some(agency::parse_zone(value)?),
"correct" => parameters.corrects = query::switch(value)?,
"if-version" => parameters.if_version = Some(query::parse(value)?),
_ => return Err("POST takes no parameters but zone, correct and if-version; put the fields in the items".to_owned()),
}
            Ok(())
        })?;
        Ok(parameters)
    }
}

/// The replicas decide, and know whose a story is. This refuses a body before any of it is sent.
fn check_rights(caller: &Caller, entries: &[Entry]) -> Result<(), Refusal> {
    let grant = caller.account.grant();
    if grant.topics.is_empty() {
        return Err(Refusal::forbidden(format_args!(
            "the account {} may not publish",
            grant.account
        )));
    }
    for Entry { item, place, .. } in entries
        .iter()
        .filter(|entry| entry.item.status == Status::Usable)
    {
        grant
            .check_topics(&item.topics)
            .map_err(|cause| Refusal::forbidden(format_args!("{place}: {cause}")))?;
    }
    Ok(())
}

/// Sends in order, without waiting for each ack.
fn send_all(
    source: Source,
    entries: Vec<Entry>,
) -> BoxStream<'static, (Place, Result<Ack, Error>)> {
    let sent = stream::iter(entries).then(
        move |Entry {
                  item,
                  place,
                  options,
                  ..
              }| {
            let source = source.clone();
            async move { (place, source.send_with(item, options).await) }
        },
    );
    let acked = sent.map(|(place, sent)| async move { (place, async { sent?.await }.await) });
    acked.buffered(WINDOW).boxed()
}

/// All is read before any is sent, so a malformed body publishes nothing.
fn parse(
    bytes: &[u8],
    context: Context<'_>,
    room: &Arc<Semaphore>,
) -> Result<(Vec<Entry>, Vec<String>, OwnedSemaphorePermit), Refusal> {
    let (mut entries, mut taken, mut refusal) = (Vec::new(), take(room, 0)?, None);
    let mut keep = |entry: Entry| {
        let ids = entry
            .options
            .former_id
            .iter()
            .chain(&entry.options.other_ids);
        let weight = entry.item.weight() + ids.map(String::len).sum::<usize>();
        if entries.len() == MAX_ITEMS {
            return Err(too_large(format!("{MAX_ITEMS} items")));
        }
        if taken.num_permits() + weight > ITEM_ROOM_BYTES {
            return Err(too_large(format!(
                "{} MiB of items in memory",
                ITEM_ROOM_BYTES >> 20
            )));
        }
        taken.merge(take(room, weight)?);
        entries.push(entry);
        Ok(())
    };
    let (mut warnings, mut skipped) = (Vec::new(), None);
    let mut remark = |remark| match remark {
        Remark::Warning(cause) if warnings.len() < MAX_WARNINGS => warnings.push(cause.to_string()),
        Remark::Warning(_) | Remark::Feeds(_) => {}
        Remark::Skipped(cause) => drop(skipped.get_or_insert(cause)),
    };
    let read = input::read_with(context, bytes, &mut remark, |entry| {
        refusal = keep(entry).err();
        match refusal {
            Some(_) => ControlFlow::Break(()),
            None => ControlFlow::Continue(()),
        }
    });
    match (skipped.map_or(read, Err), refusal) {
        (_, Some(refusal)) => Err(refusal),
        (Err(error), _) if error.expands => Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, error)),
        (Err(error), _) => Err(Refusal::bad_request(error)),
        _ if entries.is_empty() => Err(Refusal::bad_request(
            r#"the body holds no items; the simplest is {"headline": "Hello"}"#,
        )),
        _ => Ok((entries, warnings, taken)),
    }
}

fn take(room: &Arc<Semaphore>, bytes: usize) -> Result<OwnedSemaphorePermit, Refusal> {
    let taken = Arc::clone(room).try_acquire_many_owned(bytes as u32);
    taken.map_err(|_| Refusal::unavailable("too much is being posted at once; try again"))
}

fn too_large(limit: String) -> Refusal {
    let cause = format!("the body is over the limit of {limit}; post it in parts");
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
}
