//! `GET /api/search`

use std::sync::Arc;

use axum::Extension;
use hyper::Uri;
use serde::Serialize;

use super::Gateway;
use crate::archive::reading::{Gap, Hit, Order, Search};
use crate::formats::json;
use crate::query::document::Document;
use crate::query::excerpt::Piece;
use crate::query::{Query, parse_period};
use crate::server::customers::Caller;
use crate::server::query;
use crate::server::reply::{self, Refusal, Reply};

const DEFAULT_LIMIT: usize = 20;
const MAX_LIMIT: usize = 100;
/// How far pages go. Dates reach the rest.
const MAX_DEPTH: usize = 10_000;
/// Beyond this much text on a page, items come without their body.
const PAGE_BYTES: usize = 8 << 20;

#[derive(Serialize)]
struct Page<I> {
    total: usize,
    items: Vec<Found<I>>,
    /// The number of the next page.
    next: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<Gap>,
}

#[derive(Serialize)]
struct Found<I> {
    #[serde(flatten)]
    item: I,
    title: Vec<Piece>,
    excerpt: Vec<Piece>,
}

pub(super) async fn search(
    Extension(gateway): Extension<Arc<Gateway>>,
    Extension(caller): Extension<Caller>,
    uri: Uri,
) -> Result<Reply, Refusal> {
    let [mut text, mut from, mut until] = [const { String::new() }; 3];
    let (mut limit, mut number, mut order) = (DEFAULT_LIMIT, 1, Order::Newest);
    let (mut embargoed, mut includes_withdrawn) = (None, false);
    query::each_parameter(uri.query(), |name, value| {
        match (name, value.to_lowercase().as_str()) {
            ("limit" | "page" | "sort", "") => {}
            ("q", _) => query::set_once(&mut text, value)?,
            ("from", _) => query::set_once(&mut from, value)?,
            ("until", _) => query::set_once(&mut until, value)?,
            ("limit", _) => limit = query::count(value, MAX_LIMIT)?,
            ("page", _) => number = query::count(value, MAX_DEPTH)?,
            ("sort", "newest") => order = Order::Newest,
            ("sort", "best") => order = Order::Best,
            ("sort", "changed") => order = Order::Changed,
            ("sort", _) => return Err("it takes newest, best or changed".to_owned()),
            ("embargoed", _) => embargoed = Some(query::switch(value)?),
            ("withdrawn", _) => includes_withdrawn = query::switch(value)?,
            _ => {
                return Err(query::unknown(
                    "q, from, until, limit, page, sort, embargoed and withdrawn",
                ));
            }
        }
        Ok(())
    })?;
    let query = Query::All(vec![
        text.parse()?,
        parse_period(&from, &until).map_err(Refusal::bad_request)?,
    ]);
    if number * limit > MAX_DEPTH {
        return Err(Refusal::bad_request(format_args!(
            "pages go as far as {MAX_DEPTH} stories; narrow the search, as with from and until"
        )));
    }
    caller.check_embargo(embargoed == Some(true))?;
    if includes_withdrawn && !caller.account.editor {
        return Err(Refusal::forbidden("withdrawn stories are for editors"));
    }
    let search = Search {
        query,
        order,
        page: (number - 1) * limit..number * limit,
        includes_withdrawn,
    };
    let searching = gateway.read(&caller, move |gateway, caller| {
        let account = super::reading_as(caller, embargoed.unwrap_or(caller.is_customer()));
        let (total, mut hits) = gateway.archive.search(&account, &search)?;
        gateway.record(caller, hits.iter().map(|hit| &hit.item), "search");
        let (mut marks, mut bytes) = (Vec::new(), 0);
        for Hit { item, held } in &mut hits {
            let text = held.as_ref().unwrap_or(item);
            marks.push((
                search.query.marked_headline(&text.headline),
                search.query.excerpt(&Document::of(text)),
            ));
            bytes += item.body.len();
            if bytes > PAGE_BYTES {
                item.body.clear();
            }
        }
        let items = hits.iter().zip(marks).map(|(hit, (title, excerpt))| Found {
            item: json::as_object(&hit.item),
            title,
            excerpt,
        });
        let next =
            (search.page.end < total && search.page.end + limit <= MAX_DEPTH).then_some(number + 1);
        Ok(reply::json_line(&Page {
            total,
            items: items.collect(),
            next,
            gaps: gateway.archive.gaps()?,
        }))
    });
    let page = searching.await?;
    Ok(super::answer(caller, reply::JSON, page))
}
