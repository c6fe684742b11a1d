//! Notices transports that return after their lease ran out.
//!
//! rustdds lists their endpoints again, but no samples pass until one side has a new participant.
//! The silence timeout misses this if each side of a long network split still heard other peers.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Instant;

use crate::transport::dds::participant::Peer;

/// Far more transports than a domain suits.
const MAX_GONE: usize = 4096;

#[derive(Default)]
pub(crate) struct PeerTracker {
    present: HashSet<Peer>,
    gone: VecDeque<Peer>,
    returned: HashMap<Peer, Instant>,
}

impl PeerTracker {
    /// Takes the transports that discovery knows now.
    pub(crate) fn update(&mut self, present: HashSet<Peer>, now: Instant) {
        for peer in present.difference(&self.present) {
            if self.gone.contains(peer) {
                self.returned.insert(*peer, now);
            }
        }
        self.returned.retain(|peer, _| present.contains(peer));
        self.gone.extend(self.present.difference(&present));
        self.gone.drain(..self.gone.len().saturating_sub(MAX_GONE));
        self.present = present;
    }

    pub(crate) fn present(&self) -> usize {
        self.present.len()
    }

    pub(crate) fn departures(&self) -> usize {
        self.gone.len()
    }

    /// When the first transport returned that has not replaced its participant since.
    pub(crate) fn unsettled_since(&self) -> Option<Instant> {
        self.returned.values().copied().min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_returning_transport_is_unsettled_until_it_is_replaced() {
        let (mut peer_tracker, now) = (PeerTracker::default(), Instant::now());
        let [old, new] = [1, 2].map(|byte| Peer::of(rustdds::GUID::from_bytes([byte; 16])));
        for (present, expected) in [
            (Some(old), None),
            (None, None),
            (Some(old), Some(now)),
            (Some(new), None),
        ] {
            peer_tracker.update(present.into_iter().collect(), now);
            assert_eq!(peer_tracker.unsettled_since(), expected);
        }
        assert_eq!((peer_tracker.present(), peer_tracker.departures()), (1, 2));
    }
}
