//! What a sink does with one entry: hand it over, tell of it, or pass it by.

use std::time::Duration;

use super::cursor::Cursor;
use super::event::SkipReason;
use super::given::Given;
use crate::item::filter::{Condition, Matcher};
use crate::item::{Item, Status};
use crate::protocol::batch::{Batch, Entry, Fate, Lineage, Opened};
use crate::protocol::record::{Record, has_expired};
use crate::protocol::time::WallTime;

#[expect(clippy::large_enum_variant, reason = "nearly every entry is delivered")]
pub(super) enum Verdict {
    /// Unwanted, or had before.
    Silent,
    /// A correction that fails the filter. A copy of it may name other former topics, and pass.
    Unwanted,
    Skip(SkipReason),
    /// The application may hold an earlier version of this story, and does not get this one.
    /// Its own topics count among the former ones.
    Changed(String, Lineage),
    /// With the deadline that its source offers.
    Deliver(Item, Duration, Lineage),
}

pub(super) struct Judge<'a> {
    pub(super) cursor: &'a Cursor,
    pub(super) given: &'a Given,
    pub(super) matcher: &'a Matcher,
    pub(super) condition: Option<&'a Condition>,
    pub(super) takes_embargoed: bool,
}

impl Judge<'_> {
    pub(super) fn judge(
        &self,
        now: WallTime,
        batch: &Batch,
        entry: &Entry,
        record: &[u8],
    ) -> Verdict {
        let (rank, last) = (entry.rank(), self.given.last(entry.story));
        let highest = self
            .cursor
            .rank(entry.story)
            .max(last.map(|(rank, _)| rank));
        let is_last_given = last.is_some_and(|(_, digest)| digest == entry.digest);
        // The second replica that a source tried may have numbered its item after a rival's, or
        // found that its embargo had ended.
        let may_differ = || {
            !is_last_given
                && highest.map_or_else(|| Record::names_embargo(record), |highest| rank > highest)
        };
        // Two sources may hand the same news to two replicas at once.
        if last == Some((rank, entry.digest))
            || (self.cursor.has_copy_of(batch.session, entry) && !may_differ())
        {
            return Verdict::Silent;
        }
        let Opened {
            item,
            lineage,
            deadline_ms,
        } = match (entry.fate, batch.open(entry, record)) {
            (Fate::Whole | Fate::Superseded, Some(opened)) => opened,
            (Fate::Whole, None) => return Verdict::Skip(SkipReason::Unreadable),
            (Fate::Withdrawn, _) => return Verdict::Skip(SkipReason::Withdrawn),
            (Fate::Superseded, _) => return Verdict::Skip(SkipReason::Superseded),
            (Fate::Expired, _) => return Verdict::Skip(SkipReason::Expired),
        };
        let passes = entry.fate == Fate::Whole
            && self.matcher.passes(&item, &lineage.former_topics)
            && self
                .condition
                .is_none_or(|condition| condition.holds(&item));
        let is_withdrawal = item.status != Status::Usable;
        let is_released_twice = is_last_given && item.embargoed.is_some() && !self.takes_embargoed;
        if lineage.is_reissue && (highest >= Some(rank) || is_released_twice) {
            return Verdict::Silent;
        }
        let offered = Duration::from_millis(deadline_ms);
        // As at the replicas. Where they know better than the digest, they publish the winner again.
        // But they forget a first version that has aged out, and its id may then begin a new story.
        let loses_tie = entry.version > 1
            && last.is_some_and(|given| given.0 == rank && given.1 > entry.digest);
        match highest.filter(|&highest| {
            highest > rank
                || (highest == rank
                    && (item.status == Status::Withheld || (loses_tie && !is_withdrawal)))
        }) {
            Some(_) if !passes && !is_withdrawal => Verdict::Silent,
            Some(highest) if highest % 2 == 1 => Verdict::Skip(SkipReason::Withdrawn),
            Some(_) => Verdict::Skip(SkipReason::Superseded),
            None if passes && !has_expired(&item, now) => Verdict::Deliver(item, offered, lineage),
            // The filter may have changed since the story was handed over.
            None if is_withdrawal => Verdict::Deliver(item.without_text(), offered, lineage),
            None if entry.version > 1 && self.given.may_include(entry.story) => {
                let former_topics = [item.topics, lineage.former_topics].concat();
                Verdict::Changed(
                    item.id,
                    Lineage {
                        former_topics,
                        ..lineage
                    },
                )
            }
            None if passes => Verdict::Skip(SkipReason::Expired),
            None if entry.version > 1 && entry.fate == Fate::Whole => Verdict::Unwanted,
            None => Verdict::Silent,
        }
    }
}
