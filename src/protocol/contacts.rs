//! A client's choice among the replicas of one domain.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;

use super::address::{Address, Channel, ReplicaId};
use super::live_replicas::{LiveReplicas, Seen, majority_of};
use super::machine::{Action, Outbox, Side};
use super::message::Message;
use super::reach::LinkState;
use super::time::{CLIENT_TIMEOUT, Moment, Now};

/// Discovery may swallow the first pings.
const PING_PERIOD: Duration = Duration::from_millis(25);
/// A replica that left us unanswered is the last choice for this long.
const DISTRUST: Duration = Duration::from_secs(3);

/// A replica that owes an ack is pinged once a beacon is this late,
const QUIET: Duration = Duration::from_millis(120);
/// and is left after this many pings. Pings, unlike time, are not counted while we are paused.
const UNANSWERED_PINGS: u32 = 5;

#[derive(Debug, Default)]
struct Contact {
    /// It answered a ping: messages pass both ways.
    greeted: bool,
    next_ping: Moment,
    /// Since it was last heard, once it has answered.
    pings: u32,
    heard_at: Moment,
    distrusted_until: Moment,
}

/// How well a replica can serve, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fitness {
    Distrusted,
    CutOff,
    Lagging,
    Fit,
}

#[derive(Debug)]
pub(crate) struct Contacts {
    pub(crate) live_replicas: LiveReplicas,
    pub(crate) out: Outbox,
    contacts: BTreeMap<ReplicaId, Contact>,
}

impl Contacts {
    pub(crate) fn new(now: Now, side: Side) -> Self {
        let mut out = Outbox::new(side);
        out.act(Channel::Beacons, Action::Listen);
        Self {
            live_replicas: LiveReplicas::new(now, CLIENT_TIMEOUT),
            out,
            contacts: BTreeMap::new(),
        }
    }

    pub(crate) fn handle(&mut self, now: Now, from: Address, message: &Message) {
        match message {
            _ if message.is_misattributed(from) => {}
            Message::Beacon(beacon) if self.live_replicas.observe(now, beacon) => {
                self.contacts
                    .retain(|&id, _| self.live_replicas.get(now, id).is_some());
                self.contacts.insert(beacon.id, Contact::default());
            }
            Message::Pong(_) => {
                if let Some(contact) = from.as_replica().and_then(|id| self.contacts.get_mut(&id)) {
                    contact.greeted = true;
                }
            }
            _ => {}
        }
        if let Some(contact) = from.as_replica().and_then(|id| self.contacts.get_mut(&id))
            && contact.greeted
        {
            (contact.heard_at, contact.pings) = (now.steady, 0);
        }
    }

    /// Call it at every turn while the replica owes an ack. It finds a death sooner than beacons do.
    pub(crate) fn watch(&mut self, now: Now, id: ReplicaId) {
        let is_heard = |contact: &Contact| contact.greeted && now.since(contact.heard_at) < QUIET;
        let has_choice = self.contacts.values().any(is_heard) && self.live_replicas.link.is_none();
        let Some(contact) = self.contacts.get_mut(&id).filter(|contact| contact.greeted) else {
            return;
        };
        if is_heard(contact) || !has_choice || now.steady < contact.next_ping {
            return;
        }
        if contact.pings >= UNANSWERED_PINGS {
            return self.distrust(now, id);
        }
        (contact.pings, contact.next_ping) = (contact.pings + 1, now.steady + PING_PERIOD);
        self.out.ask(id, Message::Ping(Bytes::new()));
    }

    /// Returns when the next ping is due, or `latest` if that is sooner.
    pub(crate) fn advance(&mut self, now: Now, mut latest: Moment) -> Moment {
        self.live_replicas.advance(now);
        for (&id, contact) in &mut self.contacts {
            if contact.greeted || self.live_replicas.get(now, id).is_none() {
                continue;
            }
            if now.steady >= contact.next_ping {
                self.out.ask(id, Message::Ping(Bytes::new()));
                contact.pings += 1;
                contact.next_ping = now.steady + PING_PERIOD * (contact.pings / 4).clamp(1, 8);
            }
            latest = latest.min(contact.next_ping);
        }
        latest
    }

    /// The replica left requests unanswered: prefer the others, and greet it afresh.
    pub(crate) fn distrust(&mut self, now: Now, id: ReplicaId) {
        if let Some(contact) = self.contacts.get_mut(&id) {
            *contact = Contact {
                distrusted_until: now.steady + DISTRUST,
                ..Contact::default()
            };
        }
    }

    /// `None` if the replica does not answer at all.
    pub(crate) fn fitness(&self, now: Now, id: ReplicaId) -> Option<Fitness> {
        let seen = self
            .live_replicas
            .get(now, id)
            .filter(|s| s.beacon.serving)?;
        let contact = self.contacts.get(&id).filter(|contact| contact.greeted)?;
        Some(if now.steady < contact.distrusted_until {
            Fitness::Distrusted
        } else if !seen.beacon.quorum {
            Fitness::CutOff
        } else if seen.lagging {
            Fitness::Lagging
        } else {
            Fitness::Fit
        })
    }

    pub(crate) fn answering(&self, now: Now) -> impl Iterator<Item = (Fitness, &Seen)> {
        self.live_replicas
            .alive(now)
            .filter_map(move |seen| Some((self.fitness(now, seen.beacon.id)?, seen)))
    }

    /// The replica to write to: `current` while it takes writes, or else the fittest. Ties go to
    /// the highest id, so that sources meet at one author, which then sees their duplicates.
    pub(crate) fn writer(&self, now: Now, current: Option<ReplicaId>) -> Option<ReplicaId> {
        self.answering(now)
            .filter(|(_, seen)| seen.beacon.writable)
            .map(|(fitness, seen)| (fitness, Some(seen.beacon.id) == current, seen.beacon.id))
            .max()
            .map(|(.., id)| id)
    }

    /// Why nothing gets done in this domain.
    pub(crate) fn obstacle(&self, now: Now) -> Obstacle {
        if let Some(obstacle) = Obstacle::of_domain(&self.live_replicas, now) {
            return obstacle;
        }
        let alive = self.live_replicas.alive(now);
        let mut troubled = alive.filter(|seen| seen.beacon.quorum && !seen.beacon.writable);
        match troubled.find_map(|s| Some((s.beacon.id, s.beacon.troubles.first()?))) {
            Some((id, trouble)) => Obstacle::Trouble(id, trouble.clone()),
            None => Obstacle::NoAnswer,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    NoReplica,
    NoMajority {
        heard: Vec<ReplicaId>,
        members: Vec<ReplicaId>,
    },
    Trouble(ReplicaId, String),
    NoAnswer,
    LinkDown(String),
    UnknownBaseline,
    /// The site in reach lacks more of a source's acked items than the source has kept.
    Behind,
    /// The source's outbox cannot be written.
    Outbox(String),
}

impl Obstacle {
    pub(crate) fn of_domain(live_replicas: &LiveReplicas, now: Now) -> Option<Self> {
        if let Some(LinkState::Down(cause)) = &live_replicas.link {
            return Some(Self::LinkDown(cause.clone()));
        }
        let alive = live_replicas.alive(now);
        let Some(any) = alive.clone().next() else {
            return Some(Self::NoReplica);
        };
        (!alive.clone().any(|seen| seen.beacon.quorum)).then(|| Self::NoMajority {
            heard: alive.map(|seen| seen.beacon.id).collect(),
            members: any.beacon.members.clone(),
        })
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoReplica => f.write_str(
                "no replica is heard; start one with `revenge replica`, \
                 or check --domain, --interface and --security",
            ),
            Self::NoMajority { heard, members } => write!(
                f,
                "no majority: {} of the members {members:?} must be in touch, and only {heard:?} \
                 can be heard; start the others, or mend the network between them",
                majority_of(members)
            ),
            Self::Trouble(id, trouble) => write!(f, "replica {id} takes no writes: {trouble}"),
            Self::LinkDown(cause) | Self::Outbox(cause) => f.write_str(cause),
            Self::Behind => f.write_str(
                "the site in reach lacks earlier items of this source, which must come first; \
                 check the relay from the site that acked them",
            ),
            Self::UnknownBaseline => f.write_str(
                "the cursor names a baseline that these replicas do not have: it is of another \
                 wire, or of a site that no relay has joined to this one since",
            ),
            Self::NoAnswer => f.write_str(
                "the replicas are heard but do not answer; `revenge status` shows their state",
            ),
        }
    }
}
