//! `GET /api/items`: a page of news and the next cursor.

use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use hyper::Uri;
use serde::Serialize;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::formats::json;
use crate::protocol::sink::cursor::Cursor;
use crate::server::customers::Caller;
use crate::server::reader::Reader;
use crate::server::reply::{self, Refusal, Reply};
use crate::server::routes::Shared;
use crate::server::subscription::describe;
use crate::server::view::Told;
use crate::server::{TIMEOUT, query};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
/// A page ends with the item that takes it over this.
const PAGE_BYTES: usize = 4 << 20;
/// A longer wait is cut to this, which proxies allow.
const MAX_WAIT: Duration = Duration::from_secs(45);
/// An item that was acked just before the request is on its way for less than this.
const MIN_WAIT: Duration = Duration::from_millis(250);
/// How long a page that has news waits for more.
const GATHER_TIME: Duration = Duration::from_millis(50);

#[derive(Serialize)]
struct Page<'a, I> {
    items: Vec<I>,
    notices: Vec<Value>,
    cursor: &'a str,
}

pub(super) async fn poll(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
    uri: Uri,
) -> Result<Reply, Refusal> {
    let (mut after, mut wait, mut limit) = (None, Duration::ZERO, DEFAULT_LIMIT);
    let wanted = query::wanted(uri.query(), |name, value| {
        match name {
            "after" | "wait" if value.is_empty() => {}
            "after" => {
                after = Some(
                    Cursor::from_token(value.as_bytes())
                        .map(|_| value.to_owned())
                        .map_err(|cause| cause.to_string())?,
                )
            }
            "wait" => {
                wait = value
                    .parse()
                    .map(Duration::from_secs)
                    .or_else(|_| query::duration(value))?
            }
            "limit" => limit = query::count(value, MAX_LIMIT)?,
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    let place = service.streams.place(uri.query().map_or(0, str::len));
    let _place = place.ok_or_else(|| {
        Refusal::unavailable("the limit of streams is reached; try another gateway")
    })?;
    let mut reader = Reader::open(
        &service.streams.wire,
        caller,
        wanted,
        after.as_deref(),
        "poll",
    )
    .await?;
    let told = gather(&mut reader, wait.clamp(MIN_WAIT, MAX_WAIT), limit).await?;
    told.iter()
        .filter_map(Told::item)
        .for_each(|item| reader.record(item));
    let notice = |told: &Told| match told {
        Told::Notice(notice) => Some(describe(notice)),
        _ => None,
    };
    let page = Page {
        items: told
            .iter()
            .filter_map(Told::item)
            .map(json::as_object)
            .collect(),
        notices: told.iter().filter_map(notice).collect(),
        cursor: reader.cursor(),
    };
    Ok(super::answer(
        reader.caller.clone(),
        reply::JSON,
        reply::json_line(&page),
    ))
}

/// An empty page means that the client has all there is.
async fn gather(reader: &mut Reader, wait: Duration, limit: usize) -> Result<Vec<Told>, Refusal> {
    let (start, mut page) = (Instant::now(), Vec::new());
    let (mut end, mut items, mut bytes) = (start + wait, 0, 0);
    while items < limit && page.len() < 2 * MAX_LIMIT && bytes < PAGE_BYTES {
        match timeout_at(end, reader.next()).await {
            Ok(told) => {
                let told = told?;
                if let Some(item) = told.item() {
                    (items, bytes) = (items + 1, bytes + item.text_bytes());
                }
                if page.is_empty() {
                    end = Instant::now() + GATHER_TIME;
                }
                page.push(told);
            }
            Err(_)
                if reader.is_catching_up()
                    && start.elapsed() < if page.is_empty() { TIMEOUT } else { MIN_WAIT } =>
            {
                end = Instant::now() + GATHER_TIME
            }
            Err(_) => {
                reader.catch_up_cursor();
                break;
            }
        }
    }
    Ok(page)
}
