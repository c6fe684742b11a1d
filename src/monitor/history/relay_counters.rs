//! What relays have copied, counted so that no total falls when one of them goes.

use std::collections::BTreeMap;

use crate::monitor::view::RelayState;

const MAX_SITES: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct RelayCounters {
    /// Inward and outward, by the name of the far side.
    pub(crate) totals: BTreeMap<String, [u64; 2]>,
    /// What each live relay said last.
    counts: BTreeMap<String, [u64; 2]>,
}

impl RelayCounters {
    pub(super) fn review(&mut self, relays: &[RelayState]) {
        let earlier = std::mem::take(&mut self.counts);
        for relay in relays {
            if self.totals.len() >= MAX_SITES && !self.totals.contains_key(&relay.to) {
                continue;
            }
            let counts = [relay.copied_in, relay.copied_out];
            let before = earlier.get(&relay.id).unwrap_or(&counts);
            let totals = self.totals.entry(relay.to.clone()).or_default();
            for (way, total) in totals.iter_mut().enumerate() {
                *total = total.saturating_add(counts[way].saturating_sub(before[way]));
            }
            self.counts.insert(relay.id.clone(), counts);
        }
    }
}
