//! The sample of every topic, as `idl/transport.idl` describes it.
//!
//! Coded by hand so that a decoded payload is a view of the sample, not a copy.

use bytes::{Buf, BufMut, Bytes};

use crate::protocol::address::Address;
use crate::protocol::message::PROTOCOL_VERSION;
use crate::transport::dds::topic::TransportId;

pub(crate) const TYPE_NAME: &str = "revenge::Frame";
const FRAME_HEADER_BYTES: usize = 12;
/// With the most padding that can precede it.
const PIECE_HEADER_BYTES: usize = 36 + 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Data,
    Nack,
    Repair,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Piece {
    pub(crate) from: Address,
    pub(crate) to: Address,
    pub(crate) number: u64,
    pub(crate) kind: Kind,
    pub(crate) index: u16,
    pub(crate) count: u16,
    pub(crate) payload: Bytes,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Frame {
    pub(crate) transport: TransportId,
    pub(crate) pieces: Vec<Piece>,
}

impl Piece {
    /// The most that this adds to a frame.
    pub(crate) fn wire_bytes(&self) -> usize {
        PIECE_HEADER_BYTES + self.payload.len()
    }

    fn decode(rest: &mut Bytes) -> Option<Self> {
        let from = Address(rest.try_get_u64_le().ok()?);
        let to = Address(rest.try_get_u64_le().ok()?);
        let number = rest.try_get_u64_le().ok()?;
        let kind = match rest.try_get_u32_le().ok()? {
            0 => Kind::Data,
            1 => Kind::Nack,
            2 => Kind::Repair,
            _ => return None,
        };
        let index = rest.try_get_u16_le().ok()?;
        let count = rest.try_get_u16_le().ok()?;
        let length = rest.try_get_u32_le().ok()? as usize;
        (index < count && length <= rest.len()).then(|| Self {
            from,
            to,
            number,
            kind,
            index,
            count,
            payload: rest.split_to(length),
        })
    }
}

impl Frame {
    pub(crate) fn encode(&self) -> Bytes {
        let size = FRAME_HEADER_BYTES + self.pieces.iter().map(Piece::wire_bytes).sum::<usize>();
        let mut out = Vec::with_capacity(size);
        out.put_u16_le(PROTOCOL_VERSION);
        out.put_u16_le(0);
        out.put_u32_le(self.transport);
        out.put_u32_le(self.pieces.len() as u32);
        for piece in &self.pieces {
            out.resize(out.len().next_multiple_of(8), 0);
            out.put_u64_le(piece.from.0);
            out.put_u64_le(piece.to.0);
            out.put_u64_le(piece.number);
            out.put_u32_le(piece.kind as u32);
            out.put_u16_le(piece.index);
            out.put_u16_le(piece.count);
            out.put_u32_le(piece.payload.len() as u32);
            out.put_slice(&piece.payload);
        }
        out.into()
    }

    /// `None` for a malformed sample, or one of another version.
    pub(crate) fn decode(mut rest: Bytes) -> Option<Self> {
        let size = rest.len();
        let version = rest.try_get_u16_le().ok()?;
        let _padding = rest.try_get_u16_le().ok()?;
        let transport = rest.try_get_u32_le().ok()?;
        if version != PROTOCOL_VERSION || transport == 0 {
            return None;
        }
        let mut pieces = Vec::new();
        for _ in 0..rest.try_get_u32_le().ok()? {
            let offset = size - rest.len();
            let padding = offset.next_multiple_of(8) - offset;
            rest.advance(padding.min(rest.len()));
            pieces.push(Piece::decode(&mut rest)?);
        }
        Some(Self { transport, pieces })
    }
}

/// For the comparison with `idl/transport.idl`.
#[cfg(test)]
pub(crate) fn sample_frame() -> Vec<u8> {
    let piece = |kind| Piece {
        from: Address(1),
        to: Address(2),
        number: 3,
        kind,
        index: 4,
        count: 5,
        payload: Bytes::from_static(b"odd"),
    };
    let pieces = vec![piece(Kind::Data), piece(Kind::Repair)];
    Frame {
        transport: 6,
        pieces,
    }
    .encode()
    .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame() -> Frame {
        let piece = |payload: &'static [u8]| Piece {
            from: Address(1),
            to: Address(2),
            number: 3,
            kind: Kind::Repair,
            index: 4,
            count: 5,
            payload: payload.into(),
        };
        Frame {
            transport: 9,
            pieces: vec![piece(b"odd"), piece(b"longer")],
        }
    }

    #[test]
    fn is_the_cdr_of_the_idl() {
        let piece = |payload: &[u8]| (1u64, 2u64, 3u64, 2u32, 4u16, 5u16, payload.to_vec());
        let fields = (
            PROTOCOL_VERSION,
            9u32,
            vec![piece(b"odd"), piece(b"longer")],
        );
        let cdr = cdr_encoding::to_vec::<_, byteorder::LittleEndian>(&fields).unwrap();
        assert_eq!(frame().encode(), cdr);
        assert_eq!(Frame::decode(cdr.into()), Some(frame()));
    }

    #[test]
    fn refuses_truncations_other_versions_and_false_lengths() {
        let good = frame().encode();
        for length in 0..good.len() {
            assert_eq!(Frame::decode(good.slice(..length)), None);
        }
        for (field, offset) in [
            ("version", 0),
            ("pieces", 11),
            ("kind", 40),
            ("index", 45),
            ("length", 51),
        ] {
            let mut bad = good.to_vec();
            bad[offset] = 0xff;
            assert_eq!(Frame::decode(bad.into()), None, "{field}");
        }
    }

    #[test]
    fn fuzz_frames() {
        use crate::protocol::address::Channel;
        use crate::transport::dds::framing::reassembly::Reassembly;

        let mut halves = frame();
        for (index, piece) in (0..).zip(&mut halves.pieces) {
            (piece.kind, piece.index, piece.count) = (Kind::Data, index, 2);
        }
        let samples = [frame(), halves].map(|frame| frame.encode().to_vec());
        crate::testing::fuzz::fuzz(&samples, 20_000, |bytes| {
            let Some(frame) = Frame::decode(Bytes::copy_from_slice(bytes)) else {
                return false;
            };
            assert_eq!(Frame::decode(frame.encode()).as_ref(), Some(&frame));
            let (mut joiner, now) = (Reassembly::default(), std::time::Instant::now());
            for piece in frame.pieces {
                joiner.accept(frame.transport, Channel::Beacons, piece, now);
            }
            joiner.poll_nacks(1, joiner.deadline().unwrap_or(now));
            true
        });
    }
}
