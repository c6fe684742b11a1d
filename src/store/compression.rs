//! A row's records as they are stored: plain, or one Zstandard frame that zeros may follow.
//!
//! They are plain exactly if they are as long as their entries say.

use std::borrow::Cow;

/// Larger rows come in a flood, when time counts for more, and have more in common.
const LARGE_BYTES: usize = 32 << 10;
const LEVEL: i32 = 1;
const LEVEL_OF_LARGE: i32 = -3;
const LEVEL_TO_FIT: i32 = 9;

pub(super) fn compress(records: &[u8]) -> Cow<'_, [u8]> {
    let level = if records.len() < LARGE_BYTES {
        LEVEL
    } else {
        LEVEL_OF_LARGE
    };
    match zstd::bulk::compress(records, level) {
        Ok(frame) if frame.len() < records.len() / 8 * 7 => frame.into(),
        _ => records.into(),
    }
}

/// For records of which some were zeroed. They take the room that they had, unless they cannot.
pub(super) fn compress_to(records: &[u8], length: usize) -> Cow<'_, [u8]> {
    let frame = (length != records.len()).then(|| zstd::bulk::compress(records, LEVEL_TO_FIT));
    match frame {
        Some(Ok(mut frame)) if frame.len() <= length => {
            frame.resize(length, 0);
            frame.into()
        }
        _ => records.into(),
    }
}

pub(super) fn decompress(stored: &[u8], length: usize) -> Option<Vec<u8>> {
    if stored.len() == length {
        return Some(stored.to_vec());
    }
    let frame = zstd::zstd_safe::find_frame_compressed_size(stored).ok()?;
    zstd::bulk::decompress(stored.get(..frame)?, length).ok()
}
