//! Moves messages between a transport's ports and one participant.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::framing::framer::{Framer, Received, Room};
use super::framing::pace::Pacer;
use super::participant::{Participant, Peer, Reader};
use super::recovery::peer_tracker::PeerTracker;
use super::recovery::supervisor::{ANSWER_TIMEOUT, Health, Supervisor};
use super::topic::{Topic, transport_address};
use super::transport::Shared;
use super::writers::Writers;
use crate::protocol::address::Channel;
use crate::protocol::message::MAX_MESSAGE_BYTES;
use crate::transport::mailbox::Packet;

/// Samples taken from one reader before other tasks get the thread.
const SAMPLES_PER_TURN: usize = 128;
/// Time for the last samples to be sent and read before readers learn that their writer is gone.
const LINGER: Duration = Duration::from_millis(30);
const ACKNOWLEDGMENT_TIMEOUT: Duration = Duration::from_millis(250);

/// Dropping this blocks.
pub(super) struct Endpoints {
    shared: Arc<Shared>,
    readers: HashMap<Topic, Reader>,
    writers: Writers,
    framer: Framer,
    peer_tracker: PeerTracker,
    /// The first and the latest message to a replica since one last wrote to this transport.
    unanswered: Option<(Instant, Instant)>,
    /// Last, because endpoints must be dropped before their participant.
    pub(super) participant: Participant,
}

impl Endpoints {
    pub(super) fn new(shared: Arc<Shared>, participant: Participant) -> Self {
        let medium = participant.medium;
        let pacer = Pacer::new(medium, Instant::now());
        // Receivers may still hold chunks from this transport's previous participant.
        let next_number = fastrand::u64(..1 << 62);
        Self {
            framer: Framer::new(shared.id, medium.chunk_bytes, pacer, next_number),
            shared,
            readers: HashMap::new(),
            writers: Writers::default(),
            peer_tracker: PeerTracker::default(),
            unanswered: None,
            participant,
        }
    }

    /// Makes the endpoints match what the ports want.
    pub(super) fn rewire(&mut self, prepared: &HashSet<Topic>, now: Instant) {
        let mut wanted = self.shared.port_table().topics();
        // NACKs and repairs come here.
        wanted.insert(Topic::inbox(transport_address(self.shared.id)));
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
            let transports = readers.values().flatten().copied().map(Peer::of).collect();
            self.peer_tracker.update(transports, now);
            let own = self.participant.guarded.own;
            if self.participant.uses_peers {
                let count = |(&topic, readers): (&Topic, &Vec<_>)| {
                    (
                        topic,
                        readers.iter().filter(|&&it| Peer::of(it) != own).count(),
                    )
                };
                self.framer.set_copies(readers.iter().map(count).collect());
            }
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
        self.send(now);
        [self.framer.deadline(now), self.writers.deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    pub(super) fn sweep(&mut self, prepared: &HashSet<Topic>, now: Instant) {
        self.participant.unmatch_itself();
        self.framer.trim(now);
        self.writers.sweep(&self.participant, prepared, now);
    }

    /// Blocks if rustdds is stuck.
    pub(super) fn health(&self) -> Health {
        let is_broken = self.participant.is_broken(self.readers.values().next());

        Health {
            is_broken,
            hosts_replica: self.hosts_replica(),
            reads_beacons: self.shared.port_table().is_heard(Channel::Beacons),

            unanswered_for: (self.unanswered)
                .map_or(Duration::ZERO, |(first, latest)| latest - first),
            peers: self.peer_tracker.present(),
            departures: self.peer_tracker.departures(),
            peer_returned_at: self.peer_tracker.unsettled_since(),
        }
    }

    /// Whether discovery has found another transport. Each reads an inbox.
    pub(super) fn has_peers(&self) -> bool {
        self.writers.inboxes().next().is_some()
    }

    fn hosts_replica(&self) -> bool {
        self.readers
            .keys()
            .any(|topic| matches!(topic, Topic::ReplicaInbox(_)))
    }

    pub(super) fn is_flushed(&self) -> bool {
        !self.framer.has_backlog()
            && self.writers.deadline().is_none()
            && self.shared.outbox().is_empty()
    }

    /// Blocks while the last samples reach their readers.
    pub(super) fn finish(self) {
        self.writers
            .await_acknowledgments(Instant::now() + ACKNOWLEDGMENT_TIMEOUT);
        std::thread::sleep(LINGER);
    }

    /// Says whether another transport was heard.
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
        let wanted = |channel| self.shared.port_table().is_heard(channel);
        self.framer.handle_sample(topic, bytes, wanted, now);
        let mut heard = false;
        while let Some(received) = self.framer.poll_received() {
            match received {
                Received::Sender(host) => {
                    self.writers.saw(host, peer, now);
                    heard = true;
                }
                Received::Answer => self.unanswered = None,
                Received::Packet(packet) => _ = self.shared.port_table().deliver(&packet, None),
                Received::Undecodable => self.count_undecodable(),
            }
        }
        heard
    }

    fn send(&mut self, now: Instant) {
        self.framer.handle_time(now);
        loop {
            let room = self.framer.poll_room();
            self.write_frames(now);
            let next = match room {
                Room::Any => self.shared.outbox().pop(),
                Room::Urgent { max_weight } => self.shared.outbox().pop_urgent(max_weight),
                Room::Nothing => None,
            };
            match next {
                Some(packet) => self.send_packet(&packet, now),
                None => break,
            }
        }
        self.framer.flush(now);
        self.write_frames(now);
    }

    fn send_packet(&mut self, packet: &Packet, now: Instant) {
        let topic = Topic::of(packet.channel);
        if !self.writers.wants(topic) {
            return;
        }
        if let Err(size) = self.framer.handle_packet(packet, now) {
            log::error!("dropped a message of {size} bytes; the limit is {MAX_MESSAGE_BYTES}");
        } else if matches!(topic, Topic::ReplicaInbox(_)) {
            // A pause means that no replica was heard, and the count starts again.
            let ongoing = self
                .unanswered
                .filter(|&(_, latest)| now - latest < ANSWER_TIMEOUT / 2);
            self.unanswered = Some((ongoing.map_or(now, |(first, _)| first), now));
        }
    }

    fn write_frames(&mut self, now: Instant) {
        while let Some(((topic, host), frame)) = self.framer.poll_frame() {
            let written = self
                .writers
                .write(&self.participant, topic, host, frame, now);
            self.count_sent(written);
        }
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
