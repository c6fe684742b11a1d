//! The procedures of `docs/operations.md` for changing the members.

use super::{assert_served, assert_served_alone, await_caught_up, id, publish};
use crate::support::{Cluster, Process, Traffic, revenge};

fn stop_all_and_start(cluster: &mut Cluster, size: u32) {
    for replica in std::mem::take(&mut cluster.replicas).into_values() {
        replica.stop();
    }
    cluster.size = size;
    cluster.restart_all();
}

/// `revenge members`, in the cluster's domain.
fn members(cluster: &Cluster, arguments: &[&str]) -> Process {
    Process::spawn(revenge(
        &[&["members"], arguments, &[&cluster.flag()]].concat(),
    ))
}

/// With no `--members`.
fn start(cluster: &mut Cluster, id: u32, flags: &[&str]) {
    cluster.kill(id);
    let mut command = cluster.command(&[&["replica", "--id", &id.to_string()], flags].concat());
    command.arg("--data").arg(cluster.data(id));
    cluster.replicas.insert(id, Process::spawn(command));
}

#[test]
fn two_members_are_replaced_under_load_and_then_the_third_dies() {
    let mut cluster = Cluster::start(3, &[]);
    let sinks = [(); 3].map(|()| cluster.subscribe(&[]));
    let traffic = Traffic::start(&cluster, "news", 200);
    for (new, old, lists) in [(4, 1, ["1,2,3,4", "2,3,4"]), (5, 2, ["2,3,4,5", "3,4,5"])] {
        traffic.await_more(50);
        start(&mut cluster, new, &["--join"]);
        assert_eq!(
            members(&cluster, &["add", &new.to_string()])
                .exits(0)
                .lines(),
            [lists[0]]
        );
        traffic.await_more(50);
        let removal = members(&cluster, &["remove", &old.to_string()]).exits(0);
        assert_eq!(removal.lines(), [lists[1]]);
        assert!(!removal.errors().contains("to be added"));
        cluster
            .replicas
            .remove(&old)
            .unwrap()
            .exits(0)
            .assert_told("was removed");
    }
    cluster.kill(3);
    traffic.await_more(200);
    let published = traffic.finish();
    sinks.iter().for_each(|sink| published.assert_reached(sink));

    // The stored list outranks the flag, and turns away one that was removed.
    cluster.restart(3);
    cluster.replicas[&3].await_told("outranks --members");
    cluster.await_replicas("writable", &[true; 3]);
    Process::spawn(cluster.replica_command(1))
        .exits(2)
        .assert_told("is not among the members");
    assert_eq!(
        members(&cluster, &["list", "--json"]).exits(0).json()[0]["members"],
        serde_json::json!([3, 4, 5])
    );
}

#[test]
fn a_change_that_cannot_be_made_says_why() {
    let cluster = Cluster::start(1, &[]);
    members(&cluster, &["add", "2", "--timeout=3s"])
        .exits(1)
        .assert_told("start it with `revenge replica --id 2 --join`");
    members(&cluster, &["remove", "1"])
        .exits(1)
        .assert_told("the last member");
    members(&cluster, &["remove", "7"])
        .exits(0)
        .assert_told("was not a member");
    members(&cluster, &["list", "--profile=GoldSource"]).exits(2);
}

#[test]
fn the_survivor_of_a_lost_majority_is_forced_to_go_on_alone() {
    let mut cluster = Cluster::start(1, &[]);
    publish(&cluster, 0..50);
    start(&mut cluster, 2, &["--join"]);
    members(&cluster, &["add", "2"]).exits(0);
    publish(&cluster, 50..100);
    cluster.wipe(1);
    let data = cluster.path("replica-2");
    let force = || Process::spawn(revenge(&["members", "force", &data, "2"]));
    force().exits(1).assert_told("another process");
    cluster.replicas.remove(&2).unwrap().stop();
    force().exits(0);
    start(&mut cluster, 2, &[]);
    publish(&cluster, 100..150);
    assert_served(&cluster, 150);
}

#[test]
fn each_member_is_replaced_in_turn() {
    let mut cluster = Cluster::start(3, &[]);
    for (turn, member) in (1..=3).enumerate() {
        publish(&cluster, turn * 100..turn * 100 + 50);
        cluster.wipe(member);
        publish(&cluster, turn * 100 + 50..turn * 100 + 100);
        cluster.restart(member);
        await_caught_up(&cluster, u64::from(member) * 100);
    }
    assert_served_alone(&mut cluster, 3, 300);
}

#[test]
fn members_are_added_and_removed_under_a_sink_that_stays() {
    let mut cluster = Cluster::start(1, &[]);
    let sink = cluster.subscribe(&[]);
    publish(&cluster, 0..100);

    cluster.size = 3;
    let too_early = Process::spawn(cluster.replica_command(2));
    too_early.exits(1).assert_told("the same --members");

    for (size, items) in [(3, 100), (4, 200), (3, 300), (2, 400)] {
        stop_all_and_start(&mut cluster, size);
        await_caught_up(&cluster, items as u64);
        publish(&cluster, items..items + 100);
        await_caught_up(&cluster, items as u64 + 100);
    }
    sink.await_lines(500);
    assert_served_alone(&mut cluster, 2, 500);
    assert_eq!(sink.field("id"), (0..500).map(id).collect::<Vec<_>>());
}
