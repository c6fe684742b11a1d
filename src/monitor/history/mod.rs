//! What has happened in a domain, as one who only listens can tell: a survey with a memory.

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
use self::relay_counters::Crossings;
use self::sink_table::Audience;
use self::timeline::Timeline;
use super::view::Survey;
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
pub(crate) struct Chronicle {
    pub(crate) survey: Survey,
    pub(crate) audience: Audience,
    pub(crate) crossings: Crossings,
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

impl Chronicle {
    pub(crate) fn new(now: Now) -> Self {
        let mut out = Outbox::new(0);
        out.act(Channel::Signalling, Action::Listen);
        out.act(Channel::Renewals, Action::Listen);
        Self {
            survey: Survey::new(now),
            audience: Audience::default(),
            crossings: Crossings::default(),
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
        if let Some(known) = self.survey.items_ever(now) {
            let before = self.high_water.unwrap_or(known);
            self.stored += known.saturating_sub(before);
            self.high_water = Some(known.max(before));
        }
        let snapshot = self.survey.snapshot(now);
        self.crossings.review(&snapshot.relays);
        let lags = (snapshot
            .replicas
            .iter()
            .filter_map(|replica| replica.behind))
        .chain(snapshot.relays.iter().map(|relay| relay.behind_in))
        .chain(self.audience.sinks().map(|sink| sink.behind));
        if self.samples.len() >= SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(Sample {
            at: now.wall,
            stored: self.stored,
            delivered: self.audience.delivered,
            lag: lags.max().unwrap_or(0),
        });
    }
}

impl Machine for Chronicle {
    fn handle(&mut self, now: Now, side: Side, from: Address, message: &Message) {
        self.survey.handle(now, side, from, message);
        let said = match message {
            Message::Beacon(beacon) if self.survey.beacon(now, beacon.id).is_some() => {
                self.heard_at.insert(beacon.id, now.steady);
                return;
            }
            Message::Leave => return self.audience.leave(from),
            Message::Join(join) => (Some(join.cause), &join.state),
            Message::Renew(state) => (None, state),
            _ => return,
        };
        let silence = |id| self.heard_at.get(&id).map(|&at| now.since(at));
        (self.audience).hear(now, from, said, silence, &mut self.timeline);
    }

    fn advance(&mut self, now: Now) -> Moment {
        let next = self.survey.advance(now);
        if now.steady >= self.next_review {
            self.next_review = now.steady + BEACON_PERIOD / 2;
            self.changes.review(now, &self.survey, &mut self.timeline);
        }
        if now.steady >= self.next_sample {
            self.next_sample = now.steady + SAMPLE_PERIOD;
            self.audience.expire(now);
            (self.heard_at).retain(|_, at| now.since(*at) < SILENCE_REMEMBERED);
            self.sample(now);
        }
        next.min(self.next_sample)
    }

    fn take_effects(&mut self) -> Vec<Effect> {
        let mut effects = self.survey.take_effects();
        effects.extend(self.out.take());
        effects
    }
}
