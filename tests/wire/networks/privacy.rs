//! A replica on a host with two networks, and neighbours on both who send to each of its ports.

use std::collections::BTreeSet;

use tempfile::TempDir;

use super::hosts::{Host, Hosts};
use crate::support::{Process, eventually, skip};

fn output(host: &Host, script: &str) -> String {
    let output = host.enter("bash").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// The ports of the host's UDP sockets that bind every address.
fn wildcard_ports(host: &Host) -> BTreeSet<u16> {
    let table = output(host, "cat /proc/net/udp");
    let addresses = table
        .lines()
        .filter_map(|line| line.split_whitespace().nth(1));
    let ports = addresses.filter_map(|address| address.strip_prefix("00000000:"));
    ports
        .map(|port| u16::from_str_radix(port, 16).unwrap())
        .collect()
}

/// Datagrams that no socket took: for want of one, or because its filter dropped them.
fn turned_away(host: &Host) -> usize {
    output(host, "awk '/^Udp: [0-9]/ { print $3 + $4 }' /proc/net/snmp")
        .trim()
        .parse()
        .unwrap()
}

#[test]
fn no_socket_hears_a_network_that_was_not_named() {
    let Some(hosts) = Hosts::new() else {
        return skip("root, unshare and ip");
    };
    let (host, folder) = (&hosts.relay, TempDir::new().unwrap());
    let data = format!("--data={}", folder.path().display());
    for (flags, site) in [
        (&[][..], 0),
        (&["--interface=relay0"], 1),
        (&["--interface=lo,relay1"], 0),
    ] {
        let replica = Process::spawn(host.revenge(&[&["replica", &data], flags].concat()));
        replica.await_told("is serving");
        let (ports, before) = (wildcard_ports(host), turned_away(host));
        assert!(ports.len() >= 5, "{ports:?}");
        for port in &ports {
            let knock = format!(
                "for _ in {{1..100}}; do echo RTPS > /dev/udp/10.{}.0.2/{port}; done",
                site + 1
            );
            output(&hosts.sites[site], &knock);
        }
        eventually("every datagram to be turned away", || {
            let count = turned_away(host) - before;
            (count >= 100 * ports.len()).then_some(()).ok_or(count)
        });
        Process::spawn(host.revenge(&[&["pub", "--headline=Still heard"], flags].concat()))
            .exits(0);
    }
}
