//! Decides which story each entry of a feed belongs to.

use std::collections::HashMap;
use std::time::SystemTime;

use super::EntryReader;
use crate::formats::ids;
use crate::item::time::format_time;
use crate::item::{Item, Status};
use crate::protocol::publish_options::PublishOptions;
use crate::protocol::record::story_key;

/// The entries that could have one id.
struct Group {
    /// Two hashes of the first entry. Where both vary, the group holds several stories.
    first: [u64; 2],
    varies: [bool; 2],
    updated: Option<SystemTime>,
}

pub(in crate::formats) struct Stories<'a> {
    reader: &'a EntryReader,
    scope: String,
    groups: HashMap<u64, Group>,
    /// The latest tombstone of each guid.
    deleted: HashMap<u64, Option<SystemTime>>,
    /// How many entries have each guid, or else link, and date.
    dated: HashMap<(u64, Option<SystemTime>), u32>,
    /// The text that came first for each story and date.
    listed: HashMap<(u64, Option<SystemTime>), u64>,
}

impl<'a> Stories<'a> {
    /// The scope comes from the document alone, which may arrive as a file, a URL or a request.
    pub(in crate::formats) fn new(reader: &'a EntryReader) -> Self {
        let head = &reader.head;
        let scope = if ids::is_global(&head.id) {
            ids::scope("feed", &[&head.id])
        } else if ids::is_global(&head.address) {
            ids::scope("feed", &[bare(&head.address)])
        } else {
            ids::scope("feed", &[bare(&head.home), &reader.source])
        };
        Self {
            reader,
            scope,
            groups: HashMap::new(),
            deleted: HashMap::new(),
            dated: HashMap::new(),
            listed: HashMap::new(),
        }
    }

    /// Every entry is noted before the first is identified.
    pub(in crate::formats) fn note(&mut self, item: &Item) {
        if item.status != Status::Usable {
            let when = self.deleted.entry(story_key(&item.id)).or_default();
            *when = item.updated.max(*when);
            return;
        }
        *self.dated.entry(date_key(item)).or_default() += 1;
        let marks = match item.id.is_empty() {
            true => [text_key(item); 2],
            false => [item.link.as_deref().unwrap_or_default(), &item.headline].map(story_key),
        };
        for id in self.candidates(item) {
            let group = self.groups.entry(story_key(&id)).or_insert(Group {
                first: marks,
                varies: [false; 2],
                updated: None,
            });
            group.varies = [0, 1].map(|n| group.varies[n] || group.first[n] != marks[n]);
            group.updated = group.updated.max(item.updated);
        }
    }

    /// Gives the item its story's id. Returns false if the feed itself overrules the entry.
    pub(in crate::formats) fn identify(
        &mut self,
        item: &mut Item,
        options: &mut PublishOptions,
    ) -> bool {
        let mut candidates = self.candidates(item);
        let group = |id: &String| self.groups.get(&story_key(id));
        // RFC 6721: of an entry and its tombstone, the later counts.
        if let Some(&when) = self.deleted.get(&story_key(&item.id)) {
            let is_back = when.is_some() && group(&candidates[0]).is_some_and(|g| g.updated > when);
            if is_back == (item.status != Status::Usable) {
                return false;
            }
        }
        let is_one_story = |id| group(id).is_none_or(|group| group.varies != [true; 2]);
        let chosen = candidates.iter().position(is_one_story);
        let id = candidates.remove(chosen.unwrap_or(candidates.len() - 1));
        // Where no date tells two versions apart, feeds list the newer first.
        let (text, key) = (text_key(item), (story_key(&id), item.updated));
        if *self.listed.entry(key).or_insert(text) != text {
            return false;
        }
        options.is_tombstone = item.status != Status::Usable;
        options.has_own_date =
            !candidates.is_empty() && self.dated.get(&date_key(item)) == Some(&1);
        options.other_ids = candidates;
        let former = match item.id.is_empty() {
            true => ids::by_text(item),
            false => std::mem::take(&mut item.id),
        };
        options.former_id = Some(former).filter(|former| *former != id);
        item.id = id;
        true
    }

    /// At least one id, from the one that survives most changes to the one that tells most apart.
    fn candidates(&self, item: &Item) -> Vec<String> {
        let hashed = |parts: &[&str]| ids::hashed("entry", &[&[&*self.scope], parts].concat());
        if !item.id.is_empty() {
            let id = ids::in_scope(&self.scope, &item.id);
            // RFC 4287 says that entries with one id are one entry.
            let is_certain = self.reader.head.is_atom && id == item.id;
            let link = item.link.as_ref().filter(|_| !is_certain);
            let with_link = link.map(|link| hashed(&["guid", &item.id, link]));
            return [id].into_iter().chain(with_link).collect();
        }
        let Some(link) = &item.link else {
            return vec![ids::by_text(item)];
        };
        let is_own_page = bare(link) != bare(&self.reader.head.home);
        let date = item.published.map(format_time);
        let ids = [
            is_own_page.then(|| hashed(&["link", link])),
            date.map(|date| hashed(&["date", link, &date])),
            Some(hashed(&["headline", link, &item.headline])),
            Some(hashed(&["text", link, &item.headline, &item.body])),
        ];
        ids.into_iter().flatten().collect()
    }
}

fn date_key(item: &Item) -> (u64, Option<SystemTime>) {
    let link = item.link.as_ref().filter(|_| item.id.is_empty());
    (story_key(link.unwrap_or(&item.id)), item.updated)
}

fn text_key(item: &Item) -> u64 {
    story_key(&item.headline) ^ story_key(&item.body).rotate_left(1)
}

/// A site that moves to HTTPS is the same site.
fn bare(address: &str) -> &str {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    rest.trim_end_matches('/')
}
