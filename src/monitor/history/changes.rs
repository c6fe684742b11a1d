//! Tells what changed among the replicas and relays, and why.

use std::collections::{BTreeMap, BTreeSet};

use super::timeline::{Kind, Timeline};
use crate::monitor::view::{ClusterView, Snapshot};
use crate::protocol::address::ReplicaId;
use crate::protocol::election::Algorithm;
use crate::protocol::message::Beacon;
use crate::protocol::time::{Now, PEER_TIMEOUT};

#[derive(Debug, Default)]
pub(super) struct Changes {
    before: Snapshot,
    /// The last one that all agreed on.
    coordinator: Option<ReplicaId>,
    /// Of each member: the run that was last heard, and what it complained of.
    runs: BTreeMap<ReplicaId, (u64, BTreeSet<String>)>,
    /// Unset until writes were first taken, as a domain that starts has lost nothing.
    writable: Option<bool>,
}

impl Changes {
    pub(super) fn review(&mut self, now: Now, view: &ClusterView, timeline: &mut Timeline) {
        let after = view.snapshot(now);
        let mut note = |kind, what, cause| timeline.note(now, kind, what, cause);
        for id in self.before.alive().filter(|&id| !after.is_alive(id)) {
            let cause = format!("no beacon for {PEER_TIMEOUT:?}: it died, froze or is cut off");
            note(Kind::Silence, format!("replica {id} fell silent"), cause);
        }
        for beacon in after.alive().filter_map(|id| view.beacon(now, id)) {
            self.review_replica(beacon, &mut note);
        }
        self.review_coordinator(&after, &mut note);
        self.review_majority(&after, &mut note);
        self.review_relays(&after, &mut note);
        if !after.replicas.is_empty() {
            let is_member = |id: &ReplicaId| after.replicas.iter().any(|r| r.id == *id);
            self.runs.retain(|id, _| is_member(id));
        }
        self.before = after;
    }

    fn review_replica(&mut self, beacon: &Beacon, note: &mut impl FnMut(Kind, String, String)) {
        // A trouble that only counts on is the same trouble.
        let gist = |trouble: &String| trouble.replace(|c: char| c.is_ascii_digit(), "");
        let id = beacon.id;
        let troubles = beacon.troubles.iter().map(gist).collect();
        let earlier = self.runs.insert(id, (beacon.incarnation, troubles));
        let back = format!("replica {id} is back");
        match earlier {
            Some((run, _)) if run != beacon.incarnation => {
                let cause = format!("it restarted, with {} items", beacon.items);
                note(Kind::Return, back, cause);
            }
            Some(_) if !self.before.is_alive(id) => {
                note(Kind::Return, back, "it was frozen or cut off".to_owned());
            }
            _ => {}
        }
        let told = earlier.map(|(_, told)| told).unwrap_or_default();
        for trouble in beacon.troubles.iter().filter(|t| !told.contains(&gist(t))) {
            let what = format!("replica {id}: {trouble}");
            note(Kind::Trouble, what, String::new());
        }
    }

    fn review_coordinator(
        &mut self,
        after: &Snapshot,
        note: &mut impl FnMut(Kind, String, String),
    ) {
        let Some(new) = after.coordinator else { return };
        let cause = match (self.coordinator.replace(new), after.election) {
            (Some(old), _) if old == new => return,
            (None, _) => "it is the first that all were heard to follow".to_owned(),
            (Some(old), _) if !after.is_alive(old) => {
                format!(
                    "replica {old}, the coordinator, fell silent, and the rest held an election"
                )
            }
            (Some(old), Some(Algorithm::Bully)) if new > old => {
                format!("it outranks replica {old}, and by Bully the highest live id takes over")
            }
            (Some(old), Some(Algorithm::Bully)) => {
                format!("the rest did not hear replica {old} in time, and held an election")
            }
            (Some(old), _) => format!("the group of replica {old} merged into its own"),
        };
        let what = format!("replica {new} is the coordinator");
        note(Kind::Election, what, cause);
    }

    fn review_majority(&mut self, after: &Snapshot, note: &mut impl FnMut(Kind, String, String)) {
        let writable = after.is_writable();
        if self.writable == Some(!writable) {
            let what = match writable {
                true => "writes are taken again",
                false => "writes are refused",
            };
            let cause = match after.troubles.first().filter(|_| !writable) {
                Some(trouble) => trouble.clone(),
                None => format!("replicas {:?} are heard", Vec::from_iter(after.alive())),
            };
            note(Kind::Majority, what.to_owned(), cause);
        }
        self.writable = self.writable.map(|_| writable).or(writable.then_some(true));
    }

    fn review_relays(&self, after: &Snapshot, note: &mut impl FnMut(Kind, String, String)) {
        for old in self.before.relays.iter().filter(|old| old.connected) {
            let cause = match after.relays.iter().find(|new| new.id == old.id) {
                Some(new) if new.connected => continue,
                Some(_) => "one of its sides has no replica that takes writes",
                None => "it fell silent",
            };
            let what = format!("a relay to {} is cut", old.to);
            note(Kind::Relay, what, cause.to_owned());
        }
        for new in after.relays.iter().filter(|new| new.connected) {
            let mut before = self.before.relays.iter();
            if !before.any(|old| old.id == new.id && old.connected) {
                let what = format!("a relay to {} is connected", new.to);
                note(
                    Kind::Relay,
                    what,
                    "both of its sides take writes".to_owned(),
                );
            }
        }
    }
}
