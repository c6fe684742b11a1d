//! The state of a domain, as its beacons tell it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::descriptions::{AbsentSink, Descriptions};
use crate::protocol::address::{Address, Channel, ReplicaId, partition_name};
use crate::protocol::contacts::Obstacle;
use crate::protocol::election::Algorithm;
use crate::protocol::live_replicas::{LiveReplicas, Seen};
use crate::protocol::machine::{Action, Effect, Machine, Outbox, Side};
use crate::protocol::message::{Beacon, Message, RelayBeacon};
use crate::protocol::reach::LinkState;
use crate::protocol::time::{BEACON_PERIOD, Moment, Now, PEER_TIMEOUT};

const MAX_RELAYS: usize = 256;

/// The shape of `status --json`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Status {
    pub(crate) domain: u16,
    #[serde(flatten)]
    pub(crate) state: Snapshot,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Snapshot {
    /// Set if the live replicas agree.
    pub(crate) coordinator: Option<ReplicaId>,
    pub(crate) election: Option<Algorithm>,
    /// While they change, those of the old list and of the new.
    pub(crate) members: Vec<ReplicaId>,
    pub(crate) replicas: Vec<ReplicaState>,
    pub(crate) groups: Vec<Group>,
    pub(crate) relays: Vec<RelayState>,
    pub(crate) absent_sinks: Vec<AbsentSink>,
    /// In words. Empty when all is well.
    pub(crate) troubles: Vec<String>,
}

impl Snapshot {
    pub(crate) fn alive(&self) -> impl Iterator<Item = ReplicaId> {
        self.replicas.iter().filter(|r| r.alive).map(|r| r.id)
    }

    pub(crate) fn is_alive(&self, id: ReplicaId) -> bool {
        self.alive().any(|alive| alive == id)
    }

    /// Adds those of this process, unless a replica has told of them.
    pub(crate) fn add_troubles(&mut self, own: impl IntoIterator<Item = String>) {
        for trouble in own {
            if !self.troubles.iter().any(|told| told.ends_with(&trouble)) {
                self.troubles.push(trouble);
            }
        }
    }

    /// Some replica takes writes.
    pub(crate) fn is_writable(&self) -> bool {
        self.replicas.iter().any(|replica| replica.writable)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct ReplicaState {
    pub(crate) id: ReplicaId,
    pub(crate) alive: bool,
    /// Its release, once it has answered.
    pub(crate) version: Option<String>,
    pub(crate) coordinator: Option<ReplicaId>,
    pub(crate) epoch: u64,
    pub(crate) partition: String,
    pub(crate) sinks: u32,
    pub(crate) items: u64,
    pub(crate) bytes: u64,
    /// Items that another replica holds and this one does not. Unset until all have told all that they hold.
    pub(crate) behind: Option<u64>,
    pub(crate) writable: bool,
    pub(crate) uptime_seconds: u64,
    pub(crate) undecodable: u64,
}

/// The live replicas that follow one coordinator.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Group {
    pub(crate) coordinator: ReplicaId,
    pub(crate) members: Vec<ReplicaId>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct RelayState {
    pub(crate) id: String,
    pub(crate) to: String,
    pub(crate) connected: bool,
    pub(crate) standby: bool,
    pub(crate) behind_in: u64,
    pub(crate) behind_out: u64,
    pub(crate) copied_in: u64,
    pub(crate) copied_out: u64,
}

#[derive(Debug)]
pub(crate) struct ClusterView {
    live_replicas: LiveReplicas,
    relays: BTreeMap<u64, (Arc<RelayBeacon>, Moment)>,
    descriptions: Descriptions,
    out: Outbox,
}

impl ClusterView {
    pub(crate) fn new(now: Now) -> Self {
        let mut out = Outbox::new(0);
        out.act(Channel::Beacons, Action::Listen);
        Self {
            live_replicas: LiveReplicas::new(now, PEER_TIMEOUT),
            relays: BTreeMap::new(),
            descriptions: Descriptions::default(),
            out,
        }
    }

    /// The last beacon of a replica that is alive.
    pub(crate) fn beacon(&self, now: Now, id: ReplicaId) -> Option<&Beacon> {
        self.live_replicas.get(now, id).map(|seen| &*seen.beacon)
    }

    /// How many items the domain has ever stored, if a live replica has told all its heads.
    pub(crate) fn items_ever(&self, now: Now) -> Option<u64> {
        let total = || self.live_replicas.all_heads(now).items();
        self.live_replicas
            .alive(now)
            .any(Seen::is_fully_known)
            .then(total)
    }

    pub(crate) fn snapshot(&self, now: Now) -> Snapshot {
        let alive = self.live_replicas.alive(now);
        let members: BTreeSet<_> = alive
            .clone()
            .flat_map(|s| &s.beacon.members)
            .copied()
            .collect();
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for seen in alive.clone() {
            groups
                .entry(seen.beacon.coordinator)
                .or_default()
                .push(seen.beacon.id);
        }
        let agreed = groups.keys().next().filter(|_| groups.len() == 1);
        let mut snapshot = Snapshot {
            coordinator: agreed
                .copied()
                .filter(|&id| self.live_replicas.get(now, id).is_some()),
            election: alive.clone().next().map(|seen| seen.beacon.algorithm),
            replicas: members.iter().map(|&id| self.replica(now, id)).collect(),
            members: members.into_iter().collect(),
            absent_sinks: self.descriptions.absent_sinks(|| self.items_ever(now)),
            groups: (groups
                .into_iter()
                .filter(|&(coordinator, _)| coordinator != 0))
            .map(|(coordinator, members)| Group {
                coordinator,
                members,
            })
            .collect(),
            relays: self
                .relays
                .values()
                .map(|(beacon, _)| relay(beacon))
                .collect(),
            troubles: Vec::new(),
        };
        snapshot.troubles = self.troubles(now, &snapshot);
        snapshot
    }

    fn replica(&self, now: Now, id: ReplicaId) -> ReplicaState {
        let dead = ReplicaState {
            id,
            partition: partition_name(id),
            ..ReplicaState::default()
        };
        let Some(Seen { beacon, heads, .. }) = self.live_replicas.get(now, id) else {
            return dead;
        };
        let fully_known = self.live_replicas.alive(now).all(Seen::is_fully_known);
        // Against the beacons before, or steady traffic would always show as a lag.
        let others = self.live_replicas.alive(now).map(|seen| {
            if seen.previous.names_all() {
                &seen.previous.heads
            } else {
                &seen.heads
            }
        });
        ReplicaState {
            alive: true,
            version: self.descriptions.version(id),
            coordinator: Some(beacon.coordinator).filter(|&id| id != 0),
            epoch: beacon.epoch,
            sinks: beacon.sinks,
            items: beacon.items,
            bytes: beacon.bytes,
            behind: fully_known.then(|| heads.lacks(&others.collect())),
            writable: beacon.writable,
            uptime_seconds: beacon.uptime_ms / 1000,
            undecodable: beacon.undecodable,
            ..dead
        }
    }

    fn troubles(&self, now: Now, snapshot: &Snapshot) -> Vec<String> {
        let mut troubles =
            Vec::from_iter(Obstacle::of_domain(&self.live_replicas, now).map(|o| o.to_string()));
        for ReplicaState { id, behind, .. } in &snapshot.replicas {
            let Some(Seen {
                beacon, lagging, ..
            }) = self.live_replicas.get(now, *id)
            else {
                troubles.push(format!("replica {id} is a member, and is not heard"));
                continue;
            };
            if *lagging && let Some(behind @ 1..) = behind {
                troubles.push(format!(
                    "replica {id} is {behind} items behind, and is catching up"
                ));
            }
            let heard = self.live_replicas.alive(now).map(|seen| seen.beacon.id);
            let unheard: Vec<_> = heard
                .filter(|o| o != id && !beacon.hears.contains(o))
                .collect();
            if beacon.serving && !unheard.is_empty() {
                troubles.push(format!(
                    "replica {id} does not hear {unheard:?}, which are alive"
                ));
            }
            troubles.extend(
                beacon
                    .troubles
                    .iter()
                    .map(|trouble| format!("replica {id}: {trouble}")),
            );
        }
        if snapshot.coordinator.is_none() && !snapshot.replicas.is_empty() {
            let comfort = if snapshot.is_writable() {
                "; news still flows"
            } else {
                ""
            };
            troubles.push(format!(
                "the replicas do not agree on a live coordinator{comfort}"
            ));
        }
        for RelayState { to, .. } in snapshot.relays.iter().filter(|relay| !relay.connected) {
            troubles.push(format!(
                "a relay to {to} is cut: one of its sides has no replica that takes writes"
            ));
        }
        troubles
    }
}

fn relay(beacon: &RelayBeacon) -> RelayState {
    RelayState {
        id: format!("{:08x}", beacon.id >> 32),
        to: beacon.far.clone(),
        connected: beacon.connected,
        standby: beacon.standby,
        behind_in: beacon.behind_in,
        behind_out: beacon.behind_out,
        copied_in: beacon.copied_in,
        copied_out: beacon.copied_out,
    }
}

impl Machine for ClusterView {
    fn handle(&mut self, now: Now, _: Side, from: Address, message: &Message) {
        match message {
            Message::Beacon(beacon) => drop(self.live_replicas.observe(now, beacon)),
            Message::Description(answer) if let Some(id) = from.as_replica() => {
                self.descriptions.hear(now, id, answer)
            }
            Message::RelayBeacon(beacon) if self.relays.len() < MAX_RELAYS => {
                self.relays
                    .insert(beacon.id, (Arc::clone(beacon), now.steady));
            }
            _ => {}
        }
    }

    fn hear_link(&mut self, _: Side, state: LinkState) {
        self.live_replicas.hear_link(state);
    }

    fn advance(&mut self, now: Now) -> Moment {
        self.live_replicas.advance(now);
        self.descriptions
            .ask(now, &self.live_replicas, &mut self.out);
        self.relays
            .retain(|_, (_, heard_at)| now.since(*heard_at) <= self.live_replicas.timeout);
        now.steady + BEACON_PERIOD * 2
    }

    fn take_effects(&mut self) -> Vec<Effect> {
        self.out.take()
    }
}
