//! Zstandard for a link's messages. Each is compressed alone, since they may overtake each other.

use std::io;
use std::sync::LazyLock;

use zstd::bulk::{Compressor, Decompressor};
use zstd::dict::{DecoderDictionary, EncoderDictionary};

/// Common words and markup, as one story repeats too little of itself.
const DICTIONARY: &[u8] = include_bytes!("dictionary.txt");
const LEVEL: i32 = 6;

/// Ends the protocol's name, so that two ends with different dictionaries do not compress.
pub(super) fn suffix() -> String {
    format!("+zstd-{:08x}", crc32fast::hash(DICTIONARY))
}

pub(super) fn compress(plain: &[u8]) -> io::Result<Vec<u8>> {
    static PREPARED: LazyLock<EncoderDictionary<'static>> =
        LazyLock::new(|| EncoderDictionary::copy(DICTIONARY, LEVEL));
    Compressor::with_prepared_dictionary(&PREPARED)?.compress(plain)
}

pub(super) fn decompress(compressed: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    static PREPARED: LazyLock<DecoderDictionary<'static>> =
        LazyLock::new(|| DecoderDictionary::copy(DICTIONARY));
    Decompressor::with_prepared_dictionary(&PREPARED)?.decompress(compressed, limit)
}
