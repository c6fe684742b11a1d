//! Hosts whose wall clocks disagree by hours, and are then set right.

use std::fs;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use tempfile::TempDir;

use super::faults::{Faults, Kind};
use super::world::{HOSTS, REPLICAS, World};
use crate::support::{Process, eventually, skip};

/// In hours, by host.
const SKEW: [i32; HOSTS] = [-1, 0, 1, 1, -1];
/// A hub that hears nobody starts afresh after 50 s. Recovery must not be owed to that.
const WITHIN_THE_LEASE: Duration = Duration::from_secs(40);

/// How many hours ahead a replica's clock was when it last wrote to its log.
fn hours_ahead(replica: &Process) -> i32 {
    let log = replica.errors();
    let stamp = log.lines().last().unwrap().split(' ').next().unwrap();
    let difference = humantime::parse_rfc3339(stamp)
        .unwrap()
        .duration_since(SystemTime::now());
    let seconds = difference.map_or_else(|e| -e.duration().as_secs_f64(), |d| d.as_secs_f64());
    (seconds / 3600.0).round() as i32
}

#[test]
fn skew_and_its_correction_break_no_promise() {
    let mut libraries = glob::glob("/usr/lib/*/faketime/libfaketimeMT.so.1").unwrap();
    let Some(Ok(library)) = libraries.next() else {
        return skip("libfaketime");
    };
    let folder = TempDir::new().unwrap();
    let files: [_; HOSTS] = std::array::from_fn(|host| folder.path().join(host.to_string()));
    let set_clocks = |hours: [i32; HOSTS]| {
        for (file, hours) in files.iter().zip(hours) {
            fs::write(file.with_extension("next"), format!("{hours:+}h\n")).unwrap();
            fs::rename(file.with_extension("next"), file).unwrap();
        }
    };
    set_clocks(SKEW);
    let clocks = files.clone();
    let setup = move |host: usize, command: &mut std::process::Command| {
        command
            .env("LD_PRELOAD", &library)
            .env("FAKETIME_TIMESTAMP_FILE", &clocks[host])
            .env("FAKETIME_CACHE_DURATION", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    };
    let Some(mut world) = World::start("bully", Box::new(setup)) else {
        return;
    };
    let read_clocks = |world: &World| {
        world
            .replicas
            .iter()
            .flatten()
            .map(hours_ahead)
            .collect::<Vec<_>>()
    };
    assert_eq!(read_clocks(&world), SKEW[..REPLICAS]);
    let mut rng = Rng::with_seed(super::seed());
    for kind in [Kind::KillOne, Kind::KillClient, Kind::Split] {
        Faults::draw(&[kind], &mut rng).inflict(&mut world);
    }

    set_clocks([0; HOSTS]);
    let goal = world.history.acked.len() + 100;
    let started = std::time::Instant::now();
    eventually("news after the correction", || {
        world.await_recovery();
        (world.history.acked.len() >= goal).then_some(()).ok_or(())
    });
    assert!(started.elapsed() < WITHIN_THE_LEASE);
    world.finish();
}
