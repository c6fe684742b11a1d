//! Tells what is new in an input that is read again, and remembers it once the wire has answered.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::mpsc;

use super::state::{Row, State};
use crate::client::source::Ack;
use crate::error::Error;
use crate::formats::input::Entry;
use crate::formats::recent::RecentMap;
use crate::formats::sequence;
use crate::item::Status;
use crate::protocol::record::story_key;

#[derive(Clone)]
pub(crate) struct Follow {
    pub(crate) period: Duration,
    pub(crate) state: Arc<State>,
    site: String,
    /// Mixed into the key of what is remembered only until this process ends.
    run: i64,
}

/// Goes with an entry until the wire has answered.
pub(crate) struct Unanswered {
    row: Row,
    run: i64,
    _unanswered: mpsc::Sender<()>,
}

/// One reading of one input.
pub(crate) struct Reading<'a> {
    follow: &'a Follow,
    input: &'a str,
    /// For each story, its entries so far, and whether one of them was sent.
    mentions: RecentMap<i64, (i64, bool)>,
    tickets: (mpsc::Sender<()>, mpsc::Receiver<()>),
    pub(crate) passed_over: u64,
}

impl Follow {
    pub(crate) fn new(period: Duration, state: State, site: String) -> Self {
        Self {
            period,
            state: Arc::new(state),
            site,
            run: fastrand::i64(1..),
        }
    }

    pub(crate) fn read<'a>(&'a self, input: &'a str) -> Reading<'a> {
        Reading {
            follow: self,
            input,
            mentions: RecentMap::default(),
            tickets: mpsc::channel(1),
            passed_over: 0,
        }
    }

    /// Takes all the tickets, so each reading that waits for one goes on with its row stored.
    pub(crate) fn remember(&self, tickets: &mut Vec<Unanswered>) {
        if !tickets.is_empty() {
            let rows: Vec<_> = tickets.iter().map(|ticket| ticket.row).collect();
            self.state.put(&rows);
            tickets.clear();
        }
    }
}

impl Unanswered {
    /// `None` if the entry may still need publishing.
    pub(super) fn answered(mut self, answer: &Result<Ack, Error>) -> Option<Self> {
        match answer {
            Ok(ack) if ack.version != 0 => {}
            Err(Error::Rejected(cause)) if is_held(cause) || cause.contains("canceled") => {}
            // Another key or other flags may get it accepted, so the next start tries again.
            Err(Error::Rejected(_)) => self.row.story ^= self.run,
            _ => return None,
        }
        Some(self)
    }
}

impl Reading<'_> {
    /// `None` if the wire has had the entry, or a later version of it.
    pub(crate) fn admit(&mut self, entry: &mut Entry) -> Option<Unanswered> {
        let (Follow { state, run, .. }, item) = (self.follow, &entry.item);
        let story = self.key(&item.id);
        let (mention, has_changed) = self.mentions.get(&story).unwrap_or_default();
        let digest = sequence::digest(item, &entry.options);
        let updated = item.updated.map(seconds);
        // A tombstone that was too old to count may come again with a later date.
        let when = updated.filter(|_| entry.options.is_tombstone).unwrap_or(0);
        let row = Row {
            story,
            mention,
            content: digest.wrapping_add(item.version.into()) as i64 ^ when,
            updated,
        };
        let is_stored = |story, mention| {
            let stored = state.get(story, mention);
            stored.is_some_and(|known| (known.mention, known.content) == (mention, row.content))
        };
        let last = state.get(story, i64::MAX);
        let is_older = last.is_some_and(|last| row.updated.is_some() && row.updated < last.updated);
        let is_last = last.is_some_and(|last| mention == 0 && last.content == row.content);
        // Once one entry is sent, the story's later ones must follow it.
        let is_known = (is_older && item.status == Status::Usable)
            || is_last
            || (!has_changed && (is_stored(story, mention) || is_stored(story ^ run, mention)))
            // A feed's entry changes its id when others come to share its link, or cease to.
            || entry.options.other_ids.iter().any(|id| is_stored(self.key(id), mention));
        self.mentions
            .insert(story, (mention + 1, has_changed || !is_known));
        if is_known {
            self.passed_over += 1;
            return None;
        }
        // It may have changed back to what it once was, which a replica would take for a duplicate.
        if last.is_some() && item.status == Status::Usable {
            entry.options.revises = Some(true);
            entry.options.is_forced = true;
        }
        Some(Unanswered {
            row,
            run: *run,
            _unanswered: self.tickets.0.clone(),
        })
    }

    fn key(&self, id: &str) -> i64 {
        story_key(&[&self.follow.site, self.input, id].join("\0")) as i64
    }

    /// It closes when the wire has answered, so that the next reading is compared with all of this one.
    pub(crate) fn finish(self) -> mpsc::Receiver<()> {
        self.tickets.1
    }
}

fn seconds(time: SystemTime) -> i64 {
    let elapsed = time.duration_since(SystemTime::UNIX_EPOCH);
    elapsed.map_or(0, |elapsed| elapsed.as_secs() as i64)
}

/// Whether a refusal is for an editor's hold, which is no fault of the feed's.
pub(crate) fn is_held(cause: &str) -> bool {
    cause.contains("held by an editor")
}
