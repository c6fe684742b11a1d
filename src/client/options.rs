//! How a client is opened, and what a sink asks for.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::error::Error;
use crate::item::filter::Condition;
use crate::protocol::sink::cursor::Cursor;
use crate::qos::policy::{SinkQos, Start};
use crate::runtime::site::Place;
use crate::sys::budget::Budget;

/// Where a [`Client`](super::Client) looks for replicas. By default: domain 0, on loopback.
#[derive(Clone, Debug)]
pub struct ClientOptions {
    pub(super) sites: Vec<(Entry, Option<Location>)>,
    pub(super) interfaces: Vec<String>,
    pub(super) peers: Vec<String>,
    pub(super) security: Option<PathBuf>,
    pub(super) timeout: Duration,
    pub(super) compresses: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Entry {
    Domain(u16),
    Link {
        address: String,
        credential: PathBuf,
    },
}

impl Entry {
    pub(super) fn place(&self) -> Result<Place, String> {
        match self {
            Self::Domain(domain) => Ok(Place::Domain(*domain)),
            Self::Link { address, .. } => address.parse().map(Place::Link),
        }
    }
}

impl Default for ClientOptions {
    fn default() -> Self {
        Self {
            sites: Vec::new(),
            interfaces: Vec::new(),
            peers: Vec::new(),
            security: None,
            timeout: Duration::from_secs(10),
            compresses: false,
        }
    }
}

impl ClientOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a site, nearest first. Sources and sinks roam among them all.
    #[must_use]
    pub fn domain(mut self, domain: u16) -> Self {
        self.sites.push((Entry::Domain(domain), None));
        self
    }

    /// Adds a site and where it is, for [`Sink::set_location`](super::sink::Sink::set_location).
    #[must_use]
    pub fn domain_at(mut self, domain: u16, location: Location) -> Self {
        self.sites.push((Entry::Domain(domain), Some(location)));
        self
    }

    /// Adds a site that is reached over QUIC, through a relay that listens at `HOST:PORT`. The
    /// credential is a file from `revenge keys link`.
    #[must_use]
    pub fn link(mut self, address: impl Into<String>, credential: impl Into<PathBuf>) -> Self {
        let (address, credential) = (address.into(), credential.into());
        self.sites.push((
            Entry::Link {
                address,
                credential,
            },
            None,
        ));
        self
    }

    /// Adds a link and where its site is, for [`Sink::set_location`](super::sink::Sink::set_location).
    #[must_use]
    pub fn link_at(
        mut self,
        address: impl Into<String>,
        credential: impl Into<PathBuf>,
        location: Location,
    ) -> Self {
        let (address, credential) = (address.into(), credential.into());
        self.sites.push((
            Entry::Link {
                address,
                credential,
            },
            Some(location),
        ));
        self
    }

    /// Compresses the news on every link, both ways. It suits thin ones.
    #[must_use]
    pub fn compress(mut self) -> Self {
        self.compresses = true;
        self
    }

    /// Adds a network interface, by name, address or CIDR.
    #[must_use]
    pub fn interface(mut self, interface: impl Into<String>) -> Self {
        self.interfaces.push(interface.into());
        self
    }

    /// Adds a host of the domain, by name or IPv4 address, for a network without multicast. One
    /// that runs is enough. Unless an interface is given, the one that leads to it is used.
    #[must_use]
    pub fn peer(mut self, host: impl Into<String>) -> Self {
        self.peers.push(host.into());
        self
    }

    /// Turns on DDS Security, with a folder from `revenge keys participant`. Without the cargo
    /// feature `security`, opening the client then fails.
    #[must_use]
    pub fn security(mut self, folder: impl Into<PathBuf>) -> Self {
        self.security = Some(folder.into());
        self
    }

    /// How long publishing, subscribing and fetching try without progress. The default is 10 s.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }
}

/// A place on Earth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Location {
    latitude: f64,
    longitude: f64,
}

impl Location {
    /// In degrees north and east.
    pub fn new(latitude: f64, longitude: f64) -> Self {
        Self {
            latitude,
            longitude,
        }
    }

    /// The haversine of the angle between the two, which grows with their distance.
    pub(super) fn remoteness(self, other: Self) -> f64 {
        let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let shrink = self.latitude.to_radians().cos() * other.latitude.to_radians().cos();
        haversine(self.latitude - other.latitude)
            + shrink * haversine(self.longitude - other.longitude)
    }
}

/// What a [`Sink`](super::sink::Sink) wants. By default: everything, reliably, from now on.
#[derive(Clone, Debug, Default)]
pub struct SinkOptions {
    pub(crate) qos: SinkQos,
    pub(crate) durable: Option<PathBuf>,
    pub(crate) after: Option<Cursor>,
    pub(crate) name: String,
    /// The name is the user's, and no default that many share.
    pub(crate) is_named: bool,
    /// Memory that it shares with other sinks.
    pub(crate) budget: Option<Arc<Budget>>,
    pub(crate) condition: Option<Condition>,
}

impl From<SinkQos> for SinkOptions {
    fn from(qos: SinkQos) -> Self {
        Self {
            qos,
            ..Self::default()
        }
    }
}

impl SinkOptions {
    /// The defaults. For every policy, make one from a [`SinkQos`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a topic, which includes those below it.
    #[must_use]
    pub fn topic(mut self, topic: impl Into<String>) -> Self {
        self.qos.filter.topics.push(topic.into());
        self
    }

    /// Adds a DDS partition. A sink with none gets the items of all.
    #[must_use]
    pub fn partition(mut self, partition: impl Into<String>) -> Self {
        self.qos.filter.partitions.push(partition.into());
        self
    }

    /// Where to start, unless a cursor file says otherwise.
    #[must_use]
    pub fn start(mut self, start: Start) -> Self {
        self.qos.start = start;
        self
    }

    /// Also gets items while they are under embargo.
    #[must_use]
    pub fn embargoed(mut self) -> Self {
        self.qos.embargoed = true;
        self
    }

    /// Keeps the cursor in this file, and resumes from it. An event counts as dealt with once the
    /// next is asked for, or the sink is closed.
    #[must_use]
    pub fn durable(mut self, file: impl Into<PathBuf>) -> Self {
        self.durable = Some(file.into());
        self
    }

    /// Resumes after the event that [`Sink::cursor`](super::sink::Sink::cursor) gave this for,
    /// whatever the starting point. Keep the filter the same.
    pub fn after(mut self, cursor: &str) -> Result<Self, Error> {
        let cursor = Cursor::from_token(cursor.trim().as_bytes());
        self.after = Some(cursor.map_err(|cause| Error::Cursor(format!("the cursor: {cause}")))?);
        Ok(self)
    }

    /// What operators see this sink as. If it is durable, they also see its lag while it is away.
    #[must_use]
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self.is_named = true;
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearness_is_measured_round_the_globe() {
        let fiji = Location::new(-17.7, 178.1);
        let (samoa, sydney) = (Location::new(-13.8, -172.1), Location::new(-33.9, 151.2));
        assert!(fiji.remoteness(samoa) < fiji.remoteness(sydney));
    }
}
