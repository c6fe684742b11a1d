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
    restart_at: Option<Instant>,
}

impl SilenceTimer {
    pub(crate) fn new() -> Self {
        Self {
            timeout: FIRST_TIMEOUT,
            restart_at: None,
        }
    }

    /// Another transport was heard.
    pub(crate) fn heard(&mut self, now: Instant) {
        self.timeout = FIRST_TIMEOUT;
        self.restart_at = Some(now + LEASE);
    }

    /// There is reason to think that a working participant would hear someone soon.
    pub(crate) fn expect_peers(&mut self, now: Instant) {
        let due = now + self.timeout;
        self.restart_at = Some(self.restart_at.map_or(due, |at| at.min(due)));
    }

    /// Whether to restart now. Each yes doubles the next wait.
    pub(crate) fn poll_restart(&mut self, now: Instant) -> bool {
        let due = self.restart_at.take_if(|at| *at <= now).is_some();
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
    fn a_transport_left_alone_restarts_once_after_the_lease() {
        let (mut silence, start) = (SilenceTimer::new(), Instant::now());
        assert!(!silence.poll_restart(start + LEASE * 9));
        silence.heard(start);
        assert!(!silence.poll_restart(start + LEASE / 2));
        assert!(silence.poll_restart(start + LEASE));
        assert!(!silence.poll_restart(start + LEASE * 9));
    }

    #[test]
    fn unmet_expectations_back_off() {
        let (mut silence, mut now) = (SilenceTimer::new(), Instant::now());
        for seconds in [5, 10, 20, 40, 60, 60] {
            silence.expect_peers(now);
            now += Duration::from_secs(seconds);
            assert!(!silence.poll_restart(now - Duration::from_millis(1)));
            assert!(silence.poll_restart(now));
        }
    }
}
