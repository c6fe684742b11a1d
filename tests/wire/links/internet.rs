//! Sites and sinks that are far apart: 50 ms each way, 2% of loss, and no multicast.

use std::time::Duration;

use super::forwarder::{Forwarder, Line};
use super::network::{Host, Router};
use super::{Gateway, Keys, await_more, linked, linked_sink};
use crate::support::{Cluster, Process, Traffic, eventually};

const FAR: Line = Line {
    delay: Duration::from_millis(50),
    ..Line::CLEAR
};

/// A domain that listens for links.
struct Listener {
    cluster: Cluster,
    door: Forwarder,
    gateway: Gateway,
}

impl Listener {
    fn start(host: &Host, ip: &str, keys: &Keys, replicas: u32) -> Self {
        host.enter(|| {
            let cluster = Cluster::start(replicas, &[]);
            let gateway = Gateway::start(&cluster, &keys.host(ip), &[]);
            let door = Forwarder::start(&format!("{ip}:0"), gateway.address, FAR);
            Self {
                cluster,
                door,
                gateway,
            }
        })
    }

    fn relay_from(&self, host: &Host, domain: &Cluster, keys: &Keys) -> Process {
        let (address, credential) = (self.door.address, keys.role("relay"));
        let relay = host.enter(|| linked(address, &credential, &["relay", &domain.flag()]));
        relay.await_told("relaying between");
        relay
    }
}

fn two_sites_are_cut_apart_for(cut: Duration) {
    let Some(router) = Router::lossy() else {
        return;
    };
    let (keys, hosts) = (Keys::new(), [router.host(1), router.host(2)]);
    router.hide(2);
    let west = Listener::start(&hosts[0], "10.0.1.2", &keys, 3);
    let east = hosts[1].enter(|| Cluster::start(1, &[]));
    let relay = west.relay_from(&hosts[1], &east, &keys);
    let sites = [
        (&hosts[0], &west.cluster, "west"),
        (&hosts[1], &east, "east"),
    ];
    let sinks = sites.map(|(host, site, _)| host.enter(|| site.subscribe(&[])));
    let sources = sites.map(|(host, site, name)| host.enter(|| Traffic::start(site, name, 50)));
    let await_crossing = || {
        for (sink, far) in sinks.iter().zip(["\"east-", "\"west-"]) {
            let crossed = || sink.lines().iter().filter(|l| l.contains(far)).count();
            let wanted = crossed() + 100;
            eventually(far, || (crossed() >= wanted).then_some(()).ok_or(crossed()));
        }
    };
    await_crossing();
    hosts[0].enter(|| {
        west.cluster.await_status("the far relay", |status| {
            status["relays"][0]["connected"] == true
        })
    });

    router.cut(1, 2);
    std::thread::sleep(cut);
    relay.await_told("is down");
    west.gateway.relay.await_told("the other end is silent");
    sources.iter().for_each(|source| source.await_more(10));
    router.mend();
    relay.await_told("is up");
    await_crossing();

    for published in sources.map(Traffic::finish) {
        sinks.iter().for_each(|sink| published.assert_reached(sink));
    }
    assert!(west.door.has_heard("10.0.1.1") && !west.door.has_heard("10.0.2.2"));
    assert!(router.has_lost_packets());
}

#[test]
fn a_cut_that_ends_the_connection_loses_nothing() {
    two_sites_are_cut_apart_for(Duration::from_secs(12));
}

#[test]
fn a_cut_of_a_minute_loses_nothing() {
    two_sites_are_cut_apart_for(Duration::from_secs(60));
}

#[test]
fn a_sink_changes_its_address_and_then_its_site() {
    let Some(router) = Router::lossy() else {
        return;
    };
    let (keys, [first, second, laptop]) = (Keys::new(), [1, 2, 3].map(|n| router.host(n)));
    let west = Listener::start(&first, "10.0.1.2", &keys, 1);
    let east = Listener::start(&second, "10.0.2.2", &keys, 1);
    let _relay = west.relay_from(&second, &east.cluster, &keys);
    let (reader, farther) = (keys.role("subscribe"), east.door.address.to_string());
    let flags = ["--all", "--connect", &farther];
    let sink = laptop.enter(|| linked_sink(west.door.address, &reader, &flags));
    let traffic = first.enter(|| Traffic::start(&west.cluster, "news", 50));
    // With the other site out of reach, the news can only come from the first.
    router.cut(2, 3);
    sink.await_told(&format!("{farther} is down"));
    await_more(&sink, 50);

    laptop.run(
        "ip address flush dev uplink
         ip address add 10.0.3.77/24 dev uplink
         ip route replace default via 10.0.3.1",
    );
    await_more(&sink, 100);
    assert!(west.door.has_heard("10.0.3.77"));

    let moved = format!("roamed from {} to {farther}", west.door.address);
    let before = sink.errors().matches(&moved).count();
    router.mend();
    router.cut(1, 3);
    sink.await_told_times(&moved, before + 1);
    await_more(&sink, 100);
    traffic.finish().assert_reached(&sink);
}
