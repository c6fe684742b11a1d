//! `GET /api/feed.atom`: the stories that changed last.

use std::sync::Arc;

use axum::Extension;
use hyper::header::{ETAG, HeaderValue, IF_NONE_MATCH};
use hyper::{HeaderMap, StatusCode, Uri};

use super::Gateway;
use crate::accounts::Account;
use crate::formats::atom;
use crate::item::filter::Topics;
use crate::server::customers::Caller;
use crate::server::query;
use crate::server::reply::{self, Refusal, Reply};

const MEDIA_TYPE: &str = "application/atom+xml; charset=utf-8";
const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

pub(super) async fn atom(
    Extension(gateway): Extension<Arc<Gateway>>,
    Extension(caller): Extension<Caller>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Reply, Refusal> {
    let (mut topics, mut limit) = (Vec::new(), DEFAULT_LIMIT);
    query::each_parameter(uri.query(), |name, value| {
        match name {
            "topic" => topics.extend((!value.is_empty()).then(|| value.to_owned())),
            "limit" => limit = query::count(value, MAX_LIMIT)?,
            _ => return Err(query::unknown("topic and limit")),
        }
        Ok(())
    })?;
    let topics = Topics::new(&caller.readable(&topics)?);
    let writing = gateway.read(&caller, move |gateway, caller| {
        // A feed reader knows nothing of embargoes or expiry, and would publish such an entry.
        let account = Account {
            editor: false,
            ..super::reading_as(caller, false)
        };
        let versions = gateway.archive.latest(
            &account,
            if topics.is_all() {
                &[]
            } else {
                topics.folded()
            },
            limit,
        )?;
        gateway.record(caller, versions.iter().map(|version| &version.item), "feed");
        let entries = versions
            .into_iter()
            .map(|version| (version.item, version.stored.into()));
        let feed = atom::write_feed(&Vec::from_iter(entries));
        Ok((
            format!("\"{}\"", &blake3::hash(feed.as_bytes()).to_hex()[..32]),
            feed,
        ))
    });
    let (tag, feed) = writing.await?;
    let is_known = headers
        .get_all(IF_NONE_MATCH)
        .iter()
        .any(|tags| tags.to_str().is_ok_and(|tags| tags.contains(&tag)));
    let mut reply = match is_known {
        true => reply::whole(StatusCode::NOT_MODIFIED, MEDIA_TYPE, ""),
        false => super::answer(caller, MEDIA_TYPE, feed.into_bytes()),
    };
    reply.headers_mut().insert(
        ETAG,
        HeaderValue::try_from(tag).map_err(Refusal::unavailable)?,
    );
    Ok(reply)
}
