//! Writes an item as one NewsML-G2 document on one line.

use std::io::{self, Write};
use std::time::SystemTime;

use super::{Packages, exact};
use crate::formats::agency::xml::Parts;
use crate::formats::agency::{Envelope, Settings};
use crate::formats::uri::to_href;
use crate::formats::xml_writer::{Xml, is_kept};
use crate::item::time::format_time;
use crate::item::{Item, Priority, Status};

pub(in crate::formats) const LINE_START: &str = r#"<?xml version="1.0" encoding="UTF-8"?><newsItem xmlns="http://iptc.org/std/nar/2006-10-01/" xmlns:revenge="urn:revenge:newsml:1""#;
pub(in crate::formats) const LINE_END: &str = "</newsItem>";
/// It defines the prefixes of the IPTC's codes.
const CATALOG: &str = "http://www.iptc.org/std/catalog/catalog.IPTC-G2-Standards_32.xml";

pub(crate) fn write_item(out: &mut impl Write, item: &Item) -> io::Result<()> {
    let (mut head, mut rest) = (Xml::default(), Xml::default());
    head.item_meta(item);
    rest.0.push_str("</itemMeta>");
    rest.content_meta(item);
    rest.content_set(item);
    rest.0.push_str(LINE_END);
    let fields = lost_fields(&[&head.0[..], &rest.0].concat(), item)?;
    let (head, name, rest) = (head.0, exact::ELEMENT, rest.0);
    writeln!(
        out,
        "{head}<revenge:{name}><![CDATA[{fields}]]></revenge:{name}>{rest}"
    )
}

/// Reads the document back, to see what it fails to say.
fn lost_fields(document: &str, item: &Item) -> io::Result<String> {
    let Ok(Some(Ok(element))) = Parts::new(document).next_part() else {
        return Err(io::Error::other("the item is too large for NewsML-G2"));
    };
    let (envelope, packages) = (Envelope::default(), Packages::default());
    let story = super::read(&element, &envelope, &packages, Settings::default());
    exact::difference(item, story.map_err(io::Error::other)?.item, &element)
}

impl Xml {
    /// All up to the end tag of `itemMeta`.
    fn item_meta(&mut self, item: &Item) {
        self.0.push_str(LINE_START);
        let version = (item.version > 0).then(|| item.version.to_string());
        let has_guid = item.id.contains(|c: char| !c.is_whitespace() && is_kept(c));
        self.attributes(&[
            (
                "guid",
                Some(if has_guid { &item.id } else { "urn:revenge:" }),
            ),
            ("version", version.as_deref()),
            ("standard", Some("NewsML-G2")),
            ("standardversion", Some("2.35")),
            ("conformance", Some("power")),
        ]);
        self.0.push('>');
        self.empty("catalogRef", &[("href", Some(CATALOG))]);
        self.0
            .push_str(r#"<itemMeta><itemClass qcode="ninat:text"/>"#);
        self.named("provider", &item.source);
        let created = item.updated.or(item.published);
        self.time("versionCreated", created.or(Some(SystemTime::now())));
        self.time(
            "firstCreated",
            item.published.filter(|&time| Some(time) < created),
        );
        self.time("embargoed", item.embargoed);
        self.empty(
            "pubStatus",
            &[("qcode", Some(&format!("stat:{}", item.status)))],
        );
        self.optional("edNote", &item.note);
        self.optional("altRep", &item.link.as_deref().and_then(address));
        self.time("expires", item.expires);
    }

    fn content_meta(&mut self, item: &Item) {
        self.0.push_str("<contentMeta>");
        let urgency = match item.priority {
            Priority::Gold => "2",
            Priority::Silver => "4",
            Priority::Basic => "5",
        };
        self.element("urgency", &[], urgency);
        item.place
            .iter()
            .for_each(|place| self.named("located", place));
        if let Some(tag) = item.language.as_deref().filter(|tag| is_language(tag)) {
            self.empty("language", &[("tag", Some(tag))]);
        }
        for code in &item.subjects {
            let kind = match code.split_once(':') {
                Some((_, rest))
                    if rest.starts_with('/') && address(code).as_ref() == Some(code) =>
                {
                    "uri"
                }
                Some((alias, rest)) if is_word(alias) && is_word(rest) => "qcode",
                _ => "literal",
            };
            self.empty("subject", &[(kind, Some(code))]);
        }
        item.topics
            .iter()
            .for_each(|topic| self.named("subject", topic));
        self.optional("slugline", &item.slug);
        self.element("headline", &[], &item.headline);
        item.authors
            .iter()
            .for_each(|name| self.element("by", &[], name));
        if let Some(summary) = &item.summary {
            self.element("description", &[("role", Some("drol:summary"))], summary);
        }
        self.0.push_str("</contentMeta>");
    }

    fn content_set(&mut self, item: &Item) {
        let has_body = !item.body.is_empty() && item.status == Status::Usable;
        if !has_body && item.attachments.is_empty() {
            return;
        }
        self.0.push_str("<contentSet>");
        if has_body {
            let kind = [("contenttype", Some(item.content_type.as_str()))];
            self.element("inlineData", &kind, &item.body);
        }
        for file in &item.attachments {
            let (href, size) = (address(&file.url), file.bytes.map(|size| size.to_string()));
            let attributes = [
                ("href", href.as_deref()),
                ("residref", href.is_none().then_some(file.url.as_str())),
                ("contenttype", file.content_type.as_deref()),
                ("size", size.as_deref()),
                ("title", file.caption.as_deref()),
            ];
            self.empty("remoteContent", &attributes);
        }
        self.0.push_str("</contentSet>");
    }

    /// The schema has no year 0.
    fn time(&mut self, name: &str, time: Option<SystemTime>) {
        let text = time
            .map(format_time)
            .map(|text| match text.starts_with("0000") {
                true => "0001-01-01T00:00:00Z".to_owned(),
                false => text,
            });
        self.optional(name, &text);
    }

    fn named(&mut self, concept: &str, name: &str) {
        self.0.extend(["<", concept, ">"]);
        self.element("name", &[], name);
        self.0.extend(["</", concept, ">"]);
    }

    fn optional(&mut self, name: &str, text: &Option<String>) {
        text.iter().for_each(|text| self.element(name, &[], text));
    }
}

/// Validators want a port in digits, which the URL parser does not ask of every scheme.
fn address(text: &str) -> Option<String> {
    let has_empty_port = |href: &str| {
        href.split(['/', '?', '#'])
            .nth(2)
            .is_some_and(|host| host.ends_with(':'))
    };
    to_href(text).filter(|href| !has_empty_port(href))
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| !c.is_whitespace() && is_kept(c))
}

fn is_language(tag: &str) -> bool {
    let is_part = |(index, part): (usize, &str)| {
        let fits = |byte: u8| byte.is_ascii_alphabetic() || (index > 0 && byte.is_ascii_digit());
        (1..=8).contains(&part.len()) && part.bytes().all(fits)
    };
    tag.split('-').enumerate().all(is_part)
}
