//! What a service manager and an operator rely on: the files of `deploy/`, notices, signals and checks.

use std::fs;
use std::io::Write;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::http::Web;
use crate::support::{Cluster, Process, TIMEOUT, skip};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

/// What the tool printed, after it has succeeded. `None` if there is no such tool.
#[track_caller]
fn run_tool(name: &str, arguments: &[&str]) -> Option<String> {
    let Ok(output) = Command::new(name).args(arguments).output() else {
        skip(name);
        return None;
    };
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{said}");
    Some(said)
}

#[test]
fn the_units_are_sound_and_hardened() {
    let folder = TempDir::new().unwrap();
    for role in ["replica", "relay", "follower", "gateway"] {
        let name = format!("revenge-{role}.service");
        let text = fs::read_to_string(format!("{DEPLOY}/{name}")).unwrap();
        let unit = folder.path().join(&name).display().to_string();
        fs::write(
            &unit,
            text.replace("/usr/local/bin/revenge", env!("CARGO_BIN_EXE_revenge")),
        )
        .unwrap();
        let Some(said) = run_tool("systemd-analyze", &["verify", &unit]) else {
            return;
        };
        // A setting that it cannot read gets only a warning.
        assert!(!said.contains(&name), "{said}");
        run_tool(
            "systemd-analyze",
            &["security", "--offline=true", "--threshold=20", &unit],
        );
    }
}

#[test]
fn each_alert_fires_on_its_fault_and_reads_a_documented_metric() {
    run_tool(
        "promtool",
        &["test", "rules", &format!("{DEPLOY}/alerts.test.yml")],
    );
    let (rules, tests) = (
        include_str!("../../deploy/alerts.yml"),
        include_str!("../../deploy/alerts.test.yml"),
    );
    let docs = [
        include_str!("../../docs/http.md"),
        include_str!("../../docs/feeds.md"),
    ]
    .concat();
    for word in rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
        assert!(
            !word.starts_with("Revenge") || tests.contains(word),
            "{word}"
        );
        if let Some(metric) = word.strip_prefix("revenge_") {
            assert!(docs.contains(&format!("{metric}`")), "{word}");
        }
    }
}

#[test]
fn each_service_gives_notices_and_outlives_sighup() {
    let (cluster, far) = (Cluster::stopped(1, &[]), Cluster::stopped(1, &[]));
    fs::write(cluster.path("feed.jsonl"), "{\"headline\": \"Followed\"}\n").unwrap();
    let commands = [
        cluster.replica_command(1),
        cluster.command(&["relay", &far.flag()]),
        cluster.command(&[
            "pub",
            "--json",
            "--timeout=60s",
            "--follow=1s",
            &cluster.path("feed.jsonl"),
        ]),
    ];
    let mut services = Vec::new();
    for (number, mut command) in commands.into_iter().enumerate() {
        let path = cluster.path(&format!("notices-{number}"));
        let socket = UnixDatagram::bind(&path).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        command
            .env("NOTIFY_SOCKET", path)
            .env("WATCHDOG_USEC", "800000");
        let service = Process::spawn(command);
        let next = || {
            let mut notice = [0; 64];
            let length = socket.recv(&mut notice).unwrap();
            String::from_utf8_lossy(&notice[..length]).into_owned()
        };
        assert_eq!([next(), next()], ["READY=1\n", "WATCHDOG=1\n"]);
        service.signal("HUP");
        service.await_told("reload");
        assert_eq!(next(), "WATCHDOG=1\n");
        // No one reads on, and a full socket would hold the service up.
        drop(socket);
        services.push(service);
    }
    services[2].await_lines(1);
    services.pop().unwrap().stop();
    for words in ["a relay stores nothing", "replica 1 has stopped"] {
        services.pop().unwrap().stop().assert_told(words);
    }
}

#[test]
fn an_interrupted_command_says_what_is_done_and_what_is_in_doubt() {
    let cluster = Cluster::start(1, &[]);
    let sink = cluster.subscribe(&["--durable", &cluster.path("cursor")]);
    let mut source = cluster.spawn(&["pub", "--json", "--timeout=60s"]);
    let mut input = source.take_stdin();
    writeln!(input, "{}", json!({"headline": "Acked"})).unwrap();
    source.await_lines(1);
    sink.await_lines(1);
    let sink = sink.stop();
    sink.assert_told("stopped after 1 item");
    sink.assert_told("the next run resumes from");

    cluster.replicas[&1].signal("STOP");
    // The warning shows that the item has been read.
    writeln!(
        input,
        "{}",
        json!({"headline": "Unanswered", "expires": "2001-01-01T00:00:00Z"})
    )
    .unwrap();
    source.await_told("already expired");
    source.signal("INT");
    source.exits(1).assert_told("1 item acked, 1 in doubt");

    let waiting = cluster.spawn(&["status", "--wait"]);
    waiting.await_told("waiting: no replica is heard");
    waiting.signal("INT");
    waiting.exits(1).assert_told("interrupted");
}

#[test]
fn status_waits_for_every_member_and_its_check_goes_red() {
    let mut cluster = Cluster::start(3, &[]);
    cluster.run(&["status", "--wait", "--check"]);
    let status = cluster.await_replicas("version", &[env!("CARGO_PKG_VERSION"); 3]);
    assert_eq!(status["members"], json!([1, 2, 3]));

    cluster.kill(1);
    cluster.publish(
        &[],
        (0..50).map(|n| json!({"headline": format!("News {n}")})),
    );
    cluster.run(&["status", "--timeout=30s"]);
    cluster
        .spawn(&["status", "--check", "--timeout=30s"])
        .exits(1)
        .assert_told("replica 1 is a member, and is not heard");
    cluster
        .spawn(&["status", "--wait", "--timeout=1s"])
        .exits(1);
    let waiting = cluster.spawn(&["status", "--wait", "--json"]);
    waiting.await_told("waiting: replica 1 is not heard");
    cluster.restart(1);
    assert_eq!(waiting.exits(0).json()[0]["replicas"][0]["items"], 50);
}

#[test]
fn a_named_durable_sink_that_has_gone_shows_with_its_lag() {
    let cluster = Cluster::start(1, &["--http=0"]);
    let publish = |numbers: std::ops::Range<u32>| {
        cluster.publish(
            &[],
            numbers.map(|n| json!({"headline": format!("News {n}")})),
        )
    };
    let archive = ["--name=archive", "--durable", &cluster.path("archive")];
    let unnamed = ["--durable", &cluster.path("unnamed")];
    let sinks = [&archive[..], &unnamed, &["--name=passing"]].map(|flags| cluster.subscribe(flags));
    publish(0..3);
    for sink in sinks {
        sink.await_lines(3);
        sink.stop();
    }
    publish(3..10);
    let status = cluster.await_status("its lag", |status| status["absent_sinks"][0]["behind"] == 7);
    assert_eq!(status["absent_sinks"].as_array().unwrap().len(), 1);
    let (web, domain) = (Web::of(&cluster.replicas[&1]), cluster.number);
    web.await_answer(
        "/metrics",
        200,
        &format!("absent_sink_lag_items{{domain=\"{domain}\",sink=\"archive\"}} 7"),
    );
    web.await_answer(
        "/metrics",
        200,
        &format!("sink_max_lag_items{{domain=\"{domain}\"}} 7"),
    );

    let _back = cluster.subscribe(&archive);
    cluster.await_status("its return", |status| {
        status["replicas"][0]["version"].is_string() && status["absent_sinks"] == json!([])
    });
}
