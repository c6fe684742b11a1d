//! QUIC links, and the credentials for them.

mod clients;
mod crowd;
mod forwarder;
mod internet;
mod keys;
mod network;
mod refusals;
mod renewal;
mod thin;

use std::net::SocketAddr;

use tempfile::TempDir;

use crate::support::{Domain, Process, eventually, revenge};

/// An authority.
pub struct Keys(TempDir);

impl Keys {
    pub fn new() -> Self {
        let keys = Self(TempDir::new().unwrap());
        Process::spawn(revenge(&["keys", "init", keys.folder()])).exits(0);
        keys
    }

    fn folder(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    /// Returns the credential's file.
    pub fn issue(&self, name: &str, flags: &[&str]) -> String {
        let arguments = [&["keys", "link", self.folder(), name], flags].concat();
        Process::spawn(revenge(&arguments))
            .exits(0)
            .lines()
            .remove(0)
    }

    /// A credential that is named after its role.
    pub fn role(&self, role: &str) -> String {
        self.issue(role, &["--role", role])
    }

    pub fn host(&self, host: &str) -> String {
        self.issue(host, &["--role", "relay", "--host", host])
    }
}

/// A relay that listens.
pub struct Gateway {
    pub relay: Process,
    pub address: SocketAddr,
}

impl Gateway {
    pub fn start(domain: &Domain, credential: &str, flags: &[&str]) -> Self {
        Self::at("127.0.0.1:0", domain, credential, flags)
    }

    fn at(address: &str, domain: &Domain, credential: &str, flags: &[&str]) -> Self {
        let own = ["relay", "--listen", address, "--credential", credential];
        let relay = domain.spawn(&[&own, flags].concat());
        let address = eventually("the relay's address", || {
            let told = relay.errors();
            let mut lines = told.lines();
            let found = lines.find_map(|line| line.split_once("listening for links on "));
            found.map(|(_, at)| at.parse().unwrap()).ok_or(told.clone())
        });
        Self { relay, address }
    }
}

/// A command that connects to this address first.
pub fn linked(address: SocketAddr, credential: &str, arguments: &[&str]) -> Process {
    let mut command = revenge(&[arguments[0], "--connect", &address.to_string()]);
    command.args(["--credential", credential]);
    command.args(&arguments[1..]);
    Process::spawn(command)
}

/// `sub --json` on a link, once it is listening.
pub fn linked_sink(address: SocketAddr, credential: &str, flags: &[&str]) -> Process {
    let sink = linked(address, credential, &[&["sub", "--json"], flags].concat());
    sink.await_told("listening");
    sink
}

fn await_more(sink: &Process, lines: usize) {
    sink.await_lines(sink.count() + lines);
}
