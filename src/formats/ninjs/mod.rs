//! IPTC ninjs: versions 1.x to 3.x in, 3.1 out.

mod details;
mod write;

pub(crate) use self::write::write_item;
use super::object::Object;
use super::{feed, html, ids};
use crate::item::limits::{MAX_ITEM_BYTES, MAX_REVISION_BYTES};
use crate::item::{InvalidItem, Item, Priority, Status};

pub(crate) const CONTENT_TYPE: &str = "application/ninjs+json";

/// Every version requires `uri`, but Superdesk writes `guid`. A JSON line may have a `guid` of its
/// user's own, so its other fields decide.
pub(super) fn is_ninjs(object: &Object<'_>) -> bool {
    let has = |names: &[&str]| names.iter().any(|name| object.raw(name).is_some());
    let is_line = || {
        has(&["id", "status", "body", "topics", "topic", "trust", "link"])
            || matches!(object.keyword::<Priority>("priority"), Ok(Some(_)))
    };
    has(&["uri"])
        || (has(&["guid"]) && (has(&["pubStatus", "versionCreated", "headlines"]) || !is_line()))
}

/// `document` is the text of `object`, and travels whole.
pub(super) fn to_item(object: &Object<'_>, document: &str) -> Result<Item, InvalidItem> {
    let body = compact(document);
    if body.len() > MAX_ITEM_BYTES {
        return Err(InvalidItem(format!(
            "its size in bytes is {}, over the limit of {MAX_ITEM_BYTES}",
            body.len()
        )));
    }
    let embargoed = object.time("embargoedUntil")?.or(object.time("embargoed")?);
    let status = status(object, embargoed.is_some())?;
    let (headline, updated) = (headline(object)?, object.time("versionCreated")?);
    if status == Status::Usable && headline.is_empty() && !has_content(object) {
        return Err(InvalidItem("it has no headline and no text".to_owned()));
    }
    let revision = object.filled("version").ok().flatten();
    let mut item = Item {
        id: id(object)?,
        updated,
        revision: revision.filter(|text| text.len() <= MAX_REVISION_BYTES),
        status,
        body,
        content_type: CONTENT_TYPE.to_owned(),
        topics: topics(object)?,
        priority: match object.number("urgency", 9_u8)? {
            Some(1 | 2) => Priority::Gold,
            Some(3 | 4) => Priority::Silver,
            Some(_) => Priority::Basic,
            None => status.usual_priority(),
        },
        published: updated.or(object.time("firstCreated")?),
        expires: object.time("expires")?,
        embargoed,
        ..Item::new(headline)
    };
    details::fill(&mut item, object);
    item.drop_details_if_invalid();
    Ok(item)
}

fn id(object: &Object<'_>) -> Result<String, InvalidItem> {
    if let Some(uri) = object.filled("uri")? {
        return Ok(uri.trim().to_owned());
    }
    let guid = object.filled("guid")?;
    let guid = guid.ok_or_else(|| InvalidItem(r#"its "uri" or "guid" is empty"#.to_owned()))?;
    let guid = guid.trim();
    // A kill may not name its agency, so a guid that is unique anyway gets no scope.
    Ok(match details::agency(object).filter(|_| !is_uuid(guid)) {
        Some(agency) => ids::in_scope(&ids::scope("agency", &[&agency]), guid),
        None => guid.to_owned(),
    })
}

fn is_uuid(guid: &str) -> bool {
    guid.split('-').map(str::len).eq([8, 4, 4, 4, 12])
}

/// Whether it is a kill or hold with a local guid and no agency. Its story may have named one, and
/// then has another id.
pub(crate) fn may_miss_its_story(item: &Item) -> bool {
    item.status != Status::Usable
        && item.content_type == CONTENT_TYPE
        && !(ids::is_global(&item.id) || is_uuid(&item.id))
        && Object::parse(&item.body).is_ok_and(|object| matches!(object.filled("uri"), Ok(None)))
}

fn status(object: &Object<'_>, names_embargo: bool) -> Result<Status, InvalidItem> {
    let text = object.filled("pubStatus")?.unwrap_or_default();
    match text.trim().eq_ignore_ascii_case("embargoed") {
        false => Ok(object.keyword("pubStatus")?.unwrap_or_default()),
        true if names_embargo => Ok(Status::Usable),
        true => Err(InvalidItem(
            r#"it is embargoed, and does not say until when; add "embargoedUntil""#.to_owned(),
        )),
    }
}

/// Whether it has a text, a picture or a part of a package.
fn has_content(object: &Object<'_>) -> bool {
    let has_parts = |name| !details::members(object, name).is_empty();
    details::text(object, "bodies", "body_").is_some()
        || details::text(object, "descriptions", "description_").is_some()
        || has_parts("renditions")
        || has_parts("associations")
}

fn headline(object: &Object<'_>) -> Result<String, InvalidItem> {
    let listed: Vec<Object<'_>> = object.list("headlines")?.unwrap_or_default();
    let is_main = |headline: &&Object<'_>| matches!(headline.text("role"), Ok(Some(role)) if role.eq_ignore_ascii_case("main"));
    if let Some(chosen) = listed.iter().find(is_main).or(listed.first())
        && let Some(value) = chosen.filled("value")?
    {
        let is_html = chosen
            .text("contentType")?
            .is_some_and(|kind| kind.contains("html"));
        return Ok(if is_html {
            html::to_plain(&value)
        } else {
            value
        });
    }
    let with_role = object.names_from("headline_");
    for name in ["headline", "headline_main"]
        .into_iter()
        .chain(with_role)
        .chain(["title", "slugline"])
    {
        if let Some(value) = object.filled(name)? {
            return Ok(value);
        }
    }
    Ok(String::new())
}

fn topics(object: &Object<'_>) -> Result<Vec<String>, InvalidItem> {
    let subjects: Option<Vec<Object<'_>>> = object.list("subjects")?.or(object.list("subject")?);
    let names: Result<Vec<_>, _> = subjects.iter().flatten().map(topic).collect();
    Ok(feed::to_topics(names?.into_iter().flatten()))
}

fn topic(subject: &Object<'_>) -> Result<Option<String>, InvalidItem> {
    let names = ["name", "literal", "code", "uri"].into_iter();
    let mut given = names.filter_map(|name| subject.filled(name).transpose());
    given.next().transpose()
}

/// Valid JSON without the white space between its tokens, so that layout is not content.
fn compact(json: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let mut text = json.to_owned();
    text.retain(|character| {
        in_string ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        in_string || !character.is_ascii_whitespace()
    });
    text.shrink_to_fit();
    text
}
