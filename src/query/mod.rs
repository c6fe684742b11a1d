//! The query language, which serves the archive and live subscriptions alike. `docs/search.md` describes it.

pub(crate) mod document;
pub(crate) mod excerpt;
mod parser;
#[cfg(test)]
mod tests;
pub(crate) mod words;

use std::ops::Range;

use self::document::{Field, Key, Terms};
pub(crate) use self::parser::{QueryError, parse_period};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Query {
    /// These words in a row, in one of these fields.
    Phrase(&'static [Field], Vec<String>),
    Key(Key),
    /// In milliseconds since 1970.
    Published(Range<i64>),
    Not(Box<Query>),
    /// With no parts, it matches everything.
    All(Vec<Query>),
    Any(Vec<Query>),
}

impl Query {
    pub(crate) fn matches(&self, terms: &Terms) -> bool {
        match self {
            Self::Phrase(fields, words) => terms.has_phrase(fields, words),
            Self::Key(key) => terms.keys.contains(key),
            Self::Published(period) => period.contains(&terms.published),
            Self::Not(query) => !query.matches(terms),
            Self::All(parts) => parts.iter().all(|part| part.matches(terms)),
            Self::Any(parts) => parts.iter().any(|part| part.matches(terms)),
        }
    }

    /// The phrases that it looks for in this field, and does not exclude.
    fn phrases(&self, field: Field) -> Vec<&[String]> {
        match self {
            Self::Phrase(fields, words) if fields.contains(&field) => vec![words],
            Self::All(parts) | Self::Any(parts) => {
                parts.iter().flat_map(|part| part.phrases(field)).collect()
            }
            _ => Vec::new(),
        }
    }
}
