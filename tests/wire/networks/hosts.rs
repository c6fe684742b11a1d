//! Two networks, a relay on both and a mobile host, in namespaces that lead nowhere else.
//! The roaming benchmark uses this too.

use std::io::Read;
use std::process::{Child, Command, Stdio};

/// The `--interface` of each site.
pub const SUBNETS: [&str; 2] = ["--interface=10.1.0.0/24", "--interface=10.2.0.0/24"];

/// A network namespace. It lasts while its holder has input, so it cannot outlive this process.
pub struct Host(Child);

impl Host {
    fn new() -> Option<Self> {
        let holder = Command::new("unshare")
            .args(["--net", "sh", "-c", "ip link set lo up && echo && read _"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        let mut host = Self(holder.ok()?);
        host.0.stdout.take()?.read_exact(&mut [0]).ok()?;
        Some(host)
    }

    pub fn enter(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--net", "--target", &self.0.id().to_string(), program]);
        command
    }

    /// The binary on this host, with none of the caller's settings but the log.
    pub fn revenge(&self, arguments: &[&str]) -> Command {
        let binary = std::env::var("REVENGE_BINARY");
        let mut command = self.enter(binary.as_deref().unwrap_or(env!("CARGO_BIN_EXE_revenge")));
        let kept = std::env::vars().filter(|(name, _)| name == "PATH" || name == "REVENGE_LOG");
        command.args(arguments).env_clear().envs(kept);
        command
    }

    pub fn ip(&self, arguments: &str) {
        let status = self.enter("ip").args(arguments.split(' ')).status();
        assert!(status.unwrap().success(), "ip {arguments}");
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.0.wait().ok();
    }
}

pub struct Hosts {
    /// Each is also the switch of its network.
    pub sites: [Host; 2],
    pub relay: Host,
    /// It starts on no network.
    pub mobile: Host,
}

impl Hosts {
    /// `None` without root, `unshare` or `ip`.
    pub fn new() -> Option<Self> {
        let hosts = Self {
            sites: [Host::new()?, Host::new()?],
            relay: Host::new()?,
            mobile: Host::new()?,
        };
        for (site, host) in hosts.sites.iter().enumerate() {
            // A bridge would otherwise change its address as ports come and go.
            host.ip("link add switch address 02:00:00:00:00:01 up type bridge");
            host.ip(&format!("address add 10.{}.0.1/24 dev switch", site + 1));
            let link = format!("relay{site}");
            hosts.wire(&hosts.relay, &link, site, 2);
            hosts.relay.ip(&format!("link set {link} up"));
        }
        Some(hosts)
    }

    /// Gives `host` a link to a site, with an address that ends in `number`. It is left down.
    pub fn wire(&self, host: &Host, link: &str, site: usize, number: usize) {
        let switch = &self.sites[site];
        let there = switch.0.id();
        // If both ends happen to have one index, Linux reports the carrier up to a second late.
        let index = 1000 * (site + 1) + number;
        host.ip(&format!(
            "link add {link} index {index} type veth peer name {link} netns {there}"
        ));
        host.ip(&format!(
            "address add 10.{}.0.{number}/24 dev {link}",
            site + 1
        ));
        switch.ip(&format!("link set {link} master switch up"));
    }
}
