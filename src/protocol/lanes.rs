//! Whose turn it is among the three priorities.

use crate::item::Priority;

/// A waiting lane is served after it has been passed over this often.
const MOST_PASSES: u8 = 16;

/// Serves the highest priority that waits, and starves none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Turns {
    passed: [u8; 3],
}

impl Turns {
    pub(crate) fn next(&mut self, waits: impl Fn(Priority) -> bool) -> Option<Priority> {
        let waiting = Priority::DESCENDING.map(|priority| Some(priority).filter(|&p| waits(p)));
        let mut candidates = waiting.into_iter().flatten();
        let overdue = candidates
            .clone()
            .find(|priority| self.passed[priority.lane()] >= MOST_PASSES);
        let chosen = overdue.or_else(|| candidates.next())?;
        for priority in waiting.into_iter().flatten() {
            self.passed[priority.lane()] += u8::from(priority < chosen);
        }
        self.passed[chosen.lane()] = 0;
        Some(chosen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gold_goes_first_and_basic_is_not_starved() {
        let mut turns = Turns::default();
        let served: Vec<_> = (0..200).filter_map(|_| turns.next(|_| true)).collect();
        let count = |priority| served.iter().filter(|&&p| p == priority).count();
        assert_eq!(served[..16], [Priority::Gold; 16]);
        assert!(count(Priority::Basic) >= 10 && count(Priority::Silver) >= 10);
        assert!(count(Priority::Gold) > 170);
        assert_eq!(turns.next(|_| false), None);
    }
}
