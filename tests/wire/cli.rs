//! What the commands promise to users and scripts in one domain.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Cluster, Domain, Process, Traffic, eventually, revenge};

fn numbered(range: std::ops::Range<u32>) -> impl Iterator<Item = Value> {
    range.map(|n| json!({"headline": n.to_string(), "topics": [if n % 2 == 0 { "even" } else { "odd/one" }]}))
}

#[test]
fn a_replica_with_no_flags_carries_an_item_in_the_documented_json() {
    let (domain, folder) = (Domain::reserve(), tempfile::tempdir().unwrap());
    let mut command = revenge(&["replica"]);
    command
        .current_dir(&folder)
        .env("REVENGE_DOMAIN", domain.number.to_string());
    let replica = Process::spawn(command);
    let sink = domain.subscribe(&["--count", "1", "SPORT"]);
    let flags = [
        "--id",
        "urn:example:42",
        "--topic",
        "sport/tennis",
        "--source",
        "wire-desk",
    ];
    let source = domain.run(
        &[
            &["pub", "--json", "--headline", "Héllo", "--body", "Text"],
            &flags[..],
        ]
        .concat(),
    );
    assert_eq!(
        source.json(),
        [json!({"id": "urn:example:42", "version": 1, "duplicate": false})]
    );

    let mut item = sink.exits(0).json().remove(0);
    assert!(item["published"].take().as_str().unwrap().ends_with('Z'));
    let expected = json!({
        "id": "urn:example:42", "version": 1, "status": "usable", "headline": "Héllo", "body": "Text",
        "content_type": "text/plain", "topics": ["sport/tennis"], "priority": "basic", "trust": 50,
        "source": "wire-desk", "link": null, "published": null, "expires": null, "embargoed": null,
        "verified": false,
    });
    assert_eq!(item, expected);

    let status = domain.await_replicas("items", &[1]);
    assert_eq!(
        (&status["domain"], &status["coordinator"]),
        (&json!(domain.number), &json!(1))
    );
    assert_eq!(status["replicas"][0]["partition"], "replica-1");
    assert!(domain.run(&["status"]).lines()[2].starts_with("1        up     1        replica-1"));
    assert!(!replica.stop().errors().contains("warning"));
}

#[test]
fn a_replica_that_does_not_belong_is_refused_with_the_cause() {
    let mut cluster = Cluster::start(2, &[]);
    Process::spawn(cluster.replica_command(1))
        .exits(1)
        .assert_told("another process is using it");
    cluster.kill(2);
    let own = cluster.path("replica-2");
    let mistaken = cluster.spawn(&["replica", "--id=2", "--members=2", "--data", &own]);
    mistaken.exits(1).assert_told("replica 1 has the members");
    let forgetful = cluster.spawn(&["replica", "--data", &own]);
    forgetful
        .exits(1)
        .assert_told("last served with --members 1,2");
    let data = cluster.path("other");
    for (flags, cause) in [
        (
            &["--id", "1", "--members", "1,2"][..],
            "another live replica in this domain has the id 1",
        ),
        (
            &["--id", "2", "--members", "1,2,3"],
            "replica 1 has the members [1, 2]",
        ),
        (
            &["--id", "2", "--members", "1,2", "--election", "invitation"],
            "replica 1 elects by bully",
        ),
    ] {
        cluster
            .spawn(&[&["replica", "--data", &data], flags].concat())
            .exits(1)
            .assert_told(cause);
    }
    assert!(cluster.replicas.get_mut(&1).unwrap().is_running());
}

#[test]
fn wrong_usage_exits_2_and_names_the_fault() {
    for (arguments, cause) in [
        (
            &["replica", "--id", "4", "--members", "1,2,3"][..],
            "--id 4 is not among",
        ),
        (&["replica", "--retain-size", "10"], "give a unit"),
        (&["sub", "--since", "soon"], "durations read"),
        (&["sub", "--all", "--last", "3"], "cannot be used with"),
        (&["sub", "--domain", "999"], "999"),
        (&["sub", "--domain", "1", "--domain", "1"], "named twice"),
        (&["sub", "--deadline", "1s", "--min-separation", "2s"], "2s"),
        (&["pub", "--rate", "0"], "above 0"),
        (&["pub", "--headline", "x", "--batch-size", "1MB"], "64"),
        (&["relay", "--domain", "1"], "--domain A --domain B"),
        (&["fetch", "42"], "not a receipt"),
    ] {
        Process::spawn(revenge(arguments))
            .exits(2)
            .assert_told(cause);
    }
}

#[test]
fn with_no_replica_each_command_says_so() {
    let domain = Domain::reserve();
    let source = domain
        .spawn(&["pub", "--headline", "x", "--timeout", "500ms"])
        .exits(1);
    source.assert_told("no replica is heard");
    source.assert_told("0 in doubt, 1 not sent");
    domain
        .spawn(&["status", "--timeout", "500ms"])
        .exits(1)
        .assert_told("on loopback, no replica is heard");
    let sink = domain.spawn(&["sub"]);
    sink.await_told("waiting: no replica is heard");
    sink.signal("INT");
    assert!(!sink.exits(0).errors().contains("listening"));
}

#[test]
fn late_joiners_start_where_they_ask() {
    let cluster = Cluster::start(3, &[]);
    cluster.publish(&[], numbered(0..6));
    let older = std::time::Instant::now();
    let from_now = cluster.subscribe(&["--count", "4"]);
    cluster.await_replicas("items", &[6; 3]);
    let start_with = |flags: &[&str], count: usize| {
        let sink = cluster.subscribe(&[flags, &["--count", &count.to_string()]].concat());
        sink.exits(0).field("headline").concat()
    };
    assert_eq!(start_with(&["--all"], 6), "012345");
    assert_eq!(start_with(&["--since", "1h"], 6), "012345");
    assert_eq!(start_with(&["--last", "2"], 2), "45");
    assert_eq!(start_with(&["--last", "2", "odd"], 2), "35");
    assert_eq!(start_with(&["--last", "100"], 6), "012345");
    let since = format!("{}ms", older.elapsed().as_millis());
    let recent = cluster.subscribe(&["--since", &since, "--count", "4"]);
    cluster.publish(&[], numbered(6..10));
    assert_eq!(from_now.exits(0).field("headline").concat(), "6789");
    assert_eq!(recent.exits(0).field("headline").concat(), "6789");
    assert_eq!(cluster.subscribe(&["--idle", "200ms"]).exits(0).count(), 0);
}

#[test]
fn a_durable_sink_repeats_nothing_after_a_clean_exit_and_loses_nothing_after_a_kill() {
    let cluster = Cluster::start(1, &[]);
    let cursor = cluster.path("cursor");
    cluster.publish(&[], numbered(0..1));
    cluster.subscribe(&["--durable", &cursor]).kill();
    cluster.publish(&[], numbered(1..9));
    let resume = |count| {
        cluster
            .subscribe(&["--durable", &cursor, "--all", "--count", count])
            .exits(0)
    };
    assert_eq!(resume("3").field("headline").concat(), "123");
    assert_eq!(resume("5").field("headline").concat(), "45678");

    let traffic = Traffic::start(&cluster, "news", 500);
    let mut ids = Vec::new();
    for _ in 0..3 {
        let mut sink = cluster.subscribe(&["--durable", &cursor]);
        sink.await_lines(300);
        cluster
            .spawn(&["sub", "--durable", &cursor])
            .exits(1)
            .assert_told("another sink is using it");
        sink.kill();
        let fresh: Vec<_> = sink
            .field("id")
            .into_iter()
            .skip_while(|id| ids.contains(id))
            .collect();
        ids.extend(fresh);
    }
    let mut published = traffic.finish();
    published.ids.truncate(ids.len());
    published.assert_among(ids);
}

#[test]
fn retention_by_size_and_age_leaves_a_gap_notice() {
    let large = |n: u32| json!({"headline": n.to_string(), "body": "x".repeat(70_000)});
    for (limit, kept) in [
        (["--retain-size", "150KB"], 2),
        (["--retain-age", "300ms"], 0),
    ] {
        let cluster = Cluster::start(1, &limit);
        let cursor = cluster.path("cursor");
        cluster.subscribe(&["--durable", &cursor]).stop();
        cluster.publish(&[], (0..5).map(large));
        cluster.await_replicas("items", &[kept]);
        let sink = cluster.subscribe(&["--durable", &cursor]);
        sink.await_told(&format!("gap: {} items", 5 - kept));
        sink.await_lines(kept);
        assert_eq!(sink.stop().field("headline"), ["3", "4"][..kept]);
    }
}

#[test]
fn bad_input_is_named_and_what_came_before_stays_acked() {
    let cluster = Cluster::start(1, &[]);
    let largest = json!({"id": "big", "headline": "Large", "body": "é".repeat(524_000)});
    let too_large = json!({"headline": "Too large", "body": "x".repeat(1 << 20)});
    for (bad, cause) in [
        (json!({"body": "x"}).to_string(), "headline"),
        (too_large.to_string(), "1048576"),
    ] {
        let source = cluster
            .spawn(&["pub", "--json"])
            .feed(format!("{largest}\n{bad}\n"))
            .exits(1);
        source.assert_told("standard input: line 2: ");
        source.assert_told(cause);
        assert_eq!(source.field("id"), ["big"]);
    }
    cluster
        .spawn(&["pub", "no-such-file"])
        .exits(1)
        .assert_told("no-such-file: ");
    let sink = cluster.subscribe(&["--all", "--count", "1"]).exits(0);
    assert_eq!(sink.json()[0]["body"], largest["body"]);
}

#[test]
fn control_characters_never_reach_a_terminal_and_a_closed_pipe_ends_sub_cleanly() {
    let cluster = Cluster::start(1, &[]);
    let hostile = "a\u{1b}[2Jb\u{7}\u{9b}c\r\nd";
    cluster.publish(
        &[],
        [json!({"id": hostile, "headline": hostile, "source": hostile, "topics": [hostile]})],
    );
    for format in [&[][..], &["--json"], &["--ninjs"]] {
        let lines = cluster
            .run(&[&["sub", "--all", "--count", "1"], format].concat())
            .lines();
        assert!(
            lines.len() == 1 && lines[0].contains("[2Jb") && !lines[0].contains(char::is_control),
            "{lines:?}"
        );
    }

    let traffic = Traffic::start(&cluster, "news", 100);
    let mut command = cluster.command(&["sub"]);
    let mut sink = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    BufReader::new(sink.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    eventually("sub to end", || sink.try_wait().unwrap().ok_or("it runs"));
    assert!(sink.wait().unwrap().success());
    traffic.finish();
}

#[test]
fn pub_fails_if_it_is_stopped_with_input_unsent_and_waits_out_a_long_batch_wait() {
    let cluster = Cluster::start(1, &[]);
    let lines = "{\"headline\": \"x\"}\n".repeat(3);
    let slow = cluster
        .spawn(&["pub", "--json", "--rate", "0.001"])
        .feed(&lines);
    slow.await_lines(1);
    slow.signal("TERM");
    slow.exits(1).assert_told("interrupted");

    let patient = ["pub", "--json", "--batch-wait", "6s", "--timeout", "5s"];
    assert_eq!(cluster.spawn(&patient).feed(&lines).exits(0).count(), 3);
}
