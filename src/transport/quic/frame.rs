//! What one stream of a link holds: two little-endian numbers, and a message or nothing.

use std::sync::Arc;

use super::compression::{compress, decompress};
use crate::protocol::address::ReplicaId;
use crate::protocol::message::{MAX_MESSAGE_BYTES, Message};

/// A node of the connecting end. Numbers count from 1, and 0 stands for every node.
pub(super) type NodeId = u32;

pub(super) const EVERY_NODE: NodeId = 0;
const HEADER_BYTES: usize = 8;
/// Begins a Zstandard frame, and no message.
const COMPRESSED: [u8; 4] = zstd::zstd_safe::MAGICNUMBER.to_le_bytes();
const LEAST_COMPRESSED: usize = 128;
pub(super) const MAX_FRAME_BYTES: usize = HEADER_BYTES + MAX_MESSAGE_BYTES;

/// It has no field for a sender or a channel, so a peer cannot choose either.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Frame {
    pub(super) node: NodeId,
    /// The replica that this is for or from, or 0.
    pub(super) replica: ReplicaId,
    /// `None` says that the node has gone.
    pub(super) message: Option<Arc<Message>>,
}

impl Frame {
    pub(super) fn new(node: NodeId, replica: ReplicaId, message: Arc<Message>) -> Self {
        Self {
            node,
            replica,
            message: Some(message),
        }
    }

    pub(super) fn weight(&self) -> usize {
        HEADER_BYTES + self.message.as_ref().map_or(0, |message| message.weight())
    }

    pub(super) fn encode(&self, compresses: bool) -> Vec<u8> {
        let body = self
            .message
            .as_ref()
            .map(|message| message.encode())
            .map(|plain| {
                let is_worth_it = compresses && plain.len() >= LEAST_COMPRESSED;
                let compressed = is_worth_it.then(|| compress(&plain).ok());
                compressed
                    .flatten()
                    .filter(|compressed| compressed.len() < plain.len())
                    .unwrap_or(plain)
            });
        let (node, replica) = (self.node.to_le_bytes(), self.replica.to_le_bytes());
        [&node, &replica, body.as_deref().unwrap_or_default()].concat()
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let (node, rest) = bytes.split_first_chunk()?;
        let (replica, body) = rest.split_first_chunk()?;
        Some(Self {
            node: NodeId::from_le_bytes(*node),
            replica: ReplicaId::from_le_bytes(*replica),
            message: match body {
                [] => None,
                body if body.starts_with(&COMPRESSED) => {
                    let size = zstd::zstd_safe::get_frame_content_size(body).ok()??;
                    let plain = decompress(body, size.min(MAX_MESSAGE_BYTES as u64) as usize);
                    Some(Arc::new(Message::decode(&plain.ok()?).ok()?))
                }
                body => Some(Arc::new(Message::decode(body).ok()?)),
            },
        })
    }
}
