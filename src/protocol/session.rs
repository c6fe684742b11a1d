//! The kinds of source session. Each has ids of its own, so none can have sinks drop another's
//! items as resent copies.

use super::batch::Entry;
use super::message::Submit;
use super::record::short_hash;

const SEALED: u64 = 1 << 63;
const INTEROP: u64 = 1 << 62;
const KIND: u64 = SEALED | INTEROP;

/// Makes the id one of another vendor's writer.
pub(crate) fn as_interop(id: u64) -> u64 {
    id & !KIND | INTEROP
}

/// Each reissue has a session of its own, the same at every replica that makes it. So sinks know
/// two of them for resent copies.
pub(crate) fn of_reissue(entry: &Entry) -> u64 {
    let parts = [entry.story, entry.digest, entry.version.into()];
    short_hash(blake3::hash(parts.map(u64::to_le_bytes).as_flattened())) & !KIND
}

pub(crate) fn is_interop(session: u64) -> bool {
    session & KIND == INTEROP
}

impl Submit {
    /// The session as a replica knows it. Each key and each account has its own.
    pub(crate) fn own_session(&self) -> u64 {
        let session = self.grant.as_ref().map_or(self.session, |grant| {
            short_hash(blake3::hash(
                &[&self.session.to_le_bytes(), grant.account.as_bytes()].concat(),
            ))
        });
        match &self.seal {
            None => session & !KIND,
            Some(seal) => {
                short_hash(blake3::keyed_hash(&seal.key.0, &session.to_le_bytes())) | SEALED
            }
        }
    }

    /// The session as stores and sinks know it: whose numbers the items bear.
    pub(crate) fn numbering(&self) -> u64 {
        match self.plain_writer {
            0 => self.own_session(),
            writer => as_interop(writer),
        }
    }
}
