//! Programs that are misconfigured, frozen, or newer than we are.

use serde_json::json;

use super::vendor::{Vendor, await_writers, column, on_loopback, python};
use super::{await_id, publish_awkward_items};
use crate::support::{Cluster, Process};

fn oddity(cluster: &Cluster, name: &str) -> Process {
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/wire/interop/oddities.py"
    );
    let mut command = python(script);
    command.args([&cluster.number.to_string(), name]);
    on_loopback(command)
}

#[test]
fn misfits_are_named_with_the_policy_at_fault() {
    let Some(_) = Vendor::cyclone() else { return };
    let cluster = Cluster::start(1, &[]);
    let misfits = oddity(&cluster, "misfits");
    let faults = [
        "revenge/news/out cannot match: its DURABILITY QoS",
        "revenge/news/out cannot match: its type is",
        "revenge/sinks/news cannot match: its DEADLINE QoS",
        "revenge/news/in cannot match: its OWNERSHIP QoS",
        "revenge/news/in cannot match: its DATA_REPRESENTATION QoS",
    ];
    cluster.await_status("every fault", |status| {
        let troubles = status["troubles"].to_string();
        faults.iter().all(|fault| troubles.contains(fault))
    });
    for fault in faults {
        cluster.replicas[&1].await_told(fault);
    }
    misfits.exits(0);
    cluster.await_status("no trouble", |status| status["troubles"] == json!([]));
}

#[test]
fn every_field_of_a_newer_writer_arrives_and_bad_items_are_refused() {
    let Some(_) = Vendor::cyclone() else { return };
    let cluster = Cluster::start(1, &[]);
    let sink = cluster.subscribe(&["sport"]);
    let writer = oddity(&cluster, "newer");
    writer.await_lines(4);
    let mut acks = writer.lines();
    acks.sort();
    assert_eq!(acks[0], "1 ACK_STORED ");
    assert_eq!(acks[1], "2 ACK_DUPLICATE ");
    assert!(acks[2].starts_with("3 ACK_REFUSED version 7"), "{acks:?}");
    assert!(acks[3].starts_with("4 ACK_REFUSED its trust"), "{acks:?}");
    sink.await_lines(1);
    let wanted = json!({
        "id": "full", "version": 7, "status": "usable", "headline": "Head", "body": "<p>Body</p>",
        "content_type": "text/html", "topics": ["sport/tennis", "uk"], "priority": "gold",
        "trust": 93, "source": "desk", "link": "https://example.com/a",
        "published": "2001-09-09T01:46:40Z", "expires": "2096-10-02T07:06:40Z",
        "embargoed": "2017-07-14T02:40:00Z", "slug": "tennis-final", "extras": {"mood": "calm"},
    });
    for (field, value) in wanted.as_object().unwrap() {
        assert_eq!(&sink.json()[0][field], value, "{field}");
    }
    // It reads the item back in its partition, and compares.
    writer.await_told("came back whole");
}

fn resident_megabytes(process: &Process) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let (_, rest) = status.split_once("RssAnon:").unwrap();
    let kilobytes: usize = rest.split_whitespace().next().unwrap().parse().unwrap();
    kilobytes / 1000
}

#[test]
fn stuck_readers_stop_no_one_and_cost_bounded_memory() {
    let Some(vendor) = Vendor::cyclone() else {
        return;
    };
    let cluster = Cluster::start(1, &[]);
    let kinds = [&[][..], &["partition", "replica-1"]];
    let [frozen, healthy] = [(); 2].map(|()| kinds.map(|k| vendor.spawn("subscribe", &cluster, k)));
    let elsewhere = oddity(&cluster, "elsewhere");
    elsewhere.await_told("ready");
    for reader in frozen.iter().chain(&healthy) {
        await_writers(reader, 1);
    }
    publish_awkward_items(&cluster, "first");
    frozen.iter().for_each(|reader| reader.signal("STOP"));

    let sink = cluster.subscribe(&[]);
    let body = "x".repeat(100_000);
    let mut sizes = Vec::new();
    for round in 0..2 {
        let ids: Vec<_> = (0..250).map(|n| format!("{round}-{n}")).collect();
        let item = |id| json!({"id": id, "headline": "Bulk", "body": body});
        cluster.publish(&["--timeout=60s"], ids.iter().map(item));
        sink.await_lines((round + 1) * ids.len());
        for reader in &healthy {
            await_id(reader, ids.last().unwrap());
            assert!(column(reader, 0).ends_with(&ids));
        }
        sizes.push(resident_megabytes(&cluster.replicas[&1]));
    }
    // Two writers that kept the second round would have grown by 50.
    assert!(sizes[1] < sizes[0] + 25, "{sizes:?}");
}
