//! Replicas of the last release are upgraded one at a time, under load. `docs/campaign.md` has the command.

#[allow(dead_code, unused_imports, reason = "`tests/wire` uses the rest")]
#[path = "wire/support/mod.rs"]
mod support;

use std::process::Command;

use serde_json::json;

use crate::support::{Cluster, Process, Traffic};

#[test]
fn three_replicas_are_upgraded_one_at_a_time_under_load() {
    let binary = std::env::var("REVENGE_RELEASED").expect("REVENGE_RELEASED names the old binary");
    let released = |command: Command| {
        let mut old = Command::new(&binary);
        old.args(command.get_args());
        Process::spawn(old)
    };
    let mut cluster = Cluster::stopped(3, &[]);
    for id in 1..=3 {
        let replica = released(cluster.replica_command(id));
        cluster.replicas.insert(id, replica);
    }
    let old_sinks = [(); 3].map(|()| released(cluster.command(&["sub", "--json"])));
    old_sinks
        .iter()
        .for_each(|sink| sink.await_told("listening"));
    let source = released(cluster.command(&["pub", "--json", "--timeout=60s"]));
    let traffic = Traffic::through(source, "steady", 2000);
    let correct = |cluster: &Cluster, version: u32| {
        let item = json!({"id": "story", "headline": format!("Version {version}")});
        let acked = released(cluster.command(&["pub", "--json"]))
            .feed(format!("{item}\n"))
            .exits(0);
        assert_eq!(acked.json()[0]["version"], version);
    };
    for id in 1..=3 {
        traffic.await_more(4000);
        correct(&cluster, id);
        cluster.replicas.remove(&id).unwrap().stop();
        cluster.restart(id);
        cluster.replicas[&id].await_told("migrating");
        cluster.await_replicas("writable", &[true; 3]);
        cluster.await_status("all to catch up", |status| status["troubles"] == json!([]));
    }
    correct(&cluster, 4);
    traffic.await_more(4000);
    let published = traffic.finish();
    let new_sink = cluster.subscribe(&["--all"]);
    for sink in old_sinks.iter().chain([&new_sink]) {
        published.assert_reached(sink);
        sink.await_lines(published.ids.len() + 4);
        assert_eq!(
            sink.field("id").iter().filter(|id| *id == "story").count(),
            4
        );
    }
    println!(
        "{} items reached each of four sinks once, in order",
        published.ids.len()
    );
}
