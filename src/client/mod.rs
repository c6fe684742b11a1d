//! The public handles: a client, and its sources and sinks.

mod budget_share;
mod cursor_file;
pub(crate) mod options;
pub(crate) mod sink;
pub(crate) mod source;
mod stories;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use self::options::{ClientOptions, Entry, Location, SinkOptions};
use self::sink::Sink;
use self::source::{Ack, Source};
use crate::clock;
use crate::error::Error;
use crate::item::Item;
use crate::keys::credential::Credential;
use crate::keys::source_key::SourceKey;
use crate::protocol::batch::Fate;
use crate::protocol::fetch::Fetcher;
use crate::protocol::journal::catalogue::Catalogue;
use crate::protocol::record::has_expired;

use crate::protocol::sink::event::Receipt;
use crate::qos::policy::SourceQos;
use crate::runtime::driver::{Shared, Wiring};
use crate::runtime::site::{Place, Site};
use crate::transport::dds::{DdsError, DdsTransport, Interface, Networks, Security};
use crate::transport::quic::Link;

/// Longer than anyone waits, and short enough to add to a clock.
const FOR_EVER: Duration = Duration::from_secs(100 * 365 * 86_400);

/// A connection to the wire. Clones share it, as do all its sources and sinks.
///
/// It needs a tokio runtime with I/O and timers.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    sites: Vec<Site>,
    locations: Vec<Option<Location>>,
    timeout: Duration,
    default_source: OnceLock<Source>,
    catalogue: Catalogue,
    runtime: tokio::runtime::Handle,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.0.sites.iter().map(Site::name))
            .finish()
    }
}

impl Client {
    /// Joins the domains and starts the links. It does not wait for a replica.
    pub async fn open(options: ClientOptions) -> Result<Self, Error> {
        let wrong = |error: DdsError| Error::Options(error.to_string());
        let interfaces = options
            .interfaces
            .iter()
            .map(|text| text.parse::<Interface>());
        let interfaces = interfaces.collect::<Result<Vec<_>, _>>().map_err(wrong)?;
        let peers: Result<_, _> = options.peers.iter().map(|text| text.parse()).collect();
        let networks = peers
            .and_then(|peers| Networks::new(interfaces, peers))
            .map_err(wrong)?;
        let security = options.security.as_deref().map(Security::open);
        let security = security.transpose().map_err(wrong)?;
        let mut entries = options.sites;
        if entries.is_empty() {
            entries.push((Entry::Domain(0), None));
        }
        let places: Result<Vec<_>, _> = entries.iter().map(|(entry, _)| entry.place()).collect();
        places
            .and_then(|places| Place::check(&places))
            .map_err(Error::Options)?;
        let mut sites = Vec::new();
        for (entry, _) in &entries {
            let domain = match entry {
                Entry::Domain(domain) => *domain,
                Entry::Link {
                    address,
                    credential,
                } => {
                    let target = address.parse().map_err(Error::Options)?;
                    let link = Credential::load(credential).and_then(|credential| {
                        Link::open(target, &credential, None, options.compresses)
                    });
                    sites.push(Site::Link(link.map_err(|e| Error::Options(e.to_string()))?));
                    continue;
                }
            };
            // One that roams may be out of reach of some of its networks.
            let dds = match entries.len() {
                1 => DdsTransport::open(domain, &networks, security.clone()).await,
                _ => DdsTransport::open_lenient(domain, &networks, security.clone()).await,
            };
            sites.push(Site::Domain(dds.map_err(wrong)?));
        }
        let locations = entries.into_iter().map(|(_, location)| location).collect();
        Ok(Self::assemble(sites, locations, options.timeout))
    }

    /// A client on sites that are already open. There is at least one.
    pub(crate) fn on(sites: Vec<Site>, timeout: Duration) -> Self {
        let locations = vec![None; sites.len()];
        Self::assemble(sites, locations, timeout)
    }

    fn assemble(sites: Vec<Site>, locations: Vec<Option<Location>>, timeout: Duration) -> Self {
        Self(Arc::new(Inner {
            sites,
            locations,
            timeout: timeout.min(FOR_EVER),
            default_source: OnceLock::new(),
            catalogue: Catalogue::default(),
            runtime: tokio::runtime::Handle::current(),
        }))
    }

    /// Publishes reliably, and returns once a majority has the item on disk.
    pub async fn publish(&self, item: Item) -> Result<Ack, Error> {
        self.default_source().publish(item).await
    }

    pub(crate) fn default_source(&self) -> &Source {
        let source = || Source::start(&self.0, SourceQos::default(), None);
        self.0.default_source.get_or_init(source)
    }

    /// A source with policies of its own, which can also publish without waiting for each ack.
    pub fn source(&self, qos: SourceQos) -> Result<Source, Error> {
        qos.validate()?;
        Ok(Source::start(&self.0, qos, None))
    }

    /// A source that signs. Replicas that list the key give its items the listed name, lower their
    /// trust and priority to the listed caps, and mark them [`verified`](Item::verified).
    pub fn signed_source(&self, qos: SourceQos, key: &SourceKey) -> Result<Source, Error> {
        qos.validate()?;
        Ok(Source::start(&self.0, qos, Some(key)))
    }

    /// Returns once nothing that is published later can be missed.
    pub async fn subscribe(&self, options: impl Into<SinkOptions>) -> Result<Sink, Error> {
        let mut sink = self.start_sink(options.into()).await?;
        sink.listening(self.0.timeout).await?;
        Ok(sink)
    }

    /// The first half of `subscribe`, for callers that wait in their own way.
    pub(crate) async fn start_sink(&self, options: SinkOptions) -> Result<Sink, Error> {
        Sink::start(&self.0, options).await
    }

    /// Gets an item that a sink's rate limit dropped. It is rejected if it has since expired,
    /// been withdrawn or passed retention.
    pub async fn fetch(&self, receipt: Receipt) -> Result<Item, Error> {
        let (sites, start) = (&self.0.sites, clock::now());
        let fetcher = Shared::new(Fetcher::new(start, sites.len(), receipt.0));
        let turn = |fetcher: &mut Fetcher, wiring: &mut Wiring, now| {
            let next = wiring.turn(fetcher, now);
            match fetcher.fetched.take() {
                Some(batch) => ControlFlow::Break(Ok(batch)),
                None if now.since(start.steady) < self.0.timeout => ControlFlow::Continue(next),
                None => ControlFlow::Break(Err(Error::Unavailable(match fetcher.obstacle(now) {
                    Some(obstacle) => obstacle.to_string(),
                    None => format!("no replica in reach knows the item {receipt}"),
                }))),
            }
        };
        let batch = fetcher.drive(Wiring::to_sites(sites), turn).await?;
        let gone = |why: &str| Error::Rejected(format!("the item {receipt} {why}"));
        let (entry, record) = batch
            .iter()
            .next()
            .ok_or_else(|| gone("has passed retention"))?;
        match batch.open(entry, record).map(|opened| opened.item) {
            Some(item) if has_expired(&item, clock::now().wall) => Err(gone("has expired")),
            Some(item) => Ok(item),
            None if entry.fate == Fate::Withdrawn => Err(gone("was withdrawn")),
            None => Err(gone("is unreadable")),
        }
    }

    /// Leaves the domains, for every clone, source and sink. Without it, the others notice our
    /// absence a little later.
    pub async fn close(self) {
        // The event loop has its own thread, and would overtake the last messages of a sink that
        // was just dropped. This task queues behind the one that sends them.
        self.0.runtime.spawn(async {}).await.ok();
        futures::future::join_all(self.0.sites.iter().map(Site::close)).await;
    }
}
