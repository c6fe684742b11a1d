//! Writes an item as ninjs.

use std::io::{self, Write};
use std::time::SystemTime;

use serde_json::{Map, Value, json};

use super::details::{self, EXTRA_ROLE, MEDIA_TOPICS, PARTITION_ROLE};
use super::{CONTENT_TYPE, compact, is_ninjs, to_item, topic};
use crate::formats::feed::to_topics;
use crate::formats::json::{write_escaping_controls, write_line};
use crate::formats::object::Object;
use crate::formats::uri::{is_uri, to_href, to_uri};
use crate::item::time::format_time;
use crate::item::{Item, Priority, Status};
use crate::protocol::time::WallTime;

/// Writes one line: the document that the item carries, brought up to date, or else ninjs 3.1.
pub(crate) fn write_item(out: &mut impl Write, item: &Item) -> io::Result<()> {
    // Any source can claim the content type, so the body is checked.
    if item.content_type == CONTENT_TYPE
        && item.status == Status::Usable
        && let Ok(carried) = Object::parse(&item.body)
        && is_ninjs(&carried)
        && let Ok(said) = to_item(&carried, &item.body)
    {
        let outdated = outdated(item, &said);
        if outdated.is_empty() {
            write_escaping_controls(out, &compact(&item.body))?;
            return out.write_all(b"\n");
        }
        if let Ok(mut document) = serde_json::from_str(&item.body) {
            let mut current = render(item);
            current["subjects"] = subjects(item, &subjects_of(&document)).into();
            update(&mut document, &current, &outdated);
            return write_line(out, &document);
        }
    }
    write_line(out, &render(item))
}

fn render(item: &Item) -> Value {
    let own_id = (!is_uri(&item.id)).then(|| ("revenge".to_owned(), &item.id));
    let partitions = item
        .partitions
        .iter()
        .map(|name| (PARTITION_ROLE.to_owned(), name));
    let extras = item
        .extras
        .iter()
        .map(|(name, text)| (format!("{EXTRA_ROLE}{name}"), text));
    let alt_ids = own_id.into_iter().chain(partitions).chain(extras);
    let link = item.link.as_deref().and_then(to_href);
    let link = link.map(|href| json!({"name": "link", "href": href}));
    let attached = (1..).zip(&item.attachments).filter_map(|(number, file)| {
        Some(without_blanks(json!({
            "name": format!("attachment{number}"),
            "href": to_href(&file.url)?,
            "contentType": file.content_type,
            "sizeInBytes": file.bytes,
            "title": file.caption,
        })))
    });
    let has_body = !item.body.is_empty() && item.status == Status::Usable;
    let wires_version = || (item.version != 0).then(|| item.version.to_string());
    without_blanks(json!({
        "uri": to_uri(&item.id),
        "standard": {"name": "ninjs", "version": "3.1"},
        "type": "text",
        "version": item.revision.clone().or_else(wires_version),
        "pubStatus": item.status,
        "urgency": match item.priority {
            Priority::Gold => 2,
            Priority::Silver => 4,
            Priority::Basic => 5,
        },
        "headlines": [{"role": "main", "value": item.headline}],
        "descriptions": item.summary.as_ref().map(|text| json!([{"role": "summary", "value": text}])),
        "bodies": has_body.then(|| json!([{"contentType": item.content_type, "value": item.body}])),
        "by": (!item.authors.is_empty()).then(|| item.authors.join(", ")),
        "language": item.language,
        "slugline": item.slug,
        "located": item.place,
        "edNote": item.note,
        "subjects": subjects(item, &[]),
        "infoSources": (!item.source.is_empty()).then(|| json!([{"name": item.source}])),
        "renditions": link.into_iter().chain(attached).collect::<Value>(),
        "altIds": alt_ids.map(|(role, value)| json!({"role": role, "value": value})).collect::<Value>(),
        "firstCreated": item.updated.and(item.published).map(format_time),
        "versionCreated": item.updated.or(item.published).map(format_time),
        "expires": item.expires.map(format_time),
        "embargoedUntil": item.embargoed.map(format_time),
    }))
}

fn without_blanks(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !is_blank(value));
    }
    object
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

fn subjects_of(document: &Map<String, Value>) -> Vec<&Value> {
    let lists = document
        .iter()
        .filter(|(name, _)| is_spelling(name, "subjects"));
    lists
        .filter_map(|(_, list)| list.as_array())
        .flatten()
        .collect()
}

/// Those of `given` that still hold, whole, and one for each other topic and code.
fn subjects(item: &Item, given: &[&Value]) -> Vec<Value> {
    let (mut topics, mut codes) = (item.topics.clone(), item.subjects.clone());
    let mut subjects = Vec::new();
    for &subject in given {
        let text = subject.to_string();
        let Ok(object) = Object::parse(&text) else {
            continue;
        };
        let name = to_topics(topic(&object).ok().flatten()).pop();
        if let Some(name) = name.filter(|name| item.topics.contains(name)) {
            let code = details::code(&object);
            topics.retain(|topic| *topic != name);
            codes.retain(|other| Some(other) != code.as_ref());
            subjects.push(subject.clone());
        }
    }
    subjects.extend(topics.iter().map(|name| json!({"name": name})));
    subjects.extend(codes.iter().map(|code| {
        let uri =
            (code.strip_prefix("medtop:")).map_or(code.clone(), |n| format!("{MEDIA_TOPICS}{n}"));
        match is_uri(&uri) {
            true => json!({"uri": uri}),
            false => json!({"literal": code}),
        }
    }));
    subjects
}

/// The fields, as ninjs 3 names them, in which the document no longer says what the item does.
fn outdated(item: &Item, said: &Item) -> Vec<&'static str> {
    let differ = |time: Option<SystemTime>, other: Option<SystemTime>| {
        time.map(WallTime::from) != other.map(WallTime::from)
    };
    let new_embargo = differ(item.embargoed, said.embargoed);
    let mut fields = vec![
        ("uri", !item.id.is_empty() && item.id != said.id),
        ("pubStatus", item.status != said.status || new_embargo),
        ("urgency", item.priority != said.priority),
        ("headlines", item.headline != said.headline),
        ("subjects", item.topics != said.topics),
        ("expires", differ(item.expires, said.expires)),
        ("embargoedUntil", new_embargo),
        ("renditions", item.link.is_some()),
        (
            "version",
            item.revision.is_some() && item.revision != said.revision,
        ),
        (
            "versionCreated",
            item.updated.is_some() && differ(item.updated, said.updated),
        ),
    ];
    // An item may carry a document and none of these, as one from a store of version 1 does.
    let texts = [
        &item.revision,
        &item.language,
        &item.summary,
        &item.slug,
        &item.place,
        &item.note,
    ];
    let lists = [&item.authors, &item.subjects, &item.partitions];
    if texts.iter().any(|text| text.is_some())
        || lists.iter().any(|list| !list.is_empty())
        || item.updated.is_some()
        || !(item.attachments.is_empty() && item.extras.is_empty())
    {
        fields.extend([
            ("by", item.authors != said.authors),
            ("language", item.language != said.language),
            ("descriptions", item.summary != said.summary),
            ("slugline", item.slug != said.slug),
            ("located", item.place != said.place),
            ("edNote", item.note != said.note),
            ("subjects", item.subjects != said.subjects),
            ("renditions", item.attachments != said.attachments),
            (
                "altIds",
                item.partitions != said.partitions || item.extras != said.extras,
            ),
        ]);
    }
    let differing = fields.into_iter().filter(|&(_, differs)| differs);
    differing.map(|(name, _)| name).collect()
}

/// Whether a key is this field of ninjs 3, in any version.
fn is_spelling(key: &str, field: &str) -> bool {
    let key = key.to_ascii_lowercase();
    key.eq_ignore_ascii_case(field)
        || match field {
            "headlines" => key == "headline" || key.starts_with("headline_"),
            "descriptions" => key.starts_with("description_"),
            "subjects" => key == "subject",
            "by" => key == "byline",
            "embargoedUntil" => key == "embargoed",
            _ => false,
        }
}

/// Takes the outdated fields from `current`, and spells them as the document's own version does.
fn update(document: &mut Map<String, Value>, current: &Value, outdated: &[&str]) {
    let has = |names: &[&str]| names.iter().any(|&name| document.contains_key(name));
    let is_3 = has(&[
        "pubStatus",
        "versionCreated",
        "firstCreated",
        "embargoedUntil",
        "altIds",
    ]);
    let is_1 = !is_3 && !has(&["headlines", "bodies", "descriptions", "subjects", "by"]);
    for &field in outdated {
        document.retain(|key, _| !is_spelling(key, field));
        let value = &current[field];
        if is_blank(value) {
            continue;
        }
        let members = || value.as_array().into_iter().flatten();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (key, value) = match field {
            _ if is_3 => (field, value.clone()),
            "embargoedUntil" => ("embargoed", value.clone()),
            "headlines" if is_1 => ("headline", value[0]["value"].clone()),
            "descriptions" if is_1 => ("description_text", value[0]["value"].clone()),
            "subjects" if is_1 => ("subject", value.clone()),
            "by" if is_1 => ("byline", value.clone()),
            "renditions" if is_1 => (
                field,
                members().map(|m| (text(&m["name"]), m.clone())).collect(),
            ),
            _ => (field, value.clone()),
        };
        let key = if is_3 {
            key.to_owned()
        } else {
            key.to_ascii_lowercase()
        };
        document.insert(key, value);
    }
}
