//! Cuts an RSS or Atom document into one small, regular feed for each entry.
//!
//! Given a whole document, feed-rs fails without a line number or any entry, finds nothing in RSS
//! that has a default namespace, skips `dc:subject`, ends a text at its first inline tag, and can
//! panic on fields that an item does not use. It sees none of that in what comes out of here.

mod details;
mod field;
mod junk;
mod tokens;

use std::borrow::Cow;

use quick_xml::escape::escape;
use quick_xml::events::BytesStart;
use quick_xml::name::ResolveResult;

pub(in crate::formats) use self::junk::start;
use self::tokens::{Malformed, Token, Tokens};
use super::date::Role;
use super::details::Head;
use super::{MAX_ADDRESS_BYTES, Part};
use crate::formats::input::MAX_ENTRY_BYTES;
use crate::item::limits::MAX_ITEM_BYTES;

const DUBLIN_CORE: &str = "http://purl.org/dc/elements/1.1/";
const CONTENT: &str = "http://purl.org/rss/1.0/modules/content/";
const ATOM: &str = "http://www.w3.org/2005/Atom";
const MEDIA: &str = "http://search.yahoo.com/mrss/";
const TOMBSTONES: &str = "http://purl.org/atompub/tombstones/1.0";
const RSS_FIELDS: &[&str] = &["title", "link", "description", "category", "guid"];
const ATOM_FIELDS: &[&str] = &["title", "link", "summary", "content", "category", "id"];

/// Of those in one entry that an item uses. Each link among them gets a copy of the base address.
const MAX_FIELDS: usize = 4096;

struct Element<'a> {
    tag: BytesStart<'a>,
    namespace: String,
    /// Without its prefix, in lower case.
    name: String,
}

impl Element<'_> {
    /// The value as it is written, escapes included.
    fn attribute(&self, name: &str) -> Option<Cow<'_, str>> {
        let mut all = self.tag.html_attributes();
        let mut all = all.with_checks(false).map_while(Result::ok);
        let found = all.find(|attribute| attribute.key.as_ref().eq_ignore_ascii_case(name))?;
        Some(found.value)
    }

    fn copy_attributes(&self, names: &[&str]) -> String {
        let copy = |name: &&str| Some(format!(" {name}=\"{}\"", escape(self.value(name)?)));
        names.iter().filter_map(copy).collect()
    }
}

pub(in crate::formats) struct Splitter<'a> {
    tokens: Tokens<'a>,
    has_root: bool,
    is_atom: bool,
    root_base: String,
    channel_base: String,
    /// Of the element that holds the feed's title.
    channel_namespace: String,
    /// What the feed has said of itself so far.
    pub(in crate::formats) head: Head,
}

impl<'a> Splitter<'a> {
    pub(in crate::formats) fn new(document: &'a str) -> Self {
        Self {
            tokens: Tokens::new(document),
            has_root: false,
            is_atom: false,
            root_base: String::new(),
            channel_base: String::new(),
            channel_namespace: String::new(),
            head: Head::default(),
        }
    }

    /// Goes to the root of the next feed, or gives the root of what is none. `None` at the end.
    fn next_element(&mut self) -> Result<Option<Element<'a>>, Malformed> {
        if self.tokens.depth() == 0 && self.has_root && !self.tokens.skip_junk() {
            return Ok(None);
        }
        loop {
            let at = self.tokens.at;
            let element = match self.tokens.next()? {
                Token::Start(tag) => self.element(tag)?,
                Token::End(_) if self.tokens.depth() == 0 => return self.next_element(),
                Token::Eof if self.has_root => return Ok(None),
                Token::Eof => {
                    let cause = "the document holds no RSS or Atom feed";
                    return Err(self.tokens.malformed(cause.to_owned()));
                }
                _ => continue,
            };
            // A script's warning has tags too.
            let is_root = matches!(&*element.name, "rss" | "rdf" | "feed" | "entry" | "html");
            if !self.has_root && !is_root && element.namespace.is_empty() {
                self.tokens.leave_entry(1, at);
                if self.tokens.skip_junk() {
                    self.has_root = true;
                    continue;
                }
                self.tokens.next()?;
            }
            self.has_root = true;
            return Ok(Some(element));
        }
    }

    pub(in crate::formats) fn next_part(&mut self) -> Result<Option<Part<'static>>, Malformed> {
        while let Some(element) = self.next_element()? {
            match (self.tokens.depth(), element.name.as_str()) {
                (_, "deleted-entry") if element.namespace == TOMBSTONES => {
                    let comment = self.text_in("comment")?;
                    if let Some(guid) = element.value("ref") {
                        let when = element.value("when");
                        return Ok(Some(Part::Deleted {
                            guid,
                            when,
                            comment,
                            status: match element.value("revenge:status").as_deref() {
                                Some("withheld") => crate::item::Status::Withheld,
                                _ => crate::item::Status::Canceled,
                            },
                        }));
                    }
                }
                (1, "entry") => {
                    self.is_atom = true;
                    return self.entry(&element).map(Some);
                }
                (1, "rss" | "rdf" | "feed") => {
                    self.is_atom = element.name == "feed";
                    self.head.is_atom = self.is_atom;
                    self.head.details = element.details();
                    self.root_base = element.copy_attributes(&["xml:base"]);
                    self.channel_base.clear();
                    self.tokens.structure = 1;
                    self.channel_namespace = element.namespace;
                }
                (1, other) => {
                    return Err(self.tokens.malformed(format!(
                        "the document is <{other}>, not an RSS or Atom feed; if it is a web page, \
                         use the feed that it links to"
                    )));
                }
                (2, "channel") => {
                    self.head
                        .details
                        .bases
                        .truncate(usize::from(!self.root_base.is_empty()));
                    self.head.details.bases.extend(element.value("xml:base"));
                    self.channel_base = element.copy_attributes(&["xml:base"]);
                    self.channel_namespace = element.namespace;
                    self.tokens.structure = 2;
                }
                (_, "item" | "entry") => return self.entry(&element).map(Some),
                (_, "title") if element.namespace == self.channel_namespace => {
                    let title = self.field(&element, "title")?;
                    return Ok(Some(Part::Title(self.wrap("", &title))));
                }
                _ => self.head_field(&element)?,
            }
        }
        Ok(None)
    }

    fn entry(&mut self, entry: &Element<'_>) -> Result<Part<'static>, Malformed> {
        let depth = self.tokens.depth();
        self.tokens.enter_entry();
        let (part, at) = match self.fields(entry) {
            Ok(part) => (part, self.tokens.at),
            Err(Malformed {
                resume_at: Some(at),
                cause,
                ..
            }) => (Part::Faulty(cause), at),
            Err(fault) => return Err(fault),
        };
        self.tokens.leave_entry(depth, at);
        Ok(part)
    }

    fn fields(&mut self, entry: &Element<'_>) -> Result<Part<'static>, Malformed> {
        let mut details = entry.details();
        // Of two fields with one name feed-rs keeps the last, so stand-ins go first.
        let (mut stand_ins, mut fields) = (String::new(), String::new());
        if let Some(about) = entry.value("rdf:about") {
            self.check_size(about.len())?;
            stand_ins = format!("<guid>{}</guid>", escape(about));
        }
        let (known, summary) = if self.is_atom {
            (ATOM_FIELDS, "summary")
        } else {
            (RSS_FIELDS, "description")
        };
        let (depth, mut count) = (self.tokens.depth(), 0);
        while self.tokens.depth() >= depth {
            let at = self.tokens.at;
            let Token::Start(tag) = self.tokens.next()? else {
                continue;
            };
            // This entry lacks its end tag.
            if tag.name() == entry.tag.name() {
                self.tokens.at = at;
                break;
            }
            let (child, before) = (self.element(tag)?, stand_ins.len() + fields.len());
            let is_own = child.namespace == entry.namespace;
            if is_own && child.name == "guid" {
                let stated = child.value("isPermaLink");
                details.has_permalink =
                    stated.is_none_or(|text| !text.eq_ignore_ascii_case("false"));
            }
            let own = known
                .iter()
                .find(|name| is_own && name.eq_ignore_ascii_case(&child.name));
            if child.name == "link" && child.value("rel").as_deref() == Some("enclosure") {
                child.attach_to(&mut details, "href", "length");
            }
            match (own, child.namespace.as_str(), child.name.as_str()) {
                (Some(name), ..) => fields += &self.field(&child, name)?,
                (_, CONTENT, "encoded") => fields += &self.field(&child, "content:encoded")?,
                (_, DUBLIN_CORE, "subject") => fields += &self.field(&child, "category")?,
                (_, DUBLIN_CORE, "title") => stand_ins += &self.field(&child, "title")?,
                (.., "pubdate" | "published" | "issued") if is_own => {
                    details.dates.set(Role::Published, self.text_in("")?)
                }
                (.., "updated" | "modified") if is_own && self.is_atom => {
                    details.dates.set(Role::Updated, self.text_in("")?)
                }
                (_, ATOM, "updated") => details.dates.set(Role::Updated, self.text_in("")?),
                (_, DUBLIN_CORE, "date") | (_, ATOM, "published") => {
                    details.dates.set(Role::StandIn, self.text_in("")?)
                }
                (_, DUBLIN_CORE | MEDIA, "description") => {
                    stand_ins += &self.field(&child, summary)?
                }
                (_, MEDIA, "group") => {}
                _ => self.detail(&child, is_own, &mut details)?,
            }
            let size = stand_ins.len() + fields.len();
            self.check_size(size)?;
            count += usize::from(size > before);
            if count > MAX_FIELDS {
                return Err(self.tokens.malformed(format!(
                    "the entry is over the limit of {MAX_FIELDS} fields; shorten it"
                )));
            }
        }
        let base = entry.copy_attributes(&["xml:base"]);
        Ok(Part::Xml(self.wrap(&base, &(stand_ins + &fields)), details))
    }

    fn check_size(&mut self, bytes: usize) -> Result<(), Malformed> {
        match bytes > MAX_ENTRY_BYTES {
            true => Err(self.tokens.malformed(format!(
                "the item is over the limit of {} MiB; shorten it",
                MAX_ITEM_BYTES >> 20
            ))),
            false => Ok(()),
        }
    }

    fn wrap(&self, base: &str, fields: &str) -> String {
        let root = format!(r#"xmlns:content="{CONTENT}"{}"#, self.root_base);
        if self.is_atom {
            format!("<feed {root}><entry{base}>{fields}</entry></feed>")
        } else {
            let channel = &self.channel_base;
            format!(
                r#"<rss version="2.0" {root}><channel{channel}><item{base}>{fields}</item></channel></rss>"#
            )
        }
    }

    fn skip(&mut self) -> Result<(), Malformed> {
        let depth = self.tokens.depth();
        while self.tokens.depth() >= depth {
            self.tokens.next()?;
        }
        Ok(())
    }

    fn element(&mut self, tag: BytesStart<'a>) -> Result<Element<'a>, Malformed> {
        if tag.len() > MAX_ENTRY_BYTES {
            return Err(self.tokens.malformed(format!(
                "a tag is over the limit of {} MiB; shorten it",
                MAX_ENTRY_BYTES >> 20
            )));
        }
        let (namespace, name) = self.tokens.namespaces.resolve_element(tag.name());
        let namespace = match namespace {
            ResolveResult::Bound(namespace) => namespace.as_ref().to_owned(),
            ResolveResult::Unbound => String::new(),
            // Hand-made feeds use these prefixes without declaring them.
            ResolveResult::Unknown(prefix) => match prefix.as_str() {
                "dc" => DUBLIN_CORE.to_owned(),
                "content" => CONTENT.to_owned(),
                "at" => TOMBSTONES.to_owned(),
                _ => prefix,
            },
        };
        let name = name.as_ref().to_ascii_lowercase();
        let element = Element {
            tag,
            namespace,
            name,
        };
        // Both are written once, and copied for each element below.
        let base = element.value("xml:base").unwrap_or_default();
        for (what, address) in [("an xml:base", &base), ("a namespace", &element.namespace)] {
            if address.len() > MAX_ADDRESS_BYTES {
                return Err(self.tokens.malformed(format!(
                    "{what} has {} bytes, over the limit of {MAX_ADDRESS_BYTES}; shorten it",
                    address.len()
                )));
            }
        }
        Ok(element)
    }
}
