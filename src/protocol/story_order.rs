//! Keeps a source's versions of one story in order, though each priority is a queue of its own.
//!
//! A version waits until the one before it is settled, if that is in another queue.

use std::collections::HashMap;

/// An item's priority, and its number in that queue.
pub(crate) type Place = (usize, u64);

#[derive(Debug, Default)]
pub(crate) struct StoryOrder {
    last: HashMap<u64, Place>,
    prune_at: usize,
}

impl StoryOrder {
    /// Notes the story's next version, and returns what it must wait for.
    pub(crate) fn follow(
        &mut self,
        story: u64,
        place: Place,
        is_unsettled: impl Fn(Place) -> bool,
    ) -> Option<Place> {
        if self.last.len() >= self.prune_at {
            self.last.retain(|_, &mut place| is_unsettled(place));
            self.prune_at = 2 * self.last.len() + 1024;
        }
        self.last
            .insert(story, place)
            .filter(|&(lane, _)| lane != place.0)
    }
}
