//! SQLite moves rows between pages as retention deletes others. No copy may outlive its row.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;

use super::{folder, row};
use crate::protocol::batch::Batch;
use crate::protocol::journal::Heads;
use crate::protocol::replica::storage::Write;
use crate::store::{FILE, changes, schema};

#[test]
fn no_text_of_a_trimmed_row_stays_in_the_file() {
    for seed in 0..4 {
        let (folder, mut rng) = (folder(), fastrand::Rng::with_seed(seed));
        let file = folder.path().join(FILE);
        let connection = schema::open_for_writing(&file).unwrap();
        let (mut trimmed, mut end) = (0, 0);
        for _ in 0..60 {
            for _ in 0..rng.u64(1..40) {
                end += 1;
                let (header, batch) = row(end);
                // Noise keeps the text from being compressed, and so from hiding.
                let mut records = Vec::new();
                for _ in 0..rng.usize(1..10 << seed) {
                    records.extend(format!("\x01{end:07}").bytes());
                    records.extend((0..72).map(|_| rng.u8(2..)));
                }
                let records = records.into();
                let batch = Arc::new(Batch {
                    records,
                    ..Batch::clone(&batch)
                });
                changes::apply(&connection, &Write::Row(header, batch, Vec::new())).unwrap();
            }
            trimmed = (trimmed + rng.u64(1..40)).min(end.saturating_sub(100));
            changes::apply(
                &connection,
                &Write::Trim(row(trimmed).0.offset, Heads::default()),
            )
            .unwrap();
            connection
                .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
                .unwrap();
            let bytes = fs::read(&file).unwrap();
            let numbers = bytes
                .split(|&byte| byte == 1)
                .filter_map(|text| str::from_utf8(text.get(..7)?).ok()?.parse().ok());
            assert_eq!(
                BTreeSet::<u64>::from_iter(numbers),
                (trimmed + 1..=end).collect(),
                "seed {seed}"
            );
        }
        let rows: i64 = connection
            .query_row("SELECT count(*) FROM batches", [], |row| row.get(0))
            .unwrap();
        assert!(rows < (end - trimmed) as i64 + 200, "{rows}");
    }
}
