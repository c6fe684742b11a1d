//! Paces a series of requests, one at a time: when to repeat one, and how much to ask for.

use std::time::Duration;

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
        self.request = self.request.wrapping_add(1);
        self.open = Some((now.steady, wait));
        self.request
    }

    /// Returns whether this answers the open request. `full` says that the budget was used up.
    pub(crate) fn answered(&mut self, now: Now, request: u32, full: bool) -> bool {
        self.misses = 0;
        let Some((sent, waited)) = self.open.filter(|_| request == self.request) else {
            return false;
        };
        let took = now.since(sent);
        if full || !waited {
            self.round_trip = took.max(self.round_trip * 3 / 4);
        }
        if full && took < TARGET {
            self.budget = (self.budget * 2).min(MAX_BUDGET);
        } else if full && took > TARGET * 2 {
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
        let patience = (RETRY + self.round_trip * 2).min(RETRY * 32) * (1 << self.misses.min(3));
        let overdue = now.since(sent) >= held + patience;
        if overdue {
            self.open = None;
            self.misses += 1;
            self.budget = (self.budget / 2).max(MIN_BUDGET);
        }
        overdue
    }

    /// For a change of replica.
    pub(crate) fn reset(&mut self) {
        self.open = None;
        self.misses = 0;
    }
}
