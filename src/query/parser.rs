//! Reads a query.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use chrono::NaiveDate;

use super::Query;
use super::document::{Field, Key};
use super::words::Words;
use crate::item::Priority;
use crate::item::time::parse_time;
use crate::protocol::time::WallTime;

const MAX_CHARACTERS: usize = 1024;
const MAX_TERMS: usize = 64;
const MAX_DEPTH: usize = 16;
const DAY_MS: i64 = 86_400_000;
const QUOTES: [char; 4] = ['"', '“', '”', '„'];
const OTHER_FIELDS: [&str; 8] = [
    "topic", "subject", "language", "id", "priority", "date", "from", "until",
];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) struct QueryError {
    /// In characters, from 1.
    pub(crate) position: usize,
    near: String,
    cause: String,
}

impl fmt::Display for QueryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            position,
            near,
            cause,
        } = self;
        match near.is_empty() {
            true => write!(
                f,
                "the query is wrong at its end, character {position}: {cause}"
            ),
            false => write!(
                f,
                "the query is wrong at character {position}, {near:?}: {cause}"
            ),
        }
    }
}

type Parsed<T> = Result<T, QueryError>;

impl FromStr for Query {
    type Err = QueryError;

    fn from_str(text: &str) -> Parsed<Self> {
        let mut parser = Parser {
            text,
            rest: text.trim_start(),
            terms: 0,
        };
        if let Some((at, _)) = text.char_indices().nth(MAX_CHARACTERS) {
            return Err(parser.error(
                &text[at..],
                format!("it is over the limit of {MAX_CHARACTERS} characters"),
            ));
        }
        if parser.rest.is_empty() {
            return Ok(Self::All(Vec::new()));
        }
        let query = parser.alternatives(None, 0)?;
        match parser.rest.is_empty() {
            true => Ok(query),
            false => Err(parser.error(parser.rest, "this ) closes nothing")),
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    /// It never begins with white space.
    rest: &'a str,
    terms: usize,
}

impl<'a> Parser<'a> {
    /// `from` is the text from the fault on.
    fn error(&self, from: &str, cause: impl ToString) -> QueryError {
        QueryError {
            position: self.text[..self.text.len() - from.len()].chars().count() + 1,
            near: from.chars().take(20).collect(),
            cause: cause.to_string(),
        }
    }

    fn skip(&mut self, bytes: usize) {
        self.rest = self.rest[bytes..].trim_start();
    }

    fn word(&self) -> &'a str {
        let ends = |c: char| c.is_whitespace() || "()".contains(c) || QUOTES.contains(&c);
        self.rest.split(ends).next().unwrap_or_default()
    }

    fn takes(&mut self, operator: &str) -> bool {
        let is_next = self.word() == operator;
        if is_next {
            self.skip(operator.len());
        }
        is_next
    }

    fn alternatives(&mut self, field: Option<&'a str>, depth: usize) -> Parsed<Query> {
        let mut parts = vec![self.conditions(field, depth)?];
        while self.takes("OR") {
            parts.push(self.conditions(field, depth)?);
        }
        Ok(if parts.len() == 1 {
            parts.remove(0)
        } else {
            Query::Any(parts)
        })
    }

    fn conditions(&mut self, field: Option<&'a str>, depth: usize) -> Parsed<Query> {
        let (start, mut parts) = (self.rest, Vec::from_iter(self.condition(field, depth)?));
        while !(self.rest.is_empty() || self.rest.starts_with(')') || self.word() == "OR") {
            self.takes("AND");
            parts.extend(self.condition(field, depth)?);
        }
        match parts.len() {
            0 => Err(self.error(start, "there is no letter or digit to look for")),
            1 => Ok(parts.remove(0)),
            _ => Ok(Query::All(parts)),
        }
    }

    /// `None` for punctuation alone, as in a headline that was pasted in.
    fn condition(&mut self, field: Option<&'a str>, depth: usize) -> Parsed<Option<Query>> {
        let (start, word) = (self.rest, self.word());
        if depth > MAX_DEPTH {
            return Err(self.error(start, format!("it is nested more than {MAX_DEPTH} deep")));
        }
        if start.is_empty() || start.starts_with(')') || ["AND", "OR"].contains(&word) {
            return Err(self.error(start, "a word is missing here"));
        }
        let is_minus = start.strip_prefix('-').is_some_and(|next| {
            next.starts_with(|c: char| c.is_alphabetic() || c == '(' || QUOTES.contains(&c))
        });
        if word == "NOT" || is_minus {
            self.skip(if is_minus { 1 } else { word.len() });
            return Ok(self
                .condition(field, depth + 1)?
                .map(|query| Query::Not(query.into())));
        }
        if let Some((name, _)) = word.split_once(':').filter(|_| field.is_none())
            && !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphabetic())
        {
            let mut names = Field::ALL
                .iter()
                .map(|field| field.name())
                .chain(OTHER_FIELDS);
            let all = Vec::from_iter(names.clone()).join(", ");
            match names.find(|known| known.eq_ignore_ascii_case(name)) {
                Some(known) => {
                    self.skip(name.len() + 1);
                    return self.operand(Some(known), depth);
                }
                // A colon that ends a word is only punctuation.
                None if start[name.len() + 1..].starts_with(char::is_whitespace) => {}
                None => return Err(self.error(start, format!("there is no field {name}; there are {all}. Put other text with a colon in quotes"))),
            }
        }
        self.operand(field, depth)
    }

    fn operand(&mut self, field: Option<&'a str>, depth: usize) -> Parsed<Option<Query>> {
        let start = self.rest;
        if start.starts_with('(') {
            self.skip(1);
            let query = self.alternatives(field, depth + 1)?;
            if !self.rest.starts_with(')') {
                return Err(self.error(start, "this ( is never closed"));
            }
            self.skip(1);
            return Ok(Some(query));
        }
        let value = match start
            .strip_prefix(QUOTES)
            .map(|inside| inside.split_once(QUOTES))
        {
            Some(None) => return Err(self.error(start, "this quote is never closed")),
            Some(Some((value, rest))) => {
                self.rest = rest.trim_start();
                value
            }
            None if self.word().is_empty() => {
                return Err(self.error(start, "a word is missing here"));
            }
            None if self.word().ends_with('*') => {
                return Err(self.error(
                    start,
                    "there are no wildcards; write whole words, joined by OR",
                ));
            }
            None => {
                let word = self.word();
                self.skip(word.len());
                word
            }
        };
        let query = term(field, value).map_err(|cause| self.error(start, cause))?;
        self.terms += match &query {
            Some(Query::Phrase(_, words)) => words.len(),
            _ => 1,
        };
        match self.terms <= MAX_TERMS {
            true => Ok(query),
            false => Err(self.error(start, format!("it is over the limit of {MAX_TERMS} words"))),
        }
    }
}

fn term(field: Option<&str>, value: &str) -> Result<Option<Query>, String> {
    let path = |kind, value: String| Key::of_topics(kind, [&value]).pop().map(Query::Key);
    Ok(match field {
        Some("topic" | "language")
            if value.contains('*') || value.trim_matches([' ', '/']).is_empty() =>
        {
            return Err("name one; it includes those below it".to_owned());
        }
        Some(kind @ "topic") => path(kind, value.to_owned()),
        Some(kind @ "language") => path(kind, value.replace(['-', '_'], "/")),
        Some(kind @ "id") => Some(Query::Key(Key::new(kind, value))),
        Some(kind @ "subject") => Some(Query::Key(Key::new(kind, &value.to_lowercase()))),
        Some(kind @ "priority") => {
            // The desk's names for them count too.
            let value = match value.to_lowercase().as_str() {
                "flash" => "gold",
                "urgent" => "silver",
                "routine" => "basic",
                _ => value,
            };
            let priority = value
                .parse::<Priority>()
                .map_err(|error| error.to_string())?;
            Some(Query::Key(Key::new(kind, &priority.to_string())))
        }
        Some("from") => Some(parse_period(value, "")?),
        Some("until") => Some(parse_period("", value)?),
        Some("date") => {
            let (from, until) = value.split_once("..").unwrap_or((value, value));
            Some(parse_period(from, until)?)
        }
        _ => {
            let named = Field::ALL
                .chunks(1)
                .find(|one| Some(one[0].name()) == field);
            let words = Vec::from_iter(Words::new(value).map(|(word, _)| word));
            (!words.is_empty()).then(|| Query::Phrase(named.unwrap_or(Field::USUAL), words))
        }
    })
}

/// Both ends are included, and an empty one is open. A day is one of UTC.
pub(crate) fn parse_period(from: &str, until: &str) -> Result<Query, String> {
    let span = |text: &str| -> Result<Range<i64>, String> {
        if text.trim().is_empty() {
            return Ok(i64::MIN..i64::MAX);
        }
        if let Ok(day) = NaiveDate::parse_from_str(text.trim(), "%Y-%m-%d") {
            let start = day
                .and_time(chrono::NaiveTime::MIN)
                .and_utc()
                .timestamp_millis();
            return Ok(start..start + DAY_MS);
        }
        let time = parse_time(text).map_err(|_| {
            format!("{text:?} is no date; write it like 2026-01-31 or 2026-01-31T09:00:00Z")
        })?;
        let WallTime(start) = time.into();
        Ok(start..start + 1)
    };
    Ok(Query::Published(span(from)?.start..span(until)?.end))
}
