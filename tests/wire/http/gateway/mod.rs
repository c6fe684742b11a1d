//! `revenge gateway`

mod accounts;
mod archive;
mod desk;
mod formats;
mod resuming;
mod secrecy;

use serde_json::{Value, json};

use super::{Events, Web};
use crate::support::{Cluster, Process, await_value, revenge};

/// One replica, and an accounts file.
struct Agency {
    cluster: Cluster,
    accounts: String,
}

impl Agency {
    fn start(flags: &[&str]) -> Self {
        let cluster = Cluster::start(1, flags);
        Self {
            accounts: cluster.path("accounts.toml"),
            cluster,
        }
    }

    /// Returns the token.
    fn add(&self, name: &str, flags: &[&str]) -> String {
        let arguments = [&["account", "add", &self.accounts, name], flags].concat();
        Process::spawn(revenge(&arguments))
            .exits(0)
            .lines()
            .remove(0)
    }

    fn gateway(&self, name: &str, flags: &[&str]) -> (Process, Web) {
        start(
            &self.cluster,
            name,
            &[&["--accounts", &self.accounts], flags].concat(),
        )
    }
}

fn start(cluster: &Cluster, name: &str, flags: &[&str]) -> (Process, Web) {
    let gateway = cluster.spawn(
        &[
            &["gateway", "--http=0", "--data", &cluster.path(name)],
            flags,
        ]
        .concat(),
    );
    let web = Web::of(&gateway);
    (gateway, web)
}

#[derive(Clone)]
struct Customer {
    web: Web,
    authorization: String,
}

impl Web {
    fn with(&self, token: &str) -> Customer {
        Customer {
            web: self.clone(),
            authorization: format!("Bearer {token}"),
        }
    }
}

impl Customer {
    fn get(&self, path: &str) -> (u16, String) {
        self.web
            .ask("GET", path, &[("Authorization", &self.authorization)], "")
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        let (status, text) = self.get(path);
        assert_eq!(status, 200, "{path}: {text}");
        serde_json::from_str(&text).unwrap()
    }

    fn post(&self, query: &str, item: &Value) -> (u16, String) {
        self.web.ask(
            "POST",
            &format!("/api/news?{query}"),
            &[("Authorization", &self.authorization)],
            &item.to_string(),
        )
    }

    #[track_caller]
    fn publish(&self, item: Value) {
        self.web
            .publish(&[("Authorization", &self.authorization)], [item]);
    }

    fn stream(&self, query: &str, last_id: &str) -> Events {
        self.web.stream_with(
            query,
            &[
                ("Authorization", &self.authorization),
                ("Last-Event-ID", last_id),
            ],
        )
    }

    #[track_caller]
    fn await_total(&self, query: &str, total: u64) {
        await_value(total, || {
            self.json(&format!("/api/search?limit=1&{query}"))["total"].take()
        });
    }
}

fn story(id: &str, topic: &str) -> Value {
    json!({"id": id, "headline": id, "topics": [topic]})
}

fn kill(id: &str) -> Value {
    json!({"id": id, "status": "canceled"})
}

/// One field of each object in a list.
fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|object| &object[field])
        .collect()
}
