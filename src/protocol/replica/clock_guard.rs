//! The wall clock as embargoes read it: a step forward is believed only once it has lasted.

use std::time::Duration;

use crate::protocol::time::{Now, WallTime};

/// Time for a wrong clock to be set right. After a real step, embargoes end at most this late.
pub(crate) const STEP_WAIT: Duration = Duration::from_secs(600);
/// A smaller change between two ticks is drift.
const TOLERANCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct ClockGuard {
    wait: Duration,
    /// The last reading that was believed.
    trusted: Now,
    /// The first reading after the last step, while that is not believed.
    stepped: Option<Now>,
}

impl ClockGuard {
    pub(super) fn new(now: Now, wait: Duration) -> Self {
        Self {
            wait,
            trusted: now,
            stepped: None,
        }
    }

    /// A step back must last too, or its correction would count as a step forward.
    pub(super) fn tick(&mut self, now: Now) {
        let stepped = self
            .stepped
            .filter(|&then| agrees(then, now))
            .unwrap_or(now);
        self.stepped = Some(stepped);
        if agrees(self.trusted, now) || now.since(stepped.steady) >= self.wait {
            (self.trusted, self.stepped) = (now, None);
        }
    }

    pub(super) fn read(&self, now: Now) -> WallTime {
        match now.expected_wall(self.trusted) {
            expected if now.wall > expected.plus(TOLERANCE) => expected,
            _ => now.wall,
        }
    }
}

fn agrees(then: Now, now: Now) -> bool {
    let expected = now.expected_wall(then);
    (expected.minus(TOLERANCE)..=expected.plus(TOLERANCE)).contains(&now.wall)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::time::Moment;

    #[test]
    fn a_step_forward_counts_once_it_has_lasted_and_a_step_back_at_once() {
        let wall = |seconds| WallTime(0).plus(Duration::from_secs(seconds));
        let at = |steady, seconds| Now {
            steady: Moment::ZERO + Duration::from_secs(steady),
            wall: wall(seconds),
        };
        let mut guard = ClockGuard::new(at(0, 5000), STEP_WAIT);
        for (steady, shown, read) in [
            (1, 9001, 5001),
            (2, 5002, 5002),
            (3, 1003, 1003),
            (4, 5004, 5004),
            (5, 9005, 5005),
            (604, 9604, 5604),
            (605, 9605, 9605),
            (606, 1606, 1606),
            (1205, 2205, 2205),
            (1206, 20_000, 10_206),
        ] {
            guard.tick(at(steady, shown));
            assert_eq!(guard.read(at(steady, shown)), wall(read), "at {steady} s");
        }
    }
}
