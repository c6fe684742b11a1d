//! Turns messages into paced frames, and frames back into messages. It has no I/O and reads no clock.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::frame::{Frame, Kind, Piece};
use super::pace::{PAUSE, Pacer, Spacing};
use super::reassembly::{Assembled, Reassembly};
use super::recent::RecentSends;
use crate::protocol::address::{Address, Channel};
use crate::protocol::message::{MAX_MESSAGE_BYTES, Message};
use crate::transport::dds::topic::{Topic, TransportId, host_of, transport_address};
use crate::transport::mailbox::Packet;

/// Protocol messages up to this weight do not wait for the pacer.
const URGENT_WEIGHT: usize = 2048;
/// NACKs are ignored while this many chunks wait.
const MAX_BACKLOG: usize = 4096;

/// A topic, and the host that a frame on it is for.
pub(crate) type Route = (Topic, Address);

/// Which message the pacer has room for.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Room {
    Any,
    Urgent { max_weight: usize },
    Nothing,
}

/// What a sample brought.
#[derive(Debug)]
pub(crate) enum Received {
    /// This transport or replica lives in the participant that wrote the sample.
    Sender(Address),
    /// A piece in an inbox was addressed to us.
    Answer,
    Packet(Packet),
    Undecodable,
}

pub(crate) struct Framer {
    own: TransportId,
    chunk_bytes: usize,
    next_number: u64,
    pacer: Pacer,
    /// How often a frame on each topic crosses the network, if not once.
    copies: HashMap<Topic, usize>,
    reassembly: Reassembly,
    recent: RecentSends,
    /// Chunks that wait for the pacer.
    backlog: VecDeque<(Topic, Piece)>,
    /// The frames that still take pieces. Small pieces share one.
    open: HashMap<Route, Batch>,
    spacing: HashMap<Route, Spacing>,
    /// Bounded by the pacer's burst, as the caller empties it each turn.
    complete: VecDeque<(Route, Batch)>,
    /// From one sample, as the caller empties it after each.
    received: VecDeque<Received>,
}

#[derive(Default)]
struct Batch {
    pieces: Vec<Piece>,
    bytes: usize,
}

impl Framer {
    /// Messages are numbered upwards from `next_number`.
    pub(crate) fn new(
        own: TransportId,
        chunk_bytes: usize,
        pacer: Pacer,
        next_number: u64,
    ) -> Self {
        Self {
            own,
            chunk_bytes,
            next_number,
            pacer,
            copies: HashMap::new(),
            reassembly: Reassembly::default(),
            recent: RecentSends::default(),
            backlog: VecDeque::new(),
            open: HashMap::new(),
            spacing: HashMap::new(),
            complete: VecDeque::new(),
            received: VecDeque::new(),
        }
    }

    /// Without multicast each reader of a topic gets a copy, which the pacer must count. A frame
    /// on an inbox is for one reader.
    pub(crate) fn set_copies(&mut self, mut readers: HashMap<Topic, usize>) {
        readers.retain(|topic, count| !topic.is_inbox() && *count > 1);
        self.copies = readers;
    }

    /// Pieces for a channel that is not `wanted` are dropped before they take up memory.
    pub(crate) fn handle_sample(
        &mut self,
        topic: Topic,
        sample: Bytes,
        wanted: impl Fn(Channel) -> bool,
        now: Instant,
    ) {
        let Some(frame) = Frame::decode(sample) else {
            return self.received.push_back(Received::Undecodable);
        };
        self.received
            .push_back(Received::Sender(transport_address(frame.transport)));
        for piece in frame.pieces {
            if piece.from.as_replica().is_some() {
                self.received.push_back(Received::Sender(piece.from));
            }
            let channel = topic.channel(piece.to);
            let is_for_us = match piece.kind {
                Kind::Data => wanted(channel),
                Kind::Nack | Kind::Repair => piece.to == transport_address(self.own),
            };
            if !is_for_us {
                continue;
            }
            if topic.is_inbox() {
                self.received.push_back(Received::Answer);
            }
            if piece.kind == Kind::Nack {
                self.repair(&piece);
            } else if let Some(whole) = self.reassembly.accept(frame.transport, channel, piece, now)
            {
                self.received.push_back(decode(whole));
            }
        }
    }

    pub(crate) fn poll_received(&mut self) -> Option<Received> {
        self.received.pop_front()
    }

    /// Begins a turn of sending: frames the NACKs that are due, and refills the pacer.
    pub(crate) fn handle_time(&mut self, now: Instant) {
        for nack in self.reassembly.poll_nacks(self.own, now) {
            self.emit(Topic::inbox(nack.to), nack);
        }
        self.pacer.refill(now);
    }

    /// Frames the waiting chunks that the pacer allows, as they go before any new message.
    pub(crate) fn poll_room(&mut self) -> Room {
        while self.pacer.is_open()
            && let Some((topic, chunk)) = self.backlog.pop_front()
        {
            self.emit(topic, chunk);
        }
        if self.pacer.is_open() {
            Room::Any
        } else if self.pacer.admits_urgent() {
            Room::Urgent {
                max_weight: URGENT_WEIGHT,
            }
        } else {
            Room::Nothing
        }
    }

    /// Cuts a message into pieces. Fails with its size if that is over the limit.
    pub(crate) fn handle_packet(&mut self, packet: &Packet, now: Instant) -> Result<(), usize> {
        let bytes = Bytes::from(packet.message.encode());
        if bytes.len() > MAX_MESSAGE_BYTES {
            return Err(bytes.len());
        }
        let to = match packet.channel {
            Channel::Direct(to) => to,
            _ => Address(0),
        };
        self.next_number += 1;
        let (topic, number) = (Topic::of(packet.channel), self.next_number);
        let count = bytes.len().div_ceil(self.chunk_bytes) as u16;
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
            self.emit(topic, piece(0, bytes));
            return Ok(());
        }
        let chunks: Vec<_> = (0..count)
            .zip(bytes.chunks(self.chunk_bytes))
            .map(|(index, chunk)| piece(index, bytes.slice_ref(chunk)))
            .collect();
        self.backlog
            .extend(chunks.iter().map(|chunk| (topic, chunk.clone())));
        self.recent.keep(number, chunks, now);
        Ok(())
    }

    /// Ends a turn of sending: completes the frames that are only partly full, unless too many just left.
    pub(crate) fn flush(&mut self, now: Instant) {
        let may_leave = |&route: &Route, batch: &mut Batch| {
            let conversation = batch.pieces.last().map(|piece| (piece.from, piece.to));
            let spacing = self.spacing.entry(route);
            let spacing = spacing.or_insert_with(|| Spacing::new(conversation, now));
            spacing.admits(conversation, now)
        };
        self.complete.extend(self.open.extract_if(may_leave));
    }

    pub(crate) fn poll_frame(&mut self) -> Option<(Route, Bytes)> {
        let (route, Batch { pieces, .. }) = self.complete.pop_front()?;
        let transport = self.own;
        Some((route, Frame { transport, pieces }.encode()))
    }

    /// When the next turn of sending is due.
    pub(crate) fn deadline(&self, now: Instant) -> Option<Instant> {
        let paced = (!self.pacer.is_open() || !self.open.is_empty()).then(|| now + PAUSE);
        paced.into_iter().chain(self.reassembly.deadline()).min()
    }

    pub(crate) fn has_backlog(&self) -> bool {
        !self.backlog.is_empty() || !self.open.is_empty()
    }

    /// Frees the sent messages that are too old to repair.
    pub(crate) fn trim(&mut self, now: Instant) {
        self.recent.trim(now);
        self.spacing.retain(|_, spacing| !spacing.is_clear(now));
    }

    fn repair(&mut self, nack: &Piece) {
        let still_sending = |(_, chunk): &(Topic, Piece)| {
            chunk.number == nack.number && (chunk.kind == Kind::Data || chunk.to == nack.from)
        };
        if self.backlog.len() < MAX_BACKLOG && !self.backlog.iter().any(still_sending) {
            let (inbox, chunks) = (Topic::inbox(nack.from), self.recent.repairs(nack));
            self.backlog
                .extend(chunks.into_iter().map(|chunk| (inbox, chunk)));
        }
    }

    fn emit(&mut self, topic: Topic, piece: Piece) {
        let (route, size) = ((topic, host_of(piece.to)), piece.wire_bytes());
        self.pacer
            .spend(size * self.copies.get(&topic).unwrap_or(&1));
        let batch = self.open.entry(route).or_default();
        if batch.bytes > 0 && batch.bytes + size > self.chunk_bytes {
            self.complete.push_back((route, std::mem::take(batch)));
        }
        batch.bytes += size;
        batch.pieces.push(piece);
    }
}

fn decode(whole: Assembled) -> Received {
    match Message::decode_shared(&whole.bytes) {
        Ok(message) => Received::Packet(Packet {
            side: 0,
            from: whole.from,
            channel: whole.channel,
            message: Arc::new(message),
        }),
        Err(_) => Received::Undecodable,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::dds::framing::pace::Medium;

    fn framer(own: TransportId, now: Instant) -> Framer {
        Framer::new(
            own,
            Medium::LAN.chunk_bytes,
            Pacer::new(Medium::LAN, now),
            0,
        )
    }

    #[test]
    fn the_pacer_counts_each_copy_of_a_stream() {
        let now = Instant::now();
        let first_burst = |readers| {
            let mut framer = framer(1, now);
            framer.set_copies([(Topic::Live(1), readers)].into());
            framer.handle_packet(&ping(1 << 20), now).unwrap();
            frames(&mut framer, now).len()
        };
        assert!(first_burst(1) > 8);
        assert!(first_burst(4).abs_diff(first_burst(1) / 4) <= 1);
    }

    fn ping(size: usize) -> Packet {
        Packet {
            side: 0,
            from: Address::replica(1),
            channel: Channel::Live(1),
            message: Arc::new(Message::Ping(vec![7; size].into())),
        }
    }

    fn frames(framer: &mut Framer, now: Instant) -> Vec<(Route, Bytes)> {
        framer.handle_time(now);
        framer.poll_room();
        framer.flush(now);
        std::iter::from_fn(|| framer.poll_frame()).collect()
    }

    fn receive(
        framer: &mut Framer,
        frames: Vec<(Route, Bytes)>,
        now: Instant,
    ) -> Vec<Arc<Message>> {
        for ((topic, _), frame) in frames {
            framer.handle_sample(topic, frame, |channel| channel == Channel::Live(1), now);
        }
        std::iter::from_fn(|| framer.poll_received())
            .filter_map(|received| match received {
                Received::Packet(packet) => Some(packet.message),
                _ => None,
            })
            .collect()
    }

    #[test]
    fn small_messages_share_a_frame_and_unwanted_ones_are_dropped() {
        let now = Instant::now();
        let (mut sender, mut receiver) = (framer(1, now), framer(2, now));
        let unwanted = Packet {
            channel: Channel::Live(2),
            ..ping(3)
        };
        for packet in [ping(1), unwanted, ping(2)] {
            sender.handle_packet(&packet, now).unwrap();
        }
        let sent = frames(&mut sender, now);
        assert_eq!(sent.len(), 2);
        assert_eq!(
            receive(&mut receiver, sent, now),
            [ping(1).message, ping(2).message]
        );
    }

    /// Sends one message from each, in a turn of its own, all at the same moment.
    fn speak(
        framer: &mut Framer,
        senders: impl Iterator<Item = u64>,
        now: Instant,
    ) -> Vec<(Route, Bytes)> {
        let turn = |sender| {
            let from = Address(1 << 32 | sender);
            let packet = Packet { from, ..ping(1) };
            framer.handle_packet(&packet, now).unwrap();
            frames(framer, now)
        };
        senders.flat_map(turn).collect()
    }

    #[test]
    fn a_crowd_that_speaks_at_once_takes_fewer_frames_than_a_reader_holds() {
        let now = Instant::now();
        let (mut sender, mut receiver) = (framer(1, now), framer(2, now));
        let mut sent = speak(&mut sender, 0..500, now);
        assert!(sender.has_backlog());
        let next = sender.deadline(now).unwrap();
        assert_eq!(next, now + PAUSE);
        sent.extend(frames(&mut sender, next));
        assert!(sent.len() < Medium::LOOPBACK.depth as usize / 2);
        assert_eq!(receive(&mut receiver, sent, next).len(), 500);
        assert_eq!(sender.deadline(next), None);
    }

    #[test]
    fn one_conversation_never_waits_for_a_frame_to_fill() {
        let now = Instant::now();
        let sent = speak(&mut framer(1, now), std::iter::repeat_n(7, 500), now);
        assert_eq!(sent.len(), 500);
    }

    #[test]
    fn a_lost_chunk_is_sent_again_once() {
        let now = Instant::now();
        let (mut sender, mut receiver) = (framer(1, now), framer(2, now));
        sender.handle_packet(&ping(10_000), now).unwrap();
        let mut sent = frames(&mut sender, now);
        sent.remove(1);
        assert!(receive(&mut receiver, sent, now).is_empty());

        let now = receiver.deadline(now).unwrap();
        let nacks = frames(&mut receiver, now);
        receive(&mut sender, [nacks.clone(), nacks].concat(), now);
        let repairs = frames(&mut sender, now);
        assert_eq!(repairs.len(), 1);
        assert_eq!(receive(&mut receiver, repairs, now), [ping(10_000).message]);
        assert_eq!(receiver.deadline(now), None);
    }

    #[test]
    fn a_large_message_is_paced_and_leaves_room_for_urgent_ones() {
        let mut now = Instant::now();
        let (mut sender, mut receiver) = (framer(1, now), framer(2, now));
        sender.handle_packet(&ping(1 << 20), now).unwrap();
        let mut sent = frames(&mut sender, now);
        assert!(matches!(sender.poll_room(), Room::Urgent { .. }));
        while sender.has_backlog() {
            now = sender.deadline(now).unwrap();
            sent.extend(frames(&mut sender, now));
        }
        assert!(receive(&mut receiver, sent, now) == [ping(1 << 20).message]);
    }

    #[test]
    fn oversized_messages_and_malformed_samples_are_refused() {
        let now = Instant::now();
        let mut framer = framer(1, now);
        assert!(framer.handle_packet(&ping(MAX_MESSAGE_BYTES), now).is_err());
        assert!(frames(&mut framer, now).is_empty());
        framer.handle_sample(Topic::Control, "junk".into(), |_| true, now);
        assert!(matches!(
            framer.poll_received(),
            Some(Received::Undecodable)
        ));
    }
}
