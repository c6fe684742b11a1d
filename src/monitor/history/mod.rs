//! What has happened in a domain, as one who only listens can tell: a `ClusterView` over time.

mod changes;
mod relay_counters;
pub(crate) mod sink_table;
#[cfg(test)]
mod tests;
pub(crate) mod timeline;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::Serialize;

use self::changes::Changes;
use self::relay_counters::RelayCounters;
use self::sink_table::SinkTable;
use self::timeline::Timeline;
use super::view::ClusterView;
use crate::protocol::address::{Address, Channel, ReplicaId};
use crate::protocol::machine::{Action, Effect, Machine, Outbox, Side};
use crate::protocol::message::Message;
use crate::protocol::time::{BEACON_PERIOD, Moment, Now, WallTime};

const SAMPLE_PERIOD: Duration = Duration::from_secs(1);
/// Two minutes.
const SAMPLES: usize = 120;
/// A replica that is silent for longer has no sinks left to fail over.
const SILENCE_REMEMBERED: Duration = Duration::from_secs(10);

/// The totals are those since listening began.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Sample {
    at: WallTime,
    stored: u64,
    delivered: u64,
    /// The most items that a replica, a sink or a relay's way in lacks.
    lag: u64,
}

#[derive(Debug)]
pub(crate) struct ClusterHistory {
    pub(crate) view: ClusterView,
    pub(crate) sink_table: SinkTable,
    pub(crate) relay_counters: RelayCounters,
    pub(crate) timeline: Timeline,
    pub(crate) samples: VecDeque<Sample>,
    /// Items that reached the domain while we listened.
    pub(crate) stored: u64,
    /// The largest sum of heads so far.
    high_water: Option<u64>,
    changes: Changes,
    heard_at: BTreeMap<ReplicaId, Moment>,
    next_review: Moment,
    next_sample: Moment,
    out: Outbox,
}

impl ClusterHistory {
    pub(crate) fn new(now: Now) -> Self {
        let mut out = Outbox::new(0);
        out.act(Channel::Signalling, Action::Listen);
        out.act(Channel::Renewals, Action::Listen);
        Self {
            view: ClusterView::new(now),
            sink_table: SinkTable::default(),
            relay_counters: RelayCounters::default(),
            timeline: Timeline::default(),
            samples: VecDeque::new(),
            stored: 0,
            high_water: None,
            changes: Changes::default(),
            heard_at: BTreeMap::new(),
            next_review: now.steady,
            next_sample: now.steady + SAMPLE_PERIOD,
            out,
        }
    }

    fn sample(&mut self, now: Now) {
        if let Some(known) = self.view.items_ever(now) {
            let before = self.high_water.unwrap_or(known);
            self.stored += known.saturating_sub(before);
            self.high_water = Some(known.max(before));
        }
        let snapshot = self.view.snapshot(now);
        self.relay_counters.review(&snapshot.relays);
        let lags = (snapshot
            .replicas
            .iter()
            .filter_map(|replica| replica.behind))
        .chain(snapshot.relays.iter().map(|relay| relay.behind_in))
        .chain(self.sink_table.sinks().map(|sink| sink.behind));
        if self.samples.len() >= SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(Sample {
            at: now.wall,
            stored: self.stored,
            delivered: self.sink_table.delivered,
            lag: lags.max().unwrap_or(0),
        });
    }
}

impl Machine for ClusterHistory {
    fn handle(&mut self, now: Now, side: Side, from: Address, message: &Message) {
        self.view.handle(now, side, from, message);
        let said = match message {
            Message::Beacon(beacon) if self.view.beacon(now, beacon.id).is_some() => {
                self.heard_at.insert(beacon.id, now.steady);
                return;
            }
            Message::Leave => return self.sink_table.leave(from),
            Message::Join(join) => (Some(join.cause), &join.state),
            Message::Renew(state) => (None, state),
            _ => return,
        };
        let silence = |id| self.heard_at.get(&id).map(|&at| now.since(at));
        (self.sink_table).hear(now, from, said, silence, &mut self.timeline);
    }

    fn advance(&mut self, now: Now) -> Moment {
        let next = self.view.advance(now);
        if now.steady >= self.next_review {
            self.next_review = now.steady + BEACON_PERIOD / 2;
            self.changes.review(now, &self.view, &mut self.timeline);
        }
        if now.steady >= self.next_sample {
            self.next_sample = now.steady + SAMPLE_PERIOD;
            self.sink_table.expire(now);
            (self.heard_at).retain(|_, at| now.since(*at) < SILENCE_REMEMBERED);
            self.sample(now);
        }
        next.min(self.next_sample)
    }

    fn take_effects(&mut self) -> Vec<Effect> {
        let mut effects = self.view.take_effects();
        effects.extend(self.out.take());
        effects
    }
}
