//! HTTP: the dashboard, metrics, health, and news in and out. `docs/http.md` describes it.

pub(crate) mod customers;
pub(crate) mod gateway;
pub(crate) mod guard;
mod hub;
mod inputs;
mod large;
pub(crate) mod listener;
mod metrics;
mod news;
mod overview;
mod publish;
mod query;
mod reader;
mod reply;
mod routes;
mod sources;
mod stream;
mod subscription;
pub(crate) mod tls;
mod trimmer;
mod view;

use std::sync::Arc;
use std::time::Duration;

use crate::protocol::address::ReplicaId;
use crate::runtime::site::Site;
use crate::transport::quic::Listener;

/// How long publishing and subscribing try without progress.
const TIMEOUT: Duration = Duration::from_secs(10);

/// What a server speaks for.
pub(crate) struct Subject {
    pub(crate) role: Role,
    /// At least one. News goes in and out at the first.
    pub(crate) sites: Vec<Site>,
    /// With it, the server has a gateway's routes too.
    pub(crate) gateway: Option<Arc<gateway::Gateway>>,
}

pub(crate) enum Role {
    Replica(ReplicaId),
    /// With its listener for links.
    Relay(Option<Listener>),
    Gateway,
    Demo(Arc<dyn Controls>),
}

/// The demo's buttons, and the counts beside them.
pub(crate) trait Controls: Send + Sync {
    fn state(&self) -> serde_json::Value;

    /// `button` is the path below `/api/demo/`. `None` if there is no such button.
    fn press(&self, button: &str) -> Option<std::io::Result<()>>;
}
