//! Serves other vendors' programs beside a replica, as its sources and sinks.
//!
//! It has a thread of its own, so that none of them can delay the replica. Each service runs only
//! while discovery knows of someone who uses it.

mod assignment;
mod inbound;
mod outbound;
mod partition;
mod store;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};

use super::dds::{DiscoveredEndpoints, DiscoveryWatcher, Domain, Topic};
use super::model::intake::Intake;
use crate::protocol::address::ReplicaId;
use crate::protocol::message::Beacon;
use crate::runtime::replica::Service;
use crate::transport::dds::DdsTransport;

/// How often a running service looks at its replica's beacon.
const TICK: Duration = Duration::from_millis(50);
/// A service outlives its last user by this long, as programs come and go.
const LINGER: Duration = Duration::from_secs(90);
const RESTART_PAUSE: Duration = Duration::from_secs(2);

/// A service ends only when it fails, with the cause.
type Failed = Result<Infallible, String>;

/// The replica's handle. The thread ends when it is dropped.
pub(crate) struct InteropService {
    beacon: watch::Sender<Arc<Beacon>>,
    discovered: watch::Receiver<DiscoveredEndpoints>,
    stop: oneshot::Sender<Infallible>,
    ended: oneshot::Receiver<Infallible>,
}

/// What the services share.
struct Context {
    id: ReplicaId,
    dds: DdsTransport,
    beacon: watch::Receiver<Arc<Beacon>>,
    discovered: watch::Sender<DiscoveredEndpoints>,
}

impl Service for InteropService {
    /// Whether other vendors' sinks get a writer with PARTITION QoS, which has no DDS Security.
    type Options = bool;

    fn start(dds: &DdsTransport, id: ReplicaId, partition_edge: bool) -> std::io::Result<Self> {
        let partition_edge = partition_edge && !dds.is_secure();
        let (beacon, discovered) = (watch::Sender::default(), watch::Sender::default());
        let ((stop, stopped), (end, ended)) = (oneshot::channel(), oneshot::channel());
        let context = Context {
            id,
            dds: dds.clone(),
            beacon: beacon.subscribe(),
            discovered,
        };
        let discovered = context.discovered.subscribe();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let thread = std::thread::Builder::new().name("interop".to_owned());
        thread.spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    _ = stopped => {}
                    never = context.serve(partition_edge) => match never {},
                }
            });
            drop((runtime, context, end));
        })?;
        Ok(Self {
            beacon,
            discovered,
            stop,
            ended,
        })
    }

    /// All replicas see the same endpoints that cannot match, so only the coordinator tells of them.
    fn report(&self, beacon: &Arc<Beacon>) -> Vec<String> {
        self.beacon.send_replace(Arc::clone(beacon));
        match beacon.coordinator == beacon.id {
            true => self.discovered.borrow().misfits.iter().cloned().collect(),
            false => Vec::new(),
        }
    }

    async fn stop(self) {
        drop(self.stop);
        self.ended.await.ok();
    }
}

impl Context {
    async fn serve(&self, partition_edge: bool) -> Infallible {
        let mut watcher = DiscoveryWatcher::new(&self.dds);
        // What it holds outlasts a participant.
        let mut intake = Intake::default();
        loop {
            let domain = watcher.domain();
            let services = async {
                match &domain {
                    Some(domain) => self.serve_in(domain, &mut intake, partition_edge).await,
                    None => std::future::pending().await,
                }
            };
            let tell = |discovered| drop(self.discovered.send_replace(discovered));
            tokio::select! {
                biased;
                () = watcher.watch(domain.as_ref(), tell) => {}
                never = services => return never,
            }
        }
    }

    async fn serve_in(&self, domain: &Domain, intake: &mut Intake, edge: bool) -> Infallible {
        let inbound = async || inbound::run(self, domain, intake).await;
        let outbound = async || outbound::run(self, domain).await;
        let assignment = async || assignment::run(self, domain).await;
        let pulls = async || partition::answer_pulls(self, domain).await;
        let stream = async || partition::stream(self).await;
        tokio::select! {
            never = self.on_demand(Topic::In, "taking in interop news", inbound) => never,
            never = self.on_demand(Topic::Out, "sending interop news", outbound) => never,
            never = self.on_demand(Topic::Join, "assigning interop sinks", assignment) => never,
            never = self.on_demand(Topic::Pull, "answering interop pulls", pulls) => never,
            never = self.on_demand(Topic::Partition, "the partition edge", stream), if edge => never,
        }
    }

    async fn on_demand(
        &self,
        topic: Topic,
        what: &str,
        mut service: impl AsyncFnMut() -> Failed,
    ) -> Infallible {
        loop {
            self.until_used(topic, true).await;
            log::debug!("{what} starts");
            let deserted = async {
                self.until_used(topic, false).await;
                while timeout(LINGER, self.until_used(topic, true)).await.is_ok() {
                    self.until_used(topic, false).await;
                }
            };
            tokio::select! {
                () = deserted => {}
                Err(cause) = Box::pin(service()) => {
                    log::warn!("{what} failed, and will start again: {cause}");
                    sleep(RESTART_PAUSE).await;
                }
            }
        }
    }

    async fn until_used(&self, topic: Topic, used: bool) {
        let mut discovered = self.discovered.subscribe();
        discovered
            .wait_for(|now| now.uses(topic) == used)
            .await
            .ok();
    }

    fn beacon(&self) -> Arc<Beacon> {
        Arc::clone(&self.beacon.borrow())
    }

    fn coordinates(&self) -> bool {
        self.beacon.borrow().coordinator == self.id
    }
}
