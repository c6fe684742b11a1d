//! A source's Ed25519 signature over one submission.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Serialize};

use super::codec;
use super::message::Submit;
use super::time::WallTime;

/// Allows for clocks that differ. Within it, a replayed item is recognised as a duplicate.
const FRESHNESS: Duration = Duration::from_secs(300);
/// Keeps a signature from meaning anything in another protocol, or another version of this one.
const CONTEXT: &str = "revenge submit 1";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PublicKey(pub(super) [u8; 32]);

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for PublicKey {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Seal {
    pub(crate) signed_at: WallTime,
    pub(crate) key: PublicKey,
    /// R and S.
    signature: [[u8; 32]; 2],
}

/// Its `Debug` shows only the public key.
#[derive(Clone, Debug)]
pub(crate) struct Signer(Arc<Ed25519KeyPair>);

impl Signer {
    pub(crate) fn new(pair: Ed25519KeyPair) -> Self {
        Self(Arc::new(pair))
    }

    pub(crate) fn public_key(&self) -> PublicKey {
        let bytes = self.0.public_key().as_ref();
        PublicKey(std::array::from_fn(|i| bytes[i]))
    }

    pub(crate) fn seal(&self, submit: &Submit, signed_at: WallTime) -> Seal {
        let signature = self.0.sign(&signed_bytes(submit, signed_at));
        let (halves, _) = signature.as_ref().as_chunks();
        Seal {
            signed_at,
            key: self.public_key(),
            signature: [halves[0], halves[1]],
        }
    }
}

impl Seal {
    /// Whether the key's holder sent just this, and lately. If not, it says why.
    pub(crate) fn verify(&self, submit: &Submit, now: WallTime) -> Result<(), String> {
        let message = signed_bytes(submit, self.signed_at);
        UnparsedPublicKey::new(&ED25519, self.key.0)
            .verify(&message, self.signature.as_flattened())
            .map_err(|_| "its signature does not match; it was changed on its way")?;
        if !(now.minus(FRESHNESS)..=now.plus(FRESHNESS)).contains(&self.signed_at) {
            return Err(format!(
                "it was signed {} s from the replica's time, over the limit of {} s; \
                 it is a replay, or one of the two clocks needs setting",
                now.0.abs_diff(self.signed_at.0) / 1000,
                FRESHNESS.as_secs()
            ));
        }
        Ok(())
    }
}

/// Every field but the seal, and the grant, which a relay adds. The pattern makes a new field a choice.
fn signed_bytes(submit: &Submit, signed_at: WallTime) -> Vec<u8> {
    let Submit {
        session,
        first,
        settled,
        priority,
        reliable,
        resent,
        after,
        sizes,
        records,
        plain_writer,
        seal: _,
        grant: _,
    } = submit;
    let fields = (
        (CONTEXT, signed_at, session, plain_writer, first, settled),
        (priority, reliable, resent, after, sizes),
        *blake3::hash(records).as_bytes(),
    );
    codec::encode(&fields, 256 + sizes.len() * 4)
}
