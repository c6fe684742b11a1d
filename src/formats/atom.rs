//! Writes an Atom feed (RFC 4287) with tombstones (RFC 6721).

use std::time::SystemTime;

use super::body::Body;
use super::uri::{to_href, to_uri};
use super::xml_writer::Xml;
use crate::item::time::format_time;
use crate::item::{Item, Status};

const START: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<feed xmlns="http://www.w3.org/2005/Atom" xmlns:at="http://purl.org/atompub/tombstones/1.0" xmlns:revenge="urn:revenge:atom:1">
<id>urn:revenge:feed</id><title>revenge</title><author><name>revenge</name></author>"#;

/// Each item comes with the time at which it reached the wire, the latest first.
pub(crate) fn write_feed(items: &[(Item, SystemTime)]) -> String {
    let mut xml = Xml(START.to_owned());
    let updated = items.iter().map(|&(_, time)| time).max();
    xml.element(
        "updated",
        &[],
        &format_time(updated.unwrap_or(SystemTime::UNIX_EPOCH)),
    );
    // The schema wants every tombstone before the entries.
    for (item, time) in items
        .iter()
        .filter(|(item, _)| item.status != Status::Usable)
    {
        tombstone(&mut xml, item, &format_time(*time));
    }
    for (item, time) in items
        .iter()
        .filter(|(item, _)| item.status == Status::Usable)
    {
        entry(&mut xml, item, &format_time(*time));
    }
    xml.0 + "\n</feed>\n"
}

fn tombstone(xml: &mut Xml, item: &Item, when: &str) {
    xml.0.push_str("\n<at:deleted-entry");
    xml.attributes(&[
        ("ref", Some(&to_uri(&item.id))),
        ("when", Some(when)),
        ("revenge:status", Some(&item.status.to_string())),
    ]);
    xml.0.push('>');
    if !item.headline.is_empty() {
        xml.element("at:comment", &[], &item.headline);
    }
    xml.0.push_str("</at:deleted-entry>");
}

fn entry(xml: &mut Xml, item: &Item, updated: &str) {
    xml.0.push_str("\n<entry");
    xml.attributes(&[("xml:lang", item.language.as_deref())]);
    xml.0.push('>');
    xml.element("id", &[], &to_uri(&item.id));
    xml.element("title", &[("type", Some("text"))], &item.headline);
    xml.element("updated", &[], updated);
    if let Some(published) = item.published {
        xml.element("published", &[], &format_time(published));
    }
    let source = Some(&item.source).filter(|source| item.authors.is_empty() && !source.is_empty());
    for name in item.authors.iter().chain(source) {
        xml.0.push_str("<author>");
        xml.element("name", &[], name);
        xml.0.push_str("</author>");
    }
    for topic in &item.topics {
        xml.empty("category", &[("term", Some(topic))]);
    }
    if let Some(href) = item.link.as_deref().and_then(to_href) {
        xml.empty("link", &[("rel", Some("alternate")), ("href", Some(&href))]);
    }
    for file in &item.attachments {
        if let Some(href) = to_href(&file.url) {
            let length = file.bytes.map(|bytes| bytes.to_string());
            xml.empty(
                "link",
                &[
                    ("rel", Some("enclosure")),
                    ("href", Some(&href)),
                    ("type", file.content_type.as_deref()),
                    ("length", length.as_deref()),
                    ("title", file.caption.as_deref()),
                ],
            );
        }
    }
    if let Some(summary) = &item.summary {
        xml.element("summary", &[("type", Some("text"))], summary);
    }
    let body = Body::of(item);
    xml.element(
        "content",
        &[("type", Some(if body.is_markup { "html" } else { "text" }))],
        &body.content,
    );
    xml.0.push_str("</entry>");
}
