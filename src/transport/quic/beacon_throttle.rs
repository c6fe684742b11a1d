//! Thins a domain's beacons for its links: one round a second, and another at once when a replica
//! comes, goes or changes what it can do.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use tokio::sync::watch;

use super::frame::{EVERY_NODE, Frame};
use crate::clock;
use crate::protocol::address::Channel;
use crate::protocol::live_replicas::LiveReplicas;
use crate::protocol::message::{Beacon, Message};
use crate::protocol::reach::LINK_BEACON_PERIOD;
use crate::protocol::time::{BEACON_PERIOD, Moment, Now, PEER_TIMEOUT};
use crate::transport::dds::DdsTransport;
use crate::transport::mailbox::Mailbox;

const MAILBOX_BYTES: usize = 2 << 20;
const MAX_RELAYS: usize = 64;

pub(super) type Round = Vec<Frame>;

pub(super) async fn run(dds: &DdsTransport, rounds: &watch::Sender<Round>) -> Infallible {
    let mailbox = Mailbox::new(MAILBOX_BYTES);
    let port = dds.port(mailbox.clone());
    port.listen(Channel::Beacons);
    let mut throttle = BeaconThrottle::new(clock::now());
    loop {
        tokio::time::sleep(BEACON_PERIOD).await;
        let now = clock::now();
        while let Some(packet) = mailbox.try_recv() {
            throttle.hear(now, packet.message);
        }
        if let Some(round) = throttle.advance(now) {
            rounds.send_replace(round);
        }
    }
}

struct BeaconThrottle {
    live_replicas: LiveReplicas,
    relays: BTreeMap<u64, (Arc<Message>, Moment)>,
    /// The replicas of the last round.
    told: Vec<Arc<Beacon>>,
    next_round: Moment,
}

impl BeaconThrottle {
    fn new(now: Now) -> Self {
        Self {
            live_replicas: LiveReplicas::new(now, PEER_TIMEOUT),
            relays: BTreeMap::new(),
            told: Vec::new(),
            next_round: now.steady,
        }
    }

    fn hear(&mut self, now: Now, message: Arc<Message>) {
        match &*message {
            Message::Beacon(beacon) => drop(self.live_replicas.observe(now, beacon)),
            Message::RelayBeacon(relay) if self.relays.len() < MAX_RELAYS => {
                self.relays.insert(relay.id, (message, now.steady));
            }
            _ => {}
        }
    }

    fn advance(&mut self, now: Now) -> Option<Round> {
        self.live_replicas.advance(now);
        self.relays
            .retain(|_, (_, heard_at)| now.since(*heard_at) < PEER_TIMEOUT);
        let standing = |b: &Arc<Beacon>| (b.id, b.incarnation, b.serving, b.quorum, b.writable);
        let alive = self.live_replicas.alive(now);
        let standings = alive.clone().map(|seen| standing(&seen.beacon));
        if now.steady < self.next_round && standings.eq(self.told.iter().map(standing)) {
            return None;
        }
        self.next_round = now.steady + LINK_BEACON_PERIOD;
        // A link waits seconds for a beacon, so it is told of a replica that has fallen silent.
        let gone = (self.told.iter()).filter(|told| self.live_replicas.get(now, told.id).is_none());
        let farewells = gone.map(|told| Beacon {
            serving: false,
            writable: false,
            ..Beacon::clone(told)
        });
        // Beacons name their journals in turn, and most beacons do not cross.
        let whole = alive.clone().map(|seen| Beacon {
            heads: seen.heads.clone(),
            ..Beacon::clone(&seen.beacon)
        });
        let replicas = whole.chain(farewells).map(|beacon| {
            let id = beacon.id;
            Frame::new(EVERY_NODE, id, Message::Beacon(beacon.into()).into())
        });
        let relays = self.relays.values();
        let relays = relays.map(|(beacon, _)| Frame::new(EVERY_NODE, 0, Arc::clone(beacon)));
        let round = replicas.chain(relays).collect();
        self.told = alive.map(|seen| Arc::clone(&seen.beacon)).collect();
        Some(round)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::time::WallTime;

    #[test]
    fn one_beacon_in_ten_crosses_and_a_death_is_told() {
        let at = |tick: u32| Now {
            steady: BEACON_PERIOD * tick,
            wall: WallTime::EARLIEST,
        };
        let (mut throttle, mut told) = (BeaconThrottle::new(at(0)), Vec::new());
        for tick in 0..60 {
            let beacon = Beacon {
                id: 1,
                serving: true,
                ..Beacon::default()
            };
            if tick < 15 {
                throttle.hear(at(tick), Message::Beacon(beacon.into()).into());
            }
            for frame in throttle.advance(at(tick)).unwrap_or_default() {
                if let Some(Message::Beacon(beacon)) = frame.message.as_deref() {
                    told.push((tick, beacon.serving));
                }
            }
        }
        assert_eq!(told, [(0, true), (10, true), (20, true), (25, false)]);
    }
}
