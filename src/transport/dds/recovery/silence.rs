//! Decides when silence means that the participant needs replacing.
//!
//! Silence alone is no reason. Matches survive a cut that is shorter than the lease and work again
//! the moment it heals, whereas a new participant would wait up to 10 s for an announcement. A
//! participant that knows nobody has nothing stale to shed.

use std::time::{Duration, Instant};

/// After this, peers have forgotten us.
const LEASE: Duration = Duration::from_secs(50);
const FIRST_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct SilenceTimer {
    timeout: Duration,
    rebuild_at: Option<Instant>,
}

impl SilenceTimer {
    pub(crate) fn new() -> Self {
        Self {
            timeout: FIRST_TIMEOUT,
            rebuild_at: None,
        }
    }

    /// Another transport was heard.
    pub(crate) fn heard(&mut self, now: Instant) {
        self.timeout = FIRST_TIMEOUT;
        self.rebuild_at = Some(now + LEASE);
    }

    /// There is reason to think that a working participant would hear someone soon.
    pub(crate) fn expect_peers(&mut self, now: Instant) {
        let due = now + self.timeout;
        self.rebuild_at = Some(self.rebuild_at.map_or(due, |at| at.min(due)));
    }

    /// Whether to rebuild now. Each yes doubles the next wait.
    pub(crate) fn poll_rebuild(&mut self, now: Instant) -> bool {
        let due = self.rebuild_at.take_if(|at| *at <= now).is_some();
        if due {
            self.timeout = (self.timeout * 2).min(MAX_TIMEOUT);
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transport_left_alone_rebuilds_once_after_the_lease() {
        let (mut silence, start) = (SilenceTimer::new(), Instant::now());
        assert!(!silence.poll_rebuild(start + LEASE * 9));
        silence.heard(start);
        assert!(!silence.poll_rebuild(start + LEASE / 2));
        assert!(silence.poll_rebuild(start + LEASE));
        assert!(!silence.poll_rebuild(start + LEASE * 9));
    }

    #[test]
    fn unmet_expectations_back_off() {
        let (mut silence, mut now) = (SilenceTimer::new(), Instant::now());
        for seconds in [5, 10, 20, 40, 60, 60] {
            silence.expect_peers(now);
            now += Duration::from_secs(seconds);
            assert!(!silence.poll_rebuild(now - Duration::from_millis(1)));
            assert!(silence.poll_rebuild(now));
        }
    }
}
