//! A limit on a rate, with bursts of one second's worth.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::lock;

const BURST: Duration = Duration::from_secs(1);

pub(super) struct RateLimiter {
    per_second: u64,
    /// When all that was spent will have been earned.
    even_at: Mutex<Instant>,
}

impl RateLimiter {
    pub(super) fn new(per_second: u64) -> Self {
        Self {
            per_second: per_second.max(1),
            even_at: Mutex::new(Instant::now()),
        }
    }

    pub(super) fn unlimited() -> Self {
        Self::new(u64::MAX)
    }

    /// It may overdraw, so that a message of any size can pass.
    pub(super) fn spend(&self, amount: usize) {
        let cost = Duration::from_secs_f64(amount as f64 / self.per_second as f64);
        let mut even_at = lock(&self.even_at);
        *even_at = Instant::now().max(*even_at) + cost;
    }

    /// If it is overdrawn, when it no longer will be.
    pub(super) fn overdrawn_until(&self) -> Option<Instant> {
        let even_at = *lock(&self.even_at);
        (even_at > Instant::now() + BURST).then(|| even_at - BURST)
    }
}
