//! How large and how fast we send, since UDP pushes back on nobody.

use std::time::{Duration, Instant};

use crate::protocol::address::Address;

/// Three replicas' bursts together stay under the smallest depth.
const FRAME_BURST: u32 = 16;
const URGENT_RESERVE: usize = 16 << 10;
/// The timer's resolution.
pub(crate) const PAUSE: Duration = Duration::from_millis(1);

/// The sizes that suit the interfaces in use.
#[derive(Clone, Copy)]
pub(crate) struct Medium {
    pub(crate) chunk_bytes: usize,
    /// Samples that a writer or reader of news holds: a little more than the largest message.
    pub(crate) depth: i32,
    bytes_per_second: f64,
}

impl Medium {
    /// A chunk is one datagram.
    pub(crate) const LOOPBACK: Self = Self {
        chunk_bytes: 65_000,
        depth: 80,
        bytes_per_second: 1500e6,
    };
    /// A chunk is three Ethernet datagrams, and is lost with any of them.
    pub(crate) const LAN: Self = Self {
        chunk_bytes: 3_700,
        depth: 1_280,
        bytes_per_second: 110e6,
    };
}

/// A token bucket whose burst fits a receiver's socket buffer, taken to be as large as ours.
pub(crate) struct Pacer {
    bytes_per_second: f64,
    burst: f64,
    overdraft: f64,
    allowance: f64,
    refilled: Instant,
}

impl Pacer {
    pub(crate) fn new(medium: Medium, now: Instant) -> Self {
        let socket_buffer = crate::sys::socket::buffer_bytes();
        let bytes_per_second = medium.bytes_per_second;
        let burst = (socket_buffer as f64).min(bytes_per_second * (PAUSE * 4).as_secs_f64());
        Self {
            bytes_per_second,
            burst,
            // News itself overdraws by up to a chunk.
            overdraft: (medium.chunk_bytes + URGENT_RESERVE) as f64,
            allowance: burst,
            refilled: now,
        }
    }

    pub(crate) fn refill(&mut self, now: Instant) {
        let earned = (now - self.refilled).as_secs_f64() * self.bytes_per_second;
        self.allowance = (self.allowance + earned).min(self.burst);
        self.refilled = now;
    }

    pub(crate) fn spend(&mut self, bytes: usize) {
        self.allowance -= bytes as f64;
    }

    pub(crate) fn is_open(&self) -> bool {
        self.allowance > 0.0
    }

    /// Small protocol messages may overdraw, so that news never delays them.
    pub(crate) fn admits_urgent(&self) -> bool {
        self.allowance > -self.overdraft
    }
}

/// The sender and receiver of a frame's last piece.
type Conversation = Option<(Address, Address)>;

/// Spaces the partly full frames of one route. A reader drops what lies beyond its depth, however
/// small. One conversation waits for its answers, but a crowd's may all speak at once.
#[derive(Clone, Copy)]
pub(crate) struct Spacing {
    /// That of the last frame.
    conversation: Conversation,
    /// When the frames so far would have left, at one for each pause.
    clear_at: Instant,
}

impl Spacing {
    pub(crate) fn new(conversation: Conversation, now: Instant) -> Self {
        Self {
            conversation,
            clear_at: now,
        }
    }

    /// Counts the frame, if it may leave now.
    pub(crate) fn admits(&mut self, conversation: Conversation, now: Instant) -> bool {
        if conversation != self.conversation {
            if self.clear_at > now + PAUSE * FRAME_BURST {
                return false;
            }
            self.clear_at = self.clear_at.max(now) + PAUSE;
            self.conversation = conversation;
        }
        true
    }

    pub(crate) fn is_clear(&self, now: Instant) -> bool {
        self.clear_at <= now
    }
}
