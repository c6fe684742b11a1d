//! Little-endian CDR, for the wire and the store.

use std::cell::RefCell;

use byteorder::LittleEndian;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

/// A view keeps the whole buffer in which it was received, so a smaller field is copied.
const LEAST_SHARED_BYTES: usize = 48 << 10;

pub(crate) type DecodeError = cdr_encoding::Error;

pub(crate) fn encode(value: &impl Serialize, size_hint: usize) -> Vec<u8> {
    cdr_encoding::to_vec_with_size_hint::<_, LittleEndian>(value, size_hint)
        .expect("our types have a CDR form")
}

/// Bytes left over are fields that a later release appended.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    decode_start(bytes).map(|(value, _)| value)
}

/// Also returns the bytes that are left.
pub(crate) fn decode_start<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8]), DecodeError> {
    let (value, used) = cdr_encoding::from_bytes::<_, LittleEndian>(bytes)?;
    Ok((value, bytes.get(used..).unwrap_or_default()))
}

thread_local! {
    /// What `decode_shared` is reading. serde has no other way to tell a field.
    static SHARED: RefCell<Bytes> = const { RefCell::new(Bytes::new()) };
}

/// As `decode`, but large fields that are read by `shared` are views of `bytes`.
pub(crate) fn decode_shared<T: DeserializeOwned>(bytes: &Bytes) -> Result<T, DecodeError> {
    SHARED.set(bytes.clone());
    let value = decode(bytes);
    SHARED.take();
    value
}

pub(crate) fn shared<'de, D: Deserializer<'de>>(from: D) -> Result<Bytes, D::Error> {
    let field = <&[u8]>::deserialize(from)?;
    Ok(SHARED.with_borrow(|whole| {
        let is_part = whole.as_ptr_range().contains(&field.as_ptr());
        match is_part && field.len() >= LEAST_SHARED_BYTES.max(whole.len() / 16) {
            true => whole.slice_ref(field),
            false => Bytes::copy_from_slice(field),
        }
    }))
}

/// For the last field of a message, which older releases do not send.
pub(crate) fn appended<'de, T: Deserialize<'de> + Default, D: Deserializer<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Ok(T::deserialize(from).unwrap_or_default())
}

/// Steps over values without decoding them.
pub(crate) struct Skipper<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Skipper<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    pub(crate) fn skip(&mut self, alignment: usize, size: usize) {
        self.at = self.at.next_multiple_of(alignment) + size;
    }

    /// A length, or whether an option is set.
    pub(crate) fn number(&mut self) -> Option<u32> {
        self.skip(4, 4);
        self.bytes
            .get(..self.at)?
            .last_chunk()
            .copied()
            .map(u32::from_le_bytes)
    }

    pub(crate) fn optional_time(&mut self) -> Option<()> {
        if self.number()? != 0 {
            self.skip(8, 8);
        }
        Some(())
    }

    /// Without its NUL.
    pub(crate) fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.number()? as usize;
        let text = self.bytes.get(self.at..)?.get(..length)?;
        self.skip(1, length);
        Some(text.strip_suffix(b"\0").unwrap_or(text))
    }
}
