//! The latest things that happened in a domain, each with its cause.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::Serialize;

use crate::protocol::time::{Moment, Now, WallTime};

const LENGTH: usize = 100;
/// The same thing again within this time is only counted.
const SAME_OCCASION: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Election,
    Silence,
    Return,
    Majority,
    Failover,
    Rebalance,
    Roam,
    Deadline,
    Relay,
    /// What a replica complains of, or a QoS mismatch.
    Trouble,
}

impl Kind {
    pub(crate) const ALL: [Self; 10] = [
        Self::Election,
        Self::Silence,
        Self::Return,
        Self::Majority,
        Self::Failover,
        Self::Rebalance,
        Self::Roam,
        Self::Deadline,
        Self::Relay,
        Self::Trouble,
    ];

    fn is_of_a_sink(self) -> bool {
        matches!(
            self,
            Self::Failover | Self::Rebalance | Self::Roam | Self::Deadline
        )
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct TimelineEvent {
    /// Counts from 1.
    pub(crate) number: u64,
    pub(crate) at: WallTime,
    pub(crate) kind: Kind,
    pub(crate) what: String,
    pub(crate) cause: String,
    pub(crate) times: u64,
    #[serde(skip)]
    last: Moment,
}

#[derive(Debug, Default)]
pub(crate) struct Timeline {
    /// Oldest first.
    pub(crate) latest: VecDeque<TimelineEvent>,
    pub(crate) totals: BTreeMap<Kind, u64>,
}

impl Timeline {
    pub(super) fn note(&mut self, now: Now, kind: Kind, what: String, cause: impl Into<String>) {
        *self.totals.entry(kind).or_default() += 1;
        let may_flood = matches!(
            kind,
            Kind::Failover | Kind::Rebalance | Kind::Deadline | Kind::Trouble
        );
        let same = |earlier: &&mut TimelineEvent| {
            may_flood && earlier.what == what && now.since(earlier.last) < SAME_OCCASION
        };
        if let Some(earlier) = self.latest.iter_mut().rev().find(same) {
            (earlier.times, earlier.last) = (earlier.times + 1, now.steady);
            return;
        }
        let number = self.latest.back().map_or(1, |last| last.number + 1);
        if self.latest.len() >= LENGTH {
            // What one sink did is forgotten first, so that a crowd buries no election.
            let mut older = self.latest.iter().take(LENGTH * 3 / 4);
            let oldest = older.position(|event| event.kind.is_of_a_sink());
            self.latest.remove(oldest.unwrap_or(0));
        }
        self.latest.push_back(TimelineEvent {
            number,
            at: now.wall,
            kind,
            what,
            cause: cause.into(),
            times: 1,
            last: now.steady,
        });
    }
}
