//! Killed text, and what retention removes, leaves every file.

use std::collections::BTreeSet;

use std::path::Path;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Cluster, Process, eventually, noise, revenge, texts_in};

/// The story is named all through, so that a fragment shows too. Only odd ones compress.
fn text(story: usize, bytes: usize) -> String {
    let mut text = String::new();
    while text.len() < bytes {
        text += &format!("<secret {story:07}>");
        if story.is_multiple_of(2) {
            text += &noise(
                (story << 20 | text.len()) as u64,
                bytes.saturating_sub(text.len()).min(200),
            );
        }
    }
    text
}

/// The stories of which any file in the folder holds some text.
fn stories_in(folder: &Path) -> BTreeSet<usize> {
    texts_in(folder)
        .split("<secret ")
        .skip(1)
        .filter_map(|rest| rest.get(..8)?.strip_suffix('>')?.parse().ok())
        .collect()
}

#[track_caller]
fn await_only(folder: &Path, kept: &BTreeSet<usize>) {
    eventually("erasure", || {
        let found = stories_in(folder);
        (found == *kept)
            .then_some(())
            .ok_or_else(|| Vec::from_iter(found.symmetric_difference(kept).copied()))
    });
}

fn version(rng: &mut Rng, story: usize) -> Value {
    let bytes = rng.choice([20, 200, 200, 3000, 40_000]).unwrap();
    json!({"id": format!("s{story}"), "headline": text(story, 16), "body": text(story, rng.usize(1..bytes))})
}

fn kills(stories: &BTreeSet<usize>) -> Vec<Value> {
    stories
        .iter()
        .map(|story| json!({"id": format!("s{story}"), "status": "canceled"}))
        .collect()
}

#[test]
fn a_kill_erases_every_version_from_each_replica_and_from_later_backups() {
    let (cluster, rng) = (Cluster::start(3, &[]), &mut Rng::with_seed(1));
    for flags in [&["--batch-size=0"][..], &[], &["--embargo=1h"]] {
        cluster.publish(flags, (0..120).map(|story| version(rng, story)));
    }
    cluster.run(&["pub", "--withhold=s0", "--headline", &text(0, 16)]);
    cluster.run(&["pub", "--withhold=s1"]);
    let (killed, kept) = (0..120).partition(|story| story % 3 == 0);
    cluster.publish(&[], kills(&killed));
    (1..=3).for_each(|id| await_only(&cluster.data(id), &kept));
    let backup = cluster.path("backup");
    Process::spawn(revenge(&[
        "store",
        "backup",
        &cluster.path("replica-1"),
        &backup,
    ]))
    .exits(0);
    assert_eq!(stories_in(Path::new(&backup)), kept);
}

/// Removing rows makes SQLite move others, which are then killed.
#[test]
fn retention_and_kills_together_leave_nothing_behind() {
    let (cluster, rng) = (
        Cluster::start(1, &["--retain-size=100KB"]),
        &mut Rng::with_seed(2),
    );
    for round in 0..6 {
        let stories = round * 100..(round + 1) * 100;
        let small =
            |story| json!({"id": format!("s{story}"), "headline": text(story, rng.usize(1..2500))});
        cluster.publish(&["--batch-size=0"], stories.clone().map(small));
        cluster.publish(
            &["--force"],
            kills(&stories.filter(|_| rng.bool()).collect()),
        );
        cluster.await_status("retention", |status| {
            status["replicas"][0]["bytes"]
                .as_u64()
                .is_some_and(|bytes| bytes <= 100_000)
        });
        let served = cluster
            .run(&["sub", "--json", "--all", "--idle=100ms"])
            .json();
        let usable = served.iter().filter(|item| item["status"] == "usable");
        let kept = usable
            .map(|item| item["id"].as_str().unwrap()[1..].parse().unwrap())
            .collect();
        await_only(&cluster.data(1), &kept);
    }
}
