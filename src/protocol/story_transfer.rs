//! A relay's progress in copying the listed stories, which must cross before a gap does.
//!
//! Else the far domain would keep an old version as the latest, or the text of a killed story.

use std::time::Duration;

use super::address::ReplicaId;
use super::time::{Moment, Now};

/// Replicas of store format 1 list no stories, and never answer.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The replica that is read and the one that is written, each with its incarnation.
pub(super) type Route = [Option<(ReplicaId, u64)>; 2];

#[derive(Debug, Default)]
pub(super) struct StoryTransfer {
    route: Route,
    /// The last change that has crossed on this route.
    through: u64,
    /// Of the page in the open offer: its `through`, and whether more follow.
    offered: Option<(u64, bool)>,
    is_wanted: bool,
    is_complete: bool,
    stalled_since: Option<Moment>,
}

impl StoryTransfer {
    pub(super) fn follow(&mut self, route: Route) {
        if route != self.route {
            *self = Self {
                route,
                ..Self::default()
            };
        }
    }

    /// Whether a gap may cross. If not, the next request is for a page.
    pub(super) fn admits_gap(&mut self, now: Now) -> bool {
        let since = *self.stalled_since.get_or_insert(now.steady);
        self.is_wanted = !self.is_complete && now.since(since) < TIMEOUT;
        !self.is_wanted
    }

    /// Call it after each reply with news. The next gap may hide newer changes.
    pub(super) fn end_reply(&mut self) {
        self.is_complete = false;
        self.stalled_since.take_if(|_| !self.is_wanted);
    }

    /// The change after which to pull a page. Pages and news take turns.
    pub(super) fn take_request(&mut self) -> Option<u64> {
        std::mem::take(&mut self.is_wanted).then_some(self.through)
    }

    /// `None` for an offer of news.
    pub(super) fn offer(&mut self, page: Option<(u64, bool)>) {
        self.offered = page;
    }

    pub(super) fn taken(&mut self) {
        if let Some((through, more)) = self.offered.take() {
            (self.through, self.is_complete, self.stalled_since) = (through, !more, None);
        }
    }
}
