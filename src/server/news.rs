//! One event of a sink, with what streams make of it. Those that share a sink share this work.

use std::sync::{Arc, OnceLock};

use crate::accounts::notes::without_notes;
use crate::client::sink::Sink;
use crate::item::Item;
use crate::protocol::journal::{Heads, Position};
use crate::protocol::sink::event::{Event, Origin};
use crate::query::document::Terms;

pub(super) struct News {
    /// With none, only the cursor has moved.
    pub(super) event: Option<Event>,
    pub(super) origin: Option<Origin>,
    pub(super) position: Option<Position>,
    /// These three say where the sink stood after the event.
    pub(super) cursor: Arc<str>,
    pub(super) heads: Heads,
    pub(super) passed: u64,
    without_notes: OnceLock<Option<Box<Item>>>,
    terms: OnceLock<Terms>,
    /// The JSON of a small item without notes.
    pub(super) line: OnceLock<Vec<u8>>,
}

impl News {
    pub(super) fn of(sink: &Sink, event: Option<Event>) -> Arc<Self> {
        let (cursor, heads) = (sink.cursor().into(), sink.heads());
        Arc::new(Self {
            event,
            origin: sink.take_origin(),
            position: sink.position(),
            cursor,
            passed: heads.items(),
            heads,
            without_notes: OnceLock::new(),
            terms: OnceLock::new(),
            line: OnceLock::new(),
        })
    }

    pub(super) fn item(&self) -> Option<&Item> {
        match &self.event {
            Some(Event::Item(item)) => Some(item),
            _ => None,
        }
    }

    /// `None` if it has no notes.
    pub(super) fn without_notes(&self) -> Option<&Item> {
        self.without_notes
            .get_or_init(|| without_notes(self.item()?).map(Box::new))
            .as_deref()
    }

    pub(super) fn terms(&self) -> Option<&Terms> {
        self.item()
            .map(|item| self.terms.get_or_init(|| Terms::of(item)))
    }

    pub(super) fn weight(&self) -> usize {
        self.cursor.len()
            + self.heads.len() * size_of::<Position>()
            + self.item().map_or(0, Item::weight)
    }
}
