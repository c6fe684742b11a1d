//! A limit on a rate, which allows bursts.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::lock;

pub(crate) struct RateLimiter {
    per_second: u64,
    burst: Duration,
    /// When all that was spent will have been earned.
    even_at: Mutex<Instant>,
}

impl RateLimiter {
    /// It allows bursts of one second's worth.
    pub(crate) fn new(per_second: u64) -> Self {
        Self::with_burst(per_second, Duration::from_secs(1))
    }

    pub(crate) fn with_burst(per_second: u64, burst: Duration) -> Self {
        Self {
            per_second: per_second.max(1),
            burst,
            even_at: Mutex::new(Instant::now()),
        }
    }

    pub(crate) fn unlimited() -> Self {
        Self::new(u64::MAX)
    }

    /// It may overdraw, so that a message of any size can pass.
    pub(crate) fn spend(&self, amount: usize) {
        let cost = Duration::from_secs_f64(amount as f64 / self.per_second as f64);
        let mut even_at = lock(&self.even_at);
        *even_at = Instant::now().max(*even_at) + cost;
    }

    /// If it is overdrawn, when it no longer will be.
    pub(crate) fn overdrawn_until(&self) -> Option<Instant> {
        let even_at = *lock(&self.even_at);
        (even_at > Instant::now() + self.burst).then(|| even_at - self.burst)
    }
}
