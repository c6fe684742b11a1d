//! Joins chunks into messages, and asks again for those that are missing.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::frame::{Kind, Piece};
use crate::protocol::address::{Address, Channel};
use crate::protocol::message::MAX_MESSAGE_BYTES;
use crate::transport::dds::topic::{TransportId, transport_address};

/// Four of the largest messages at once.
const MAX_BYTES: usize = 4 * MAX_MESSAGE_BYTES;
const MAX_MESSAGES: usize = 512;
/// Charged per chunk, so that empty chunks are bounded too.
const CHUNK_OVERHEAD: usize = 128;
/// How long a message may take, and so how long its sender keeps it.
pub(crate) const LIFETIME: Duration = Duration::from_secs(3);
/// The pause after which missing chunks count as lost. It doubles while nothing comes.
const FIRST_TIMEOUT: Duration = Duration::from_millis(8);
/// Keeps a NACK within one Ethernet datagram.
pub(crate) const MAX_NACK_INDEXES: usize = 600;

/// A whole message, still encoded.
pub(crate) struct Assembled {
    pub(crate) from: Address,
    pub(crate) channel: Channel,
    pub(crate) bytes: Bytes,
}

#[derive(Default)]
pub(crate) struct Reassembly {
    partials: HashMap<(TransportId, u64), Partial>,
    bytes: usize,
}

struct Partial {
    from: Address,
    channel: Channel,
    count: u16,
    chunks: BTreeMap<u16, Bytes>,
    payload_bytes: usize,
    started: Instant,
    timeout: Duration,
    nack_at: Instant,
}

impl Partial {
    fn weight(&self) -> usize {
        self.payload_bytes + self.chunks.len() * CHUNK_OVERHEAD
    }
}

impl Reassembly {
    pub(crate) fn accept(
        &mut self,
        transport: TransportId,
        channel: Channel,
        piece: Piece,
        now: Instant,
    ) -> Option<Assembled> {
        let key = (transport, piece.number);
        if piece.kind == Kind::Data {
            if piece.count == 1 {
                return (piece.payload.len() <= MAX_MESSAGE_BYTES).then_some(Assembled {
                    from: piece.from,
                    channel,
                    bytes: piece.payload,
                });
            }
            self.partials.entry(key).or_insert_with(|| Partial {
                from: piece.from,
                channel,
                count: piece.count,
                chunks: BTreeMap::new(),
                payload_bytes: 0,
                started: now,
                timeout: FIRST_TIMEOUT,
                nack_at: now,
            });
        }
        let partial = self.partials.get_mut(&key)?;
        if partial.count != piece.count || partial.chunks.contains_key(&piece.index) {
            return None;
        }
        self.bytes += piece.payload.len() + CHUNK_OVERHEAD;
        partial.payload_bytes += piece.payload.len();
        partial.chunks.insert(piece.index, piece.payload);
        partial.timeout = FIRST_TIMEOUT;
        partial.nack_at = now + FIRST_TIMEOUT;

        if partial.payload_bytes > MAX_MESSAGE_BYTES {
            self.remove(key);
        } else if partial.chunks.len() == usize::from(partial.count) {
            let whole = self.remove(key)?;
            let chunks: Vec<_> = whole.chunks.into_values().collect();
            return Some(Assembled {
                from: whole.from,
                channel: whole.channel,
                bytes: chunks.concat().into(),
            });
        }
        while self.bytes > MAX_BYTES || self.partials.len() > MAX_MESSAGES {
            let (&oldest, _) = self
                .partials
                .iter()
                .min_by_key(|(_, partial)| partial.started)?;
            self.remove(oldest);
        }
        None
    }

    /// Gives up on old messages, and returns the NACKs that the transport `own` should send now.
    pub(crate) fn poll_nacks(&mut self, own: TransportId, now: Instant) -> Vec<Piece> {
        for (_, expired) in self
            .partials
            .extract_if(|_, partial| now >= partial.started + LIFETIME)
        {
            self.bytes -= expired.weight();
        }
        let weight: usize = self.partials.values().map(Partial::weight).sum();
        assert_eq!(
            self.bytes, weight,
            "`bytes` must equal the weight of the partial messages"
        );
        let due = self
            .partials
            .iter_mut()
            .filter(|(_, partial)| partial.nack_at <= now);
        due.map(|(&(transport, number), partial)| {
            partial.timeout = (partial.timeout * 2).min(FIRST_TIMEOUT * 8);
            partial.nack_at = now + partial.timeout;
            let missing = (0..partial.count).filter(|index| !partial.chunks.contains_key(index));
            Piece {
                from: transport_address(own),
                to: transport_address(transport),
                number,
                kind: Kind::Nack,
                index: 0,
                count: 1,
                payload: missing
                    .take(MAX_NACK_INDEXES)
                    .flat_map(u16::to_le_bytes)
                    .collect(),
            }
        })
        .collect()
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.partials.values().map(|partial| partial.nack_at).min()
    }

    fn remove(&mut self, key: (TransportId, u64)) -> Option<Partial> {
        let partial = self.partials.remove(&key)?;
        self.bytes -= partial.weight();
        Some(partial)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chunk(number: u64, index: u16, count: u16, payload: impl Into<Bytes>) -> Piece {
        Piece {
            from: Address(1),
            to: Address(0),
            number,
            kind: Kind::Data,
            index,
            count,
            payload: payload.into(),
        }
    }

    #[test]
    fn asks_for_what_is_missing_and_delivers_once() {
        let (mut joiner, now) = (Reassembly::default(), Instant::now());
        for piece in [
            chunk(1, 2, 3, "c"),
            chunk(1, 0, 3, "a"),
            chunk(1, 0, 3, "a"),
            chunk(1, 3, 4, "x"),
        ] {
            assert!(joiner.accept(7, Channel::Live(1), piece, now).is_none());
        }
        assert_eq!(joiner.poll_nacks(8, now), []);
        let nacks = joiner.poll_nacks(8, joiner.deadline().unwrap());
        assert_eq!(
            (nacks[0].to, &nacks[0].payload[..]),
            (transport_address(7), &[1, 0][..])
        );

        let repair = Piece {
            kind: Kind::Repair,
            ..chunk(1, 1, 3, "b")
        };
        let inbox = Channel::Direct(transport_address(8));
        let whole = joiner.accept(7, inbox, repair.clone(), now).unwrap();
        assert_eq!(
            (whole.channel, &whole.bytes[..]),
            (Channel::Live(1), &b"abc"[..])
        );
        assert!(joiner.accept(7, inbox, repair, now).is_none());
        assert_eq!((joiner.bytes, joiner.deadline()), (0, None));
    }

    #[test]
    fn is_bounded_in_bytes_messages_and_time() {
        let (mut joiner, now) = (Reassembly::default(), Instant::now());
        for payload in [Bytes::from(vec![0; 65_000]), Bytes::new()] {
            for number in 0..2000 {
                joiner.accept(
                    7,
                    Channel::Beacons,
                    chunk(number, 0, u16::MAX, payload.clone()),
                    now,
                );
                assert!(joiner.bytes <= MAX_BYTES && joiner.partials.len() <= MAX_MESSAGES);
            }
        }
        assert_eq!(joiner.poll_nacks(8, now + LIFETIME), []);
        assert_eq!((joiner.bytes, joiner.deadline()), (0, None));
    }

    #[test]
    fn refuses_an_oversized_message() {
        let (mut joiner, now) = (Reassembly::default(), Instant::now());
        for index in 0..2 {
            let half = chunk(1, index, 2, vec![0; MAX_MESSAGE_BYTES / 2 + 1]);
            assert!(joiner.accept(7, Channel::Beacons, half, now).is_none());
        }
        assert_eq!(joiner.bytes, 0);
    }
}
