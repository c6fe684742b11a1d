//! What a query sees of an item. Notes are no part of it.

use std::borrow::Cow;

use super::words::Words;
use crate::formats::body::Body;
use crate::item::Item;
use crate::item::filter::each_enclosing_topic;
use crate::protocol::record::short_hash;
use crate::protocol::time::WallTime;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Headline,
    Summary,
    Body,
    Slug,
    Place,
    Author,
    Source,
}

impl Field {
    pub(crate) const ALL: &[Self] = &[
        Self::Headline,
        Self::Summary,
        Self::Body,
        Self::Slug,
        Self::Place,
        Self::Author,
        Self::Source,
    ];
    /// Where a word is looked for if the query names no field.
    pub(crate) const USUAL: &[Self] = Self::ALL.split_at(Self::Source as usize).0;

    pub(crate) fn name(self) -> &'static str {
        [
            "headline", "summary", "body", "slug", "place", "author", "source",
        ][self as usize]
    }
}

/// Stands for a value that is matched whole, such as a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(pub(crate) u64);

impl Key {
    pub(crate) fn new(kind: &str, value: &str) -> Self {
        let mut hasher = blake3::Hasher::new();
        hasher
            .update(kind.as_bytes())
            .update(b":")
            .update(value.as_bytes());
        Self(short_hash(hasher.finalize()))
    }

    /// For these topics and all that include one.
    pub(crate) fn of_topics<'a>(
        kind: &str,
        topics: impl IntoIterator<Item = &'a String>,
    ) -> Vec<Self> {
        let mut keys = Vec::new();
        for topic in topics {
            each_enclosing_topic(topic, |topic| keys.push(Self::new(kind, topic)));
        }
        keys
    }
}

pub(crate) struct Document<'a> {
    pub(crate) texts: Vec<(Field, Cow<'a, str>)>,
    pub(crate) keys: Vec<Key>,
    /// In milliseconds since 1970.
    pub(crate) published: i64,
}

impl<'a> Document<'a> {
    pub(crate) fn of(item: &'a Item) -> Self {
        let optional = [
            (Field::Summary, &item.summary),
            (Field::Slug, &item.slug),
            (Field::Place, &item.place),
        ];
        let mut texts = vec![
            (Field::Headline, item.headline.as_str().into()),
            (Field::Body, Body::of(item).into_text()),
            (Field::Source, item.source.as_str().into()),
        ];
        texts.extend(
            optional
                .into_iter()
                .filter_map(|(field, text)| Some((field, text.as_deref()?.into()))),
        );
        texts.extend(item.authors.iter().map(|name| (Field::Author, name.into())));
        let mut keys = Key::of_topics("topic", &item.topics);
        keys.extend([
            Key::new("id", &item.id),
            Key::new("priority", &item.priority.to_string()),
        ]);
        keys.extend(
            item.subjects
                .iter()
                .map(|code| Key::new("subject", &code.to_lowercase())),
        );
        // `en` includes `en-GB`.
        keys.extend(Key::of_topics(
            "language",
            &item
                .language
                .as_ref()
                .map(|tag| tag.replace(['-', '_'], "/")),
        ));
        Self {
            texts,
            keys,
            published: item.published.map_or(0, |time| WallTime::from(time).0),
        }
    }
}

/// A document in words, to be matched without an index.
pub(crate) struct Terms {
    /// Each word stands on a line of its own.
    texts: Vec<(Field, String)>,
    pub(super) keys: Vec<Key>,
    pub(super) published: i64,
}

impl Terms {
    pub(crate) fn of(item: &Item) -> Self {
        let Document {
            texts,
            keys,
            published,
        } = Document::of(item);
        let texts = texts
            .iter()
            .map(|(field, text)| (*field, joined(Words::new(text).map(|(word, _)| word))));
        Self {
            texts: texts.collect(),
            keys,
            published,
        }
    }

    pub(super) fn has_phrase(&self, fields: &[Field], words: &[String]) -> bool {
        let phrase = joined(words.iter());
        self.texts
            .iter()
            .any(|(field, text)| fields.contains(field) && text.contains(&phrase))
    }
}

fn joined(words: impl Iterator<Item = impl AsRef<str>>) -> String {
    words.fold("\n".to_owned(), |text, word| text + word.as_ref() + "\n")
}
