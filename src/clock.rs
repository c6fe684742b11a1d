//! The real time and the real randomness, which `protocol` never reads for itself.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::SystemTime;

use tokio::time::Instant;

use crate::protocol::time::{Moment, Now};

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub(crate) fn now() -> Now {
    Now {
        steady: ORIGIN.elapsed(),
        wall: SystemTime::now().into(),
    }
}

pub(crate) fn instant(moment: Moment) -> Instant {
    *ORIGIN + moment
}

/// Seeded by the system. `fastrand` alone would use the clock, which hosts may share.
pub(crate) fn fresh_rng() -> fastrand::Rng {
    fastrand::Rng::with_seed(RandomState::new().hash_one(()))
}
