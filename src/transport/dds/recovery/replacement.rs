//! When a single reader or writer is replaced, and why. The rules have no I/O and read no clock.

use std::fmt;
use std::time::Duration;

/// rustdds remembers for ever which readers a sample skipped. After this many such samples the
/// writer is replaced; until that is done, it skips at most four times as many.
pub(crate) const MAX_SKIPS: usize = 2048;
/// A writer keeps its last samples. One that has written this much is replaced when it goes idle.
const BULKY_BYTES: usize = 1 << 20;
pub(crate) const IDLE: Duration = Duration::from_secs(10);
/// What one writer to other vendors carries, and so the most that it can hold.
const LIFE_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReplaceReason {
    WindowFull,
    IdleWithSamples,
    ManySkips,
    ByteLimit,
    NewFastDdsParticipant,
    NewFastDdsWriter,
}

/// What one writer of our own topics has done.
#[derive(Clone, Copy, Default)]
pub(crate) struct WriterUsage {
    pub(crate) skips: usize,
    pub(crate) bytes: usize,
    /// A reader that never acknowledges has filled its reliable window.
    pub(crate) is_full: bool,
}

impl WriterUsage {
    pub(crate) fn replace_reason(self, is_reliable: bool, idle: Duration) -> Option<ReplaceReason> {
        if self.is_full {
            Some(ReplaceReason::WindowFull)
        } else if is_reliable {
            None
        } else if self.bytes > BULKY_BYTES && idle >= IDLE {
            Some(ReplaceReason::IdleWithSamples)
        } else {
            (self.skips > MAX_SKIPS).then_some(ReplaceReason::ManySkips)
        }
    }
}

/// The next step in replacing a writer to other vendors.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Rotation {
    /// At half the limit, so that readers know it when it takes over.
    OpenSuccessor,
    HandOver,
}

impl Rotation {
    pub(crate) fn due(written: usize, has_successor: bool) -> Option<Self> {
        match has_successor {
            false => (written >= LIFE_BYTES / 2).then_some(Self::OpenSuccessor),
            true => (written >= LIFE_BYTES).then_some(Self::HandOver),
        }
    }
}

impl ReplaceReason {
    /// At `debug`, as a healthy process replaces endpoints all day.
    pub(crate) fn log(self, endpoints: fmt::Arguments<'_>) {
        let reason = match self {
            Self::WindowFull => "a reader does not acknowledge",
            Self::IdleWithSamples => "it is idle and still holds samples",
            Self::ManySkips => "its list of skipped readers is long",
            Self::ByteLimit => "it has written its limit of bytes",
            Self::NewFastDdsParticipant => "a Fast DDS participant appeared",
            Self::NewFastDdsWriter => "a reliable Fast DDS writer appeared",
        };
        log::debug!("replacing {endpoints}: {reason}");
    }
}

#[cfg(test)]
mod tests {
    use super::ReplaceReason::{IdleWithSamples, ManySkips, WindowFull};
    use super::*;

    #[test]
    fn a_reliable_writer_is_replaced_only_when_it_is_full() {
        for (skips, bytes, is_full, idle, best_effort) in [
            (MAX_SKIPS, BULKY_BYTES, false, IDLE, None),
            (0, BULKY_BYTES + 1, false, IDLE / 2, None),
            (0, BULKY_BYTES + 1, false, IDLE, Some(IdleWithSamples)),
            (MAX_SKIPS + 1, 0, false, IDLE / 2, Some(ManySkips)),
            (0, 0, true, IDLE / 2, Some(WindowFull)),
        ] {
            let usage = WriterUsage {
                skips,
                bytes,
                is_full,
            };
            assert_eq!(usage.replace_reason(false, idle), best_effort);
            assert_eq!(
                usage.replace_reason(true, idle),
                is_full.then_some(WindowFull)
            );
        }
    }

    #[test]
    fn a_successor_opens_at_half_the_limit_and_takes_over_at_the_limit() {
        for (written, has_successor, expected) in [
            (LIFE_BYTES / 2 - 1, false, None),
            (LIFE_BYTES / 2, false, Some(Rotation::OpenSuccessor)),
            (LIFE_BYTES, false, Some(Rotation::OpenSuccessor)),
            (LIFE_BYTES - 1, true, None),
            (LIFE_BYTES, true, Some(Rotation::HandOver)),
        ] {
            assert_eq!(Rotation::due(written, has_successor), expected);
        }
    }
}
