//! Notices hubs that return after their lease ran out.
//!
//! rustdds lists their endpoints again, but no samples pass until one side has a new participant.
//! Silence does not show this when each side of a long cut had company.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Instant;

use super::participant::Peer;
use super::topic::HubId;

/// Far more hubs than a domain suits.
const MAX_GONE: usize = 4096;
/// rustdds keeps some 40 KB for each hub that has left, for as long as the participant lives.
const DEPARTURES: usize = 128;

#[derive(Default)]
pub(super) struct Reunions {
    present: HashSet<Peer>,
    gone: VecDeque<Peer>,
    returned: HashMap<Peer, Instant>,
}

impl Reunions {
    /// Takes the hubs that discovery knows now.
    pub(super) fn update(&mut self, present: HashSet<Peer>, now: Instant) {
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

    /// Whether so many hubs have left that a new participant is worth a few lost messages. `own`
    /// keeps hubs from all going at once. Each that goes is a departure to the others, so the limit
    /// stays well above their number.
    pub(super) fn is_worn_out(&self, own: HubId) -> bool {
        self.gone.len() >= DEPARTURES + own as usize % DEPARTURES + 4 * self.present.len()
    }

    /// When the first hub returned that has not replaced its participant since.
    pub(super) fn unsettled_since(&self) -> Option<Instant> {
        self.returned.values().copied().min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn departures_wear_a_participant_out_but_not_those_of_one_generation() {
        let peer = |number: u128| Peer::of(rustdds::GUID::from_bytes(number.to_le_bytes()));
        let (mut reunions, now) = (Reunions::default(), Instant::now());
        let worn_out = (0..7).map(|generation| {
            reunions.update((0..600).map(|n| peer(generation * 600 + n)).collect(), now);
            reunions.is_worn_out(1)
        });
        assert_eq!(worn_out.filter(|&is| !is).count(), 5);
    }

    #[test]
    fn a_returning_hub_is_unsettled_until_it_is_replaced() {
        let (mut reunions, now) = (Reunions::default(), Instant::now());
        let [old, new] = [1, 2].map(|byte| Peer::of(rustdds::GUID::from_bytes([byte; 16])));
        for (present, expected) in [
            (Some(old), None),
            (None, None),
            (Some(old), Some(now)),
            (Some(new), None),
        ] {
            reunions.update(present.into_iter().collect(), now);
            assert_eq!(reunions.unsettled_since(), expected);
        }
    }
}
