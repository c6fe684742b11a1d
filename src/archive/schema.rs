//! What the index holds of a story, and how a query asks for it.

use tantivy::query::{
    AllQuery, BooleanQuery, BoostQuery, EmptyQuery, Occur, PhraseQuery, Query as IndexQuery,
    TermQuery,
};
use tantivy::schema::{
    self, FAST, IndexRecordOption, NumericOptions, Schema, TextFieldIndexing, TextOptions,
};
use tantivy::tokenizer::{Token, TokenStream, Tokenizer};
use tantivy::{TantivyDocument, Term};

use super::database::Current;
use super::range::InRange;
use crate::item::Status;
use crate::protocol::time::WallTime;
use crate::query::Query;
use crate::query::document::{Document, Field, Key};
use crate::query::words::Words;

pub(super) const TOKENIZER: &str = "words";
pub(super) const SEQ: &str = "seq";
/// The time of publishing, with the low bits of `seq` to order those of one millisecond.
pub(super) const ORDER: &str = "order";
const EXPIRES: &str = "expires";
const TIE_BITS: u32 = 15;
const TIME_OFFSET: i64 = 1 << 46;

/// The kind of key for the topics of all of a story's versions.
pub(super) const ANY_TOPIC: &str = "any-topic";

/// Keys that no query can name.
#[derive(Clone, Copy, Debug)]
pub(super) enum Flag {
    Withdrawn,
    UnderEmbargo,
    /// No version has been free of the embargo.
    NeverPublic,
}

impl Flag {
    pub(super) fn key(self) -> Key {
        Key::new(
            "flag",
            ["withdrawn", "under-embargo", "never-public"][self as usize],
        )
    }
}

#[derive(Clone)]
pub(super) struct Fields {
    pub(super) schema: Schema,
    texts: Vec<schema::Field>,
    pub(super) keys: schema::Field,
    seq: schema::Field,
    order: schema::Field,
    expires: schema::Field,
}

impl Fields {
    pub(super) fn new() -> Self {
        let mut schema = Schema::builder();
        let indexing = TextFieldIndexing::default()
            .set_tokenizer(TOKENIZER)
            .set_index_option(IndexRecordOption::WithFreqsAndPositions);
        let text = TextOptions::default().set_indexing_options(indexing);
        Self {
            texts: Field::ALL
                .iter()
                .map(|field| schema.add_text_field(field.name(), text.clone()))
                .collect(),
            keys: schema.add_u64_field("keys", NumericOptions::default().set_indexed()),
            seq: schema.add_u64_field(SEQ, FAST),
            order: schema.add_u64_field(ORDER, FAST),
            expires: schema.add_u64_field(EXPIRES, FAST),
            schema: schema.build(),
        }
    }

    pub(super) fn story(&self, story: u64) -> Term {
        Term::from_field_u64(self.keys, story)
    }

    /// Every document of the story has it but that of a kill.
    pub(super) fn text_of(&self, story: u64) -> Term {
        self.story(!story)
    }

    pub(super) fn document(&self, story: u64, current: &Current) -> TantivyDocument {
        let (latest, text) = (&current.latest, current.text());
        let Document {
            texts,
            mut keys,
            published,
        } = Document::of(&text.item);
        keys.push(Key(story));
        keys.extend((latest.item.status != Status::Canceled).then_some(Key(!story)));
        keys.extend(Key::of_topics(
            ANY_TOPIC,
            latest.item.topics.iter().chain(&latest.former_topics),
        ));
        let flags = [
            (Flag::Withdrawn, latest.item.status != Status::Usable),
            (
                Flag::UnderEmbargo,
                latest.is_under_embargo || text.is_under_embargo,
            ),
            (Flag::NeverPublic, current.was_never_public),
        ];
        keys.extend(
            flags
                .iter()
                .filter(|(_, is_set)| *is_set)
                .map(|(flag, _)| flag.key()),
        );

        let mut document = TantivyDocument::new();
        for (field, text) in texts {
            document.add_text(self.texts[field as usize], text);
        }
        for key in keys {
            document.add_u64(self.keys, key.0);
        }
        let seq = current.seq.cast_unsigned();
        document.add_u64(self.seq, seq);
        document.add_u64(self.order, time_order(published) | (seq % (1 << TIE_BITS)));
        if let Some(expires) = latest.item.expires {
            document.add_u64(self.expires, time_order(WallTime::from(expires).0));
        }
        document
    }

    pub(super) fn through(&self, seq: i64) -> Box<dyn IndexQuery> {
        Box::new(InRange(SEQ, 0..seq.cast_unsigned() + 1))
    }

    /// Leaves out what had expired by this time, if there is one.
    pub(super) fn query(&self, query: &Query, now: Option<WallTime>) -> Box<dyn IndexQuery> {
        let mut clauses = self.clauses(std::slice::from_ref(query));
        if let Some(now) = now {
            clauses.push((
                Occur::MustNot,
                Box::new(InRange(EXPIRES, 0..time_order(now.0 + 1))),
            ));
        }
        Box::new(BooleanQuery::new(clauses))
    }

    fn translate(&self, query: &Query) -> Box<dyn IndexQuery> {
        match query {
            Query::Phrase(fields, words) => Box::new(BooleanQuery::union(
                fields
                    .iter()
                    .map(|&field| self.phrase(field, words))
                    .collect(),
            )),
            Query::Key(key) => Box::new(BoostQuery::new(self.key(*key), 0.0)),
            Query::Published(period) => Box::new(InRange(
                ORDER,
                time_order(period.start)..time_order(period.end),
            )),
            Query::Not(_) | Query::All(_) => self.query(query, None),
            Query::Any(parts) => Box::new(BooleanQuery::union(
                parts.iter().map(|part| self.translate(part)).collect(),
            )),
        }
    }

    fn clauses(&self, parts: &[Query]) -> Vec<(Occur, Box<dyn IndexQuery>)> {
        let mut clauses = Vec::new();
        self.add_clauses(parts, &mut clauses);
        if clauses.iter().all(|(occur, _)| *occur == Occur::MustNot) {
            clauses.push((Occur::Must, Box::new(AllQuery)));
        }
        clauses
    }

    fn add_clauses(&self, parts: &[Query], clauses: &mut Vec<(Occur, Box<dyn IndexQuery>)>) {
        for part in parts {
            match part {
                Query::All(parts) => self.add_clauses(parts, clauses),
                Query::Published(period) if *period == (i64::MIN..i64::MAX) => {}
                Query::Not(part) => clauses.push((Occur::MustNot, self.translate(part))),
                part => clauses.push((Occur::Must, self.translate(part))),
            }
        }
    }

    fn key(&self, key: Key) -> Box<dyn IndexQuery> {
        Box::new(TermQuery::new(
            Term::from_field_u64(self.keys, key.0),
            IndexRecordOption::Basic,
        ))
    }

    fn phrase(&self, field: Field, words: &[String]) -> Box<dyn IndexQuery> {
        let mut terms = Vec::from_iter(
            words
                .iter()
                .map(|word| Term::from_field_text(self.texts[field as usize], word)),
        );
        let phrase: Box<dyn IndexQuery> = match terms.len() {
            0 => Box::new(EmptyQuery),
            1 => Box::new(TermQuery::new(
                terms.remove(0),
                IndexRecordOption::WithFreqs,
            )),
            _ => Box::new(PhraseQuery::new(terms)),
        };
        match field {
            Field::Headline => Box::new(BoostQuery::new(phrase, 3.0)),
            _ => phrase,
        }
    }
}

fn time_order(milliseconds: i64) -> u64 {
    milliseconds
        .saturating_add(TIME_OFFSET)
        .clamp(0, (u64::MAX >> TIE_BITS).cast_signed())
        .cast_unsigned()
        << TIE_BITS
}

/// Gives the index the same words that a live subscription matches.
#[derive(Clone, Default)]
pub(super) struct WordTokenizer(Token);

pub(super) struct Tokens<'a>(Words<'a>, &'a mut Token);

impl Tokenizer for WordTokenizer {
    type TokenStream<'a> = Tokens<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Tokens<'a> {
        self.0.reset();
        Tokens(Words::new(text), &mut self.0)
    }
}

impl TokenStream for Tokens<'_> {
    fn advance(&mut self) -> bool {
        self.1.position = self.1.position.wrapping_add(1);
        self.0.next_into(&mut self.1.text).is_some()
    }

    fn token(&self) -> &Token {
        self.1
    }

    fn token_mut(&mut self) -> &mut Token {
        self.1
    }
}
