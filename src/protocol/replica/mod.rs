//! A replica: it stores every item, serves one partition, and may coordinate.

mod admission;
mod aging;
mod announce;
mod author;
mod balance;
mod baselines;
pub(crate) mod clock_guard;
mod copies;
mod delivery;
mod dispatch;
mod former_ids;
pub(crate) mod index;
mod judge;
mod live;
mod locating;
pub(crate) mod log;
mod membership;
mod peers;
mod read_ahead;
mod reading;
mod reissue;
mod relays;
mod reports;
mod rights;
mod selection;
pub(crate) mod storage;
pub(crate) mod stories;
mod story_sync;
mod submissions;
mod tentative;
pub(crate) mod trust;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use self::balance::Balance;
use self::baselines::Baselines;
use self::copies::Copies;
use self::delivery::Delivery;
use self::live::Live;
use self::log::{Log, Retention};
use self::membership::Membership;
use self::peers::{CLOCK_PERIOD, Peers, UNEXPLAINED_DISPUTE};
use self::reissue::Reissues;
use self::relays::Relays;
use self::reports::Reports;
use self::storage::{Corruption, Synced, Write};
use self::story_sync::StorySync;
use self::submissions::Submissions;
use self::trust::SourceList;
use super::address::{Address, Channel, ReplicaId};
use super::election::{Algorithm, Election};
use super::journal::Heads;
use super::machine::{Action, Effect, Machine, Outbox, Side};
use super::members::Members;
use super::message::{Beacon, Message, Stored};
use super::time::{BEACON_PERIOD, Moment, Now};

/// A new replica listens for this long before it serves, to find out whether it belongs here.
const PROBATION: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub(crate) id: ReplicaId,
    /// Sorted, with `id` among them, and no more than `MAX_MEMBERS`. With none, it learns them from
    /// the others. A list that was changed while the wire ran outranks this.
    pub(crate) members: Vec<ReplicaId>,
    pub(crate) algorithm: Algorithm,
    pub(crate) retention: Retention,
    /// `STEP_WAIT`, but for the simulator.
    pub(crate) clock_step_wait: Duration,
}

/// Why the replica cannot go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Halt {
    /// It does not belong in this domain.
    Refused(String),
    /// The members have changed without it, so no restart will help.
    NoMember(String),
    /// It was a member, and the others now hold all that it did.
    Removed,
    Damaged(Corruption),
}

pub(crate) struct Replica {
    config: Config,
    incarnation: u64,
    started_at: Moment,
    member_since: Moment,
    next_beacon: Moment,
    next_clock: Moment,
    serving: bool,
    log: Log,
    membership: Membership,
    /// It has taken writes in this run.
    has_served: bool,
    peers: Peers,
    election: Election,
    submissions: Submissions,
    copies: Copies,
    story_sync: StorySync,
    reissues: Reissues,
    baselines: Baselines,
    live: Live,
    delivery: Delivery,
    balance: Balance,
    relays: Relays,
    reports: Reports,
    /// Some member's disk has moved on since waiting relays were last looked at.
    commits_moved: bool,
    disk_error: Option<String>,
    /// What operators should know, by subject.
    pub(crate) troubles: BTreeMap<&'static str, Vec<String>>,
    pub(crate) undecodable: u64,
    /// The latest that was sent.
    pub(crate) beacon: Arc<Beacon>,
    pub(crate) halt: Option<Halt>,
    out: Outbox,
}

impl Replica {
    pub(crate) fn new(now: Now, config: Config, mut log: Log, mut rng: fastrand::Rng) -> Self {
        let mut out = Outbox::new(0);
        for channel in [
            Channel::Beacons,
            Channel::Control,
            Channel::Signalling,
            Channel::Renewals,
        ] {
            out.act(channel, Action::Listen);
        }
        for channel in [
            Channel::Control,
            Channel::Copies(config.id),
            Channel::Live(config.id),
        ] {
            out.act(channel, Action::Prepare);
        }
        let mut replica = Self {
            membership: Membership::new(&config, log.members.take(), &mut rng),
            has_served: false,
            baselines: Baselines::new(&log),
            incarnation: rng.u64(..),
            started_at: now.steady,
            member_since: now.steady,
            next_beacon: now.steady,
            next_clock: now.steady,
            serving: false,
            log,
            peers: Peers::new(now, &config),
            election: Election::new(config.algorithm, config.id, &config.members),
            submissions: Submissions::new(config.id, &mut rng),
            copies: Copies::new(config.id, &mut rng),
            story_sync: StorySync::new(&mut rng),
            reissues: Reissues::default(),
            delivery: Delivery::default(),
            live: Live::default(),
            balance: Balance::new(config.id),
            relays: Relays::default(),
            reports: Reports::default(),
            commits_moved: false,
            disk_error: None,
            troubles: BTreeMap::new(),
            undecodable: 0,
            beacon: Arc::default(),
            halt: None,
            out,
            config,
        };
        replica.follow_members();
        replica
    }

    pub(crate) fn members(&self) -> &Members {
        self.membership.members()
    }

    /// What peers know this run by, under our list.
    fn run_under_list(&self) -> u64 {
        self.incarnation.wrapping_add(self.members().generation)
    }

    /// From now on signatures are checked against this list. Without one, anyone may publish
    /// anything and nothing is verified. The first list must be set before the first message.
    pub(crate) fn set_sources(&mut self, sources: Arc<SourceList>) {
        self.submissions.author.sources = Some(sources);
    }

    /// What the disk must take next. No effect waits for it, but for those that `synced` causes.
    pub(crate) fn take_writes(&mut self) -> Vec<Write> {
        std::mem::take(&mut self.log.writes)
    }

    pub(crate) fn synced(&mut self, synced: Synced) {
        self.disk_error = None;
        self.commits_moved = true;
        self.log.mark_synced(synced);
        self.baselines.mark_synced(&self.log, synced.baselines);
        self.membership.mark_synced(synced.members);
        self.follow_members();
        let run = self.run_under_list();
        self.copies.report(&self.log, run, &mut self.out);
        // Readers at every peer wait for these, and a beacon would be slow.
        let heads: Heads = (self.log.tentative.ends())
            .filter(|&end| self.log.durable.holds(end))
            .collect();
        if !heads.is_empty() && self.peers.exist() {
            let stored = Message::Stored(Stored {
                incarnation: run,
                heads,
            });
            self.out.send(Channel::Copies(self.config.id), stored);
        }
    }

    /// The disk refused a write, and the driver will try it again.
    pub(crate) fn write_failed(&mut self, error: String) {
        self.disk_error = Some(error);
    }

    fn is_writable(&self) -> bool {
        self.beacon.writable && self.disk_error.is_none()
    }

    /// It takes writes, and knows enough of the stories to number new versions.
    fn may_author(&self, now: Now) -> bool {
        self.is_writable() && !self.story_sync.is_copying(now)
    }

    fn coordinates(&self) -> bool {
        self.serving && self.election.state.coordinator == Some(self.config.id)
    }

    /// Those that the coordinator may send sinks to. An empty or cut-off one only looks idle.
    fn fit_replicas(&self, now: Now) -> Vec<ReplicaId> {
        let live_replicas = &self.peers.live_replicas;
        let peers = live_replicas.alive(now).filter(|seen| !seen.lagging);
        let ourselves = Some(&self.beacon).filter(|_| !live_replicas.would_lag(&self.log.heads));
        let beacons = peers.map(|seen| &seen.beacon).chain(ourselves);
        let fit = beacons.filter(|beacon| beacon.serving && beacon.quorum == self.beacon.quorum);
        let mut ids: Vec<_> = fit.map(|beacon| beacon.id).collect();
        ids.sort_unstable();
        ids
    }

    fn tick(&mut self, now: Now) -> Result<(), Corruption> {
        self.peers.live_replicas.advance(now);
        // A dispute may end with our going, so it must have time to be settled.
        let disputed = self.peers.disputes(now).next().is_some();
        if !self.peers.takes_part {
            self.member_since = now.steady;
        }
        let probation = PROBATION + UNEXPLAINED_DISPUTE * u32::from(disputed);
        self.serving =
            self.peers.takes_part && (self.serving || now.since(self.member_since) >= probation);
        self.has_served |= self.beacon.writable;
        if self.serving {
            self.election.tick();
        }
        self.balance.expire(now);
        // All replicas hear the same relays, so one tells of them.
        let heard = [self.relays.troubles(now), self.reports.troubles(now)].concat();
        let told = Some(heard).filter(|_| self.coordinates());
        self.troubles.insert("relays", told.unwrap_or_default());
        self.keep_baselines(now)?;
        self.send_beacon(now);
        if self.coordinates() {
            let fit = self.fit_replicas(now);
            self.balance.rebalance(now, &fit, &mut self.out);
        }
        self.peers.own_clock.tick(now);
        if now.steady >= self.next_clock && self.peers.exist() {
            self.next_clock = now.steady + CLOCK_PERIOD;
            self.out.send(
                Channel::Copies(self.config.id),
                Message::Clock(self.peers.own_clock.read(now)),
            );
        }
        self.reissue(now)?;
        self.copies.compare(now, &self.log, &self.peers);
        self.submissions
            .sweep(now, &self.log, &self.peers, &mut self.out);
        self.delivery.wake(now, |_| false);
        let (peers, durable) = (&self.peers, self.log.durable.clone());
        let is_committed = |position| peers.is_committed(now, &durable, position);
        self.log.trim(now, self.config.retention, is_committed)
    }

    fn keep_baselines(&mut self, now: Now) -> Result<(), Corruption> {
        self.baselines.save(&mut self.log);
        // One that votes has heard that no member is of a release without baselines.
        let leads = self.coordinates() && self.is_writable() && self.membership.votes();
        // A lone replica need not wait until it serves, or one that crashes often would make none.
        let is_alone = self.peers.takes_part && !self.peers.exist() && self.disk_error.is_none();
        if leads || is_alone {
            let committed = |log: &Log, journal| self.peers.committed(now, &log.durable, journal);
            self.baselines.make(&mut self.log, committed)?;
        }
        Ok(())
    }

    fn reissue(&mut self, now: Now) -> Result<(), Corruption> {
        if !self.may_author(now) {
            self.reissues.pause();
            return Ok(());
        }
        let (coordinates, author) = (self.coordinates(), &mut self.submissions.author);
        let batches =
            self.reissues
                .advance(now, &mut self.log, &self.peers, author, coordinates)?;
        for batch in batches.into_iter().filter(|_| self.peers.exist()) {
            self.out
                .send(Channel::Copies(self.config.id), Message::Copy(batch));
        }
        Ok(())
    }

    fn work(&mut self, now: Now) -> Result<(), Corruption> {
        self.advance_members(now);
        self.story_sync
            .advance(now, &mut self.log, &self.peers, &mut self.out);
        if now.steady >= self.next_beacon {
            self.next_beacon =
                (self.next_beacon + BEACON_PERIOD).max(now.steady + BEACON_PERIOD / 2);
            self.tick(now)?;
        }
        for vote in self.election.state.votes.drain(..) {
            self.out.send(Channel::Control, Message::Vote(vote));
        }
        if self.may_author(now) {
            self.submissions
                .write(now, &mut self.log, &self.peers, &mut self.out)?;
        }
        self.submissions
            .acknowledge(now, &self.log, &self.peers, &mut self.out);
        self.copies.repair(now, &self.log, &mut self.out);

        self.serve_readers(now)
    }

    fn serve_readers(&mut self, now: Now) -> Result<(), Corruption> {
        let (log, peers) = (&mut self.log, &self.peers);
        let mut fresh = std::mem::take(&mut log.fresh);
        let commits_moved = std::mem::take(&mut self.commits_moved);
        let is_copying = log.took_gap || self.story_sync.is_copying(now);
        let mut is_released =
            std::mem::replace(&mut log.tentative.is_copying, is_copying) && !is_copying;
        if commits_moved || !fresh.is_empty() {
            is_released |=
                (log.tentative).release(|end| peers.is_committed(now, &log.durable, end));
        }
        let (log, has_news) = (&self.log, is_released || !fresh.is_empty());
        if commits_moved || has_news {
            self.delivery.wake(now, |pull| match pull.committed {
                true => (commits_moved || is_released) && !pull.cursor.covers(&log.heads),
                false => has_news,
            });
        }
        if has_news {
            fresh.retain(|_| self.balance.has_listeners);
            self.live
                .send(now, log, fresh, self.config.id, &mut self.out)?;
        }
        let committed = |journal| peers.committed(now, &log.durable, journal);
        self.delivery.serve(now, log, committed, &mut self.out)
    }
}

impl Machine for Replica {
    fn handle(&mut self, now: Now, _: Side, from: Address, message: &Message) {
        if self.halt.is_some() || message.is_misattributed(from) {
            return;
        }
        if let Err(corruption) = self.hear(now, from, message) {
            self.halt = Some(Halt::Damaged(corruption));
        }
    }

    fn advance(&mut self, now: Now) -> Moment {
        if self.halt.is_none()
            && let Err(corruption) = self.work(now)
        {
            self.halt = Some(Halt::Damaged(corruption));
        }
        match self.delivery.has_work() {
            true => now.steady,
            false => self.next_beacon,
        }
    }

    fn take_effects(&mut self) -> Vec<Effect> {
        self.out.take()
    }
}
