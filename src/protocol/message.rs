//! Every message, as `idl/protocol.idl` describes it.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::Priority;

pub(crate) const PROTOCOL_VERSION: u16 = 1;
/// A reply of half a megabyte that ends with the largest item, and the longest cursor.
pub(crate) const MAX_MESSAGE_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Message {
    /// Asks for a `Pong` with the same bytes, to prove that both directions work.
    Ping(Bytes),
    Pong(Bytes),
}

impl Message {
    pub(crate) fn encode(&self) -> Vec<u8> {
        cdr_encoding::to_vec::<_, byteorder::LittleEndian>(self).expect("messages have a CDR form")
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, cdr_encoding::Error> {
        cdr_encoding::from_bytes::<_, byteorder::LittleEndian>(bytes).map(|(message, _)| message)
    }

    /// The queue that this waits in. `None` is for small protocol messages, which pass all news.
    pub(crate) fn priority(&self) -> Option<Priority> {
        None
    }

    /// About how much memory this holds.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Ping(bytes) | Self::Pong(bytes) => 64 + bytes.len(),
        }
    }
}
