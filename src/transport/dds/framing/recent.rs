//! The chunks of recently sent messages, kept to answer NACKs.

use std::collections::BTreeMap;
use std::time::Instant;

use super::frame::{Kind, Piece};
use super::reassembly::{LIFETIME, MAX_NACK_INDEXES};
use crate::protocol::message::MAX_MESSAGE_BYTES;

const MAX_BYTES: usize = 2 * MAX_MESSAGE_BYTES;

#[derive(Default)]
pub(crate) struct RecentSends {
    messages: BTreeMap<u64, Sent>,
    bytes: usize,
}

struct Sent {
    at: Instant,
    chunks: Vec<Piece>,
    bytes: usize,
}

impl RecentSends {
    pub(crate) fn keep(&mut self, number: u64, chunks: Vec<Piece>, now: Instant) {
        let bytes = chunks.iter().map(|chunk| chunk.payload.len()).sum();
        self.bytes += bytes;
        self.messages.insert(
            number,
            Sent {
                at: now,
                chunks,
                bytes,
            },
        );
        self.trim(now);
    }

    pub(crate) fn trim(&mut self, now: Instant) {
        while let Some(oldest) = self.messages.first_entry()
            && (self.bytes > MAX_BYTES || now >= oldest.get().at + LIFETIME)
        {
            self.bytes -= oldest.remove().bytes;
        }
    }

    /// The chunks that `nack` asks for, addressed to the transport that asked.
    pub(crate) fn repairs(&self, nack: &Piece) -> Vec<Piece> {
        let Some(sent) = self.messages.get(&nack.number) else {
            return Vec::new();
        };
        let (indexes, _) = nack.payload.as_chunks();
        indexes
            .iter()
            .take(MAX_NACK_INDEXES.min(sent.chunks.len()))
            .filter_map(|index| sent.chunks.get(usize::from(u16::from_le_bytes(*index))))
            .map(|chunk| Piece {
                kind: Kind::Repair,
                to: nack.from,
                ..chunk.clone()
            })
            .collect()
    }
}
