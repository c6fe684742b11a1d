//! Replicas and sinks die, and the promise holds.

use serde_json::{Value, json};

use crate::support::{Cluster, Traffic};

macro_rules! under_both_elections {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            #[test]
            fn bully() {
                super::$scenario("bully");
            }

            #[test]
            fn invitation() {
                super::$scenario("invitation");
            }
        }
    )*};
}

under_both_elections!(
    each_replica_dies_in_turn,
    of_seven_the_coordinator_dies_and_returns,
    all_die_at_once_and_one_loses_its_store,
    a_frozen_and_a_dead_sink_hold_up_no_other,
    a_replica_that_was_stopped_serves_again_within_the_lease,
    a_minority_acks_nothing,
);

fn each_replica_dies_in_turn(election: &str) {
    let _cores = crate::support::hog();
    let mut cluster = Cluster::start(3, &["--election", election]);
    let sinks: Vec<_> = (0..6).map(|_| cluster.subscribe(&[])).collect();
    cluster.await_replicas("sinks", &[2, 2, 2]);
    let traffic = Traffic::start(&cluster, "news", 500);
    for id in [3, 2, 1] {
        traffic.await_more(200);
        cluster.kill(id);
        let mut spread = [3; 3];
        spread[id as usize - 1] = 0;
        cluster.await_replicas("sinks", &spread);
        cluster.await_status("a live coordinator", |s| {
            s["coordinator"]
                .as_u64()
                .is_some_and(|c| c != u64::from(id))
        });
        traffic.await_more(200);
        cluster.restart(id);
        cluster.await_replicas("sinks", &[2, 2, 2]);
    }
    let published = traffic.finish();
    sinks.iter().for_each(|sink| published.assert_reached(sink));
}

/// Under Bully that is the highest id alive. Invitation promises only one group.
fn await_one_coordinator(cluster: &Cluster, election: &str, alive: &[u32]) -> u32 {
    let follows = |status: &Value, id: u32| {
        let coordinator = status["replicas"][id as usize - 1]["coordinator"].as_u64();
        coordinator.map_or(0, |id| id as u32)
    };
    let status = cluster.await_status("one coordinator", |status| {
        let leader = follows(status, alive[0]);
        alive.contains(&leader)
            && alive.iter().all(|&id| follows(status, id) == leader)
            && (election != "bully" || alive.last() == Some(&leader))
    });
    follows(&status, alive[0])
}

fn of_seven_the_coordinator_dies_and_returns(election: &str) {
    let mut cluster = Cluster::start(7, &["--election", election]);
    let all = Vec::from_iter(1..=7);
    let first = await_one_coordinator(&cluster, election, &all);
    cluster.kill(first);
    let mut rest = all.clone();
    rest.retain(|&id| id != first);
    await_one_coordinator(&cluster, election, &rest);
    cluster.restart(first);
    await_one_coordinator(&cluster, election, &all);
}

fn all_die_at_once_and_one_loses_its_store(election: &str) {
    let mut cluster = Cluster::start(3, &["--election", election]);
    let sink = cluster.subscribe(&[]);
    let traffic = Traffic::start(&cluster, "news", 500);
    traffic.await_more(500);
    cluster.kill_all();
    sink.await_told("disconnected");
    cluster.restart_all();
    traffic.await_more(500);
    let published = traffic.finish();
    published.assert_reached(&sink);

    let held = cluster.await_status("equal stores", |status| {
        let items = |at: usize| status["replicas"][at]["items"].as_u64();
        items(0) >= Some(published.ids.len() as u64) && items(0) == items(1) && items(1) == items(2)
    });
    cluster.wipe(1);
    cluster.restart(1);
    cluster.replicas[&1].await_told("is serving");
    cluster.await_replicas("items", &[held["replicas"][0]["items"].as_u64(); 3]);
    cluster.kill(2);
    cluster.kill(3);
    published.assert_reached(&cluster.subscribe(&["--all"]));
}

fn a_frozen_and_a_dead_sink_hold_up_no_other(election: &str) {
    let _cores = crate::support::hog();
    let cluster = Cluster::start(1, &["--election", election]);
    let [frozen, mut dead, healthy] = [(); 3].map(|()| cluster.subscribe(&[]));
    let traffic = Traffic::start(&cluster, "news", 500);
    frozen.await_lines(100);
    frozen.signal("STOP");
    dead.kill();
    // Far more than any window or socket buffer holds.
    let bulk =
        (0..300).map(|n| json!({"headline": format!("Bulk {n}"), "body": "x".repeat(100_000)}));
    cluster.publish(&[], bulk);
    cluster.await_replicas("sinks", &[1]);
    let published = traffic.finish();
    let total = published.ids.len() + 300;
    healthy.await_lines(total);
    published.assert_reached(&healthy);
    assert!(frozen.count() < total);

    frozen.signal("CONT");
    frozen.await_lines(total);
    assert_eq!(frozen.field("id"), healthy.field("id"));
}

fn a_replica_that_was_stopped_serves_again_within_the_lease(election: &str) {
    let cluster = Cluster::start(1, &["--election", election]);
    for _ in 0..3 {
        cluster.replicas[&1].signal("STOP");
        cluster.spawn(&["status", "--timeout", "200ms"]).exits(1);
        cluster.replicas[&1].signal("CONT");
        cluster.run(&["pub", "--headline", "Awake", "--timeout", "30s"]);
    }
}

fn a_minority_acks_nothing(election: &str) {
    let mut cluster = Cluster::start(3, &["--election", election]);
    let mut source = cluster.spawn(&["pub", "--json", "--timeout", "3s"]);
    let mut stdin = source.take_stdin();
    let mut send = |headline| {
        std::io::Write::write_all(
            &mut stdin,
            format!("{}\n", json!({"headline": headline})).as_bytes(),
        )
        .unwrap()
    };
    send("With a majority");
    source.await_lines(1);
    cluster.kill(1);
    cluster.kill(2);
    send("Without one");
    let source = source.exits(1);
    assert_eq!(source.count(), 1);
    source.assert_told("no majority");
    source.assert_told("in doubt");

    cluster.restart(1);
    cluster.run(&["pub", "--headline", "With a majority again"]);
}
