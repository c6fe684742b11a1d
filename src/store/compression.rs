//! A row's records as they are stored: plain, or one Zstandard frame that zeros may follow.
//!
//! They are plain exactly if they are as long as their entries say.

use std::borrow::Cow;
use std::cell::RefCell;

use zstd::bulk::{Compressor, Decompressor};

/// Larger rows come in a flood, when time counts for more, and have more in common.
const LARGE_BYTES: usize = 32 << 10;
const LEVEL: i32 = 1;
const LEVEL_OF_LARGE: i32 = -3;
const LEVEL_TO_FIT: i32 = 9;

// To make one takes longer than a small row does.
thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// To zero one record of several breaks the others' references to it, so some room is kept.
pub(super) fn compress(records: &[u8], count: usize) -> Cow<'_, [u8]> {
    let spare = if count > 1 { 32 + 8 * count } else { 0 };
    let level = if records.len() < LARGE_BYTES {
        LEVEL
    } else {
        LEVEL_OF_LARGE
    };
    let frame = COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(level)?;
        compressor.compress(records)
    });
    match frame {
        Ok(mut frame) if frame.len() + spare < records.len() / 8 * 7 => {
            frame.resize(frame.len() + spare, 0);
            frame.into()
        }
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
    DECOMPRESSOR
        .with_borrow_mut(|decompressor| decompressor.decompress(stored.get(..frame)?, length).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_keeps_its_length_whichever_of_its_like_records_are_zeroed() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let body = String::from_iter((0..rng.usize(200..2000)).map(|_| rng.alphabetic()));
            let mut records = Vec::from_iter(
                (0..rng.usize(2..60)).map(|number| format!("story {number} {body}").into_bytes()),
            );
            let whole = records.concat();
            let stored = compress(&whole, records.len()).into_owned();
            assert!(stored.len() < whole.len());
            assert_eq!(decompress(&stored, whole.len()).as_ref(), Some(&whole));
            for _ in 0..5 {
                rng.choice(&mut records).unwrap().fill(0);
                let erased = records.concat();
                let again = compress_to(&erased, stored.len());
                assert_eq!(again.len(), stored.len());
                assert_eq!(decompress(&again, whole.len()).as_ref(), Some(&erased));
            }
        }
    }
}
