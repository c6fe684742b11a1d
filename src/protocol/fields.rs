//! The open list of named values through which records, and other vendors' samples, grow.

use serde::{Deserialize, Serialize};

use super::time::WallTime;
use crate::item::time::{format_time, parse_time};
use crate::item::{Attachment, InvalidItem, Item};

/// Goes before a name of the publisher's own, so that none can pass for one of ours.
pub(crate) const EXTRAS: &str = "extras.";
pub(crate) const UPDATED: &str = "updated";
pub(crate) const REVISION: &str = "revision";
pub(crate) const NOTE: &str = "note";
/// The order of these is not content.
pub(crate) const UNORDERED: [&str; 2] = ["subjects", "partitions"];
const NAMES: [&str; 11] = [
    UPDATED,
    REVISION,
    "authors",
    "language",
    "summary",
    "slug",
    "place",
    NOTE,
    "subjects",
    "attachments",
    "partitions",
];

/// A list is one field for each element.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) text: String,
}

impl Field {
    pub(crate) fn new(name: &str, text: impl ToString) -> Self {
        Self {
            name: name.to_owned(),
            text: text.to_string(),
        }
    }
}

pub(crate) fn is_item_field(name: &str) -> bool {
    NAMES.contains(&name) || name.starts_with(EXTRAS)
}

/// Moves out of the item all that has no place of its own in a record.
pub(crate) fn take_fields(item: &mut Item) -> Vec<Field> {
    let mut fields = Vec::new();
    let mut add = |name: &str, text: String| {
        fields.push(Field {
            name: name.to_owned(),
            text,
        })
    };
    let updated = item
        .updated
        .take()
        .map(|time| format_time(WallTime::from(time).into()));
    for (name, text) in [
        (UPDATED, updated),
        (REVISION, item.revision.take()),
        ("language", item.language.take()),
        ("summary", item.summary.take()),
        ("slug", item.slug.take()),
        ("place", item.place.take()),
        (NOTE, item.note.take()),
    ] {
        text.into_iter().for_each(|text| add(name, text));
    }
    for (name, list) in [
        ("authors", &mut item.authors),
        ("subjects", &mut item.subjects),
        ("partitions", &mut item.partitions),
    ] {
        list.drain(..).for_each(|text| add(name, text));
    }
    for attachment in item.attachments.drain(..) {
        add(
            "attachments",
            serde_json::to_string(&attachment).expect("it has a JSON form"),
        );
    }
    for (name, text) in std::mem::take(&mut item.extras) {
        add(&format!("{EXTRAS}{name}"), text);
    }
    fields
}

/// A name that no item has is passed over.
pub(crate) fn set_field(item: &mut Item, Field { name, text }: Field) -> Result<(), InvalidItem> {
    let invalid = |cause: &dyn std::fmt::Display| InvalidItem(format!("its {name}: {cause}"));
    match name.as_str() {
        UPDATED => item.updated = Some(parse_time(&text).map_err(|e| invalid(&e))?),
        REVISION => item.revision = Some(text),
        "language" => item.language = Some(text),
        "summary" => item.summary = Some(text),
        "slug" => item.slug = Some(text),
        "place" => item.place = Some(text),
        NOTE => item.note = Some(text),
        "authors" => item.authors.push(text),
        "subjects" => item.subjects.push(text),
        "partitions" => item.partitions.push(text),
        "attachments" if text.starts_with('{') => {
            item.attachments
                .push(serde_json::from_str(&text).map_err(|e| invalid(&e))?);
        }
        "attachments" => item.attachments.push(Attachment::new(text)),
        _ => item
            .extras
            .extend(name.strip_prefix(EXTRAS).map(|own| (own.to_owned(), text))),
    }
    Ok(())
}
