//! The clock by which news ages: it counts only the time that a replica has seen pass.
//!
//! It starts at the wall clock's reading when a store is made, and never reads that again. So no
//! step of any clock ages anything, and neither does time in which the replica did not run.

use std::time::{Duration, SystemTime};

use crate::protocol::time::{Moment, Now, WallTime};

/// A longer time between two ticks is a pause, or a steady clock that is not.
const MAX_STEP: Duration = Duration::from_secs(1);
/// A crash sets the clock back by no more than this.
const MAX_UNSAVED: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct AgeClock {
    origin: Option<WallTime>,
    elapsed: Duration,
    ticked_at: Option<Moment>,
    saved_at: Duration,
}

impl AgeClock {
    /// `reading` is where the store's last run left it.
    pub(super) fn resume(reading: Option<WallTime>) -> Self {
        Self {
            origin: reading,
            elapsed: Duration::ZERO,
            ticked_at: None,
            saved_at: Duration::ZERO,
        }
    }

    pub(super) fn tick(&mut self, now: Now) -> WallTime {
        let last = self.ticked_at.replace(now.steady).unwrap_or(now.steady);
        self.elapsed += now.since(last).min(MAX_STEP);
        self.origin.get_or_insert(now.wall).plus(self.elapsed)
    }

    /// How long ago it showed `reading`.
    pub(super) fn age_of(&self, reading: WallTime) -> Duration {
        let latest = self.origin.unwrap_or(reading).plus(self.elapsed);
        SystemTime::from(latest)
            .duration_since(reading.into())
            .unwrap_or_default()
    }

    /// True often enough that restarts stretch a retention of `age` by little.
    pub(super) fn take_save(&mut self, age: Duration) -> bool {
        let is_due = self.elapsed - self.saved_at > (age / 16).min(MAX_UNSAVED);
        if is_due {
            self.saved_at = self.elapsed;
        }
        is_due
    }
}
