//! Ids for entries that have none, or one that is unique only within their feed or agency.

use super::uri::percent_encode;
use crate::item::Item;

/// A longer guid is hashed, since encoding could take it over the limit of an id.
const MAX_SHOWN_BYTES: usize = 256;

fn hash(parts: &[&str]) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(part.as_bytes()).update(&[0]);
    }
    hasher.finalize()
}

pub(super) fn hashed(kind: &str, parts: &[&str]) -> String {
    format!("urn:revenge:{kind}:{}", &hash(parts).to_hex()[..32])
}

/// Begins the ids of the feed or agency that these names stand for.
pub(super) fn scope(kind: &str, names: &[&str]) -> String {
    format!("urn:revenge:{kind}:{}:", &hash(names).to_hex()[..16])
}

/// A URI stays as it is.
pub(super) fn in_scope(scope: &str, guid: &str) -> String {
    if is_global(guid) {
        guid.to_owned()
    } else if guid.len() <= MAX_SHOWN_BYTES {
        format!("{scope}{}", percent_encode(guid, b"-._~:/"))
    } else {
        hashed("entry", &[scope, guid])
    }
}

/// The URL parser alone would take `Update: roads shut` for a URI.
pub(super) fn is_global(guid: &str) -> bool {
    url::Url::parse(guid).is_ok_and(|url| url.has_host() || !guid.contains(char::is_whitespace))
}

/// For a feed's entry with no guid. A store of version 1 has this id for all such entries.
pub(super) fn by_text(item: &Item) -> String {
    let rest = item.link.as_ref().unwrap_or(&item.body);
    hashed("entry", &[&item.source, &item.headline, rest])
}
