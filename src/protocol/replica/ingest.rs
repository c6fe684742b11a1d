//! The sessions of sources: their submissions in order, and the acks.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::author::Author;
use super::log::Log;
use super::peers::Peers;
use crate::Priority;
use crate::protocol::address::{Address, Channel, ReplicaId};
use crate::protocol::journal::Heads;
use crate::protocol::machine::Outbox;
use crate::protocol::message::{Acked, Message, Submit};
use crate::protocol::time::{Moment, Now};

/// Forgetting a session is safe: its next submission says where it stands.
const SESSION_IDLE: Duration = Duration::from_secs(10);
const MAX_SESSIONS: usize = 16_384;
/// Submissions that wait for an earlier one, for their `after` or for the disk, by priority.
const MAX_WAITING_BYTES: usize = 8 << 20;
/// Far above the window of our own sources.
const MAX_OPEN_SUBMISSIONS: usize = 1024;
/// Writes stop at this much unsynced news: basic first, so that gold finds room.
const MAX_UNSYNCED_BYTES: [u64; 3] = [4 << 20, 6 << 20, 8 << 20];
/// By then a live peer that holds an `after` has announced it. Counted in beacon periods, which
/// stand still while we are paused.
const ORPHAN_SWEEPS: u32 = 20;

#[derive(Debug)]
struct Session {
    source: Address,
    priority: Priority,
    next: u64,
    after: Heads,
    heard_at: Moment,
    /// When it last wrote anything, or began.
    moved_at: Moment,
    /// For how many sweeps in a row a majority has lacked its `after`.
    adrift: u32,
    waiting: BTreeMap<u64, Submit>,
    /// Written, with what each ack rests on.
    unacked: VecDeque<(Heads, Acked)>,
    /// Kept until the source has settled them, in case an ack is lost.
    acked: VecDeque<Acked>,
}

#[derive(Debug)]
pub(super) struct Ingest {
    id: ReplicaId,
    pub(super) author: Author,
    sessions: BTreeMap<u64, Session>,
    /// The sessions with something waiting or unacked.
    busy: BTreeSet<u64>,
    waiting_bytes: [usize; 3],
}

impl Ingest {
    pub(super) fn new(id: ReplicaId, rng: &mut fastrand::Rng) -> Self {
        Self {
            id,
            author: Author::new(rng),
            sessions: BTreeMap::new(),
            busy: BTreeSet::new(),
            waiting_bytes: [0; 3],
        }
    }

    pub(super) fn submit(&mut self, now: Now, from: Address, submit: &Submit, out: &mut Outbox) {
        if self.sessions.len() >= MAX_SESSIONS && !self.sessions.contains_key(&submit.session) {
            return;
        }
        let session = self.sessions.entry(submit.session).or_insert(Session {
            source: from,
            priority: submit.priority,
            next: 0,
            after: Heads::default(),
            heard_at: now.steady,
            moved_at: now.steady,
            adrift: 0,
            waiting: BTreeMap::new(),
            unacked: VecDeque::new(),
            acked: VecDeque::new(),
        });
        if session.priority != submit.priority {
            return;
        }
        (session.source, session.heard_at) = (from, now.steady);
        session.acked.retain(|ack| ack.first > submit.settled);
        // The session is new here, or has been to another replica since.
        if submit.settled >= session.next {
            session.next = submit.settled + 1;
            session.after.merge(&submit.after);
            session.moved_at = now.steady;
        }
        if let Some(ack) = session.acked.iter().find(|ack| ack.first == submit.first) {
            return out.reply(from, Message::Acked(ack.clone()));
        }
        let waiting_bytes = &mut self.waiting_bytes[submit.priority.lane()];
        let open = session.waiting.len() + session.unacked.len() + session.acked.len();
        // One that is next always gets in, or those behind it could fill the room for good.
        let limit = MAX_WAITING_BYTES << u8::from(submit.first == session.next);
        if submit.first >= session.next
            && *waiting_bytes < limit
            && open < MAX_OPEN_SUBMISSIONS
            && !session.waiting.contains_key(&submit.first)
        {
            *waiting_bytes += submit.weight();
            session.waiting.insert(submit.first, submit.clone());
            self.busy.insert(submit.session);
        }
    }

    /// Writes what can be written, and sends it to the peers while our own disk syncs.
    pub(super) fn write(&mut self, now: Now, log: &mut Log, has_peers: bool, out: &mut Outbox) {
        for priority in Priority::DESCENDING {
            let lane = priority.lane();
            // Whoever wrote longest ago goes first, so that a full disk queue starves no source.
            let mut turn: Vec<_> = (self.busy.iter())
                .filter_map(|id| Some((self.sessions.get(id)?, *id)))
                .filter(|(session, _)| session.priority == priority && !session.waiting.is_empty())
                .map(|(session, id)| (session.moved_at, id))
                .collect();
            turn.sort_unstable();
            for (_, id) in turn {
                let Some(session) = self.sessions.get_mut(&id) else {
                    continue;
                };
                while log.unsynced_bytes() < MAX_UNSYNCED_BYTES[lane]
                    && log.heads.covers(&session.after)
                    && let Some(head) = session.waiting.first_entry()
                    && (*head.key() <= session.next || !head.get().reliable)
                {
                    let submit = head.remove();
                    self.waiting_bytes[lane] -= submit.weight();
                    if submit.first < session.next {
                        continue;
                    }
                    let authored = self.author.write(now, log, &submit, &mut session.after);
                    if let Some(batch) = authored.batch.filter(|_| has_peers) {
                        out.send(Channel::Copies(self.id), Message::Copy(batch));
                    }
                    let ack = Acked {
                        session: id,
                        first: submit.first,
                        after: session.after.clone(),
                        outcomes: authored.outcomes,
                    };
                    session.unacked.push_back((authored.rests_on, ack));
                    (session.next, session.moved_at) = (submit.last() + 1, now.steady);
                }
            }
        }
    }

    /// Acks, in order, what a majority has on disk.
    pub(super) fn acknowledge(&mut self, now: Now, log: &Log, peers: &Peers, out: &mut Outbox) {
        let committed = |(rests_on, _): &mut (Heads, Acked)| {
            rests_on
                .iter()
                .all(|position| peers.is_committed(now, &log.durable, position))
        };
        self.busy.retain(|id| {
            let Some(session) = self.sessions.get_mut(id) else {
                return false;
            };
            while let Some((_, ack)) = session.unacked.pop_front_if(committed) {
                out.reply(session.source, Message::Acked(ack.clone()));
                session.acked.push_back(ack);
            }
            !session.waiting.is_empty() || !session.unacked.is_empty()
        });
    }

    /// Forgets idle sessions, and those whose `after` no one holds.
    pub(super) fn sweep(&mut self, now: Now, log: &Log, peers: &Peers, out: &mut Outbox) {
        let quorum = peers.has_quorum(now);
        self.sessions.retain(|&id, session| {
            let anyone_holds = |position| {
                log.heads.holds(position)
                    || peers.roster.alive(now).any(|s| s.heads.holds(position))
            };
            let lacking = quorum && !session.after.iter().all(anyone_holds);
            session.adrift = if lacking { session.adrift + 1 } else { 0 };
            let orphaned = session.adrift > ORPHAN_SWEEPS;
            if orphaned {
                out.reply(session.source, Message::Orphaned(id));
            }
            let keep = !orphaned && now.since(session.heard_at) < SESSION_IDLE;
            if !keep {
                let freed: usize = session.waiting.values().map(Submit::weight).sum();
                self.waiting_bytes[session.priority.lane()] -= freed;
            }
            keep
        });
    }
}
