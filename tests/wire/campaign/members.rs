//! The procedures of `docs/operations.md` for changing the members.

use super::{assert_served_alone, await_caught_up, id, publish};
use crate::support::{Cluster, Process};

fn stop_all_and_start(cluster: &mut Cluster, size: u32) {
    for replica in std::mem::take(&mut cluster.replicas).into_values() {
        replica.stop();
    }
    cluster.size = size;
    cluster.restart_all();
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
