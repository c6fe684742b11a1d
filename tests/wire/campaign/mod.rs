//! Tries to break the promises with real processes. `docs/campaign.md` says how to run each part.

mod backups;
pub mod clocks;
mod disks;
mod faults;
mod history;
pub mod lan;
mod members;
mod replacement;
mod soak;
mod witness;
mod world;

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Cluster, Process, noise, revenge, skip};

fn setting(name: &str) -> Option<String> {
    std::env::var(format!("REVENGE_CAMPAIGN_{name}")).ok()
}

/// How long a run is asked to last.
fn asked_time() -> Option<Duration> {
    setting("TIME").map(|text| humantime::parse_duration(&text).expect("a time such as 30m"))
}

fn seed() -> u64 {
    setting("SEED").map_or(1, |text| text.parse().expect("a seed is a number"))
}

/// `inner`, run by a program that ends its own arguments with a command.
pub fn wrapped(wrapper: &[&str], inner: &Command) -> Command {
    let mut command = Command::new(wrapper[0]);
    command.args(&wrapper[1..]).arg(inner.get_program());
    command.args(inner.get_args());
    for (name, value) in revenge(&[]).get_envs().chain(inner.get_envs()) {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command
}

fn works(command: &[&str]) -> bool {
    let output = Command::new(command[0]).args(&command[1..]).output();
    output.is_ok_and(|output| output.status.success())
}

fn may_mount() -> bool {
    let may = works(&[
        "unshare", "--mount", "mount", "-t", "tmpfs", "small", "/tmp",
    ]);
    if !may {
        skip("the right to mount");
    }
    may
}

fn store(arguments: &[&str]) -> Process {
    Process::spawn(revenge(&[&["store"], arguments].concat()))
}

/// The name and bytes of each file in the folder.
fn contents(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    files
        .map(|file| {
            (
                file.file_name().into_string().unwrap(),
                fs::read(file.path()).unwrap(),
            )
        })
        .collect()
}

/// Publishes the items `news-<number>`, of 1 KB each.
fn publish(cluster: &Cluster, numbers: Range<usize>) {
    let item = |number| json!({"id": id(number), "headline": "News", "body": body(number)});
    cluster.publish(&["--timeout=60s"], numbers.map(item));
}

fn id(number: usize) -> String {
    format!("news-{number}")
}

fn body(number: usize) -> String {
    noise(number as u64, 1000)
}

/// A new sink gets these items first, each whole and in order.
#[track_caller]
fn assert_served(cluster: &Cluster, count: usize) {
    let sink = cluster.run(&["sub", "--json", "--all", "--count", &count.to_string()]);
    assert_eq!(sink.field("id"), (0..count).map(id).collect::<Vec<_>>());
    assert!(sink.field("body").into_iter().eq((0..count).map(body)));
}

/// Waits until every replica is up, and has at least this many items and all that the others have.
#[track_caller]
fn await_caught_up(cluster: &Cluster, items: u64) {
    cluster.await_status("level replicas", |status| {
        let replicas = status["replicas"].as_array().unwrap();
        let is_stable = |replica: &Value| {
            replica["writable"] == true
                && replica["behind"] == 0
                && replica["items"].as_u64() >= Some(items)
        };
        replicas.len() == cluster.size as usize && replicas.iter().all(is_stable)
    });
}

/// Once the replicas are level, kills all but this one and reads from it.
#[track_caller]
fn assert_served_alone(cluster: &mut Cluster, survivor: u32, count: usize) {
    await_caught_up(cluster, count as u64);
    cluster.replicas.retain(|&id, _| id == survivor);
    assert_served(cluster, count);
}
