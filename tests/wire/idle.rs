//! What crosses the network when there is no news.

use crate::support::isolation::isolate;
use crate::support::{Cluster, Process, eventually};

/// `watch` is a `status --watch`, which prints once a second.
fn await_a_second_with_fewer_loopback_packets(than: u64, watch: &Process) {
    let packets = || -> u64 {
        let counters = std::fs::read_to_string("/proc/net/dev").unwrap();
        let (_, loopback) = counters.split_once("lo:").unwrap();
        loopback.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    eventually("a quiet second", || {
        watch.await_lines(watch.count() + 1);
        let before = packets();
        watch.await_lines(watch.count() + 1);
        let sent = packets() - before;
        (sent < than).then_some(()).ok_or(sent)
    });
}

#[test]
fn replicas_send_little_but_their_beacons() {
    if !isolate("true") {
        return;
    }
    let cluster = Cluster::start(3, &[]);
    let watch = cluster.spawn(&["status", "--json", "--watch"]);
    // Beacons make 90 a second. Heartbeats that never end would make over 1,000.
    await_a_second_with_fewer_loopback_packets(250, &watch);
}

#[test]
fn participants_on_a_lan_send_no_unicast_to_one_another() {
    if !isolate("true") {
        return;
    }
    let on_lan = "--interface=lan0";
    let cluster = Cluster::start(1, &[on_lan]);
    let _sinks = [(); 3].map(|()| cluster.subscribe(&[on_lan]));
    let watch = cluster.spawn(&["status", "--json", "--watch", on_lan]);
    // Unicast within a host takes loopback. One packet for each pair would make 20.
    await_a_second_with_fewer_loopback_packets(5, &watch);
}
