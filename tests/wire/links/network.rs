//! Hosts in network namespaces, joined by a router that passes no multicast.

use std::fs::File;
use std::os::fd::AsFd;
use std::process::Command;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::support::{Process, skip};

/// It lasts as long as the process that holds it.
pub struct Host(Process);

impl Host {
    fn new() -> Self {
        let mut command = Command::new("unshare");
        command.args(["--net", "sh", "-c", "ip link set lo up && echo up && cat"]);
        let holder = Process::spawn(command);
        holder.await_lines(1);
        Self(holder)
    }

    /// The sockets, threads and processes that `work` starts are on this host.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let namespace = File::open(format!("/proc/{}/ns/net", self.0.id())).unwrap();
        let inside = || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            work()
        };
        std::thread::scope(|scope| scope.spawn(inside).join().unwrap())
    }

    /// Returns what the script printed.
    pub fn run(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-euc", script]);
        self.enter(|| Process::spawn(command).exits(0).lines().join("\n"))
    }
}

/// On the network `10.0.<n>.0/24` the router is 1, and the host is 2.
pub struct Router(pub Host);

impl Router {
    /// It loses 2% of what it forwards. `None` if this machine cannot make one.
    pub fn lossy() -> Option<Self> {
        let probe = Command::new("unshare")
            .args(["--net", "sh", "-c", "ip link && nft list ruleset"])
            .output();
        if !probe.is_ok_and(|probe| probe.status.success()) {
            skip("root, iproute2 and nftables");
            return None;
        }
        let router = Host::new();
        router.run(
            "echo 1 >/proc/sys/net/ipv4/ip_forward
             nft add table ip path
             nft add chain ip path loss '{ type filter hook forward priority 0; }'
             nft add chain ip path cuts '{ type filter hook forward priority 1; }'
             nft add chain ip path masks '{ type nat hook postrouting priority 100; }'
             nft add rule ip path loss numgen random mod 100 '<' 2 counter drop",
        );
        Some(Self(router))
    }

    pub fn host(&self, network: u8) -> Host {
        let host = Host::new();
        self.0.run(&format!(
            "ip link add net{network} type veth peer name uplink netns {}
             ip address add 10.0.{network}.1/24 dev net{network}
             ip link set net{network} up",
            host.0.id()
        ));
        host.run(&format!(
            "ip address add 10.0.{network}.2/24 dev uplink
             ip link set uplink up
             ip route add default via 10.0.{network}.1"
        ));
        host
    }

    /// Others see the router's address in place of this network's, and cannot call in.
    pub fn hide(&self, network: u8) {
        self.0.run(&format!(
            "nft add rule ip path masks iifname net{network} masquerade random
             nft add rule ip path loss oifname net{network} ct state new drop"
        ));
    }

    pub fn cut(&self, one: u8, other: u8) {
        self.0.run(&format!(
            "nft add rule ip path cuts iifname net{one} oifname net{other} drop
             nft add rule ip path cuts iifname net{other} oifname net{one} drop"
        ));
    }

    pub fn mend(&self) {
        self.0.run("nft flush chain ip path cuts");
    }

    pub fn has_lost_packets(&self) -> bool {
        let rules = self.0.run("nft list chain ip path loss");
        !rules.contains("counter packets 0 ")
    }
}
