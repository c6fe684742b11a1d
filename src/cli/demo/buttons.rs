//! The demo's side of the dashboard.

use std::io;

use serde_json::{Value, json};

use super::child_processes::{MEMBERS, MOBILE, Role, SINKS};
use super::controls::DemoControls;
use crate::server::Controls;

impl Controls for DemoControls {
    fn state(&self) -> Value {
        let (replicas, relay) = {
            let children = self.children();
            let running = |site| MEMBERS.map(|id| children.is_running(Role::Replica(site, id)));
            ([0, 1].map(running), children.is_running(Role::Relay))
        };
        let heard = self.heard();
        json!({
            "open": heard.open,
            "replicas": replicas,
            "relay": relay,
            "mobile": { "name": SINKS[MOBILE].0, "site": heard.mobile_site },
            "sinks": SINKS.len(),
            "totals": heard.totals(),
            "pause_ms": heard.ledger.longest_delivery_pause().as_millis() as u64,
        })
    }

    fn press(&self, button: &str) -> Option<io::Result<()>> {
        let site = |text: &str| text.parse().ok().filter(|&site| site < self.domains.len());
        let role = |path: &[&str]| match path {
            ["relay"] => Some(Role::Relay),
            [at, id] => Some(Role::Replica(
                site(at)?,
                id.parse().ok().filter(|id| MEMBERS.contains(id))?,
            )),
            _ => None,
        };
        if !self.heard().open {
            return Some(Err(io::Error::other("the demo is starting or ending")));
        }
        let deed = match &Vec::from_iter(button.split('/'))[..] {
            ["kill", path @ ..] => Ok(self.kill(role(path)?)),
            ["start", path @ ..] => self.start(role(path)?),
            ["move", to] => self.move_sink(site(to)?).map(Some),
            _ => return None,
        };
        Some(deed.map(|deed| deed.into_iter().for_each(|deed| self.heard().remark(deed))))
    }
}
