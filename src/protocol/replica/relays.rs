//! Remembers where relays led, so that the loss of the last one to a site can be told.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::protocol::message::RelayBeacon;
use crate::protocol::time::{Moment, Now, PEER_TIMEOUT};

const MAX_SITES: usize = 256;
/// After this long, a relay is taken to have been removed on purpose.
const REMEMBERED: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(super) struct Relays {
    /// By the name of the far side.
    heard_at: BTreeMap<String, Moment>,
}

impl Relays {
    pub(super) fn hear(&mut self, now: Now, beacon: &RelayBeacon) {
        if self.heard_at.len() < MAX_SITES || self.heard_at.contains_key(&beacon.far) {
            self.heard_at.insert(beacon.far.clone(), now.steady);
        }
    }

    pub(super) fn troubles(&mut self, now: Now) -> Vec<String> {
        self.heard_at.retain(|_, at| now.since(*at) < REMEMBERED);
        let sites = self.heard_at.iter();
        sites
            .filter(|&(_, &at)| now.since(at) > PEER_TIMEOUT * 2)
            .map(|(far, _)| format!("every relay to {far} has fallen silent, so no news crosses"))
            .collect()
    }
}
