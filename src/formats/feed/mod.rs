//! Turns an entry of RSS, Atom or JSON Feed into an item.

pub(super) mod date;
mod details;
mod json;
pub(super) mod opml;
mod stories;
mod xml;

use std::collections::HashSet;

use chrono_tz::Tz;
use feed_rs::model::{Entry, FeedType};
use url::Url;

use self::details::{Details, Head};
pub(super) use self::json::is_json_feed;
pub(super) use self::stories::Stories;
pub(super) use self::xml::{Splitter, start};
use super::html;
use crate::item::limits::MAX_SHARED_SOURCE_BYTES;
use crate::item::{InvalidItem, Item, Status};

/// How much of its body an untitled entry shows as a headline.
const EXCERPT_CHARS: usize = 120;
/// A base address is copied into every link below it. Browsers long stopped at this length too.
const MAX_ADDRESS_BYTES: usize = 2048;
/// Whole podcast archives have a few thousand.
const MAX_ENTRIES: usize = 100_000;
/// For what a feed says once and each of its items repeats. Real feeds stay under a megabyte.
pub(super) const MAX_REPEATED_BYTES: usize = 16 << 20;

/// One piece of a feed.
pub(super) enum Part<'a> {
    /// A document for feed-rs, whose one entry has the title of the real feed.
    Title(String),
    /// A document for feed-rs with one entry, and what was read beside it.
    Xml(String, Details),
    Json(&'a str),
    /// An entry that cannot be read, with the cause.
    Faulty(String),
    /// A tombstone, as in RFC 6721.
    Deleted {
        guid: String,
        when: Option<String>,
        comment: String,
        /// Our gateway marks a hold, which is not for good.
        status: Status,
    },
}

impl Part<'_> {
    /// As it is written.
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Title(text) | Self::Xml(text, _) | Self::Deleted { comment: text, .. } => {
                text.len()
            }
            Self::Json(text) => text.len(),
            Self::Faulty(_) => 0,
        }
    }
}

/// Reads the entries of one feed, each from a document of its own.
pub(super) struct EntryReader {
    parser: feed_rs::parser::Parser,
    source: String,
    address: Option<Url>,
    zone: Option<Tz>,
    pub(super) head: Head,
}

impl EntryReader {
    /// Relative links are resolved against the feed's address.
    pub(super) fn new(address: Option<&str>, zone: Option<Tz>) -> Self {
        // Credentials for the feed must not travel on in its links.
        let base = address.and_then(|address| {
            let mut url = Url::parse(address).ok()?;
            url.set_username("").and(url.set_password(None)).ok()?;
            url.set_query(None);
            Some(url)
        });
        let parser = feed_rs::parser::Builder::new()
            .base_uri(base.as_ref())
            .sanitize_content(false)
            .id_generator(|_, _, _| String::new())
            .build();
        Self {
            parser,
            source: String::new(),
            address: base,
            zone,
            head: Head::default(),
        }
    }

    pub(super) fn set_title(&mut self, title: &str) {
        self.source = html::one_line(title);
    }

    /// Refuses a feed whose items would be far larger than the feed, before any is made.
    pub(super) fn check_expansion(&self, entries: usize) -> Result<(), String> {
        let title = self.source.len();
        let address = self.address.as_ref().map_or(0, |url| url.as_str().len());
        let repeated = entries.saturating_mul(title + address + self.head.details.weight());
        Err(if title > MAX_SHARED_SOURCE_BYTES {
            format!(
                "the feed's title has {title} bytes, over the limit of {MAX_SHARED_SOURCE_BYTES}; shorten it"
            )
        } else if address > MAX_ADDRESS_BYTES {
            format!(
                "the feed's address has {address} bytes before its query, over the limit of {MAX_ADDRESS_BYTES}; save the feed, and publish the file"
            )
        } else if entries > MAX_ENTRIES {
            format!("the feed is over the limit of {MAX_ENTRIES} entries; split it")
        } else if repeated > MAX_REPEATED_BYTES {
            format!(
                "the feed's title, authors, language and base address, repeated in {entries} items, are over the limit of {} MiB; shorten them, or split the feed",
                MAX_REPEATED_BYTES >> 20
            )
        } else {
            return Ok(());
        })
    }

    /// The item has the entry's own id, which may be empty. `Stories` gives it the story's.
    /// `doubt` is set to what deserves a warning.
    pub(super) fn read(
        &self,
        part: Part<'_>,
        doubt: &mut Option<String>,
    ) -> Result<Item, InvalidItem> {
        let (document, details) = match part {
            Part::Title(document) => return self.parse(&document),
            Part::Xml(document, details) => (document, details),
            Part::Json(entry) => json::entry(entry)?,
            Part::Faulty(cause) => return Err(InvalidItem(cause)),
            Part::Deleted {
                guid,
                when,
                comment,
                status,
            } => {
                let when = when.and_then(|when| date::read(&when, self.zone, doubt));
                return Ok(Item {
                    status,
                    priority: status.usual_priority(),
                    source: self.source.clone(),
                    published: when,
                    updated: when,
                    ..Item::new(comment).with_id(guid)
                });
            }
        };
        let mut item = self.parse(&document)?;
        [item.published, item.updated] = details.dates.read(self.zone, doubt);
        details.fill(&mut item, &self.head.details, self.address.as_ref());
        // An entry may be no more than a link or a recording.
        if item.headline.is_empty() && item.body.trim().is_empty() {
            let attached = item.attachments.first().map(|attachment| &attachment.url);
            item.headline = item.link.as_ref().or(attached).cloned().unwrap_or_default();
        }
        item.drop_details_if_invalid();
        Ok(item)
    }

    fn parse(&self, document: &str) -> Result<Item, InvalidItem> {
        let feed = self
            .parser
            .parse(document.as_bytes())
            .map_err(|error| InvalidItem(error.to_string()))?;
        let entry = feed.entries.into_iter().next().unwrap_or_default();
        // RSS does not say whether a text is HTML, so the text has to show it.
        let untyped = feed.feed_type == FeedType::RSS2;
        let (body, is_html) = body(&entry, untyped);
        let headline = match &entry.title {
            Some(title) => plain(
                &title.content,
                untyped || names_html(title.content_type.as_str()),
            ),
            None => excerpt(plain(&body, is_html)),
        };
        let summary = entry.summary.as_ref().filter(|text| text.content != body);
        let summary = summary.map(|text| {
            plain(
                &text.content,
                untyped || names_html(text.content_type.as_str()),
            )
        });
        Ok(Item {
            summary: summary.filter(|text| !text.is_empty()),

            id: entry.id.trim().to_owned(),
            body,
            content_type: if is_html { "text/html" } else { "text/plain" }.to_owned(),
            link: link(&entry),

            topics: to_topics(
                entry
                    .categories
                    .into_iter()
                    .map(|category| plain(&category.term, untyped)),
            ),
            source: self.source.clone(),
            ..Item::new(headline)
        })
    }
}

/// The full content if there is one, or else the summary, and whether it is HTML.
fn body(entry: &Entry, untyped: bool) -> (String, bool) {
    if let Some(content) = &entry.content
        && let Some(body) = &content.body
    {
        return (body.clone(), names_html(content.content_type.as_str()));
    }
    match &entry.summary {
        Some(text) if untyped => (text.content.clone(), html::has_markup(&text.content)),
        Some(text) => (text.content.clone(), names_html(text.content_type.as_str())),
        None => (String::new(), false),
    }
}

fn names_html(content_type: &str) -> bool {
    content_type.contains("html")
}

fn plain(text: &str, is_html: bool) -> String {
    if is_html {
        html::to_plain(text)
    } else {
        html::one_line(text)
    }
}

pub(super) fn excerpt(text: String) -> String {
    match text.char_indices().nth(EXCERPT_CHARS) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()),
        None => text,
    }
}

fn link(entry: &Entry) -> Option<String> {
    let links = entry.links.iter();
    links
        .filter(|link| link.rel.as_deref().is_none_or(|rel| rel == "alternate"))
        .map(|link| link.href.trim())
        .find(|href| !href.is_empty())
        .map(str::to_owned)
}

/// Category names in their order, without blanks, outer slashes or repeats.
pub(super) fn to_topics(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    names
        .into_iter()
        .map(|name| {
            name.trim_matches(|c: char| c == '/' || c.is_whitespace())
                .to_owned()
        })
        .filter(|name| !name.is_empty() && seen.insert(name.to_lowercase()))
        .collect()
}
