//! An item's body as people read it: out of the document that carries it, and without its markup.

use std::borrow::Cow;

use serde_json::Value;

use super::{html, ninjs};
use crate::item::Item;

pub(crate) struct Body<'a> {
    pub(crate) content: Cow<'a, str>,
    pub(crate) is_markup: bool,
}

impl<'a> Body<'a> {
    pub(crate) fn of(item: &'a Item) -> Self {
        match item
            .content_type
            .to_ascii_lowercase()
            .starts_with(ninjs::CONTENT_TYPE)
        {
            true => item
                .body
                .parse()
                .ok()
                .and_then(|document| of_ninjs(&document))
                .unwrap_or(Self {
                    content: "".into(),
                    is_markup: false,
                }),
            false => Self {
                content: item.body.as_str().into(),
                is_markup: is_markup(&item.content_type),
            },
        }
    }

    pub(crate) fn into_text(self) -> Cow<'a, str> {
        match self.is_markup {
            true => html::to_text(&self.content).into(),
            false => self.content,
        }
    }
}

fn is_markup(content_type: &str) -> bool {
    let content_type = content_type.to_ascii_lowercase();
    content_type.contains("html") || content_type.contains("xml")
}

/// The longest of its bodies, in any version of ninjs.
fn of_ninjs(document: &Value) -> Option<Body<'static>> {
    let members = document
        .as_object()?
        .iter()
        .map(|(name, value)| (name.to_ascii_lowercase(), value));
    let mut bodies = Vec::new();
    for (name, value) in members {
        if let Some(kind) = name.strip_prefix("body_") {
            bodies.extend(value.as_str().map(|text| (text, is_markup(kind))));
        }
        for body in value
            .as_array()
            .filter(|_| name == "bodies")
            .into_iter()
            .flatten()
        {
            let kind = body["contentType"]
                .as_str()
                .or(body["contenttype"].as_str());
            bodies.extend(
                body["value"]
                    .as_str()
                    .map(|text| (text, kind.map_or_else(|| html::has_markup(text), is_markup))),
            );
        }
    }
    let (text, is_markup) = bodies.into_iter().max_by_key(|(text, _)| text.len())?;
    Some(Body {
        content: text.to_owned().into(),
        is_markup,
    })
}
