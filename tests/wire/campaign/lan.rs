//! Hosts on a switch, each a network namespace. Nothing leads out, and all goes with the test.

use std::process::Command;

use super::{works, wrapped};
use crate::support::{Process, skip};

/// Lives for as long as a process that waits for the end of its input.
struct Namespace(Process);

impl Namespace {
    fn new() -> Self {
        let mut holder = Command::new("unshare");
        holder.args(["--net", "sh", "-c", "echo made; exec cat"]);
        let holder = Process::spawn(holder);
        holder.await_lines(1);
        Self(holder)
    }

    fn enter(&self, command: &Command) -> Command {
        let namespace = format!("--net=/proc/{}/ns/net", self.0.id());
        wrapped(&["nsenter", &namespace], command)
    }

    fn feed(&self, program: &[&str], script: &str) {
        let mut command = Command::new(program[0]);
        command.args(&program[1..]);
        Process::spawn(self.enter(&command)).feed(script).exits(0);
    }

    fn ip(&self, script: &str) {
        self.feed(&["ip", "-batch", "-"], script);
    }
}

/// Hosts count from 0.
pub struct Lan {
    hosts: Vec<Namespace>,
    _switch: Namespace,
}

fn address(host: usize) -> String {
    format!("10.66.0.{}", host + 1)
}

impl Lan {
    /// `None`, after saying so, without the tools or the right to use them.
    pub fn new(hosts: usize) -> Option<Self> {
        if !works(&["unshare", "--net", "sh", "-c", "ip link && nft list tables"]) {
            skip("root, iproute2 and nftables");
            return None;
        }
        let switch = Namespace::new();
        switch.ip("link add name switch up type bridge mcast_snooping 0\n");
        let plug_in = |number| {
            let host = Namespace::new();
            switch.ip(&format!(
                "link add name port{number} type veth peer name wire netns {}\n\
                 link set port{number} master switch up\n",
                host.0.id()
            ));
            host.ip(&format!(
                "link set lo up\naddress add {}/24 dev wire\nlink set wire up\n\
                 route add 224.0.0.0/4 dev wire\n",
                address(number)
            ));
            host
        };
        Some(Self {
            hosts: (0..hosts).map(plug_in).collect(),
            _switch: switch,
        })
    }

    pub fn spawn(&self, host: usize, command: &Command) -> Process {
        let mut command = self.hosts[host].enter(command);
        command.env("REVENGE_INTERFACE", "wire");
        Process::spawn(command)
    }

    /// Replaces the faults: nothing passes from the first of a pair to the second, and this share
    /// of all other packets is lost. Each IP fragment is a packet.
    pub fn impair(&self, cuts: &[(usize, usize)], loss_percent: u32) {
        for (number, host) in self.hosts.iter().enumerate() {
            let unheard = cuts.iter().filter(|&&(_, to)| to == number);
            let mut rules: String = unheard
                .map(|&(from, _)| format!("ip saddr {} drop\n", address(from)))
                .collect();
            if loss_percent > 0 {
                rules += &format!("iifname wire numgen random mod 100 < {loss_percent} drop\n");
            }
            let script = format!(
                "flush ruleset\ntable ip faults {{\nchain arriving {{\n\
                 type filter hook prerouting priority -450\n{rules}}}\n}}\n"
            );
            host.feed(&["nft", "-f", "-"], &script);
        }
    }
}
