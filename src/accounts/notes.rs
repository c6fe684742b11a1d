//! Takes out what is meant for editors.

use serde_json::Value;

use crate::item::Item;

/// `None` if it has none.
pub(crate) fn without_notes(item: &Item) -> Option<Item> {
    let body = body_without_notes(&item.content_type, &item.body);
    (item.note.is_some() || body.is_some()).then(|| {
        let mut public = item.clone();
        public.note = None;
        public.body = body.unwrap_or(public.body);
        public
    })
}

/// An item that came as ninjs carries its whole document. `None` if that has no notes.
pub(crate) fn body_without_notes(content_type: &str, body: &str) -> Option<String> {
    if !content_type.to_ascii_lowercase().contains("ninjs+json") {
        return None;
    }
    match body.parse::<Value>() {
        Ok(mut document) => remove_notes(&mut document).then(|| document.to_string()),
        // It is nested too deeply to be looked through, or is no JSON.
        Err(_) => body.to_lowercase().contains("ednote").then(String::new),
    }
}

/// Associated items have notes of their own.
fn remove_notes(value: &mut Value) -> bool {
    let remove_all = |values: &mut dyn Iterator<Item = &mut Value>| {
        values.map(remove_notes).filter(|&had| had).count() > 0
    };
    match value {
        Value::Object(members) => {
            let count = members.len();
            members.retain(|name, _| !name.eq_ignore_ascii_case("ednote"));
            remove_all(&mut members.values_mut()) || members.len() < count
        }
        Value::Array(elements) => remove_all(&mut elements.iter_mut()),
        _ => false,
    }
}
