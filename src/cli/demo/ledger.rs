//! Counts what the source and the sinks print, and compares the two.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::child_processes::SINKS;
use crate::item::Status;

/// One bit for each sink.
type Sinks = u8;
const ALL: Sinks = (1 << SINKS.len()) - 1;

/// A line of `pub --json` or of `sub --json`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Printed {
    pub(super) id: String,
    version: u32,
    duplicate: bool,
    pub(super) status: Status,
    pub(super) headline: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(super) struct Totals {
    pub(super) acked: u64,
    /// Acked as published before, and so owed to no one.
    pub(super) duplicates: u64,
    /// This and the rest are summed over the sinks.
    pub(super) delivered: u64,
    /// Expired, withdrawn or superseded before the sink got to them.
    pub(super) skipped: u64,
    pub(super) underway: u64,
    pub(super) lost: u64,
    pub(super) repeated: u64,
}

/// The longest time without a line.
#[derive(Clone, Copy, Default)]
pub(super) struct Pause {
    pub(super) last: Option<Instant>,
    pub(super) longest: Duration,
}

impl Pause {
    fn end(&mut self, now: Instant) {
        let since = self.last.replace(now).unwrap_or(now);
        self.longest = self.longest.max(now - since);
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    counted: Totals,
    /// Who has had each version, usable or withdrawn. Hashed, as a demo may run for days.
    had: HashMap<u64, Sinks>,
    hasher: RandomState,
    /// What was acked and when, until every sink has had it.
    owed: HashMap<(String, u32), Instant>,
    /// For corrected and withdrawn stories: below which version each sink needs nothing.
    outdated: HashMap<String, [u32; SINKS.len()]>,
    pub(super) expiries: HashMap<String, SystemTime>,
    pub(super) acks: Pause,
    pub(super) deliveries: [Pause; SINKS.len()],
}

impl Ledger {
    pub(super) fn ack(&mut self, now: Instant, ack: Printed) {
        self.acks.end(now);
        if ack.duplicate {
            self.counted.duplicates += 1;
            return;
        }
        self.counted.acked += 1;
        let key = (ack.id, ack.version);
        if self.holders(&key) != ALL {
            self.owed.insert(key, now);
        }
    }

    pub(super) fn deliver(&mut self, now: Instant, sink: usize, item: &Printed) {
        self.deliveries[sink].end(now);
        let key = (item.id.clone(), item.version);
        let had = self
            .had
            .entry(self.hasher.hash_one((&key, item.status as u8)))
            .or_default();
        if *had & (1 << sink) != 0 {
            self.counted.repeated += 1;
            return;
        }
        *had |= 1 << sink;
        self.counted.delivered += 1;
        if self.holders(&key) == ALL {
            self.owed.remove(&key);
        }
        if item.status != Status::Usable || item.version > 1 {
            let below = &mut self.outdated.entry(key.0).or_default()[sink];
            *below = item.version.max(*below);
        }
    }

    fn holders(&self, key: &(String, u32)) -> Sinks {
        let statuses = [Status::Usable, Status::Withheld, Status::Canceled].into_iter();
        let had =
            statuses.filter_map(|status| self.had.get(&self.hasher.hash_one((key, status as u8))));
        had.fold(0, |all, sinks| all | sinks)
    }

    /// The longest that any sink has waited for a line, or is waiting.
    pub(super) fn longest_delivery_pause(&self) -> Duration {
        let longest = |pause: &Pause| {
            pause
                .longest
                .max(pause.last.map_or(Duration::ZERO, |at| at.elapsed()))
        };
        self.deliveries
            .iter()
            .map(longest)
            .max()
            .unwrap_or_default()
    }

    pub(super) fn forget_pauses(&mut self) {
        for pause in self.deliveries.iter_mut().chain([&mut self.acks]) {
            pause.longest = Duration::ZERO;
        }
    }

    /// What a sink lacks is lost if `is_overdue` says so of the time of its ack.
    pub(super) fn totals(&self, is_overdue: impl Fn(Instant) -> bool) -> Totals {
        let (mut totals, now) = (self.counted, SystemTime::now());
        for (key @ (id, version), &acked_at) in &self.owed {
            let (holders, outdated) = (self.holders(key), self.outdated.get(id));
            let expired = self.expiries.get(id).is_some_and(|&expiry| expiry <= now);
            for sink in (0..SINKS.len()).filter(|sink| holders & (1 << sink) == 0) {
                if expired || outdated.is_some_and(|below| *version < below[sink]) {
                    totals.skipped += 1;
                } else if is_overdue(acked_at) {
                    totals.lost += 1;
                } else {
                    totals.underway += 1;
                }
            }
        }
        totals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(id: &str, version: u32) -> Printed {
        Printed {
            id: id.to_owned(),
            version,
            ..Printed::default()
        }
    }

    #[test]
    fn a_hold_and_a_cancellation_of_one_version_are_no_repeat() {
        let mut ledger = Ledger::default();
        for status in [Status::Usable, Status::Withheld, Status::Canceled] {
            ledger.deliver(
                Instant::now(),
                0,
                &Printed {
                    status,
                    ..printed("a", 1)
                },
            );
        }
        assert_eq!(ledger.totals(|_| true).repeated, 0);
    }

    #[test]
    fn a_loss_and_a_repeat_are_counted_and_a_superseded_version_is_neither() {
        let (mut ledger, now) = (Ledger::default(), Instant::now());
        let mut publish = |id, version, sinks: &[usize]| {
            ledger.deliver(now, sinks[0], &printed(id, version));
            ledger.ack(now, printed(id, version));
            for &sink in &sinks[1..] {
                ledger.deliver(now, sink, &printed(id, version));
            }
        };
        publish("lost", 1, &[0, 1, 2]);
        publish("repeated", 1, &[0, 1, 2, 3, 1]);
        publish("corrected", 1, &[0, 1]);
        publish("corrected", 2, &[0, 1, 2, 3]);
        let expected = Totals {
            acked: 4,
            delivered: 13,
            skipped: 2,
            lost: 1,
            repeated: 1,
            ..Totals::default()
        };
        assert_eq!(ledger.totals(|_| true), expected);
        assert_eq!(
            ledger.totals(|_| false),
            Totals {
                lost: 0,
                underway: 1,
                ..expected
            }
        );
    }
}
