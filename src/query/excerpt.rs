//! Shows where a text matches.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Query;
use super::document::{Document, Field};
use super::words::Words;

const EXCERPT_BYTES: usize = 280;
const LEAD_BYTES: usize = 80;
const HEADLINE_BYTES: usize = 600;

/// A piece of plain text. Pieces, unlike markup, leave nothing to escape.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Piece {
    pub(crate) text: String,
    #[serde(rename = "match")]
    pub(crate) is_match: bool,
}

impl Query {
    pub(crate) fn marked_headline(&self, headline: &str) -> Vec<Piece> {
        pieces(
            headline,
            0..headline.floor_char_boundary(HEADLINE_BYTES),
            &self.places(Field::Headline, headline),
        )
    }

    /// Around the first match in the body or the summary, or else from the start of one.
    pub(crate) fn excerpt(&self, document: &Document<'_>) -> Vec<Piece> {
        let texts = document.texts.iter().filter(|(field, text)| {
            matches!(field, Field::Body | Field::Summary) && !text.is_empty()
        });
        let candidates = texts.map(|(field, text)| (text.trim(), self.places(*field, text.trim())));
        let Some((text, places)) = candidates.min_by_key(|(_, places)| places.is_empty()) else {
            return Vec::new();
        };
        let first = places.first().cloned().unwrap_or_default();
        let mut start = text.floor_char_boundary(first.start.saturating_sub(LEAD_BYTES));
        let mut end = text
            .floor_char_boundary(start + EXCERPT_BYTES)
            .max(first.end);
        // Whole words, where the script has spaces.
        if start > 0 {
            start += text[start..first.start].find(' ').map_or(0, |at| at + 1);
        }
        if end < text.len() {
            end = text[first.end..end]
                .rfind(' ')
                .map_or(end, |at| first.end + at);
        }
        pieces(text, start..end, &places)
    }

    /// In order, and apart. It stops an excerpt's length after the first.
    fn places(&self, field: Field, text: &str) -> Vec<Range<usize>> {
        let (phrases, mut places) = (self.phrases(field), Vec::<Range<usize>>::new());
        let mut words = Vec::new();
        for (word, place) in Words::new(text).take_while(|_| !phrases.is_empty()) {
            if places
                .first()
                .is_some_and(|first| place.start > first.start + HEADLINE_BYTES)
            {
                break;
            }
            let end = place.end;
            words.push((word, place.start));
            let start_of = |phrase: &&[String]| {
                let last = &words[words.len().checked_sub(phrase.len())?..];
                last.iter()
                    .map(|(word, _)| word)
                    .eq(*phrase)
                    .then(|| last[0].1)
            };
            if let Some(mut start) = phrases.iter().filter_map(start_of).min() {
                while let Some(overlapped) = places.pop_if(|last| last.end >= start) {
                    start = start.min(overlapped.start);
                }
                places.push(start..end);
            }
        }
        places
    }
}

fn pieces(text: &str, shown: Range<usize>, places: &[Range<usize>]) -> Vec<Piece> {
    let (mut pieces, mut at) = (Vec::<Piece>::new(), shown.start);
    let mut add = |part: &str, is_match| {
        let part = part.replace(char::is_whitespace, " ");
        match pieces.last_mut() {
            Some(last) if last.is_match == is_match => last.text += &part,
            _ if part.is_empty() => {}
            _ => pieces.push(Piece {
                text: part,
                is_match,
            }),
        }
    };
    add(if shown.start > 0 { "…" } else { "" }, false);
    for place in places.iter().take_while(|place| place.end <= shown.end) {
        add(&text[at..place.start], false);
        add(&text[place.clone()], true);
        at = place.end;
    }
    add(&text[at..shown.end], false);
    add(if shown.end < text.len() { "…" } else { "" }, false);
    pieces
}
