//! The fields that describe a story. The document travels whole, so a flaw in one costs nothing.

use crate::formats::html;
use crate::formats::object::Object;
use crate::item::{Attachment, Item};

pub(super) const MEDIA_TOPICS: &str = "http://cv.iptc.org/newscodes/mediatopic/";
/// Roles in `altIds`, for what ninjs has no field for.
pub(super) const PARTITION_ROLE: &str = "revenge:partition";
pub(super) const EXTRA_ROLE: &str = "revenge:extra:";

pub(super) fn fill(item: &mut Item, object: &Object<'_>) {
    item.authors = Vec::from_iter(object.any_text(&["by", "byline"]));
    item.language = object.any_text(&["language"]);
    item.summary = text(object, "descriptions", "description_");
    item.slug = object.any_text(&["slugline"]);
    item.place = object.any_text(&["located"]);
    item.note = object.any_text(&["edNote"]);
    let subjects = ["subjects", "subject"].map(|name| members(object, name));
    item.subjects = subjects.iter().flatten().filter_map(code).collect();
    item.attachments = renditions(object).collect();
    for associated in members(object, "associations") {
        item.attachments
            .extend(renditions(&associated).next().map(|first| Attachment {
                caption: text(&associated, "descriptions", "description_").or(first.caption),
                ..first
            }));
    }
    for id in members(object, "altIds") {
        let (Some(role), Ok(Some(value))) = (id.any_text(&["role"]), id.text("value")) else {
            continue;
        };
        if role == PARTITION_ROLE {
            item.partitions.push(value);
        } else if let Some(name) = role.strip_prefix(EXTRA_ROLE) {
            item.extras.insert(name.to_owned(), value);
        }
    }
}

/// The objects in a list, or in an object by name, as ninjs 1 has some.
pub(super) fn members<'a>(object: &Object<'a>, name: &str) -> Vec<Object<'a>> {
    match object.get::<Object<'a>>(name) {
        Ok(Some(named)) => (named.names_from("").into_iter())
            .filter_map(|name| named.get(name).ok()?)
            .collect(),
        _ => object.list(name).ok().flatten().unwrap_or_default(),
    }
}

/// As plain text, the first of a list, or of the fields of ninjs 1 that have this prefix.
pub(super) fn text(object: &Object<'_>, list: &str, prefix: &str) -> Option<String> {
    let listed = members(object, list).into_iter().filter_map(|text| {
        let kind = text.any_text(&["contentType"]).unwrap_or_default();
        Some((kind, text.any_text(&["value"])?))
    });
    // `_text` comes before `_html`.
    let named = object.names_from(prefix).into_iter().rev();
    let named = named.filter_map(|name| Some((name.to_owned(), object.any_text(&[name])?)));
    let plain = |(kind, text): (String, String)| match kind.contains("html") {
        true => html::to_plain(&text),
        false => text,
    };
    listed.chain(named).next().map(plain)
}

pub(super) fn agency(object: &Object<'_>) -> Option<String> {
    let listed = |name| members(object, name).first()?.any_text(&["name"]);
    (object.any_text(&["source"]))
        .or_else(|| listed("infoSources"))
        .or_else(|| listed("infosource"))
        .or_else(|| object.any_text(&["copyrightHolder"]))
}

pub(super) fn code(subject: &Object<'_>) -> Option<String> {
    let in_scheme = || {
        let code = subject.any_text(&["code", "literal"])?;
        Some(match subject.any_text(&["scheme"]) {
            Some(scheme) if scheme.ends_with(['/', '#', ':']) => scheme + &code,
            Some(scheme) if scheme.contains('/') => format!("{scheme}/{code}"),
            Some(scheme) => format!("{scheme}:{code}"),
            None if subject.any_text(&["name"]).as_ref() == Some(&code) => return None,
            None => code,
        })
    };
    let code = subject.any_text(&["uri"]).or_else(in_scheme)?;
    let unsecured = code.replacen("https:", "http:", 1);
    let media_topic = unsecured.strip_prefix(MEDIA_TOPICS);
    Some(media_topic.map_or(code, |number| format!("medtop:{number}")))
}

/// The one named `link` is the story's own page.
fn renditions(object: &Object<'_>) -> impl Iterator<Item = Attachment> {
    let all = members(object, "renditions").into_iter();
    all.filter(|rendition| rendition.any_text(&["name"]).as_deref() != Some("link"))
        .filter_map(|rendition| {
            Some(Attachment {
                url: rendition.any_text(&["href"])?,
                content_type: rendition.any_text(&["contentType", "mimetype"]),
                bytes: rendition.number("sizeInBytes", u64::MAX).ok().flatten(),
                caption: rendition.any_text(&["title"]),
            })
        })
}
