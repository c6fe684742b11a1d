//! `revenge bench` counts rightly and cleans up. How fast it finds us is not tested.

use crate::support::{Cluster, Domain, eventually};

#[test]
fn measures_replicas_of_its_own_and_leaves_nothing_behind() {
    let _cores = crate::support::hog();
    let (domain, folder) = (Domain::reserve(), tempfile::tempdir().unwrap());
    let bench = domain.run(&[
        "bench",
        "throughput",
        "failover",
        "filter",
        "--items=2000",
        "--sinks=2",
        "--rate=200",
        "--duration=1s",
        "--size=4000",
        "--json",
        "--data",
        folder.path().to_str().unwrap(),
    ]);
    let report = &bench.json()[0];
    let figure = |scenario: &str, name: &str| report[scenario][name].as_f64().unwrap();
    assert_eq!(report["throughput"]["acked_items"].as_u64(), Some(2000));
    assert_eq!(figure("throughput", "delivered_items"), 4000.0);
    assert!(figure("throughput", "replayed_per_second") > 0.0);
    assert!(figure("throughput", "source_bytes_per_item") > 4000.0);
    assert_eq!(figure("failover", "delivered_items"), 600.0);
    // No source leaves a replica sooner, so the kill has hit the one in use.
    assert!(figure("failover", "ack_max_ms") > 200.0);
    assert!(figure("filter", "saved_percent") > 50.0);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    domain.spawn(&["status", "--timeout=1s"]).exits(1);
}

#[test]
fn loads_a_running_system_only_when_told_to() {
    let cluster = Cluster::start(1, &[]);
    let load = ["--items=300", "--rate=50", "--duration=1s"];
    let bench = cluster.run(&[&["bench", "latency", "backlog", "--running"], &load[..]].concat());
    let table = bench.lines().join("\n");
    for row in [
        "ack p99 ms",
        "delivery p50 ms",
        "late sink items before gold",
    ] {
        assert!(table.contains(row), "{table}");
    }
    // Each scenario opens with one item, and the backlog ends with a gold one.
    cluster.await_replicas("items", &[1 + 50 + 1 + 300 + 1]);

    let refused = cluster.spawn(&["bench"]).exits(1);
    refused.assert_told("add --running");
    let wrong = cluster.spawn(&["bench", "failover", "--running"]).exits(2);
    wrong.assert_told("need replicas of their own");
}

#[test]
fn says_what_it_waits_for_when_no_replica_runs() {
    let domain = Domain::reserve();
    let bench = domain.spawn(&["bench", "latency", "--running"]);
    bench.await_told("waiting: no replica is heard");
}

#[test]
fn its_replicas_end_when_it_is_killed() {
    let (domain, folder) = (Domain::reserve(), tempfile::tempdir().unwrap());
    let data = format!("--data={}", folder.path().display());
    let bench = domain.spawn(&["bench", "idle", "--replicas=1", "--duration=1m", &data]);
    let watch = domain.spawn(&["status", "--json", "--watch"]);
    let await_alive = |wanted: bool| {
        eventually("the replica to come or go", || match watch.json().pop() {
            Some(status) if (status["replicas"][0]["alive"] == true) == wanted => Ok(()),
            other => Err(other),
        });
    };
    await_alive(true);
    bench.signal("KILL");
    await_alive(false);
}
