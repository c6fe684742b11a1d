//! What a sink is sent of each entry: its text, word that it exists, or nothing.

use std::sync::Arc;

use super::log::Log;
use super::storage::Corruption;
use crate::item::Status;
use crate::item::filter::Matcher;
use crate::protocol::batch::{Batch, Entry, Fate, Sifted};
use crate::protocol::journal::{Heads, Position};
use crate::protocol::message::{Find, Found};
use crate::protocol::record::Record;
use crate::protocol::time::WallTime;

/// The default is the live stream, whose sinks filter for themselves.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Selector<'a> {
    pub(super) matcher: Option<&'a Matcher>,
    pub(super) embargoed: bool,
    pub(super) latest_only: bool,
    pub(super) cursor: Option<&'a Heads>,
}

impl Selector<'_> {
    pub(super) fn select(
        &self,
        now: WallTime,
        log: &Log,
        batch: &Arc<Batch>,
    ) -> Result<Arc<Batch>, Corruption> {
        let read = self.cursor.map_or(0, |cursor| cursor.get(batch.journal));
        batch.sift(|entry, record| match entry.index <= read {
            true => Ok(Sifted::LeftOut),
            false => self.select_entry(now, log, batch, entry, record),
        })
    }

    fn select_entry(
        &self,
        now: WallTime,
        log: &Log,
        batch: &Batch,
        entry: &Entry,
        record: &[u8],
    ) -> Result<Sifted, Corruption> {
        let fails = |matcher: &Matcher| {
            batch
                .open(entry, record)
                .is_some_and(|opened| !matcher.passes(&opened.item, &opened.lineage.former_topics))
        };
        let is_hidden = !self.embargoed && is_under_embargo(now, record);
        let is_unwanted = is_hidden || self.matcher.is_some_and(fails);
        let outdated = match log.listed(entry.story)? {
            Some(story) if story.withdraws(entry) => Some(Fate::Withdrawn),
            Some(story)
                if story.is_held_against(entry) && is_committed(log, story.latest.position) =>
            {
                Some(Fate::Withdrawn)
            }
            Some(story)
                if story.supersedes(entry)
                    && self.skips_to(log, story.latest.position, batch)? =>
            {
                Some(Fate::Superseded)
            }
            _ => None,
        };
        let is_first = entry.version == 1 && entry.status == Status::Usable;
        Ok(match (outdated, is_unwanted) {
            (None, false) => Sifted::Kept,
            // The later version may be a resent copy that escaped the embargo, which the sink must not drop as a repeat.
            (Some(_), true) if entry.status == Status::Usable && (is_first || !is_hidden) => {
                Sifted::LeftOut
            }
            (Some(fate), _) => Sifted::Replaced(fate, Vec::new()),
            (None, true) if is_first => Sifted::LeftOut,
            // The sink may have had an earlier version.
            (None, true) => without_text(batch, entry, record, is_hidden),
        })
    }

    /// Whether an earlier version would only follow the one at this position, or is not wanted.
    /// One that is not yet committed may vanish, and must not cost the sink the other.
    fn skips_to(&self, log: &Log, latest: Position, batch: &Batch) -> Result<bool, Corruption> {
        let is_committed = is_committed(log, latest);
        Ok(match self.cursor {
            Some(cursor) => cursor.holds(latest) || (self.latest_only && is_committed),
            None => is_committed && log.came_before(latest, batch)?,
        })
    }
}

fn is_committed(log: &Log, position: Position) -> bool {
    log.heads.holds(position) && !log.tentative.contains(position)
}

pub(super) fn is_under_embargo(now: WallTime, record: &[u8]) -> bool {
    Record::names_embargo(record)
        && Record::decode(record).is_ok_and(|record| record.embargo(now).is_some())
}

fn without_text(batch: &Batch, entry: &Entry, record: &[u8], is_hidden: bool) -> Sifted {
    let Some(opened) = batch.open(entry, record) else {
        return Sifted::LeftOut;
    };
    let mut item = opened.item.without_text();
    let (mut fate, mut topics) = (Fate::Whole, Vec::new());
    if is_hidden && entry.status == Status::Usable {
        (fate, item.embargoed) = (Fate::Superseded, opened.item.embargoed);
        // A gateway tells by these which customers may hold an earlier version.
        topics = [&opened.item.topics[..], &opened.lineage.former_topics].concat();
    }
    Sifted::Replaced(fate, opened.stand_in(item, &topics, batch.stored_at))
}

/// The latest version of a story.
pub(super) fn find(
    now: WallTime,
    log: &Log,
    Find {
        story: key,
        embargoed,
    }: Find,
) -> Result<Found, Corruption> {
    let Some(known) = log.story(now, key)? else {
        return Ok(Found {
            story: key,
            latest: None,
        });
    };
    let (version, records) = (known.story.latest, log.latest_record(&known.story)?);
    // A withdrawal from a store of version 1 may have no position.
    let (journal, index) = (version.position.journal, version.position.index.max(1));
    let entry = Entry {
        index,
        number: 0,
        story: key,
        digest: version.digest,
        signer: version.signer,
        version: version.number,
        size: records.len() as u32,
        status: version.status,
        fate: if records.is_empty() {
            Fate::Expired
        } else {
            Fate::Whole
        },
        left_out: 0,
    };
    let batch = Arc::new(Batch {
        entries: vec![entry],
        records,
        ..Batch::empty(journal, index, index)
    });
    let shown = batch.sift(|entry, record| {
        Ok::<_, Corruption>(match !embargoed && is_under_embargo(now, record) {
            true => without_text(&batch, entry, record, true),
            false => Sifted::Kept,
        })
    })?;
    Ok(Found {
        story: key,
        latest: Some(log.censor(&shown)?),
    })
}
