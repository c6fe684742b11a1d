//! Which of its sites a sink uses.

use std::time::Duration;

use crate::protocol::contacts::{Contacts, Fitness};
use crate::protocol::machine::Side;
use crate::protocol::time::{Moment, Now};

/// A nearer site must be back for this long before the sink returns to it.
const STEADY: Duration = Duration::from_secs(2);
/// At the start, how long the nearest site has to answer before a farther one will do.
const HEAD_START: Duration = Duration::from_millis(600);

#[derive(Debug)]
pub(super) struct Roaming {
    /// Nearest first.
    order: Vec<Side>,
    /// Since when each site has had a majority that answers.
    healthy_since: Vec<Option<Moment>>,
    started_at: Moment,
    /// The application has just changed the order, and should not be kept waiting.
    told: bool,
}

impl Roaming {
    pub(super) fn new(now: Now, sites: usize) -> Self {
        Self {
            order: (0..sites).collect(),
            healthy_since: vec![None; sites],
            started_at: now.steady,
            told: false,
        }
    }

    /// `order` names every side once.
    pub(super) fn reorder(&mut self, order: Vec<Side>) {
        (self.order, self.told) = (order, true);
    }

    pub(super) fn order(&self) -> &[Side] {
        &self.order
    }

    pub(super) fn choose(
        &mut self,
        now: Now,
        sites: &[Contacts],
        current: Option<Side>,
    ) -> Option<Side> {
        let best = |side: Side| sites[side].answering(now).map(|(fitness, _)| fitness).max();
        for (side, since) in self.healthy_since.iter_mut().enumerate() {
            let healthy = best(side) >= Some(Fitness::Lagging);
            *since = healthy.then(|| since.unwrap_or(now.steady));
        }
        let settled = current.is_some_and(|side| self.healthy_since[side].is_some());
        let wait = if settled && !std::mem::take(&mut self.told) {
            STEADY
        } else {
            Duration::ZERO
        };
        let early = current.is_none() && now.since(self.started_at) < HEAD_START;
        let mut nearest_first = self
            .order
            .iter()
            .copied()
            .take(if early { 1 } else { usize::MAX });
        let will_do = |&side: &Side| {
            let since = self.healthy_since[side];
            since.is_some_and(|since| Some(side) == current || now.since(since) >= wait)
        };
        (nearest_first.clone().find(will_do))
            .or(current.filter(|&side| best(side).is_some()))
            .or_else(|| nearest_first.find(|&side| best(side).is_some()))
    }
}
