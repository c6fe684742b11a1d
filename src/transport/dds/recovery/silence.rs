//! Decides when silence means that the participant needs replacing.
//!
//! Silence alone is no reason. Matches survive a cut that is shorter than the lease and work again
//! the moment it heals, whereas a new participant would wait up to 10 s for an announcement. A
//! participant that knows nobody has nothing stale to shed.

use std::time::{Duration, Instant};

/// After this, peers have forgotten us.
const LEASE: Duration = Duration::from_secs(50);
const FIRST_PATIENCE: Duration = Duration::from_secs(5);
const MAX_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Silence {
    patience: Duration,
    rebuild_at: Option<Instant>,
}

impl Silence {
    pub(crate) fn new() -> Self {
        Self {
            patience: FIRST_PATIENCE,
            rebuild_at: None,
        }
    }

    /// Another hub was heard.
    pub(crate) fn heard(&mut self, now: Instant) {
        self.patience = FIRST_PATIENCE;
        self.rebuild_at = Some(now + LEASE);
    }

    /// There is reason to think that a working participant would hear someone soon.
    pub(crate) fn expect_company(&mut self, now: Instant) {
        let due = now + self.patience;
        self.rebuild_at = Some(self.rebuild_at.map_or(due, |at| at.min(due)));
    }

    /// Whether to rebuild now. Each yes doubles the next wait.
    pub(crate) fn poll_rebuild(&mut self, now: Instant) -> bool {
        let due = self.rebuild_at.take_if(|at| *at <= now).is_some();
        if due {
            self.patience = (self.patience * 2).min(MAX_PATIENCE);
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hub_left_alone_rebuilds_once_after_the_lease() {
        let (mut silence, start) = (Silence::new(), Instant::now());
        assert!(!silence.poll_rebuild(start + LEASE * 9));
        silence.heard(start);
        assert!(!silence.poll_rebuild(start + LEASE / 2));
        assert!(silence.poll_rebuild(start + LEASE));
        assert!(!silence.poll_rebuild(start + LEASE * 9));
    }

    #[test]
    fn unmet_expectations_back_off() {
        let (mut silence, mut now) = (Silence::new(), Instant::now());
        for seconds in [5, 10, 20, 40, 60, 60] {
            silence.expect_company(now);
            now += Duration::from_secs(seconds);
            assert!(!silence.poll_rebuild(now - Duration::from_millis(1)));
            assert!(silence.poll_rebuild(now));
        }
    }
}
