//! How `sub` ends and resumes: its cursor file, `--idle`, and signals.

use std::fs::{self, Permissions};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Cluster, eventually};

fn mode(path: &str) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn an_emptied_cursor_file_is_refused_and_left_as_it_is() {
    let cluster = Cluster::start(1, &[]);
    let cursor = cluster.path("cursor");
    for blank in ["", " \r\n"] {
        fs::write(&cursor, blank).unwrap();
        let sink = cluster.spawn(&["sub", "--count=0", "--durable", &cursor]);
        sink.exits(1).assert_told("it is empty");
        assert_eq!(fs::read_to_string(&cursor).unwrap(), blank);
    }
}

#[test]
fn a_cursor_file_is_private_and_keeps_its_mode_and_its_link() {
    let cluster = Cluster::start(1, &[]);
    let (link, cursor) = (cluster.path("link"), cluster.path("cursor"));
    cluster.run(&["sub", "--count=0", "--durable", &cursor]);
    assert_eq!([mode(&cursor), mode(&format!("{cursor}.lock"))], [0o600; 2]);

    symlink("cursor", &link).unwrap();
    for (name, wanted) in [(&link, 0o640), (&cursor, 0o400)] {
        fs::write(format!("{cursor}.partial"), "left by a crash").unwrap();
        fs::set_permissions(&cursor, Permissions::from_mode(wanted)).unwrap();
        cluster.publish(&[], [json!({"headline": name})]);
        let sink = cluster.subscribe(&["--count=1", "--durable", name]);
        assert_eq!(sink.exits(0).field("headline"), [name.as_str()]);
        assert_eq!(mode(&cursor), wanted);
    }
    assert!(fs::symlink_metadata(&link).unwrap().is_symlink());

    let _first = cluster.subscribe(&["--durable", &link]);
    let second = cluster.spawn(&["sub", "--durable", &cursor]);
    second.exits(1).assert_told("another sink is using it");
}

#[test]
fn idleness_begins_once_the_sink_has_caught_up() {
    let cluster = Cluster::start(1, &[]);
    let hay = (0..20_000).map(|_| json!({"headline": "Hay", "body": "x".repeat(200)}));
    let needles = (0..3).map(|n| json!({"headline": n.to_string(), "topic": "needle"}));
    cluster.publish(&["--timeout=60s"], hay.chain(needles));
    for flags in [
        &[][..],
        &["--filter-at-replica"],
        &["--min-separation=200ms", "--paced"],
    ] {
        let sink = cluster.subscribe(&[&["needle", "--all", "--idle=1ms"], flags].concat());
        assert_eq!(sink.exits(0).field("headline"), ["0", "1", "2"]);
    }
    cluster.run(&["sub", "--best-effort", "--idle=1ms"]);
}

#[test]
fn an_outage_is_not_idleness() {
    let mut cluster = Cluster::start(1, &[]);
    let cursor = cluster.path("cursor");
    let flags = ["--idle=200ms", "--durable", &cursor];
    cluster.subscribe(&flags).exits(0);
    cluster.publish(&[], [json!({"headline": "Waiting"})]);
    cluster.kill(1);
    let failed = cluster.subscribe(&flags).exits(1);
    failed.assert_told("cannot tell whether there is more news: no replica is heard");

    let patient = cluster.subscribe(&flags);
    patient.await_told("disconnected");
    cluster.restart(1);
    assert_eq!(patient.exits(0).field("headline"), ["Waiting"]);
}

#[test]
fn idle_gives_up_when_no_replica_is_up_at_the_start() {
    let cluster = Cluster::stopped(1, &[]);
    let failed = cluster.spawn(&["sub", "--idle=1s"]).exits(1);
    failed.assert_told("cannot tell whether there is more news");
}

#[test]
fn a_signal_with_the_output_blocked_tears_no_line_and_repeats_none() {
    // Below what a pipe writes at once, above it, and above all that a pipe holds at first.
    let pipes = [(700, 3000), (9000, 300), (300_000, 12)].map(|case| (case, false));
    for ((size, count), is_socket) in pipes.into_iter().chain([((300_000, 40), true)]) {
        let cluster = Cluster::start(1, &[]);
        let cursor = cluster.path("cursor");
        let item = |n: usize| json!({"id": n.to_string(), "headline": "x".repeat(size + n)});
        cluster.publish(&["--timeout=60s"], (0..count).map(item));

        let mut command = cluster.command(&["sub", "--json", "--all", "--durable", &cursor]);
        let (reader, writer): (OwnedFd, OwnedFd) = match is_socket {
            true => UnixStream::pair().map(|(r, w)| (r.into(), w.into())),
            false => std::io::pipe().map(|(r, w)| (r.into(), w.into())),
        }
        .unwrap();
        let mut sink = command
            .stdout(writer)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        // It holds the writing end open.
        drop(command);
        let mut pipe = fs::File::from(reader);
        // A pipe that stays as full as it is from one status to the next has blocked its writer.
        let (watch, mut seen) = (cluster.spawn(&["status", "--json", "--watch"]), (0, 0));
        eventually("a full pipe", || {
            let unread = rustix::io::ioctl_fionread(&pipe).unwrap();
            if unread == 0 || unread != seen.0 {
                seen = (unread, watch.count());
            }
            (watch.count() > seen.1 + 1).then_some(()).ok_or(seen)
        });
        kill_process(Pid::from_child(&sink), Signal::TERM).unwrap();
        let status = sink.wait().unwrap();

        let mut text = String::new();
        pipe.read_to_string(&mut text).unwrap();
        assert!(text.ends_with('\n'), "a line of {size} bytes is torn");
        assert!(status.success());
        let id = |line| serde_json::from_str::<Value>(line).unwrap()["id"].take();
        let mut ids: Vec<_> = text.lines().map(id).collect();
        let left = format!("--count={}", count - ids.len());
        let rest = cluster.subscribe(&["--durable", &cursor, &left]).exits(0);
        ids.extend(rest.field("id").into_iter().map(Value::from));
        assert!(ids.into_iter().eq((0..count).map(|n| json!(n.to_string()))));
    }
}

/// The store notes the topics of each 2 MiB, and the search passes over what lacks them.
#[test]
fn the_last_items_of_a_rare_topic_are_found_far_back_in_every_priority() {
    let mut cluster = Cluster::start(1, &[]);
    for (number, priority) in ["basic", "gold", "basic", "silver"].into_iter().enumerate() {
        cluster.publish(&[], [json!({"id": number.to_string(), "headline": "Needle", "topics": ["Rare/bird"], "priority": priority})]);
        cluster.publish(
            &[],
            (0..30).map(
                |_| json!({"headline": "Hay", "body": "x".repeat(150_000), "topics": ["common"]}),
            ),
        );
        if number == 1 {
            cluster.restart_all();
        }
    }
    for (count, expected) in [
        ("1", &["3"][..]),
        ("2", &["2", "3"]),
        ("3", &["1", "2", "3"]),
        ("9", &["0", "1", "2", "3"]),
    ] {
        let mut found = cluster
            .run(&["sub", "--json", "rare", "--last", count, "--idle=100ms"])
            .field("id");
        found.sort();
        assert_eq!(found, expected);
    }
}
