//! A relay's progress in copying the listed stories, which must cross before a gap does.
//!
//! Else the far domain would keep an old version as the latest, or the text of a killed story.

use std::collections::BTreeMap;
use std::time::Duration;

use super::address::ReplicaId;
use super::gaps::MEMBER_TIMEOUT;
use super::message::MAX_MEMBERS;
use super::time::{Moment, Now};

/// Replicas of store format 1 list no stories, and never answer.
const TIMEOUT: Duration = Duration::from_secs(30);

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
    stalled_since: Option<Moment>,
}

impl StoryTransfer {
    pub(super) fn follow(&mut self, source: Run, target: Run) {
        if target != self.target || self.copied.len() > 2 * MAX_MEMBERS {
            *self = Self::default();
        }
        (self.source, self.target) = (source, target);
    }

    /// Whether a gap may cross. If not, the next request is for a page.
    pub(super) fn admits_gap(&mut self, now: Now) -> bool {
        let since = *self.stalled_since.get_or_insert(now.steady);
        self.is_wanted = self.complete != Some(self.source) && now.since(since) < TIMEOUT;
        !self.is_wanted
    }

    /// Call it after each reply with news. The next gap may hide newer changes.
    pub(super) fn end_reply(&mut self, now: Now) {
        self.complete = None;
        self.stalled_since.take_if(|_| !self.is_wanted);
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
        std::mem::take(&mut self.is_wanted).then_some(after)
    }

    /// `None` for an offer of news.
    pub(super) fn offer(&mut self, page: Option<(u64, bool)>) {
        self.offered = page.map(|(through, more)| (self.source, through, more));
    }

    pub(super) fn taken(&mut self) {
        if let Some((source, through, more)) = self.offered.take() {
            self.copied.insert(source, through);
            (self.complete, self.stalled_since) = ((!more).then_some(source), None);
        }
    }
}
