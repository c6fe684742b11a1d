//! The writers of one participant: when they come and go, and which reader a frame is for.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use bytes::Bytes;
use rustdds::{GUID, WriteOptionsBuilder};

use super::participant::{DataWriter, Participant, Peer};
use super::recovery::replacement::{IDLE, MAX_SKIPS, WriterUsage};
use super::topic::Topic;
use crate::protocol::address::Address;

/// Every slot, and the inboxes and streams of hundreds of replicas.
const MAX_WRITERS: usize = 1024;
/// A reader drops samples until it has discovered their writer, and does not say when it has.
const SETTLING: Duration = Duration::from_millis(15);
/// How long a frame waits for its topic's first reader.
const MAX_HOLD: Duration = Duration::from_millis(500);
const MAX_HELD_BYTES: usize = 8 << 20;
/// How long we trust that an address lives in the participant that it last wrote from.
const SIGHTING_LIFETIME: Duration = Duration::from_secs(2);
const MAX_SIGHTINGS: usize = 4096;

#[derive(Default)]
pub(super) struct Writers {
    writers: HashMap<Topic, Writer>,
    readers_by_topic: HashMap<Topic, Readers>,
    sightings: HashMap<Address, (Peer, Instant)>,
    held: Vec<Held>,
    held_bytes: usize,
}

/// The readers of a topic. Exists only if another participant has one.
struct Readers {
    readers: Vec<GUID>,
    since: Instant,
    grew: Instant,
}

struct Writer {
    dds: DataWriter,
    created: Instant,
    used: Instant,
    usage: WriterUsage,
    /// Made a sweep ahead, so that readers know it when it takes over.
    successor: Option<DataWriter>,
}

struct Held {
    topic: Topic,
    host: Address,
    frame: Bytes,
    since: Instant,
}

impl Writers {
    /// Takes note of discovery, and says whether a replica has appeared.
    pub(super) fn update(
        &mut self,
        own: Peer,
        known: HashMap<Topic, Vec<GUID>>,
        now: Instant,
    ) -> bool {
        let before = std::mem::take(&mut self.readers_by_topic);
        let mut replica_appeared = false;
        for (topic, readers) in known {
            if readers.iter().all(|reader| Peer::of(*reader) == own) {
                continue;
            }
            let old = before.get(&topic);
            let grew = match old {
                Some(old) if readers.iter().all(|reader| old.readers.contains(reader)) => old.grew,
                _ => now,
            };
            replica_appeared |= grew == now && matches!(topic, Topic::ReplicaInbox(_));
            let since = old.map_or(now, |old| old.since);
            self.readers_by_topic.insert(
                topic,
                Readers {
                    readers,
                    since,
                    grew,
                },
            );
        }
        replica_appeared
    }

    /// The inboxes that other participants read.
    pub(super) fn inboxes(&self) -> impl Iterator<Item = Topic> {
        self.readers_by_topic
            .keys()
            .copied()
            .filter(|topic| topic.is_inbox())
    }

    pub(super) fn saw(&mut self, host: Address, peer: Peer, now: Instant) {
        if self.sightings.len() < MAX_SIGHTINGS {
            self.sightings.insert(host, (peer, now));
        }
    }

    /// Whether anything on `topic` is worth encoding. A stream is not kept for readers to come.
    pub(super) fn wants(&self, topic: Topic) -> bool {
        topic.is_inbox() || topic == Topic::Signalling || self.readers_by_topic.contains_key(&topic)
    }

    pub(super) fn ensure(&mut self, participant: &Participant, topic: Topic, now: Instant) {
        if self.writers.len() < MAX_WRITERS
            && !self.writers.contains_key(&topic)
            && let Some(dds) = create(participant, topic)
        {
            self.writers.insert(topic, Writer::new(dds, now, now));
        }
    }

    /// Writes a frame for `host`, or holds it until its topic is ready. Returns the bytes written.
    pub(super) fn write(
        &mut self,
        participant: &Participant,
        topic: Topic,
        host: Address,
        frame: Bytes,
        now: Instant,
    ) -> usize {
        if self.readers_by_topic.contains_key(&topic) {
            self.ensure(participant, topic, now);
        }
        if self.ready_at(topic).is_some_and(|at| at <= now) {
            return self.write_now(topic, host, frame, now);
        }
        if self.held_bytes + frame.len() <= MAX_HELD_BYTES {
            self.held_bytes += frame.len();
            self.held.push(Held {
                topic,
                host,
                frame,
                since: now,
            });
        }
        0
    }

    /// Writes the held frames whose topics have become ready. Returns the bytes written.
    pub(super) fn release(&mut self, participant: &Participant, now: Instant) -> usize {
        let mut written = 0;
        for held in std::mem::take(&mut self.held) {
            if self.readers_by_topic.contains_key(&held.topic) {
                self.ensure(participant, held.topic, now);
            }
            if self.release_at(&held) > now {
                self.held.push(held);
            } else {
                self.held_bytes -= held.frame.len();
                written += self.write_now(held.topic, held.host, held.frame, now);
            }
        }
        written
    }

    /// When a held frame is next due. `None` if there is none.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.held.iter().map(|held| self.release_at(held)).min()
    }

    /// Drops the writers that nobody needs, and replaces those that have gathered too much.
    pub(super) fn sweep(
        &mut self,
        participant: &Participant,
        prepared: &HashSet<Topic>,
        now: Instant,
    ) {
        self.sightings
            .retain(|_, (_, at)| now < *at + SIGHTING_LIFETIME);
        self.writers.retain(|topic, writer| {
            self.readers_by_topic.contains_key(topic)
                || prepared.contains(topic)
                || now < writer.used + IDLE
        });
        for writer in self.writers.values_mut() {
            if let Some(successor) = writer.successor.take() {
                *writer = Writer::new(successor, writer.created, now);
            }
        }
        // After the drops, which need a lock that a stuck creation would keep.
        for (&topic, writer) in &mut self.writers {
            let idle = now.saturating_duration_since(writer.used);
            if let Some(reason) = writer.usage.replace_reason(topic.is_reliable(), idle) {
                reason.log(format_args!("the writer of {}", topic.name()));
                writer.successor = create(participant, topic);
            }
        }
    }

    /// Blocks until the reliable topics' readers have everything, or until `deadline`.
    pub(super) fn await_acknowledgments(&self, deadline: Instant) {
        for (_, writer) in self.writers.iter().filter(|(topic, _)| topic.is_reliable()) {
            let timeout = deadline.saturating_duration_since(Instant::now());
            if !matches!(writer.dds.wait_for_acknowledgments(timeout), Ok(true)) {
                log::debug!("leaving before every reader has acknowledged");
            }
        }
    }

    fn ready_at(&self, topic: Topic) -> Option<Instant> {
        let (matched, writer) = (
            self.readers_by_topic.get(&topic)?,
            self.writers.get(&topic)?,
        );
        Some(matched.since.max(writer.created) + SETTLING)
    }

    fn release_at(&self, held: &Held) -> Instant {
        self.ready_at(held.topic).unwrap_or(held.since + MAX_HOLD)
    }

    fn write_now(&mut self, topic: Topic, host: Address, frame: Bytes, now: Instant) -> usize {
        let (Some(matched), Some(writer)) = (
            self.readers_by_topic.get(&topic),
            self.writers.get_mut(&topic),
        ) else {
            return 0;
        };
        let mut options = WriteOptionsBuilder::new();
        if topic.is_inbox()
            && writer.usage.skips < 4 * MAX_SKIPS
            && let Some(reader) = matched.reader_of(self.sightings.get(&host))
        {
            // Only a sample for a single reader goes by unicast.
            options = options.to_single_reader(reader);
            writer.usage.skips += usize::from(matched.readers.len() > 1);
        }
        let size = frame.len();
        if let Err(error) = writer.dds.write_with_options(frame, options.build()) {
            log::debug!("dropped a frame on {}: {error}", topic.name());
            writer.usage.is_full = true;
            return 0;
        }
        writer.used = now;
        writer.usage.bytes += size;
        size
    }
}

impl Readers {
    /// The one reader to write to, if that is clear. A sighting from before the newest reader
    /// came may be of a process that has since been killed and restarted.
    fn reader_of(&self, sighting: Option<&(Peer, Instant)>) -> Option<GUID> {
        if let [only] = self.readers[..] {
            return Some(only);
        }
        let &(peer, _) = sighting.filter(|(_, at)| *at > self.grew)?;
        self.readers
            .iter()
            .copied()
            .find(|reader| Peer::of(*reader) == peer)
    }
}

impl Writer {
    fn new(dds: DataWriter, created: Instant, used: Instant) -> Self {
        Self {
            dds,
            created,
            used,
            usage: WriterUsage::default(),
            successor: None,
        }
    }
}

fn create(participant: &Participant, topic: Topic) -> Option<DataWriter> {
    participant
        .writer(topic)
        .inspect_err(|error| log::warn!("cannot write {}: {error}", topic.name()))
        .ok()
}
