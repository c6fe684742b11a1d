//! What users stored with a release opens whole. `tests/fixtures/write.sh` wrote the files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{Cluster, Process, eventually, revenge, skip};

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
        .run(&["sub", "--json", "--all", "--embargoed", "--count", &count])
        .json();
    for (then, now) in released.iter().zip(&served) {
        for (field, value) in then.as_object().unwrap() {
            assert_eq!(&now[field], value, "{field} of {}", then["id"]);
        }
    }

    let cursor = cluster.path("cursor");
    fs::copy(fixture("cursor"), &cursor).unwrap();
    let resumed = cluster.run(&[
        "sub",
        "--json",
        "--embargoed",
        "--durable",
        &cursor,
        "--idle=1s",
    ]);
    let headlines = released
        .iter()
        .map(|item| item["headline"].as_str().unwrap());
    let unread =
        headlines.filter(|headline| !["Café opens", "Ferry leaves at 9"].contains(headline));
    assert_eq!(resumed.field("headline"), Vec::from_iter(unread));
}

#[test]
fn a_released_store_knows_its_stories_after_the_migration() {
    let sources = fixture("keys/sources.ini");
    let mut cluster = stopped_on_released_store(&["--sources", sources.to_str().unwrap()]);
    cluster.restart_all();
    assert_migrated(&cluster);
    let feed = fixture("../feed.xml");
    let acks = cluster
        .run(&["pub", "--json", feed.to_str().unwrap()])
        .json();
    assert_eq!(
        Vec::from_iter(acks.iter().map(|ack| &ack["duplicate"])),
        [true; 3]
    );
    cluster
        .spawn(&["pub", "--cancel=signed"])
        .exits(1)
        .assert_told("belongs to desk");
    let key = fixture("keys/desk.source-key");
    cluster.run(&["pub", "--cancel=signed", "--key", key.to_str().unwrap()]);
    cluster
        .run(&["pub", "--correct=held", "--headline=Checked"])
        .assert_told("version 3");
}

#[test]
fn a_feed_s_story_keeps_its_released_id_and_so_its_hold() {
    let mut cluster = stopped_on_released_store(&[]);
    cluster.restart_all();
    let feed = fs::read_to_string(fixture("../feed.xml")).unwrap();
    let publish = |feed: String| cluster.spawn(&["pub", "--json"]).feed(feed);
    let headline = || cluster.run(&["get", "--json", "17"]).field("headline");

    publish(feed.replace("tables change", "tables changed")).exits(0);
    assert_eq!(headline(), ["Tide tables changed"]);
    let other = feed.replace("Harbour Post", "Valley Post");
    publish(other.replace("harbour.", "valley.")).exits(0);
    assert_eq!(headline(), ["Tide tables changed"]);

    cluster.run(&["pub", "--withhold=17"]);
    publish(feed.replace("tables change", "tables again"))
        .exits(0)
        .assert_told("held by an editor");
    let third = feed
        .replace("Harbour Post", "Hill Post")
        .replace("harbour.", "hill.");
    assert_eq!(publish(third).exits(0).json().len(), 3);
}

#[test]
fn the_migration_leaves_no_stale_text_in_the_gaps_of_pages() {
    let mut cluster = stopped_on_released_store(&[]);
    let file = cluster.data(1).join("store.db");
    let (mut bytes, stale) = (fs::read(&file).unwrap(), b"Text of the killed story");
    // As a page that has split leaves it: just before the cells, whose start is at bytes 5 and 6.
    let root = &mut bytes[16_384..];
    let cells = usize::from(u16::from_be_bytes([root[5], root[6]]));
    root[cells - stale.len()..cells].copy_from_slice(stale);
    fs::write(&file, bytes).unwrap();
    cluster.restart_all();
    assert_migrated(&cluster);
}

#[track_caller]
fn assert_migrated(cluster: &Cluster) {
    let headlines = cluster
        .run(&["sub", "--json", "--all", "--idle=100ms"])
        .field("headline");
    assert!(
        headlines.len() == 9 && !headlines.contains(&"Embargoed story".to_owned()),
        "{headlines:?}"
    );
    let latest = cluster.run(&["get", "--json", "corrected"]);
    assert_eq!(latest.field("headline"), ["Ferry leaves at 10"]);
    eventually("erasure", || {
        let files = fs::read_dir(cluster.data(1))
            .unwrap()
            .map(|file| fs::read(file.unwrap().path()).unwrap());
        let text = String::from_utf8_lossy(&Vec::from_iter(files.flatten())).into_owned();
        let found = [
            "Text of the held story",
            "Text of the killed story",
            "Aged out",
        ]
        .map(|words| text.contains(words));
        (found == [true, false, false]).then_some(()).ok_or(found)
    });
}

/// A library ends the replica, or fails its writes for want of room, from its Nth write on.
#[test]
fn the_migration_survives_a_crash_or_a_full_disk_at_each_write() {
    let folder = tempfile::tempdir().unwrap();
    let (library, source) = (
        folder.path().join("library.so"),
        fixture("../../wire/failing_write.c"),
    );
    let built = Command::new("cc")
        .args(["-shared", "-fPIC", "-o"])
        .args([&library, &source])
        .status();
    if !built.is_ok_and(|status| status.success()) {
        return skip("a C compiler");
    }
    for fault in ["CRASH_AT_WRITE", "FULL_AT_WRITE"] {
        let mut cluster = stopped_on_released_store(&[]);
        let (mut stops, mut asked_for_room) = (0, false);
        // Each start goes on from what the last one left, and gets one write further.
        for write in 1.. {
            let mut command = cluster.replica_command(1);
            command
                .env("LD_PRELOAD", &library)
                .env(fault, write.to_string());
            let mut replica = Process::spawn(command);
            let serves = eventually("a start or an end", || match replica.is_running() {
                true => replica
                    .errors()
                    .contains("is serving")
                    .then_some(true)
                    .ok_or("it starts"),
                false => Ok(false),
            });
            replica.kill();
            asked_for_room |= replica.errors().contains("make room and start again");
            let verified =
                Process::spawn(revenge(&["store", "verify", &cluster.path("replica-1")])).exits(0);
            assert!(verified.lines()[0].contains("12 items"));
            if serves {
                break;
            }
            stops += 1;
        }
        assert!(stops > 20, "{stops}");
        assert_eq!(asked_for_room, fault == "FULL_AT_WRITE");
        cluster.restart_all();
        assert_migrated(&cluster);
    }
}
