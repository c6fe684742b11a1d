//! How a node reaches one of its sides, and the timings that follow from that.

use std::time::Duration;

use super::time::RETRY;

/// A listener passes on one beacon in ten.
pub(crate) const LINK_BEACON_PERIOD: Duration = Duration::from_secs(1);
pub(crate) const LINK_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Reach {
    #[default]
    Domain,
    /// It may be slow and far, but loses nothing while it is up. It carries no live stream.
    Link,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum LinkState {
    Up,
    /// With the cause, in words.
    Down(String),
}

impl Reach {
    /// An unanswered request is first repeated after this long.
    pub(crate) fn retry(self) -> Duration {
        self.pick(RETRY, Duration::from_secs(2))
    }

    pub(crate) fn pick<T>(self, in_domain: T, on_link: T) -> T {
        match self {
            Self::Domain => in_domain,
            Self::Link => on_link,
        }
    }
}
