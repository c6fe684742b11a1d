//! Plain news on a network that drops packets.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use super::vendor::{Vendor, column, on_loopback};
use super::{await_first_ack, await_id};
use crate::support::Cluster;
use crate::support::isolation::{isolate, shell};

const ITEMS: usize = 1000;

fn dropped_packets() -> usize {
    let rules = Command::new("nft").args(["list", "ruleset"]).output();
    let rules = String::from_utf8(rules.unwrap().stdout).unwrap();
    let (_, counter) = rules.split_once("counter packets ").unwrap();
    counter.split_once(' ').unwrap().0.parse().unwrap()
}

/// The stream spans the renewal of endpoints that a Fast DDS program brings about. As a rule all
/// is repaired, but a reader that is renewed gives up on the samples that it lacks just then.
pub fn a_lost_packet_takes_no_other_news_with_it(vendor: &Vendor) {
    if !isolate("nft list ruleset") {
        return;
    }
    let cluster = Cluster::start(1, &[]);
    let mut publisher = on_loopback(vendor.command("publish", &cluster, &[]));
    let mut input = await_first_ack(&mut publisher);
    let replica_port = 7411 + 250 * cluster.number;
    shell(&format!(
        "nft add table ip lossy
        nft add chain ip lossy in '{{ type filter hook input priority 0; }}'
        nft add rule ip lossy in udp dport {replica_port} numgen inc mod 100 0 counter drop"
    ));
    for number in 0..ITEMS {
        writeln!(input, "item-{number}\tHeadline\t").unwrap();
        std::thread::sleep(Duration::from_millis(5));
    }
    let dropped = dropped_packets();
    shell("nft delete table ip lossy");
    writeln!(input, "last\tHeadline\t").unwrap();
    await_id(&publisher, "last");
    let mut acked = BTreeSet::from_iter(column(&publisher, 0));
    acked.retain(|id| id.starts_with("item-"));
    let lost = ITEMS - acked.len();
    assert!(dropped > 0 && lost <= dropped, "{lost} for {dropped}");
}
