//! IPTC ninjs: versions 1.x to 3.x in, 3.1 out.

use std::fmt::Write as _;
use std::io::{self, Write};

use serde_json::json;

use super::item::{InvalidItem, Item, MAX_ITEM_BYTES, Priority, Status};
use super::json::{format_time, write_escaping_controls, write_line};
use super::object::Object;
use super::{feed, html};

pub(crate) const CONTENT_TYPE: &str = "application/ninjs+json";

/// `uri` is the one field that every version requires.
pub(super) fn is_ninjs(object: &Object<'_>) -> bool {
    object.raw("uri").is_some()
}

/// Maps the fields that delivery needs. `document` is the text of `object`, and travels whole.
pub(super) fn to_item(object: &Object<'_>, document: &str) -> Result<Item, InvalidItem> {
    let body = compact(document);
    if body.len() > MAX_ITEM_BYTES {
        return Err(InvalidItem(format!(
            "its size in bytes is {}, over the limit of {MAX_ITEM_BYTES}",
            body.len()
        )));
    }
    let id = object.filled("uri")?;
    let id = id.ok_or_else(|| InvalidItem(r#"its "uri" is empty"#.to_owned()))?;
    let status: Status = object.keyword("pubStatus")?.unwrap_or_default();
    Ok(Item {
        id: id.trim().to_owned(),
        // The standard allows any text here. What is not a number leaves the count to the replica.
        version: object
            .number("version", u32::MAX)
            .ok()
            .flatten()
            .unwrap_or(0),
        status,
        body,
        content_type: CONTENT_TYPE.to_owned(),
        topics: topics(object)?,
        priority: match object.number("urgency", 9_u8)? {
            Some(1 | 2) => Priority::Gold,
            Some(3 | 4) => Priority::Silver,
            Some(_) => Priority::Basic,
            None => status.usual_priority(),
        },
        published: object
            .time("versionCreated")?
            .or(object.time("firstCreated")?),
        expires: object.time("expires")?,
        embargoed: object.time("embargoedUntil")?.or(object.time("embargoed")?),
        ..Item::new(headline(object)?)
    })
}

fn headline(object: &Object<'_>) -> Result<String, InvalidItem> {
    let listed: Vec<Object<'_>> = object.list("headlines")?.unwrap_or_default();
    let is_main = |headline: &&Object<'_>| matches!(headline.text("role"), Ok(Some(role)) if role.eq_ignore_ascii_case("main"));
    if let Some(chosen) = listed.iter().find(is_main).or(listed.first())
        && let Some(value) = chosen.filled("value")?
    {
        let is_html = chosen
            .text("contentType")?
            .is_some_and(|kind| kind.contains("html"));
        return Ok(if is_html {
            html::to_plain(&value)
        } else {
            value
        });
    }
    let with_role = object.names().filter(|name| name.starts_with("headline_"));
    for name in ["headline", "headline_main"]
        .into_iter()
        .chain(with_role)
        .chain(["title", "slugline"])
    {
        if let Some(value) = object.filled(name)? {
            return Ok(value);
        }
    }
    Ok(String::new())
}

fn topics(object: &Object<'_>) -> Result<Vec<String>, InvalidItem> {
    let subjects: Option<Vec<Object<'_>>> = object.list("subjects")?.or(object.list("subject")?);
    let mut names = Vec::new();
    for subject in subjects.iter().flatten() {
        for field in ["name", "literal", "code", "uri"] {
            if let Some(name) = subject.filled(field)? {
                names.push(name);
                break;
            }
        }
    }
    Ok(feed::to_topics(names))
}

/// Valid JSON without the white space between its tokens, so that layout is not content.
fn compact(json: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let mut text = json.to_owned();
    text.retain(|character| {
        in_string ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        in_string || !character.is_ascii_whitespace()
    });
    text.shrink_to_fit();
    text
}

/// Writes one line: the document that the item carries, or else the item as ninjs 3.1.
pub(crate) fn write_item(out: &mut impl Write, item: &Item) -> io::Result<()> {
    // Any source can claim the content type, so the body is checked.
    if item.content_type == CONTENT_TYPE
        && Object::parse(&item.body).is_ok_and(|body| is_ninjs(&body))
    {
        write_escaping_controls(out, &compact(&item.body))?;
        return out.write_all(b"\n");
    }
    let mut document = json!({
        "uri": to_uri(&item.id),
        "standard": {"name": "ninjs", "version": "3.1"},
        "type": "text",
        "pubStatus": item.status,
        "urgency": match item.priority {
            Priority::Gold => 2,
            Priority::Silver => 4,
            Priority::Basic => 5,
        },
        "headlines": [{"role": "main", "value": item.headline}],
    });
    if item.version != 0 {
        document["version"] = item.version.to_string().into();
    }
    if !is_uri(&item.id) {
        document["altIds"] = json!([{"role": "revenge", "value": item.id}]);
    }
    if !item.body.is_empty() {
        document["bodies"] = json!([{"contentType": item.content_type, "value": item.body}]);
    }
    if !item.topics.is_empty() {
        document["subjects"] = item
            .topics
            .iter()
            .map(|name| json!({"name": name}))
            .collect();
    }
    if !item.source.is_empty() {
        document["infoSources"] = json!([{"name": item.source}]);
    }
    let link = item
        .link
        .as_deref()
        .map(|link| percent_encode(link, URI_PUNCTUATION));
    if let Some(link) = link.filter(|link| is_uri(link)) {
        document["renditions"] = json!([{"name": "link", "href": link}]);
    }
    for (name, time) in [
        ("versionCreated", item.published),
        ("expires", item.expires),
        ("embargoedUntil", item.embargoed),
    ] {
        if let Some(time) = time {
            document[name] = format_time(time).into();
        }
    }
    write_line(out, &document)
}

/// What RFC 3986 allows beside letters and digits, less the brackets of an IPv6 host.
const URI_PUNCTUATION: &[u8] = b"-._~:/?#@!$&'()*+,;=%";

fn to_uri(id: &str) -> String {
    if is_uri(id) {
        id.to_owned()
    } else {
        format!("urn:revenge:{}", percent_encode(id, b"-._~:/"))
    }
}

/// The URL parser forgives more than the schema's `uri` format does, hence the other checks.
fn is_uri(text: &str) -> bool {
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

fn percent_encode(text: &str, kept: &[u8]) -> String {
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
