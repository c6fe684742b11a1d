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

use super::dds::{Census, Domain, Lookout, Topic};
use super::model::intake::Intake;
use crate::protocol::address::ReplicaId;
use crate::protocol::message::Beacon;
use crate::runtime::replica::Service;
use crate::transport::dds::Hub;

/// How often a running service looks at its replica's beacon.
const TICK: Duration = Duration::from_millis(50);
/// A service outlives its last user by this long, as programs come and go.
const LINGER: Duration = Duration::from_secs(90);
const RESTART_PAUSE: Duration = Duration::from_secs(2);

/// A service ends only when it fails, with the cause.
type Failed = Result<Infallible, String>;

/// The replica's handle. The thread ends when it is dropped.
pub(crate) struct Gateway {
    beacon: watch::Sender<Arc<Beacon>>,
    census: watch::Receiver<Census>,
    stop: oneshot::Sender<Infallible>,
    ended: oneshot::Receiver<Infallible>,
}

/// What the services share.
struct Post {
    id: ReplicaId,
    hub: Hub,
    beacon: watch::Receiver<Arc<Beacon>>,
    census: watch::Sender<Census>,
}

impl Service for Gateway {
    /// Whether other vendors' sinks get a writer with PARTITION QoS, which has no DDS Security.
    type Options = bool;

    fn start(hub: &Hub, id: ReplicaId, partition_edge: bool) -> std::io::Result<Self> {
        let partition_edge = partition_edge && !hub.is_secure();
        let (beacon, census) = (watch::Sender::default(), watch::Sender::default());
        let ((stop, stopped), (end, ended)) = (oneshot::channel(), oneshot::channel());
        let post = Post {
            id,
            hub: hub.clone(),
            beacon: beacon.subscribe(),
            census,
        };
        let census = post.census.subscribe();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let thread = std::thread::Builder::new().name("plain".to_owned());
        thread.spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    _ = stopped => {}
                    never = post.serve(partition_edge) => match never {},
                }
            });
            drop((runtime, post, end));
        })?;
        Ok(Self {
            beacon,
            census,
            stop,
            ended,
        })
    }

    /// All replicas see the same endpoints that cannot match, so only the coordinator tells of them.
    fn report(&self, beacon: &Arc<Beacon>) -> Vec<String> {
        self.beacon.send_replace(Arc::clone(beacon));
        match beacon.coordinator == beacon.id {
            true => self.census.borrow().misfits.iter().cloned().collect(),
            false => Vec::new(),
        }
    }

    async fn stop(self) {
        drop(self.stop);
        self.ended.await.ok();
    }
}

impl Post {
    async fn serve(&self, partition_edge: bool) -> Infallible {
        let mut lookout = Lookout::new(&self.hub);
        // What it holds outlasts a participant.
        let mut intake = Intake::default();
        loop {
            let domain = lookout.domain();
            let services = async {
                match &domain {
                    Some(domain) => self.serve_in(domain, &mut intake, partition_edge).await,
                    None => std::future::pending().await,
                }
            };
            let tell = |census| drop(self.census.send_replace(census));
            tokio::select! {
                biased;
                () = lookout.watch(domain.as_ref(), tell) => {}
                never = services => return never,
            }
        }
    }

    async fn serve_in(&self, domain: &Domain, intake: &mut Intake, edge: bool) -> Infallible {
        let inbound = async || inbound::run(self, domain, intake).await;
        let outbound = async || outbound::run(self, domain).await;
        let seating = async || assignment::run(self, domain).await;
        let pulls = async || partition::answer_pulls(self, domain).await;
        let stream = async || partition::stream(self).await;
        tokio::select! {
            never = self.on_demand(Topic::In, "taking in plain news", inbound) => never,
            never = self.on_demand(Topic::Out, "sending plain news", outbound) => never,
            never = self.on_demand(Topic::Join, "seating plain sinks", seating) => never,
            never = self.on_demand(Topic::Pull, "answering plain pulls", pulls) => never,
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
        let mut census = self.census.subscribe();
        census.wait_for(|now| now.uses(topic) == used).await.ok();
    }

    fn beacon(&self) -> Arc<Beacon> {
        Arc::clone(&self.beacon.borrow())
    }

    fn coordinates(&self) -> bool {
        self.beacon.borrow().coordinator == self.id
    }
}
