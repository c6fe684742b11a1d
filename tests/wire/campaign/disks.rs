//! Disks that fill up, fail to sync, or change what they were given.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

use serde_json::json;

use super::{
    assert_served, assert_served_alone, await_caught_up, body, id, may_mount, publish, store,
    works, wrapped,
};
use crate::support::{Cluster, Process, Traffic, noise, skip};

/// Offers an item, which must get no ack.
#[track_caller]
fn assert_not_acked(cluster: &Cluster) {
    let arguments = ["pub", "--json", "--timeout=3s", "--headline=Too much"];
    assert_eq!(cluster.spawn(&arguments).exits(1).count(), 0);
}

/// Offers an item, and waits until the replica has met the fault in its disk.
fn provoke(cluster: &Cluster, id: u32) -> Process {
    let source = cluster.spawn(&["pub", "--json", "--timeout=60s", "--headline=In doubt"]);
    cluster.replicas[&id].await_told("its store cannot be written");
    source
}

#[test]
fn a_full_disk_refuses_writes_serves_reads_and_recovers() {
    if !may_mount() {
        return;
    }
    let mut cluster = Cluster::start(1, &[]);
    cluster.kill(1);
    let data = cluster.path("replica-1");
    let script = r#"mount -t tmpfs -o size=16m small "$0" && exec "$@""#;
    let on_small_disk = ["unshare", "--mount", "sh", "-c", script, &data];
    let replica = Process::spawn(wrapped(&on_small_disk, &cluster.replica_command(1)));
    let ballast = format!("/proc/{}/root{data}/ballast", replica.id());
    cluster.replicas.insert(1, replica);
    publish(&cluster, 0..100);

    let mut zeros = io::repeat(0).take(32 << 20);
    let full = io::copy(&mut zeros, &mut File::create(&ballast).unwrap()).unwrap_err();
    assert_eq!(full.kind(), io::ErrorKind::StorageFull);
    let waiting = provoke(&cluster, 1);
    cluster.await_status("the cause", |status| {
        status["replicas"][0]["writable"] == false
            && status["troubles"].to_string().contains("full")
    });
    assert_not_acked(&cluster);
    assert_served(&cluster, 100);
    assert_eq!(waiting.count(), 0);

    fs::remove_file(ballast).unwrap();
    assert_eq!(waiting.exits(0).count(), 1);
    publish(&cluster, 100..200);
    cluster.await_replicas("items", &[201]);
}

#[test]
fn a_disk_that_news_has_filled_heals_each_time_that_the_news_ages_out() {
    if !may_mount() {
        return;
    }
    let cluster = Cluster::stopped(1, &["--retain-age=6s"]);
    let data = cluster.path("replica-1");
    fs::create_dir(&data).unwrap();
    let script = r#"mount -t tmpfs -o size=12m small "$0" && exec "$@""#;
    let on_small_disk = ["unshare", "--mount", "sh", "-c", script, &data];
    let replica = Process::spawn(wrapped(&on_small_disk, &cluster.replica_command(1)));
    replica.await_told("is the coordinator");
    let seen_from_here = format!("/proc/{}/root{data}", replica.id());

    // More than the disk holds, so the last are acked only after the first have gone.
    let item = |number| json!({"id": id(number), "headline": "Long", "body": noise(number as u64, 200_000)});
    let input: String = (0..65)
        .map(|number| format!("{}\n", item(number)))
        .collect();
    let source = cluster
        .spawn(&["pub", "--json", "--timeout=60s"])
        .feed(input);
    replica.await_told("disk is full");
    assert_eq!(source.exits(0).count(), 65);

    // Another program takes all the room that is left, and keeps it.
    cluster.await_replicas("items", &[0]);
    let mut ballast = File::create(format!("{seen_from_here}/ballast")).unwrap();
    io::copy(&mut io::repeat(0).take(32 << 20), &mut ballast).unwrap_err();
    let sink = cluster.subscribe(&[]);
    publish(&cluster, 1000..2000);
    sink.await_lines(1000);
    assert!(sink.field("body").into_iter().eq((1000..2000).map(body)));
    assert!(!replica.errors().contains("damaged"));
}

#[test]
fn a_store_that_cannot_be_opened_for_want_of_room_says_so() {
    if !may_mount() {
        return;
    }
    let mut cluster = Cluster::start(1, &[]);
    cluster.replicas.remove(&1).unwrap().stop();
    // The working folder keeps the old files in reach.
    let script = r#"cd "$0" && mount -t tmpfs -o size=1m small "$0" && cp * "$0" &&
        ! cat /dev/zero 2>/dev/null > "$0/ballast" && exec "$@""#;
    let data = cluster.path("replica-1");
    let on_full_disk = ["unshare", "--mount", "sh", "-c", script, &data];
    let replica = Process::spawn(wrapped(&on_full_disk, &cluster.replica_command(1)));
    replica.exits(1).assert_told("its disk is full");
}

/// Restarts replicas with a library that makes their syncs fail while a file exists.
struct FailingSync {
    library: String,
    switch: String,
}

impl FailingSync {
    fn build(cluster: &Cluster) -> Option<Self> {
        let source = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/wire/campaign/failing_sync.c"
        );
        let (library, switch) = (cluster.path("failing_sync.so"), cluster.path("failing"));
        if !cfg!(target_os = "linux") || !works(&["cc", "-shared", "-fPIC", "-o", &library, source])
        {
            skip("Linux and a C compiler");
            return None;
        }
        Some(Self { library, switch })
    }

    fn restart(&self, cluster: &mut Cluster, id: u32) {
        cluster.kill(id);
        let mut command = cluster.replica_command(id);
        command
            .env("LD_PRELOAD", &self.library)
            .env("FAIL_SYNC_WHILE", &self.switch);
        cluster.replicas.insert(id, Process::spawn(command));
    }
}

#[test]
fn a_failed_sync_on_a_majority_leads_to_no_ack() {
    let mut cluster = Cluster::start(3, &[]);
    let Some(failing) = FailingSync::build(&cluster) else {
        return;
    };
    failing.restart(&mut cluster, 1);
    failing.restart(&mut cluster, 2);
    publish(&cluster, 0..10);
    await_caught_up(&cluster, 10);

    File::create(&failing.switch).unwrap();
    let waiting = provoke(&cluster, 1);
    cluster.await_replicas("writable", &[false, false, true]);
    assert_not_acked(&cluster);
    assert_eq!(waiting.count(), 0);

    fs::remove_file(&failing.switch).unwrap();
    assert_eq!(waiting.exits(0).count(), 1);
    assert_served_alone(&mut cluster, 1, 10);
}

/// What a killed replica wrote and never synced is still in the page cache when it starts again.
#[test]
fn a_restart_does_not_pass_off_an_unsynced_write_as_synced() {
    let mut cluster = Cluster::start(1, &[]);
    let Some(failing) = FailingSync::build(&cluster) else {
        return;
    };
    failing.restart(&mut cluster, 1);
    publish(&cluster, 0..10);
    File::create(&failing.switch).unwrap();
    let waiting = provoke(&cluster, 1);

    failing.restart(&mut cluster, 1);
    let restarted = cluster.replicas.remove(&1).unwrap();
    restarted.exits(1).assert_told("Input/output error");
    assert_eq!(waiting.count(), 0);

    fs::remove_file(&failing.switch).unwrap();
    failing.restart(&mut cluster, 1);
    assert_eq!(waiting.exits(0).count(), 1);
    assert_served(&cluster, 10);
}

/// Stops the replica, which leaves its store in one file, and changes that.
fn damage(cluster: &mut Cluster, id: u32, change: fn(&mut Vec<u8>)) -> Vec<u8> {
    cluster.replicas.remove(&id).unwrap().stop();
    let file = cluster.data(id).join("store.db");
    let mut bytes = fs::read(&file).unwrap();
    change(&mut bytes);
    fs::write(&file, &bytes).unwrap();
    let data = cluster.path(&format!("replica-{id}"));
    store(&["verify", &data]).exits(1).assert_told("damaged");
    bytes
}

fn flip_a_bit_of_news(bytes: &mut [u8]) {
    let text = body(150);
    let text = &text.as_bytes()[..20];
    let at = bytes.windows(20).position(|window| window == text).unwrap();
    bytes[at] ^= 1;
}

#[test]
fn a_damaged_store_is_set_aside_never_served_and_refilled() {
    let mut cluster = Cluster::start(3, &[]);
    publish(&cluster, 0..300);
    let changes: [fn(&mut Vec<u8>); 3] = [
        |bytes| flip_a_bit_of_news(bytes),
        |bytes| bytes.truncate(bytes.len() / 2),
        // The format version, in SQLite's header.
        |bytes| bytes[62] ^= 1,
    ];
    for (id, change) in (1..).zip(changes) {
        await_caught_up(&cluster, 300);
        let damaged = damage(&mut cluster, id, change);
        cluster.restart(id);
        assert_served(&cluster, 300);
        cluster.replicas[&id].await_told("set aside");
        let entries = fs::read_dir(cluster.data(id)).unwrap();
        let kept: Vec<PathBuf> = entries
            .map(|entry| entry.unwrap().path().join("store.db"))
            .collect();
        assert!(
            kept.iter()
                .any(|file| fs::read(file).is_ok_and(|bytes| bytes == damaged))
        );
    }
    assert_served_alone(&mut cluster, 1, 300);
}

#[test]
fn damage_is_not_copied_to_an_empty_peer() {
    let mut cluster = Cluster::start(3, &[]);
    publish(&cluster, 0..300);
    await_caught_up(&cluster, 300);
    damage(&mut cluster, 1, |bytes| flip_a_bit_of_news(bytes));
    cluster.kill(3);
    cluster.wipe(2);
    cluster.restart(2);
    cluster.restart(1);
    cluster.replicas[&1].await_told("set aside");
    cluster.restart(3);
    assert_served_alone(&mut cluster, 2, 300);
}

#[test]
fn a_lone_replica_stops_at_damage_and_says_what_to_do() {
    let mut cluster = Cluster::start(1, &[]);
    publish(&cluster, 0..300);
    damage(&mut cluster, 1, |bytes| flip_a_bit_of_news(bytes));
    let replica = Process::spawn(cluster.replica_command(1));
    replica.exits(1).assert_told("restore a backup");
}

#[test]
fn a_store_is_verified_and_backed_up_under_load() {
    let mut cluster = Cluster::start(1, &[]);
    let (data, backup) = (cluster.path("replica-1"), cluster.path("backup"));
    publish(&cluster, 0..300);
    let traffic = Traffic::start(&cluster, "steady", 200);
    for arguments in [&["verify", &data][..], &["backup", &data, &backup]] {
        traffic.await_more(50);
        assert!(store(arguments).exits(0).lines()[0].contains("is sound"));
    }
    traffic.await_more(50);
    traffic.finish();

    cluster.wipe(1);
    fs::rename(backup, data).unwrap();
    cluster.restart(1);
    assert_served(&cluster, 300);
}

#[test]
fn the_author_of_later_news_rejoins_from_an_old_backup() {
    let mut cluster = Cluster::start(3, &[]);
    let (data, backup) = (cluster.path("replica-3"), cluster.path("backup"));
    let sink = cluster.subscribe(&[]);
    await_caught_up(&cluster, 0);
    publish(&cluster, 0..100);
    store(&["backup", &data, &backup]).exits(0);
    publish(&cluster, 100..200);
    await_caught_up(&cluster, 200);
    let forgetful = cluster.spawn(&["replica", "--id=3", "--data", &backup]);
    forgetful.exits(1).assert_told("last served with --members");

    cluster.wipe(3);
    fs::rename(backup, data).unwrap();
    cluster.restart(3);
    cluster.kill(1);
    cluster.await_replicas("items", &[0, 200, 200]);
    publish(&cluster, 200..300);
    cluster.restart(1);
    sink.await_lines(300);
    assert_served_alone(&mut cluster, 3, 300);
    assert_eq!(sink.field("id"), (0..300).map(id).collect::<Vec<_>>());
}
