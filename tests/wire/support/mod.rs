//! Starts processes, each test in domains of its own, and waits for what they print.

mod cluster;
#[path = "../../../src/testing/isolation.rs"]
pub mod isolation;
mod process;
mod site;
#[path = "../../../src/testing/skip.rs"]
mod skip;
mod stored;
mod traffic;

use std::fmt::Debug;
use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use cluster::{Cluster, Domain};
pub use process::{Process, revenge};
pub use site::{Site, response};
pub use skip::skip;
pub use stored::{noise, texts_in};
pub use traffic::Traffic;

/// Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Polls until `probe` gives `Ok`. On giving up it shows the last `Err`.
#[track_caller]
pub fn eventually<T, E: Debug>(what: &str, mut probe: impl FnMut() -> Result<T, E>) -> T {
    let started = Instant::now();
    loop {
        match probe() {
            Ok(value) => return value,
            Err(state) if started.elapsed() > TIMEOUT => {
                panic!("waited in vain for {what}: {state:#?}")
            }
            Err(_) => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}

/// Waits until `probe` gives this value.
#[track_caller]
pub fn await_value<T: Debug + PartialEq<W>, W: Debug>(wanted: W, mut probe: impl FnMut() -> T) {
    eventually(&format!("{wanted:?}"), || {
        Some(probe())
            .filter(|value| *value != wanted)
            .map_or(Ok(()), Err)
    });
}

/// Keeps apart the tests that each need most of two cores. Hold it for as long as the test runs.
/// Add the test to the group in `.config/nextest.toml` too, so that others run while it waits.
pub fn hog() -> File {
    let lock = File::create(concat!(env!("CARGO_TARGET_TMPDIR"), "/cores.lock")).unwrap();
    lock.lock().unwrap();
    lock
}

/// A file of `tests/fixtures/cases`.
pub fn case(name: &str) -> String {
    format!("{}/tests/fixtures/cases/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The files of one folder of `REVENGE_SAMPLES`, or none after saying so.
pub fn samples(folder: &str) -> Vec<PathBuf> {
    let Some(root) = std::env::var_os("REVENGE_SAMPLES") else {
        skip("REVENGE_SAMPLES");
        return Vec::new();
    };
    let entries = std::fs::read_dir(PathBuf::from(root).join(folder)).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    assert!(!files.is_empty());
    files
}
