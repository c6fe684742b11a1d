//! A sink: it finds a replica to read from, and another whenever it must.

pub(crate) mod cursor;
pub(crate) mod event;
mod given;
mod inbox;
mod receiver;
mod starting;
mod verdict;

use std::cmp::Reverse;
use std::time::Duration;

use self::cursor::Cursor;
use self::event::Notice;
use self::given::Given;
use self::inbox::Inbox;
use self::receiver::Receiver;
use self::starting::Starting;
use super::address::{Address, Channel, ReplicaId};
use super::contacts::{Contacts, Fitness, Obstacle};
use super::journal::Heads;
use super::journal::catalogue::Catalogue;
use super::machine::{Action, Effect, Machine, Side};
use super::message::{Join, JoinCause, Message, Renew};
use super::reach::LinkState;
use super::roaming::Roaming;
use super::time::{BEACON_PERIOD, Moment, Now, RENEWAL_PERIOD};
use crate::qos::policy::SinkQos;

/// After this many unanswered pulls in a row the sink tries another replica.
const MAX_MISSES: u32 = 3;
const JOIN_PERIOD: Duration = Duration::from_millis(400);
/// Advice may name a replica that has yet to answer our greeting.
const ADVICE_LIFE: Duration = Duration::from_millis(500);
/// An outage shorter than this is not worth a notice.
const OUTAGE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Attachment {
    pub(crate) side: Side,
    pub(crate) replica: ReplicaId,
}

#[derive(Debug)]
pub(crate) struct Sink {
    name: String,
    /// It will return under its name, so operators are told while it is away.
    pub(crate) is_expected_back: bool,
    site_names: Vec<String>,
    sites: Vec<Contacts>,
    roaming: Roaming,
    /// The site in use, or the last one that was.
    side: Option<Side>,
    pub(crate) attachment: Option<Attachment>,
    /// `None` once the sink has a cursor.
    starting: Option<Starting>,
    /// The cursor to resume from, until the baselines that it names are known.
    resuming: Option<Cursor>,
    catalogue: Catalogue,
    receiver: Receiver,
    pub(crate) inbox: Inbox,
    /// Set while the coordinator has yet to answer.
    joining: Option<JoinCause>,
    advice: Option<(ReplicaId, Moment)>,
    next_renewal: Moment,
    /// When it last had a replica, and whether the application knows that it has none.
    attached_at: Moment,
    outage_told: bool,
}

impl Sink {
    /// `site_names` has one name for each side, nearest first, and is not empty.
    pub(crate) fn new(
        now: Now,
        name: String,
        site_names: Vec<String>,
        qos: &SinkQos,
        cursor: Option<Cursor>,
        catalogue: Catalogue,
        mut rng: fastrand::Rng,
    ) -> Self {
        let mut sites: Vec<_> = (0..site_names.len())
            .map(|side| Contacts::new(now, side))
            .collect();
        for site in &mut sites {
            site.out.act(Channel::Signalling, Action::Prepare);
            site.out.act(Channel::Renewals, Action::Prepare);
        }
        let mut sink = Self {
            name,
            is_expected_back: false,
            roaming: Roaming::new(now, sites.len()),
            site_names,
            sites,
            side: None,
            attachment: None,
            starting: Some(Starting::new(now, qos)),
            resuming: cursor,
            catalogue,
            receiver: Receiver::new(qos, &mut rng),
            inbox: Inbox::new(qos),
            joining: None,
            advice: None,
            next_renewal: now.steady,
            attached_at: now.steady,
            outage_told: false,
        };
        sink.resume(now);
        sink
    }

    fn resume(&mut self, now: Now) {
        if let Some(packed) = &self.resuming
            && let Some(heads) = self.catalogue.unpack(&packed.heads)
            && let Some(mut cursor) = self.resuming.take()
        {
            cursor.heads = heads;
            self.start(now, cursor);
            self.inbox.given = Given::unknown();
        }
    }

    /// The cursor after the last event, as short text.
    pub(crate) fn token(&mut self) -> String {
        self.catalogue.fold(&mut self.inbox.cursor.heads);
        self.inbox.cursor.token()
    }

    fn start(&mut self, now: Now, cursor: Cursor) {
        self.starting = None;
        self.attached_at = now.steady;
        self.receiver.received = cursor.heads.clone();
        self.inbox.start(now, cursor);
    }

    /// Nothing that is published from now on can be missed.
    pub(crate) fn has_cursor(&self) -> bool {
        self.starting.is_none()
    }

    /// The application has made room for a pull that was held back.
    pub(crate) fn wants_to_pull(&self, now: Now) -> bool {
        self.attachment.is_some() && self.receiver.wants_to_pull(now, &self.inbox)
    }

    /// The sides, nearest first.
    pub(crate) fn order(&self) -> &[Side] {
        self.roaming.order()
    }

    /// `order` names every side once.
    pub(crate) fn reorder(&mut self, order: Vec<Side>) {
        self.roaming.reorder(order);
    }

    pub(crate) fn obstacle(&self, now: Now) -> Obstacle {
        match self.sites[self.side.unwrap_or(self.order()[0])].obstacle(now) {
            Obstacle::NoAnswer if self.resuming.is_some() => Obstacle::UnknownBaseline,
            obstacle => obstacle,
        }
    }

    /// Items that its replica holds and the application has not had.
    pub(crate) fn behind(&self, now: Now) -> u64 {
        let seen = self
            .attachment
            .and_then(|a| self.sites[a.side].live_replicas.get(now, a.replica));
        seen.map_or(0, |seen| self.inbox.cursor.heads.lacks(&seen.heads))
    }

    /// All that is held by the replicas that are in touch with a majority.
    pub(crate) fn held_by_replicas(&self, now: Now) -> Result<Heads, Obstacle> {
        let answering = (self.side.iter()).flat_map(|&side| self.sites[side].answering(now));
        let sound: Vec<_> = answering
            .filter(|(fitness, seen)| *fitness > Fitness::CutOff && seen.is_fully_known())
            .collect();
        match sound.is_empty() {
            true => Err(self.obstacle(now)),
            false => Ok(sound.iter().map(|(_, seen)| &seen.heads).collect()),
        }
    }

    /// The application has had all of this that it will ever get.
    pub(crate) fn has_read(&self, now: Now, heads: &Heads) -> bool {
        self.inbox.cursor.heads.covers(heads)
            || (self.receiver.lets_gaps_go(now) && self.inbox.is_empty())
    }

    pub(crate) fn is_pulling(&self) -> bool {
        !self.receiver.puller.is_idle()
    }

    /// Frees the queue. The replicas have all of it, and it is pulled again when it is wanted.
    pub(crate) fn shed(&mut self) {
        self.inbox.shed();
        self.receiver.rewind(&self.inbox.cursor.heads);
    }

    pub(crate) fn leave(&mut self) {
        if let Some(Attachment { side, replica }) = self.attachment.take() {
            let last = self.is_expected_back.then(|| self.state(replica, 0));
            let out = &mut self.sites[side].out;
            if let Some(state) = last {
                out.send(Channel::Signalling, Message::Renew(state));
            }
            out.act(Channel::Live(replica), Action::Ignore);
            out.send(Channel::Signalling, Message::Leave);
        }
    }

    fn choose_side(&mut self, now: Now) -> Option<Side> {
        let best = |side: Side| {
            self.sites[side]
                .answering(now)
                .map(|(fitness, _)| fitness)
                .max()
        };
        let side = self.roaming.choose(now, best, self.side)?;
        match self.side.replace(side) {
            Some(old) if old == side => return Some(side),
            Some(old) if self.has_cursor() => {
                self.leave();
                self.joining = Some(JoinCause::Roamed);
                let [from, to] = [old, side].map(|side| self.site_names[side].clone());
                self.inbox.tell(Notice::Roamed {
                    site: side,
                    from,
                    to,
                });
            }
            _ => self.joining = Some(JoinCause::Started),
        }
        self.advice = None;
        self.receiver.forget_gaps();
        if let Some(starting) = &mut self.starting {
            starting.forget();
        }
        Some(side)
    }

    /// The coordinator's word counts only among equally fit replicas. The sink does not wait for it.
    fn choose_replica(&mut self, now: Now, side: Side) {
        self.advice = self.advice.filter(|&(_, at)| now.since(at) < ADVICE_LIFE);
        let current = self.attachment.map(|attachment| attachment.replica);
        let advised = self.advice.map(|(replica, _)| replica);
        let site = &mut self.sites[side];
        let for_gap = self.receiver.replica_for_gap(now, site);
        let ranked = site.answering(now).map(|(fitness, seen)| {
            let id = seen.beacon.id;
            let preference = (
                Some(id) == advised,
                Some(id) == current,
                Reverse(seen.beacon.sinks),
            );
            (Some(id) == for_gap, fitness, preference, id)
        });
        let Some((.., replica)) = ranked.max().filter(|&(.., id)| Some(id) != current) else {
            return;
        };
        self.receiver.set_reach(site.live_replicas.reach());
        if self.receiver.live {
            site.out.act(Channel::Live(replica), Action::Listen);
            if let Some(old) = current {
                site.out.act(Channel::Live(old), Action::Ignore);
            }
        }
        if Some(replica) != advised {
            self.joining.get_or_insert(JoinCause::FailedOver);
        }
        self.attachment = Some(Attachment { side, replica });
        self.next_renewal = now.steady;
        self.receiver.restart(now);
    }

    fn state(&self, replica: ReplicaId, behind: u64) -> Renew {
        let has_cursor = self.starting.is_none() && self.resuming.is_none();
        Renew {
            replica,
            live: self.receiver.live,
            delivered: self.inbox.delivered,
            behind,
            missed_deadlines: self.inbox.missed_deadlines,
            mismatches: self.inbox.mismatches,
            name: self.name.clone(),
            passed: (self.is_expected_back && has_cursor).then(|| self.inbox.cursor.heads.items()),
        }
    }

    fn renew(&mut self, now: Now, Attachment { side, replica }: Attachment) {
        if now.steady < self.next_renewal {
            return;
        }
        let state = self.state(replica, self.behind(now));
        let (channel, message, period) = match self.joining {
            Some(cause) => (
                Channel::Signalling,
                Message::Join(Join { cause, state }),
                JOIN_PERIOD,
            ),
            None => (Channel::Renewals, Message::Renew(state), RENEWAL_PERIOD),
        };
        self.sites[side].out.send(channel, message);
        self.catalogue.fold(&mut self.inbox.cursor.heads);
        self.catalogue.fold(&mut self.receiver.received);
        self.next_renewal = now.steady + period;
    }

    fn read(&mut self, now: Now, side: Side) {
        self.resume(now);
        if self.resuming.is_some() {
            return;
        }
        if let Some(starting) = &mut self.starting {
            let Some(heads) = starting.advance(now, &mut self.sites[side]) else {
                return;
            };
            self.start(now, Cursor::at(heads));
        }
        self.choose_replica(now, side);
        let Some(attachment) = self.attachment else {
            return;
        };
        self.renew(now, attachment);
        let site = &mut self.sites[side];
        if let Some(pull) = self.receiver.next_pull(now, &self.inbox) {
            site.out
                .ask(attachment.replica, self.receiver.message(pull));
        }
        if self.receiver.puller.misses() >= MAX_MISSES {
            site.distrust(now, attachment.replica);
            self.receiver.restart(now);
        }
        self.attached_at = now.steady;
        if std::mem::take(&mut self.outage_told) {
            self.inbox.tell(Notice::Reconnected);
        }
    }
}

impl Machine for Sink {
    fn handle(&mut self, now: Now, side: Side, from: Address, message: &Message) {
        self.sites[side].handle(now, from, message);
        let Some(replica) = from.as_replica() else {
            return;
        };
        let is_ours = self.attachment == Some(Attachment { side, replica });
        let is_greeted = is_ours || self.sites[side].fitness(now, replica).is_some();
        match (message, &mut self.starting) {
            (Message::Located(located), Some(starting)) if self.side == Some(side) => {
                starting.answer(replica, located);
            }
            (Message::Live(batch), None) if is_ours => {
                self.receiver.hear_live(now, batch, &mut self.inbox);
            }
            (Message::Pulled(reply), None) if is_greeted && self.side == Some(side) => {
                let sender = (&self.sites[side].live_replicas, replica);
                self.receiver
                    .hear_reply(now, sender, reply, &mut self.inbox)
            }
            (Message::Beacon(_), None) if is_ours => {
                if let Some(seen) = self.sites[side].live_replicas.get(now, replica) {
                    self.receiver.expect(&seen.previous.heads);
                }
            }
            (Message::Assign(advised), None) if self.side == Some(side) => {
                (self.advice, self.joining) = (Some((*advised, now.steady)), None);
                self.next_renewal = now.steady + ADVICE_LIFE;
            }
            _ => {}
        }
    }

    fn hear_link(&mut self, side: Side, state: LinkState) {
        self.sites[side].live_replicas.hear_link(state);
        // What was crossing is lost, so the sink attaches afresh.
        self.attachment
            .take_if(|attachment| attachment.side == side);
    }

    fn advance(&mut self, now: Now) -> Moment {
        let mut next = now.steady + BEACON_PERIOD;
        for site in &mut self.sites {
            next = site.advance(now, next);
        }
        if let Some(side) = self.choose_side(now) {
            self.read(now, side);
        } else if self.has_cursor() && !self.outage_told && now.since(self.attached_at) > OUTAGE {
            self.outage_told = true;
            let cause = self.obstacle(now).to_string();
            self.inbox.tell(Notice::Disconnected { cause });
        }
        next
    }

    fn take_effects(&mut self) -> Vec<Effect> {
        self.sites
            .iter_mut()
            .flat_map(|site| site.out.take())
            .collect()
    }
}
