//! `GET /api/stories/{id}`, and its deliveries.

use std::sync::Arc;

use axum::Extension;
use hyper::{StatusCode, Uri};
use serde::Serialize;
use serde_json::json;

use super::Gateway;
use crate::archive::reading::Version;
use crate::formats::body::Body;
use crate::formats::json;
use crate::item::Status;
use crate::item::time::format_time;
use crate::server::customers::Caller;
use crate::server::query;
use crate::server::reply::{self, Refusal, Reply};

/// Larger markup is shown as its text: the parser may repeat all that came before at each tag.
const MAX_MARKUP_BYTES: usize = 128 << 10;
const MAX_BYTES_TIMES_TAGS: usize = 32 << 20;

#[derive(Serialize)]
struct Answer<I, J> {
    item: I,
    /// The item only stands in for a version that the account may not see.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    hidden: bool,
    versions: Vec<Listed<J>>,
}

#[derive(Serialize)]
struct Listed<I> {
    #[serde(flatten)]
    item: I,
    stored: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    display: Option<Display>,
}

/// A body as the desk shows and edits it.
#[derive(Serialize)]
struct Display {
    /// Out of any document that carries it.
    content: String,
    is_markup: bool,
    text: String,
    /// Of the last version with text. It runs nothing, and loads nothing.
    html: Option<String>,
}

impl Display {
    fn of(version: &Version, has_html: bool) -> Self {
        let body = Body::of(&version.item);
        let bytes = body.content.len();
        let is_small = || {
            bytes <= MAX_MARKUP_BYTES
                && bytes * body.content.matches('<').count() <= MAX_BYTES_TIMES_TAGS
        };
        let html = (has_html && body.is_markup && is_small()).then(|| {
            let mut sanitiser = ammonia::Builder::default();
            sanitiser
                .rm_tags(["img", "map", "area"])
                .add_generic_attributes(["dir"])
                .url_relative(ammonia::UrlRelative::Deny);
            sanitiser
                .url_schemes(["http", "https", "mailto"].into())
                .set_tag_attribute_value("a", "target", "_blank");
            sanitiser.clean(&body.content).to_string()
        });
        Self {
            content: body.content.to_string(),
            is_markup: body.is_markup,
            html,
            text: body.into_text().into_owned(),
        }
    }
}

pub(super) async fn story_or_deliveries(
    Extension(gateway): Extension<Arc<Gateway>>,
    Extension(caller): Extension<Caller>,
    uri: Uri,
) -> Result<Reply, Refusal> {
    let path = uri.path().strip_prefix("/api/stories/").unwrap_or_default();
    let (id, asks_for_deliveries) = path
        .strip_suffix("/deliveries")
        .map_or((path, false), |id| (id, true));
    let id = percent_encoding::percent_decode_str(id)
        .decode_utf8()
        .map_err(|_| Refusal::bad_request("the id is not percent-encoded UTF-8"))?
        .into_owned();
    let (mut embargoed, mut is_displayed) = (None, false);
    query::each_parameter(uri.query(), |name, value| {
        match name {
            "embargoed" => embargoed = Some(query::switch(value)?),
            "display" => is_displayed = query::switch(value)?,
            _ => return Err(query::unknown("embargoed and display")),
        }
        Ok(())
    })?;
    caller.check_embargo(embargoed == Some(true))?;
    if asks_for_deliveries && !caller.account.editor {
        return Err(Refusal::forbidden("deliveries are for editors"));
    }
    let reading = gateway.read(&caller, move |gateway, caller| {
        let account = super::reading_as(caller, embargoed.unwrap_or(caller.is_customer()));
        let story = gateway.archive.story(&account, &id)?;
        if asks_for_deliveries {
            // They may outlast the story, or reach a customer a moment before it reaches the archive.
            let deliveries = gateway.deliveries.of(&id)?;
            let is_known = story.is_some() || (account.read.is_all() && !deliveries.is_empty());
            return Ok(is_known.then(|| reply::json_line(&json!({ "deliveries": deliveries }))));
        }
        Ok(story.map(|story| {
            gateway.record(
                caller,
                story.versions.iter().map(|version| &version.item),
                "story",
            );
            let last_text = story
                .versions
                .iter()
                .rposition(|version| version.item.status == Status::Usable);
            let versions = story
                .versions
                .iter()
                .enumerate()
                .map(|(place, version)| Listed {
                    item: json::as_object(&version.item),
                    stored: format_time(version.stored.into()),
                    display: is_displayed.then(|| Display::of(version, Some(place) == last_text)),
                });
            reply::json_line(&Answer {
                item: json::as_object(&story.latest.item),
                hidden: story.is_hidden && account.editor,
                versions: versions.collect(),
            })
        }))
    });
    let unknown = || {
        Refusal::new(
            StatusCode::NOT_FOUND,
            "the archive has no such story, or it is not for this account",
        )
    };
    let answer = reading.await?.ok_or_else(unknown)?;
    Ok(super::answer(caller, reply::JSON, answer))
}
