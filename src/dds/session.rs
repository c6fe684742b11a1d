//! Moves messages between a hub's ports and one participant, without ever blocking.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::frame::{Frame, Kind, Piece};
use super::hub::Shared;
use super::pace::{PAUSE, Pacer};
use super::participant::{Participant, Peer, Reader};
use super::reassembly::{Assembled, Reassembly};
use super::recent::RecentSends;
use super::reunion::Reunions;
use super::supervisor::{ANSWER_TIMEOUT, Health, Supervisor};
use super::topic::{Topic, host_of, hub_address};
use super::writers::Writers;
use crate::mailbox::Packet;
use crate::protocol::address::{Address, Channel};
use crate::protocol::message::{MAX_MESSAGE_BYTES, Message};

/// Samples taken from one reader before other tasks get the thread.
const SAMPLES_PER_TURN: usize = 128;
/// Protocol messages up to this weight do not wait for the pacer.
const URGENT_WEIGHT: usize = 2048;
/// NACKs are ignored while this many chunks wait.
const MAX_BACKLOG: usize = 4096;
/// Time for the last samples to be sent and read before readers learn that their writer is gone.
const LINGER: Duration = Duration::from_millis(30);
const ACKNOWLEDGMENT_PATIENCE: Duration = Duration::from_millis(250);

/// Dropping this blocks.
pub(super) struct Session {
    shared: Arc<Shared>,
    readers: HashMap<Topic, Reader>,
    writers: Writers,
    reassembly: Reassembly,
    recent: RecentSends,
    reunions: Reunions,
    pacer: Pacer,
    /// Chunks that wait for the pacer.
    backlog: VecDeque<(Topic, Piece)>,
    /// This turn's pieces by topic and receiving host. Small ones share a frame.
    unwritten: HashMap<(Topic, Address), Batch>,
    next_number: u64,
    /// The first and the latest message to a replica since one last wrote to this hub.
    unanswered: Option<(Instant, Instant)>,
    /// Last, because endpoints must be dropped before their participant.
    pub(super) participant: Participant,
}

#[derive(Default)]
struct Batch {
    pieces: Vec<Piece>,
    bytes: usize,
}

impl Session {
    pub(super) fn new(shared: Arc<Shared>, participant: Participant) -> Self {
        Self {
            shared,
            readers: HashMap::new(),
            writers: Writers::default(),
            reassembly: Reassembly::default(),
            recent: RecentSends::default(),
            reunions: Reunions::default(),
            pacer: Pacer::new(participant.medium, Instant::now()),
            backlog: VecDeque::new(),
            unwritten: HashMap::new(),
            unanswered: None,
            // Receivers may still hold chunks from this hub's last session.
            next_number: fastrand::u64(..1 << 62),
            participant,
        }
    }

    /// Makes the endpoints match what the ports want.
    pub(super) fn rewire(&mut self, prepared: &HashSet<Topic>, now: Instant) {
        let mut wanted = self.shared.switchboard().topics();
        // NACKs and repairs come here.
        wanted.insert(Topic::inbox(hub_address(self.shared.id)));
        self.readers.retain(|topic, _| wanted.remove(topic));
        for topic in wanted {
            match self.participant.reader(topic) {
                Ok(reader) => _ = self.readers.insert(topic, reader),
                Err(error) => log::warn!("cannot read {}: {error}", topic.name()),
            }
        }
        for &topic in prepared {
            self.writers.ensure(&self.participant, topic, now);
        }
        self.prepare_replies(now);
    }

    /// Anyone may write to a replica, and a replica may answer anyone.
    fn prepare_replies(&mut self, now: Instant) {
        let serves = self.hosts_replica();
        let inboxes: Vec<_> = self
            .writers
            .inboxes()
            .filter(|topic| serves || matches!(topic, Topic::ReplicaInbox(_)))
            .collect();
        for topic in inboxes {
            self.writers.ensure(&self.participant, topic, now);
        }
    }

    /// Does what can be done now, and returns when there will be more.
    pub(super) fn turn(&mut self, supervisor: &mut Supervisor, now: Instant) -> Option<Instant> {
        if let Some(readers) = self.participant.poll_readers() {
            self.shared.discovered.notify_one();
            let hubs = readers.values().flatten().copied().map(Peer::of).collect();
            self.reunions.update(hubs, now);
            let own = self.participant.guarded.own;
            if self.writers.update(own, readers, now) {
                supervisor.handle_replica_discovered(now);
            }
            self.prepare_replies(now);
        }
        if self.receive(now) {
            supervisor.handle_peer_heard(now);
        }
        let released = self.writers.release(&self.participant, now);
        self.count_sent(released);
        for nack in self.reassembly.poll_nacks(self.shared.id, now) {
            self.emit(Topic::inbox(nack.to), nack, now);
        }
        self.send(now);
        let paced = (!self.pacer.is_open()).then(|| now + PAUSE);
        [paced, self.writers.deadline(), self.reassembly.deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    pub(super) fn sweep(&mut self, prepared: &HashSet<Topic>, now: Instant) {
        self.participant.unmatch_itself();
        self.recent.trim(now);
        self.writers.sweep(&self.participant, prepared, now);
    }

    /// Blocks if rustdds is stuck.
    pub(super) fn health(&self) -> Health {
        let is_broken = self.participant.is_broken(self.readers.values().next());
        let hosts_replica = self.hosts_replica();
        Health {
            is_broken,
            hosts_replica,
            reads_beacons: self.shared.switchboard().is_heard(Channel::Beacons),
            // The probe binds ports that a starting participant may want, so clients skip it.
            is_lower_id_free: hosts_replica && self.participant.could_leave_obscurity(),
            unanswered_for: (self.unanswered)
                .map_or(Duration::ZERO, |(first, latest)| latest - first),
            peers: self.reunions.present(),
            departures: self.reunions.departures(),
            peer_returned_at: self.reunions.unsettled_since(),
        }
    }

    /// Whether discovery has found another hub. Each reads an inbox.
    pub(super) fn has_company(&self) -> bool {
        self.writers.inboxes().next().is_some()
    }

    fn hosts_replica(&self) -> bool {
        self.readers
            .keys()
            .any(|topic| matches!(topic, Topic::ReplicaInbox(_)))
    }

    pub(super) fn is_flushed(&self) -> bool {
        self.backlog.is_empty()
            && self.writers.deadline().is_none()
            && self.shared.outbox().is_empty()
    }

    /// Blocks while the last samples reach their readers.
    pub(super) fn finish(self) {
        self.writers
            .await_acknowledgments(Instant::now() + ACKNOWLEDGMENT_PATIENCE);
        std::thread::sleep(LINGER);
    }

    /// Says whether another hub was heard.
    fn receive(&mut self, now: Instant) -> bool {
        let mut samples = Vec::new();
        let mut topics = Vec::new();
        for (&topic, reader) in &self.readers {
            reader.take(SAMPLES_PER_TURN, &mut samples);
            topics.resize(samples.len(), topic);
        }
        let mut heard = false;
        for (topic, sample) in topics.into_iter().zip(samples) {
            match sample {
                // Our own ports had it by local delivery.
                Some((peer, _)) if peer == self.participant.guarded.own => {}
                Some((peer, bytes)) => heard |= self.handle_sample(topic, peer, bytes, now),
                None => self.count_undecodable(),
            }
        }
        heard
    }

    fn handle_sample(&mut self, topic: Topic, peer: Peer, bytes: Bytes, now: Instant) -> bool {
        self.shared
            .bytes_received
            .fetch_add(bytes.len() as u64, Ordering::Relaxed);
        let Some(frame) = Frame::decode(bytes) else {
            self.count_undecodable();
            return false;
        };
        self.writers.saw(hub_address(frame.hub), peer, now);
        for piece in frame.pieces {
            if piece.from.as_replica().is_some() {
                self.writers.saw(piece.from, peer, now);
            }
            let channel = topic.channel(piece.to);
            let is_for_us = match piece.kind {
                Kind::Data => self.shared.switchboard().is_heard(channel),
                Kind::Nack | Kind::Repair => piece.to == hub_address(self.shared.id),
            };
            if !is_for_us {
                continue;
            }
            if topic.is_inbox() {
                self.unanswered = None;
            }
            if piece.kind == Kind::Nack {
                self.repair(&piece);
            } else if let Some(whole) = self.reassembly.accept(frame.hub, channel, piece, now) {
                self.deliver(whole);
            }
        }
        true
    }

    fn deliver(
        &self,
        Assembled {
            from,
            channel,
            bytes,
        }: Assembled,
    ) {
        let Ok(message) = Message::decode(&bytes) else {
            return self.count_undecodable();
        };
        let packet = Packet {
            side: 0,
            from,
            channel,
            message: Arc::new(message),
        };
        self.shared.switchboard().deliver(&packet, None);
    }

    fn repair(&mut self, nack: &Piece) {
        let still_sending = |(_, chunk): &(Topic, Piece)| {
            chunk.number == nack.number && (chunk.kind == Kind::Data || chunk.to == nack.from)
        };
        if self.backlog.len() < MAX_BACKLOG && !self.backlog.iter().any(still_sending) {
            let inbox = Topic::inbox(nack.from);
            self.backlog.extend(
                self.recent
                    .repairs(nack)
                    .into_iter()
                    .map(|chunk| (inbox, chunk)),
            );
        }
    }

    fn send(&mut self, now: Instant) {
        self.pacer.refill(now);
        loop {
            while self.pacer.is_open()
                && let Some((topic, chunk)) = self.backlog.pop_front()
            {
                self.emit(topic, chunk, now);
            }
            let next = if self.pacer.is_open() {
                self.shared.outbox().pop()
            } else if self.pacer.admits_urgent() {
                self.shared.outbox().pop_urgent(URGENT_WEIGHT)
            } else {
                None
            };
            match next {
                Some(packet) => self.cut(&packet, now),
                None => break,
            }
        }
        for (route, batch) in std::mem::take(&mut self.unwritten) {
            self.write(route, batch, now);
        }
    }

    fn cut(&mut self, packet: &Packet, now: Instant) {
        let topic = Topic::of(packet.channel);
        if !self.writers.wants(topic) {
            return;
        }
        let bytes = Bytes::from(packet.message.encode());
        if bytes.len() > MAX_MESSAGE_BYTES {
            return log::error!(
                "dropped a message of {} bytes; the limit is {MAX_MESSAGE_BYTES}",
                bytes.len()
            );
        }
        let to = match packet.channel {
            Channel::Direct(to) => to,
            _ => Address(0),
        };
        if matches!(topic, Topic::ReplicaInbox(_)) {
            // A pause means that no replica was heard, and the count starts again.
            let ongoing = self
                .unanswered
                .filter(|&(_, latest)| now - latest < ANSWER_TIMEOUT / 2);
            self.unanswered = Some((ongoing.map_or(now, |(first, _)| first), now));
        }
        self.next_number += 1;
        let (number, chunk_bytes) = (self.next_number, self.participant.medium.chunk_bytes);
        let count = bytes.len().div_ceil(chunk_bytes) as u16;
        let piece = |index, payload| Piece {
            from: packet.from,
            to,
            number,
            kind: Kind::Data,
            index,
            count,
            payload,
        };
        if count == 1 {
            return self.emit(topic, piece(0, bytes), now);
        }
        let chunks: Vec<_> = (0..count)
            .zip(bytes.chunks(chunk_bytes))
            .map(|(index, chunk)| piece(index, bytes.slice_ref(chunk)))
            .collect();
        self.backlog
            .extend(chunks.iter().map(|chunk| (topic, chunk.clone())));
        self.recent.keep(number, chunks, now);
    }

    fn emit(&mut self, topic: Topic, piece: Piece, now: Instant) {
        let (route, size) = ((topic, host_of(piece.to)), piece.wire_bytes());
        self.pacer.spend(size);
        let mut batch = self.unwritten.remove(&route).unwrap_or_default();
        if batch.bytes > 0 && batch.bytes + size > self.participant.medium.chunk_bytes {
            self.write(route, std::mem::take(&mut batch), now);
        }
        batch.bytes += size;
        batch.pieces.push(piece);
        self.unwritten.insert(route, batch);
    }

    fn write(&mut self, (topic, host): (Topic, Address), batch: Batch, now: Instant) {
        let frame = Frame {
            hub: self.shared.id,
            pieces: batch.pieces,
        }
        .encode();
        let written = self
            .writers
            .write(&self.participant, topic, host, frame, now);
        self.count_sent(written);
    }

    fn count_sent(&self, bytes: usize) {
        self.shared
            .bytes_sent
            .fetch_add(bytes as u64, Ordering::Relaxed);
    }

    fn count_undecodable(&self) {
        self.shared.undecodable.fetch_add(1, Ordering::Relaxed);
    }
}
