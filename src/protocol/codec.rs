//! Little-endian CDR, for the wire and the store.

use byteorder::LittleEndian;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) type DecodeError = cdr_encoding::Error;

pub(crate) fn encode(value: &impl Serialize, size_hint: usize) -> Vec<u8> {
    cdr_encoding::to_vec_with_size_hint::<_, LittleEndian>(value, size_hint)
        .expect("our types have a CDR form")
}

/// Bytes left over are fields that a later release appended.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    cdr_encoding::from_bytes::<_, LittleEndian>(bytes).map(|(value, _)| value)
}
