//! A relay's progress in copying the listed stories, which must cross before a gap does.
//!
//! Else the far domain would keep an old version as the latest, or the text of a killed story.

use std::collections::BTreeMap;

use super::address::ReplicaId;
use super::gaps::MEMBER_TIMEOUT;
use super::message::MAX_MEMBERS;
use super::time::{Moment, Now};

/// Replicas of store format 1 list no stories. They show by passing over this many requests in a
/// row, though they answer those for news in between.
const MAX_UNANSWERED: u32 = 64;

/// A replica and its incarnation, if it is heard.
pub(super) type Run = Option<(ReplicaId, u64)>;

#[derive(Debug, Default)]
pub(super) struct StoryTransfer {
    source: Run,
    target: Run,
    /// By source: the last of its changes that the target has.
    copied: BTreeMap<Run, u64>,
    /// Of the page in the open offer: its source, its `through`, and whether more follow.
    offered: Option<(Run, u64, bool)>,
    /// The source that has just sent all.
    complete: Option<Run>,
    is_wanted: bool,
    /// When the source last had a gap that waited for the stories.
    wanted_at: Option<Moment>,
    unanswered: u32,
}

impl StoryTransfer {
    pub(super) fn follow(&mut self, source: Run, target: Run) {
        if target != self.target || self.copied.len() > 2 * MAX_MEMBERS {
            *self = Self::default();
        }
        (self.source, self.target) = (source, target);
    }

    /// Whether a gap may cross. If not, the next request is for a page.
    pub(super) fn admits_gap(&mut self) -> bool {
        self.is_wanted = self.complete != Some(self.source) && self.unanswered < MAX_UNANSWERED;
        !self.is_wanted
    }

    /// Call it after each reply with news. The next gap may hide newer changes.
    pub(super) fn end_reply(&mut self, now: Now) {
        self.complete = None;
        if !self.is_wanted {
            self.unanswered = 0;
        }
        self.wanted_at = self.is_wanted.then_some(now.steady);
    }

    /// The source whose gap waits. Turning to another now could go back and forth for ever.
    pub(super) fn awaited_source(&self, now: Now) -> Option<ReplicaId> {
        let is_fresh = self
            .wanted_at
            .is_some_and(|at| now.since(at) < MEMBER_TIMEOUT);
        self.source.filter(|_| is_fresh).map(|(id, _)| id)
    }

    /// The change after which to pull a page. Pages and news take turns.
    pub(super) fn take_request(&mut self) -> Option<u64> {
        let after = self.copied.get(&self.source).copied().unwrap_or(0);
        self.unanswered += u32::from(self.is_wanted);
        std::mem::take(&mut self.is_wanted).then_some(after)
    }

    /// `None` for an offer of news.
    pub(super) fn offer(&mut self, page: Option<(u64, bool)>) {
        self.offered = page.map(|(through, more)| (self.source, through, more));
    }

    pub(super) fn taken(&mut self) {
        if let Some((source, through, more)) = self.offered.take() {
            self.copied.insert(source, through);
            (self.complete, self.unanswered) = ((!more).then_some(source), 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_waits_for_the_last_page_or_for_many_requests_in_vain() {
        let mut transfer = StoryTransfer::default();
        for (after, more) in [(0, true), (7, false)] {
            assert!(!transfer.admits_gap());
            assert_eq!(transfer.take_request(), Some(after));
            transfer.offer(Some((after + 7, more)));
            transfer.taken();
        }
        assert!(transfer.admits_gap());

        transfer.follow(Some((2, 1)), None);
        for _ in 0..MAX_UNANSWERED {
            assert!(!transfer.admits_gap());
            assert_eq!(transfer.take_request(), Some(0));
        }
        assert!(transfer.admits_gap());
    }
}
