//! What is wrong with a profile or a set of policies.

use std::fmt;

/// A profile that cannot be read or found, or policies that cannot hold together.
///
/// The message names the file and line where there is one, and is safe to print on a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct QosError(String);

impl QosError {
    pub(crate) fn new(message: impl AsRef<str>) -> Self {
        Self(printable(message.as_ref()))
    }
}

/// A line of a profile file.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub file: std::sync::Arc<str>,
    pub line: usize,
}

impl Place {
    pub fn error(&self, message: impl fmt::Display) -> QosError {
        QosError::new(format!("{}:{}: {message}", self.file, self.line))
    }

    pub fn warning(&self, message: impl fmt::Display) -> String {
        self.error(message).0
    }
}

/// Spells out the characters that would steer a terminal or reorder its text.
pub(super) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// A value from a file, in quotes and short enough for a message.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("\"{}…\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}
