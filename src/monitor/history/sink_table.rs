//! The sinks of a domain, as their JOINs and renewals tell of them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::timeline::{Kind, Timeline};
use crate::protocol::address::{Address, ReplicaId};
use crate::protocol::message::{JoinCause, Renew};
use crate::protocol::time::{BEACON_PERIOD, Moment, Now, RENEWAL_PERIOD, SINK_LEASE};

const MAX_SINKS: usize = 65_536;

#[derive(Debug)]
struct SinkRow {
    state: Renew,
    /// A JOIN is repeated until it is answered.
    joining: Option<JoinCause>,
    joined_at: Option<Moment>,
    heard_at: Moment,
}

#[derive(Debug, Default)]
pub(crate) struct SinkTable {
    rows: BTreeMap<Address, SinkRow>,
    /// Items that sinks have taken while we listened.
    pub(crate) delivered: u64,
}

impl SinkTable {
    pub(crate) fn sinks(&self) -> impl ExactSizeIterator<Item = &Renew> {
        self.rows.values().map(|row| &row.state)
    }

    /// `silence` says for how long a replica has not been heard.
    pub(super) fn hear(
        &mut self,
        now: Now,
        sink: Address,
        (joining, state): (Option<JoinCause>, &Renew),
        silence: impl Fn(ReplicaId) -> Option<Duration>,
        timeline: &mut Timeline,
    ) {
        let known = self.rows.remove(&sink);
        if self.rows.len() >= MAX_SINKS {
            return;
        }
        let (name, to) = (&state.name, state.replica);
        let fresh_join = joining.filter(|_| known.as_ref().is_none_or(|s| s.joining != joining));
        let mut joined_at = joining.map(|_| now.steady);
        if fresh_join == Some(JoinCause::Roamed) {
            let what = format!("sink {name:?} roamed in, to replica {to}");
            let cause = "it prefers this domain, or lost its last; it brought its cursor";
            timeline.note(now, Kind::Roam, what, cause);
        }
        if state.mismatches > known.as_ref().map_or(0, |row| row.state.mismatches) {
            let what = format!("sink {name:?} has a QoS mismatch");
            let cause = "a source offers a longer DEADLINE than it asks for";
            timeline.note(now, Kind::Trouble, what, cause);
        }
        if let Some(row) = known {
            joined_at = joined_at.or(row.joined_at);
            let from = row.state.replica;
            let settling = joined_at.is_some_and(|at| now.since(at) < RENEWAL_PERIOD * 2);
            let moved = |verb| format!("sink {name:?} {verb} from replica {from} to {to}");
            match silence(from).filter(|&silence| silence >= BEACON_PERIOD * 3) {
                _ if from == to || joining == Some(JoinCause::Roamed) => {}
                Some(silence) => {
                    let silence = silence.as_millis();
                    let cause = format!("replica {from} had sent no beacon for {silence} ms");
                    timeline.note(now, Kind::Failover, moved("failed over"), cause);
                }
                None if joining == Some(JoinCause::FailedOver) => {
                    let cause = format!("replica {from} lagged, or did not answer this sink");
                    timeline.note(now, Kind::Failover, moved("failed over"), cause);
                }
                None if settling => {}
                None => {
                    let cause = "the coordinator evened the load";
                    timeline.note(now, Kind::Rebalance, moved("moved"), cause);
                }
            }
            if state.missed_deadlines > row.state.missed_deadlines {
                let cause = match state.behind {
                    0 => "no news that it wants came in time".to_owned(),
                    behind => format!("no item reached it in time, and it is {behind} behind"),
                };
                let what = format!("sink {name:?} missed its deadline");
                timeline.note(now, Kind::Deadline, what, cause);
            }
            let taken = state.delivered.saturating_sub(row.state.delivered);
            self.delivered = self.delivered.saturating_add(taken);
        }
        let row = SinkRow {
            state: state.clone(),
            joining,
            joined_at,
            heard_at: now.steady,
        };
        self.rows.insert(sink, row);
    }

    pub(super) fn leave(&mut self, sink: Address) {
        self.rows.remove(&sink);
    }

    pub(super) fn expire(&mut self, now: Now) {
        self.rows
            .retain(|_, row| now.since(row.heard_at) < SINK_LEASE);
    }
}
