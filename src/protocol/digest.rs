//! Tells content apart, by its meaning.
//!
//! It leaves out what changes when the same news is sent again: its times of publishing and
//! updating, its revision, and what the source says of itself.

use std::borrow::Cow;

use serde_json::Value;

use super::codec;
use super::fields::{self, Field};
use super::publish_options::{LIFT_EMBARGO, OCCURRENCE};
use super::record::{Record, short_hash};

impl Record {
    pub(crate) fn digest(&self) -> u64 {
        let mut topics: Vec<_> = self.topics.iter().collect();
        topics.sort_unstable();
        topics.dedup();
        let mut bytes = self.encode_content(&self.canonical_body(), &topics);
        let mut content: Vec<_> = self
            .fields
            .iter()
            .filter(|field| is_content(field))
            .collect();
        if !content.is_empty() {
            content.sort_by_key(|field| {
                let is_unordered = fields::UNORDERED.contains(&field.name.as_str());
                (&field.name, is_unordered.then_some(&field.text))
            });
            bytes.extend(codec::encode(&content, 256));
        }
        short_hash(blake3::hash(&bytes))
    }

    /// The digest that a store of version 1 holds for this item.
    pub(crate) fn digest_of_version_1(&self) -> u64 {
        let topics: Vec<_> = self.topics.iter().collect();
        short_hash(blake3::hash(&self.encode_content(&self.body, &topics)))
    }

    fn encode_content(&self, body: &str, topics: &[&String]) -> Vec<u8> {
        let content = (
            (self.status, &self.headline, body, &self.content_type),
            (topics, &self.link, self.expires, self.embargoed),
        );
        codec::encode(&content, body.len() + self.headline.len() + 128)
    }

    /// In JSON, the order of keys, escapes and white space are not content.
    fn canonical_body(&self) -> Cow<'_, str> {
        let document = Some(&self.body).filter(|_| self.content_type.ends_with("json"));
        let Some(Ok(mut document)) = document.map(|text| text.parse::<Value>()) else {
            return Cow::Borrowed(&self.body);
        };
        document.sort_all_objects();
        // Nor is the order of the subjects of ninjs, which are its topics.
        for (name, value) in document.as_object_mut().into_iter().flatten() {
            if let ("subject" | "subjects", Value::Array(subjects)) = (name.as_str(), value) {
                subjects.sort_by_cached_key(Value::to_string);
            }
        }
        Cow::Owned(document.to_string())
    }
}

fn is_content(Field { name, .. }: &Field) -> bool {
    match name.as_str() {
        fields::UPDATED | fields::REVISION => false,
        LIFT_EMBARGO | OCCURRENCE => true,
        name => fields::is_item_field(name),
    }
}
