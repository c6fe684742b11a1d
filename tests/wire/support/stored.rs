//! Finds text in the files of a store or an archive, compressed or not.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// Text that does not compress, so that it takes its room and stands in a file as it is.
pub fn noise(seed: u64, bytes: usize) -> String {
    let (mut rng, mut text) = (Rng::with_seed(seed), String::new());
    while text.len() < bytes {
        text.push(match rng.u8(..10) {
            0..7 => rng.char('\u{1}'..='\u{7f}'),
            7..9 => rng.char('\u{80}'..='\u{7ff}'),
            _ => rng.char('\u{800}'..='\u{d7ff}'),
        });
    }
    text
}

/// Every file as it is, and every Zstandard frame: those of live rows, and any other that is in one piece.
pub fn texts_in(folder: &Path) -> String {
    let mut pieces = Vec::new();
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|file| file.unwrap().path())
    {
        let Ok(bytes) = fs::read(&path) else { continue };
        if bytes.starts_with(b"SQLite format 3") {
            pieces.extend(blobs(&path).unwrap_or_default());
        }
        pieces.push(bytes);
    }
    let frames = pieces.iter().flat_map(|bytes| {
        let starts = (0..bytes.len())
            .filter(|&at| bytes[at] == ZSTD_MAGIC[0] && bytes[at..].starts_with(&ZSTD_MAGIC));
        starts.filter_map(|at| {
            let length = zstd::zstd_safe::find_frame_compressed_size(&bytes[at..]).ok()?;
            zstd::decode_all(&bytes[at..at + length]).ok()
        })
    });
    let frames = Vec::from_iter(frames);
    pieces
        .iter()
        .chain(&frames)
        .map(|bytes| String::from_utf8_lossy(bytes))
        .collect()
}

fn blobs(path: &Path) -> rusqlite::Result<Vec<Vec<u8>>> {
    let (connection, mut blobs) = (
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?,
        Vec::new(),
    );
    let mut tables = connection.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")?;
    for table in tables.query_map([], |row| row.get::<_, String>(0))? {
        let mut select = connection.prepare(&format!("SELECT * FROM {}", table?))?;
        let (columns, mut rows) = (select.column_count(), select.query([])?);
        while let Some(row) = rows.next()? {
            for column in 0..columns {
                if let ValueRef::Blob(blob) = row.get_ref(column)? {
                    blobs.push(blob.to_vec());
                }
            }
        }
    }
    Ok(blobs)
}
