//! Time as the state machines see it, and the timings that several of them share.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

pub(crate) const BEACON_PERIOD: Duration = Duration::from_millis(100);
/// A client leaves a replica after four missed beacons. A false alarm only costs a resend.
pub(crate) const CLIENT_TIMEOUT: Duration = Duration::from_millis(400);
/// Replicas wait longer for one another, as no write waits for an election.
pub(crate) const PEER_TIMEOUT: Duration = Duration::from_secs(1);
/// An unanswered request is first repeated after this long.
pub(crate) const RETRY: Duration = Duration::from_millis(150);
/// How long a replica holds a pull that asks to wait for news.
pub(crate) const LONG_POLL: Duration = Duration::from_millis(500);
pub(crate) const RENEWAL_PERIOD: Duration = Duration::from_secs(1);
/// Three missed renewals.
pub(crate) const SINK_LEASE: Duration = Duration::from_millis(3500);

/// A reading of a node's own steady clock: the time since some moment of its choosing.
pub(crate) type Moment = Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    /// Every timeout runs on this.
    pub(crate) steady: Moment,
    /// It may be wrong, and may step. Only expiry and `--since` rest on it.
    pub(crate) wall: WallTime,
}

impl Now {
    /// What the wall clock would read had it not stepped since `earlier`.
    pub(crate) fn expected_wall(self, earlier: Self) -> WallTime {
        earlier.wall.plus(self.since(earlier.steady))
    }

    pub(crate) fn since(self, earlier: Moment) -> Duration {
        self.steady.saturating_sub(earlier)
    }
}

/// Milliseconds since 1970, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct WallTime(pub(crate) i64);

impl WallTime {
    /// Just after the time of a gap, which is 0.
    pub(crate) const EARLIEST: Self = Self(1);
    pub(crate) const LATEST: Self = Self(i64::MAX);
    /// The years 1 to 9999, which every date format can print.
    const RANGE: (i64, i64) = (-62_135_596_800_000, 253_402_300_799_999);

    pub(crate) fn plus(self, span: Duration) -> Self {
        Self(self.0.saturating_add_unsigned(millis(span)))
    }

    pub(crate) fn minus(self, span: Duration) -> Self {
        Self(self.0.saturating_sub_unsigned(millis(span)))
    }
}

impl From<SystemTime> for WallTime {
    fn from(time: SystemTime) -> Self {
        match time.duration_since(UNIX_EPOCH) {
            Ok(after) => Self(0).plus(after),
            Err(before) => Self(0).minus(before.duration()),
        }
    }
}

impl From<WallTime> for SystemTime {
    fn from(time: WallTime) -> Self {
        let millis = time.0.clamp(WallTime::RANGE.0, WallTime::RANGE.1);
        let span = Duration::from_millis(millis.unsigned_abs());
        let time = if millis < 0 {
            UNIX_EPOCH.checked_sub(span)
        } else {
            UNIX_EPOCH.checked_add(span)
        };
        time.unwrap_or(UNIX_EPOCH)
    }
}

pub(crate) fn millis(span: Duration) -> u64 {
    u64::try_from(span.as_millis()).unwrap_or(u64::MAX)
}
