//! Three servers on loopback, and one stream in files on all three.

use std::net::TcpListener;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use async_nats::jetstream::stream::{Config, StorageType};
use async_nats::jetstream::{Context, ContextBuilder};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::Outcome;

/// Also its one subject.
pub(crate) const STREAM: &str = "bench";
const SERVERS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Default,
    /// With `sync_interval: always`.
    Synced,
    /// The source publishes fast-ingest batches.
    FastIngest,
}

pub(crate) struct Cluster {
    pub(crate) mode: Mode,
    /// With their addresses, the stream's leader first.
    servers: Vec<(String, Child)>,
}

impl Cluster {
    pub(crate) async fn start(folder: &Path, mode: Mode) -> Outcome<Self> {
        let config = folder.join("server.conf");
        let sync = if mode == Mode::Synced {
            "sync_interval: always"
        } else {
            ""
        };
        std::fs::write(&config, format!("jetstream {{ {sync} }}\n"))?;
        let ports = free_ports(2 * SERVERS)?;
        let (client_ports, route_ports) = ports.split_at(SERVERS);
        let address = |port| format!("nats://127.0.0.1:{port}");
        let routes: Vec<_> = route_ports.iter().map(address).collect();
        let mut cluster = Self {
            mode,
            servers: Vec::new(),
        };
        for (index, (port, route)) in client_ports.iter().zip(&routes).enumerate() {
            let server = Command::new("nats-server")
                .args([
                    "--jetstream",
                    "--addr",
                    "127.0.0.1",
                    "--port",
                    &port.to_string(),
                ])
                .args(["--name", &index.to_string(), "--cluster_name", STREAM])
                .args(["--cluster", route, "--routes", &routes.join(",")])
                .arg("--config")
                .arg(&config)
                .arg("--store_dir")
                .arg(folder.join(index.to_string()))
                .stderr(Stdio::null())
                .kill_on_drop(true)
                .spawn()
                .map_err(|error| format!("cannot run nats-server: {error}"))?;
            cluster.servers.push((address(port), server));
        }
        let started = Instant::now();
        let leader = loop {
            match cluster.create_stream().await {
                Ok(leader) => break leader,
                Err(error) if started.elapsed() > PATIENCE => return Err(error),
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        };
        cluster.servers.swap(0, leader);
        Ok(cluster)
    }

    /// Returns its leader.
    async fn create_stream(&self) -> Outcome<usize> {
        let config = Config {
            name: STREAM.to_owned(),
            storage: StorageType::File,
            num_replicas: SERVERS,
            allow_batch_publish: self.mode == Mode::FastIngest,
            ..Config::default()
        };
        let context = self.connect(0).await?;
        let stream =
            timeout(Duration::from_secs(1), context.get_or_create_stream(config)).await??;
        let leader = stream
            .cached_info()
            .cluster
            .as_ref()
            .and_then(|c| c.leader.as_ref());
        Ok(leader.ok_or("the stream has no leader")?.parse()?)
    }

    /// A connection of its own. Counting up spreads them over the servers.
    pub(crate) async fn connect(&self, count: usize) -> Outcome<Context> {
        let client = async_nats::connect(&self.servers[count % SERVERS].0).await?;
        Ok(ContextBuilder::new().timeout(PATIENCE).build(client))
    }

    pub(crate) fn leader(&self) -> &str {
        &self.servers[0].0
    }

    pub(crate) fn pids(&self) -> Vec<u32> {
        self.servers
            .iter()
            .filter_map(|(_, server)| server.id())
            .collect()
    }

    pub(crate) async fn kill_leader(&mut self) -> Outcome {
        Ok(self.servers[0].1.kill().await?)
    }

    pub(crate) async fn stop(self) {
        for (_, mut server) in self.servers {
            server.kill().await.ok();
        }
    }
}

fn free_ports(count: usize) -> std::io::Result<Vec<u16>> {
    let listeners = (0..count).map(|_| TcpListener::bind("127.0.0.1:0"));
    let listeners = listeners.collect::<Result<Vec<_>, _>>()?;
    listeners
        .iter()
        .map(|listener| Ok(listener.local_addr()?.port()))
        .collect()
}
