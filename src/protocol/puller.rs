//! Paces a series of requests, one at a time: when to repeat one, and how much to ask for.

use std::time::Duration;

use super::reach::Reach;
use super::time::{LONG_POLL, Moment, Now, RETRY};

pub(crate) const MAX_BUDGET: u32 = 512 << 10;
const MIN_BUDGET: u32 = 16 << 10;
/// Gold waits behind at most one reply, so on a thin link replies shrink to take about this long.
const TARGET: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(crate) struct Puller {
    request: u32,
    /// When the open request was sent, and whether the replica may hold it.
    open: Option<(Moment, bool)>,
    round_trip: Duration,
    budget: u32,
    /// Requests in a row that got no answer.
    misses: u32,
    reach: Reach,
    /// On a link a request is more often slow than lost. Its repeat keeps its number and the time
    /// that it was first sent, so that the first reply still counts and the link can drop a second.
    overdue_since: Option<Moment>,
}

impl Puller {
    /// `first_request` is random, so that a restarted node takes no old reply for a new one.
    pub(crate) fn new(first_request: u32) -> Self {
        Self {
            request: first_request,
            open: None,
            round_trip: Duration::ZERO,
            budget: MAX_BUDGET / 4,
            misses: 0,
            reach: Reach::Domain,
            overdue_since: None,
        }
    }

    pub(crate) fn set_reach(&mut self, reach: Reach) {
        // A link is taken to be thin until it proves otherwise.
        if std::mem::replace(&mut self.reach, reach) != reach && reach == Reach::Link {
            self.budget = 2 * MIN_BUDGET;
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.open.is_none()
    }

    /// The replica may be holding the open request.
    pub(crate) fn is_waiting(&self) -> bool {
        self.open.is_some_and(|(_, wait)| wait)
    }

    pub(crate) fn budget(&self) -> u32 {
        self.budget
    }

    pub(crate) fn misses(&self) -> u32 {
        self.misses
    }

    /// Returns the number of the new request.
    pub(crate) fn start(&mut self, now: Now, wait: bool) -> u32 {
        if self.overdue_since.is_none() {
            self.request = self.request.wrapping_add(1);
        }
        self.open = Some((now.steady, wait));
        self.request
    }

    /// Returns whether this answers the open request. `full` says that the budget was used up.
    pub(crate) fn answered(&mut self, now: Now, request: u32, full: bool) -> bool {
        self.misses = 0;
        let Some((sent, waited)) = self.open.filter(|_| request == self.request) else {
            return false;
        };
        let took = now.since(self.overdue_since.take().unwrap_or(sent));
        let target = self.reach.pick(TARGET, 2 * TARGET);
        if full || !waited {
            self.round_trip = took.max(self.round_trip * 3 / 4);
        }
        if full && took < target {
            self.budget = (self.budget * 2).min(MAX_BUDGET);
        } else if full && took > target * 2 {
            self.budget = (self.budget / 2).max(MIN_BUDGET);
        }
        self.open = None;
        true
    }

    /// Gives up on the open request if it is overdue, and returns whether it did.
    pub(crate) fn expire(&mut self, now: Now) -> bool {
        let Some((sent, waited)) = self.open else {
            return false;
        };
        let held = if waited { LONG_POLL } else { Duration::ZERO };
        let retry = self.reach.retry();
        let timeout = (retry + self.round_trip * 2).min(RETRY * 32) * (1 << self.misses.min(3));
        let overdue = now.since(sent) >= held + timeout;
        if overdue {
            self.open = None;
            self.misses += 1;
            self.overdue_since = self.reach.pick(None, self.overdue_since.or(Some(sent)));
            self.budget = (self.budget / 2).max(MIN_BUDGET);
        }
        overdue
    }

    /// For a change of replica.
    pub(crate) fn reset(&mut self) {
        self.open = None;
        self.misses = 0;
        self.overdue_since = None;
    }
}
