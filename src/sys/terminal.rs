//! Makes other people's text safe to print.

use std::borrow::Cow;

/// The text on one line: tabs and line breaks become spaces, and other controls are spelled out.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_control) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\t' | '\n' | '\r' => safe.push(' '),
            _ if is_control(character) => safe.extend(character.escape_unicode()),
            _ => safe.push(character),
        }
    }
    Cow::Owned(safe)
}

/// C0, DEL, C1, the line and paragraph separators, and bidi embeddings, overrides and isolates.
/// Joiners and direction marks pass: Persian, Hebrew and emoji need them.
pub(crate) fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `1 item`, `2 items`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Prints a line for the user, beside whatever else is on the terminal.
pub(crate) type Tell = fn(std::fmt::Arguments<'_>);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_spelled_out() {
        assert_eq!(
            printable("a\x1b[2J\u{9b}\x7f\u{202e}\u{2067}\nb"),
            r"a\u{1b}[2J\u{9b}\u{7f}\u{202e}\u{2067} b"
        );
    }

    #[test]
    fn ordinary_text_is_borrowed() {
        assert!(matches!(printable("می\u{200c}رود é 新"), Cow::Borrowed(_)));
    }
}
