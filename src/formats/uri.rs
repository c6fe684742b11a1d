//! URIs as strict as the schema of ninjs wants them.

use std::fmt::Write as _;

/// What RFC 3986 allows beside letters and digits, less the brackets of an IPv6 host.
const URI_PUNCTUATION: &[u8] = b"-._~:/?#@!$&'()*+,;=%";

pub(super) fn to_uri(id: &str) -> String {
    if is_uri(id) {
        id.to_owned()
    } else {
        format!("urn:revenge:{}", percent_encode(id, b"-._~:/"))
    }
}

/// The URL parser forgives more than the schema's `uri` format does, hence the other checks.
pub(super) fn is_uri(text: &str) -> bool {
    let starts_with_hex =
        |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let authority = text.split('/').nth(2).unwrap_or_default();
    text.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || URI_PUNCTUATION.contains(&byte))
        && text.split('%').skip(1).all(starts_with_hex)
        && text.matches('#').count() <= 1
        && authority.matches('@').count() <= 1
        && url::Url::parse(text).is_ok()
}

pub(super) fn percent_encode(text: &str, kept: &[u8]) -> String {
    let mut encoded = String::with_capacity(text.len());
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || kept.contains(&byte) {
            encoded.push(byte.into());
        } else {
            let _ = write!(encoded, "%{byte:02X}");
        }
    }
    encoded
}

/// The address with its spaces and foreign letters encoded, unless it is relative.
pub(super) fn to_href(address: &str) -> Option<String> {
    Some(percent_encode(address, URI_PUNCTUATION)).filter(|href| is_uri(href))
}
