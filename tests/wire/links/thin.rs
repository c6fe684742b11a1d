//! What a link costs, and what passes first when it is thin.

use std::io::Write;
use std::time::Duration;

use serde_json::{Value, json};

use super::forwarder::{Forwarder, Line};
use super::{Gateway, Keys, linked, linked_sink};
use crate::support::{Cluster, Process};

const THIN: Line = Line {
    delay: Duration::from_millis(25),
    bytes_per_second: 200_000,
};
const BACKLOG: usize = 100;
const BODY_BYTES: usize = 10_000;

fn story(number: usize, bytes: usize) -> Value {
    let topic = if number % 10 == 9 { "sport" } else { "other" };
    json!({"id": number.to_string(), "headline": "Bulk", "body": "x".repeat(bytes), "topics": [topic]})
}

#[test]
fn a_filter_that_passes_a_tenth_cuts_the_bytes_about_as_much() {
    let (keys, cluster) = (Keys::new(), Cluster::start(1, &[]));
    let gateway = Gateway::start(&cluster, &keys.host("127.0.0.1"), &[]);
    let reader = keys.role("subscribe");
    let watch = |flags: &[&str]| {
        let line = Forwarder::start("127.0.0.1:0", gateway.address, Line::CLEAR);
        (linked_sink(line.address, &reader, flags), line)
    };
    let sinks = [watch(&["--count=2000"]), watch(&["--count=200", "sport"])];
    cluster.publish(&[], (0..2000).map(|number| story(number, 2000)));
    let [all, tenth] = sinks.map(|(sink, line)| (sink.exits(0).count(), line.bytes()));
    eprintln!("items and bytes: {all:?} unfiltered, {tenth:?} filtered");
    assert_eq!((all.0, tenth.0), (2000, 200));
    assert!(tenth.1 * 7 < all.1);
}

/// `source` and `sink` are on different sides of `line`.
fn gold_passes_a_backlog(mut source: Process, sink: &Process, line: &Forwarder) {
    let mut input = source.take_stdin();
    for number in 0..BACKLOG {
        writeln!(input, "{}", story(number, BODY_BYTES)).unwrap();
    }
    sink.await_lines(1);
    let flash = json!({"id": "flash", "headline": "Flash", "priority": "gold"});
    writeln!(input, "{flash}").unwrap();
    drop(input);
    sink.await_lines(BACKLOG + 1);
    let (mut ids, bytes) = (sink.field("id"), line.bytes());
    let place = ids.iter().position(|id| id == "flash").unwrap();
    eprintln!("gold came after {place} of {BACKLOG}, and the line was given {bytes} bytes");
    assert!(place < BACKLOG * 3 / 4);
    ids.remove(place);
    assert!(ids.into_iter().eq((0..BACKLOG).map(|n| n.to_string())));
    assert!(bytes < BACKLOG * BODY_BYTES * 3 / 2, "repeats piled up");
    source.exits(0);
}

fn behind_a_thin_line(keys: &Keys) -> (Cluster, Gateway, Forwarder) {
    let cluster = Cluster::start(1, &[]);
    let gateway = Gateway::start(&cluster, &keys.host("127.0.0.1"), &[]);
    let line = Forwarder::start("127.0.0.1:0", gateway.address, THIN);
    (cluster, gateway, line)
}

const PUB: [&str; 2] = ["pub", "--timeout=60s"];

#[test]
fn gold_goes_first_to_a_sink() {
    let keys = Keys::new();
    let (cluster, _gateway, line) = behind_a_thin_line(&keys);
    let sink = linked_sink(line.address, &keys.role("subscribe"), &[]);
    gold_passes_a_backlog(cluster.spawn(&PUB), &sink, &line);
}

#[test]
fn gold_goes_first_from_a_source() {
    let keys = Keys::new();
    let (cluster, _gateway, line) = behind_a_thin_line(&keys);
    let sink = cluster.subscribe(&[]);
    let source = linked(line.address, &keys.role("publish"), &PUB);
    gold_passes_a_backlog(source, &sink, &line);
}

#[test]
fn gold_goes_first_between_sites() {
    let (keys, near) = (Keys::new(), Cluster::start(1, &[]));
    let (far, _gateway, line) = behind_a_thin_line(&keys);
    let relay = linked(line.address, &keys.role("relay"), &["relay", &near.flag()]);
    relay.await_told("relaying between");
    let sink = far.subscribe(&[]);
    gold_passes_a_backlog(near.spawn(&PUB), &sink, &line);
}

#[test]
fn an_item_that_outlasts_every_retry_crosses_once() {
    let keys = Keys::new();
    let (cluster, _gateway, line) = behind_a_thin_line(&keys);
    let sink = linked_sink(line.address, &keys.role("subscribe"), &["--count=2"]);
    cluster.publish(&[], [story(0, 900_000), story(1, 100_000)]);
    assert_eq!(sink.exits(0).field("id"), ["0", "1"]);
    assert!(line.bytes() < 1_500_000, "{} bytes", line.bytes());
}
