//! A queue with one lane per priority, each bounded in bytes.

use std::collections::VecDeque;

use crate::item::Priority;

/// A waiting lane is served after this many turns went to others, so that none starves.
const MAX_TURNS_MISSED: u32 = 16;

/// Serves `None` first, then gold, silver and basic, in order within each lane.
pub(crate) struct Lanes<T> {
    lanes: [Lane<T>; 4],
    byte_limit: usize,
}

struct Lane<T> {
    entries: VecDeque<(T, usize)>,
    bytes: usize,
    turns_missed: u32,
}

impl<T> Lanes<T> {
    pub(crate) fn new(byte_limit: usize) -> Self {
        let lanes = std::array::from_fn(|_| Lane {
            entries: VecDeque::new(),
            bytes: 0,
            turns_missed: 0,
        });
        Self { lanes, byte_limit }
    }

    /// Drops `value` if its lane is full. An empty lane takes any weight, or it could never pass.
    pub(crate) fn push(&mut self, priority: Option<Priority>, weight: usize, value: T) {
        let lane = &mut self.lanes[match priority {
            None => 0,
            Some(Priority::Gold) => 1,
            Some(Priority::Silver) => 2,
            Some(Priority::Basic) => 3,
        }];
        if !lane.entries.is_empty() && lane.bytes + weight > self.byte_limit {
            return;
        }
        lane.bytes += weight;
        lane.entries.push_back((value, weight));
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let waiting = |lane: &Lane<T>| !lane.entries.is_empty();
        let starved = |lane: &Lane<T>| waiting(lane) && lane.turns_missed >= MAX_TURNS_MISSED;
        let chosen = self
            .lanes
            .iter()
            .position(starved)
            .or_else(|| self.lanes.iter().position(waiting))?;
        for lane in self.lanes.iter_mut().filter(|lane| waiting(lane)) {
            lane.turns_missed += 1;
        }
        self.lanes[chosen].pop()
    }

    /// The head of the `None` lane, if it is light. This costs the other lanes no turn.
    pub(crate) fn pop_urgent(&mut self, max_weight: usize) -> Option<T> {
        let lane = &mut self.lanes[0];
        lane.entries
            .front()
            .filter(|(_, weight)| *weight <= max_weight)?;
        lane.pop()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lanes.iter().all(|lane| lane.entries.is_empty())
    }
}

impl<T> Lane<T> {
    fn pop(&mut self) -> Option<T> {
        let (value, weight) = self.entries.pop_front()?;
        self.bytes -= weight;
        self.turns_missed = 0;
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Priority::{Basic, Gold, Silver};

    fn drain<T>(lanes: &mut Lanes<T>) -> Vec<T> {
        std::iter::from_fn(|| lanes.pop()).collect()
    }

    #[test]
    fn serves_by_priority_then_in_order() {
        let mut lanes = Lanes::new(100);
        for (priority, value) in [
            (Some(Basic), 5),
            (Some(Gold), 2),
            (Some(Silver), 4),
            (Some(Gold), 3),
            (None, 1),
        ] {
            lanes.push(priority, 1, value);
        }
        assert_eq!(drain(&mut lanes), [1, 2, 3, 4, 5]);
    }

    #[test]
    fn a_full_lane_drops_only_its_own() {
        let mut lanes = Lanes::new(100);
        lanes.push(Some(Basic), 500, "oversized");
        lanes.push(Some(Basic), 1, "dropped");
        lanes.push(Some(Gold), 60, "gold");
        lanes.push(Some(Gold), 40, "fits");
        assert_eq!(drain(&mut lanes), ["gold", "fits", "oversized"]);
    }

    #[test]
    fn no_lane_starves() {
        let mut lanes = Lanes::new(1000);
        for priority in [None, Some(Gold), Some(Silver), Some(Basic)] {
            (0..100).for_each(|_| lanes.push(priority, 1, priority));
        }
        let served = drain(&mut lanes);
        for priority in Priority::DESCENDING {
            let turns = served[..100].iter().filter(|p| **p == Some(priority));
            assert_eq!(turns.count(), 5);
        }
    }
}
