//! What users stored with a release opens whole. `tests/fixtures/write.sh` wrote the files.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Cluster, Process, revenge};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/80d6871")
        .join(name)
}

/// A lone replica, not yet started, whose folder holds the released store.
pub fn stopped_on_released_store(flags: &[&str]) -> Cluster {
    let cluster = Cluster::stopped(1, flags);
    fs::create_dir(cluster.data(1)).unwrap();
    for file in fs::read_dir(fixture("store")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), cluster.data(1).join(file.file_name())).unwrap();
    }
    cluster
}

#[test]
fn a_released_store_and_cursor_open_whole() {
    let mut cluster = stopped_on_released_store(&[]);
    let verified = Process::spawn(revenge(&["store", "verify", &cluster.path("replica-1")]));
    assert!(verified.exits(0).lines()[0].contains("12 items"));
    cluster.restart_all();

    let released = fs::read_to_string(fixture("items.jsonl")).unwrap();
    let released: Vec<Value> = released.lines().map(|line| line.parse().unwrap()).collect();
    let count = released.len().to_string();
    let served = cluster
        .run(&["sub", "--json", "--all", "--count", &count])
        .json();
    for (then, now) in released.iter().zip(&served) {
        for (field, value) in then.as_object().unwrap() {
            assert_eq!(&now[field], value, "{field} of {}", then["id"]);
        }
    }

    let cursor = cluster.path("cursor");
    fs::copy(fixture("cursor"), &cursor).unwrap();
    let resumed = cluster.run(&["sub", "--json", "--durable", &cursor, "--idle=1s"]);
    let headlines = released
        .iter()
        .map(|item| item["headline"].as_str().unwrap());
    let unread =
        headlines.filter(|headline| !["Café opens", "Ferry leaves at 9"].contains(headline));
    assert_eq!(resumed.field("headline"), Vec::from_iter(unread));
}
