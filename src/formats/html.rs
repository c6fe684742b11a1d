//! Reduces HTML to plain text. It is no sanitiser: the result is text.

use html_escape::decode_html_entities;

/// Only known names count as tags, so that `Vec<T>` in a title survives.
const INLINE: &[&str] = &[
    "a", "abbr", "b", "cite", "code", "del", "em", "font", "i", "img", "ins", "mark", "q", "s",
    "small", "span", "strong", "sub", "sup", "time", "u",
];
const BREAKING: &[&str] = &[
    "article",
    "audio",
    "blockquote",
    "br",
    "div",
    "figcaption",
    "figure",
    "h1",
    "h2",
    "h3",
    "h4",
    "h5",
    "h6",
    "hr",
    "iframe",
    "li",
    "ol",
    "p",
    "pre",
    "script",
    "section",
    "style",
    "table",
    "td",
    "th",
    "tr",
    "ul",
    "video",
];

/// Whether HTML gives this element no content and no end tag.
pub(super) fn is_void(name: &str) -> bool {
    let void = [
        "area", "br", "col", "embed", "hr", "img", "input", "meta", "source", "track", "wbr",
    ];
    void.iter().any(|void| void.eq_ignore_ascii_case(name))
}

/// Drops tags, decodes entities and collapses white space.
pub(super) fn to_plain(html: &str) -> String {
    let mut pieces = html.split('<');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match tag(piece) {
            Some((gap, rest)) => text.extend([gap, rest]),
            None => text.extend(["<", piece]),
        }
    }
    one_line(&decode_html_entities(&text))
}

/// The text of what is known to be markup, with a line for each block. Unlike [`to_plain`], it
/// drops every tag and comment, and scripts and styles whole.
pub(super) fn to_text(mut html: &str) -> String {
    let mut text = String::with_capacity(html.len());
    while let Some((before, rest)) = html.split_once('<') {
        text += &decode_html_entities(before);
        if !rest.starts_with(|c: char| c.is_ascii_alphabetic() || "/!?".contains(c)) {
            (text, html) = (text + "<", rest);
            continue;
        }
        let name = rest
            .trim_start_matches('/')
            .split(|c: char| !c.is_ascii_alphanumeric())
            .next()
            .unwrap_or_default();
        let is = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
        html = if rest.starts_with("!--") {
            rest.split_once("-->").map_or("", |(_, after)| after)
        } else if is(&["script", "style"]) && !rest.starts_with('/') {
            let closes = |&at: &usize| {
                rest[at + 2..]
                    .get(..name.len())
                    .is_some_and(|end| end.eq_ignore_ascii_case(name))
            };
            rest.match_indices("</")
                .map(|(at, _)| at)
                .find(closes)
                .map_or("", |at| &rest[at..])
        } else {
            after_tag(rest)
        };
        if !is(INLINE) && !text.ends_with('\n') && !text.is_empty() {
            text.push('\n');
        }
    }
    text + &decode_html_entities(html)
}

/// A quoted value may hold a `>`.
fn after_tag(tag: &str) -> &str {
    let (mut quote, mut last) = (None, b' ');
    for (at, byte) in tag.bytes().enumerate() {
        match (quote, byte) {
            (None, b'>') => return &tag[at + 1..],
            (None, b'"' | b'\'') if last == b'=' => quote = Some(byte),
            (Some(open), _) if open == byte => quote = None,
            _ => {}
        }
        last = byte;
    }
    ""
}

/// Whether the text holds a tag or an entity, and so reads differently as HTML.
pub(super) fn has_markup(text: &str) -> bool {
    text.split('<').skip(1).any(|piece| tag(piece).is_some()) || decode_html_entities(text) != text
}

pub(super) fn one_line(text: &str) -> String {
    let words = text.split_ascii_whitespace();
    words.flat_map(|word| [" ", word]).skip(1).collect()
}

/// Given what follows a `<`, returns what stands in for the tag, and the text after it.
fn tag(piece: &str) -> Option<(&'static str, &str)> {
    let (inside, rest) = piece.split_once('>')?;
    let inside = inside.trim_matches('/').trim_end();
    let name = match inside.split_once(char::is_whitespace) {
        Some((name, attributes)) => attributes.contains('=').then_some(name)?,
        None => inside,
    };
    [(INLINE, ""), (BREAKING, " ")]
        .into_iter()
        .find(|(names, _)| names.iter().any(|known| known.eq_ignore_ascii_case(name)))
        .map(|(_, gap)| (gap, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_goes_and_text_stays() {
        assert_eq!(
            to_plain("<p class='x'>H<SUB>2</SUB>O<br />caf&eacute; &lt;b&gt;</p>"),
            "H2O café <b>"
        );
        for text in ["Vec<T>", "a<b and c>d", "AT&T < 5"] {
            assert_eq!(to_plain(text), text);
            assert!(!has_markup(text));
        }
    }
}
