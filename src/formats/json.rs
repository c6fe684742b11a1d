//! An item as one line of JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::SystemTime;

use serde::Serialize;

use super::object::Object;
use crate::item::limits::MAX_TRUST;
use crate::item::time::format_time;
use crate::item::{Attachment, InvalidItem, Item, Priority, Status};
use crate::protocol::publish_options::PublishOptions;
use crate::sys::terminal::is_control;

#[derive(Serialize)]
struct Line<'a> {
    id: &'a str,
    version: u32,
    status: Status,
    headline: &'a str,
    body: &'a str,
    content_type: &'a str,
    topics: &'a [String],
    priority: Priority,
    trust: u8,
    source: &'a str,
    link: Option<&'a str>,
    published: Option<String>,
    expires: Option<String>,
    embargoed: Option<String>,
    verified: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    updated: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    revision: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    authors: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    language: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    slug: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    subjects: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    attachments: &'a [Attachment],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    partitions: &'a [String],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    extras: &'a BTreeMap<String, String>,
}

/// Writes the item and a newline, in many small writes: give it a buffered writer.
pub(crate) fn write_item(out: &mut impl Write, item: &Item) -> io::Result<()> {
    write_line(out, &as_object(item))
}

/// The item as a part of a larger document.
pub(crate) fn as_object(item: &Item) -> impl Serialize {
    Line {
        id: &item.id,
        version: item.version,
        status: item.status,
        headline: &item.headline,
        body: &item.body,
        content_type: &item.content_type,
        topics: &item.topics,
        priority: item.priority,
        trust: item.trust,
        source: &item.source,
        link: item.link.as_deref(),
        published: item.published.map(format_time),
        expires: item.expires.map(format_time),
        embargoed: item.embargoed.map(format_time),
        verified: item.verified,
        updated: item.updated.map(format_time),
        revision: item.revision.as_deref(),
        authors: &item.authors,
        language: item.language.as_deref(),
        summary: item.summary.as_deref(),
        slug: item.slug.as_deref(),
        place: item.place.as_deref(),
        note: item.note.as_deref(),
        subjects: &item.subjects,
        attachments: &item.attachments,
        partitions: &item.partitions,
        extras: &item.extras,
    }
}

/// Writes any value as a line of JSON that is safe on a terminal.
pub(crate) fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut *out,
        TerminalSafe,
    ))?;
    out.write_all(b"\n")
}

struct TerminalSafe;

impl serde_json::ser::Formatter for TerminalSafe {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        write_escaping_controls(out, text)
    }
}

/// Escapes the controls that JSON allows raw in a string. The text must be free of C0 already.
pub(super) fn write_escaping_controls(
    out: &mut (impl Write + ?Sized),
    text: &str,
) -> io::Result<()> {
    let bytes = text.as_bytes();
    let mut written = 0;
    if !text.is_ascii() || bytes.contains(&0x7f) {
        for (at, control) in text.char_indices().filter(|&(_, c)| is_control(c)) {
            out.write_all(&bytes[written..at])?;
            write!(out, "\\u{:04x}", u32::from(control))?;
            written = at + control.len_utf8();
        }
    }
    out.write_all(&bytes[written..])
}

/// Reads what `write_item` wrote. `verified` is a replica's to set, so it is not read.
pub(super) fn to_item(object: &Object<'_>) -> Result<(Item, PublishOptions), InvalidItem> {
    let id = object.filled("id")?.unwrap_or_default();
    let status = object.keyword("status")?.unwrap_or_default();
    let headline = object.text("headline")?;
    if status == Status::Usable && headline.is_none() {
        return Err(InvalidItem(
            r#"an item needs a "headline" (or a "uri", if it is ninjs)"#.to_owned(),
        ));
    }
    if status != Status::Usable && id.is_empty() {
        return Err(InvalidItem(format!(
            r#"a {status} item needs the "id" of the story that it withdraws"#
        )));
    }
    let mut topics = object.texts("topics")?;
    topics.extend(object.texts("topic")?);
    let defaults = Item::new(headline.unwrap_or_default());
    let embargo = embargo(object)?;
    let options = PublishOptions {
        is_forced: object.get("force")?.unwrap_or(false),
        lifts_embargo: embargo == Some(None),
        ..PublishOptions::new()
    };
    let extras = object.get::<Object<'_>>("extras")?.map(Object::into_texts);
    let item = Item {
        id,
        version: object
            .number("version", u32::MAX)?
            .unwrap_or(defaults.version),
        status,
        body: object.text("body")?.unwrap_or_default(),
        content_type: object
            .filled("content_type")?
            .unwrap_or(defaults.content_type),
        topics,
        priority: object
            .keyword("priority")?
            .unwrap_or(status.usual_priority()),
        trust: object.number("trust", MAX_TRUST)?.unwrap_or(defaults.trust),
        source: object.text("source")?.unwrap_or_default(),
        link: object.filled("link")?,
        published: object.time("published")?,
        expires: object.time("expires")?,
        embargoed: embargo.flatten(),
        updated: object.time("updated")?,
        revision: object.filled("revision")?,
        authors: object.texts("authors")?,
        language: object.filled("language")?,
        summary: object.filled("summary")?,
        slug: object.filled("slug")?,
        place: object.filled("place")?,
        note: object.filled("note")?,
        subjects: object.texts("subjects")?,
        attachments: attachments(object)?,
        partitions: object.texts("partitions")?,
        extras: extras.transpose()?.unwrap_or_default(),
        ..defaults
    };
    Ok((item, options))
}

/// `Some(None)` lifts it. The flag's spelling counts too: to ignore it would publish the text at once.
fn embargo(object: &Object<'_>) -> Result<Option<Option<SystemTime>>, InvalidItem> {
    let read = |name| match object.text(name)? {
        Some(text) if text.trim().eq_ignore_ascii_case("none") => Ok(Some(None)),
        _ => object.time(name).map(|time| time.map(Some)),
    };
    match (read("embargoed")?, read("embargo")?) {
        (Some(one), Some(other)) if one != other => Err(InvalidItem(
            r#"its "embargo" and "embargoed" differ; give only one"#.to_owned(),
        )),
        (one, other) => Ok(one.or(other)),
    }
}

fn attachments(object: &Object<'_>) -> Result<Vec<Attachment>, InvalidItem> {
    let listed: Vec<Object<'_>> = object.list("attachments")?.unwrap_or_default();
    let read = |attachment: &Object<'_>| {
        Ok(Attachment {
            url: attachment.text("url")?.unwrap_or_default(),
            content_type: attachment.text("content_type")?,
            bytes: attachment.number("bytes", u64::MAX)?,
            caption: attachment.text("caption")?,
        })
    };
    listed.iter().map(read).collect()
}
