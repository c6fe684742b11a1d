//! The state of the sites: for health checks, for scripts and for the dashboard.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::customers::Customers;
use super::gateway::Gateway;
use super::tls::Tls;
use super::{Role, Subject};
use crate::clock;
use crate::keys::expiry::Expiry;
use crate::monitor::history::ClusterHistory;
use crate::monitor::observer::Observer;
use crate::monitor::view::{Snapshot, Status};
use crate::runtime::expiries;
use crate::runtime::site::Site;
use crate::sys::terminal::printable;

/// For each partition. The dashboard counts the rest.
const SINKS_SHOWN: usize = 8;

pub(super) struct Overview {
    pub(super) role: Role,
    pub(super) gateway: Option<Arc<Gateway>>,
    pub(super) customers: Option<Arc<Customers>>,
    tls: Option<Arc<Tls>>,
    /// The first is the near one.
    places: Vec<Site>,
    /// With their names.
    pub(super) sites: Vec<(String, Observer<ClusterHistory>)>,
}

#[derive(Serialize)]
pub(super) struct Statuses {
    #[serde(flatten)]
    near: Status,
    /// The other side of a relay, or the demo's second domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    far: Option<Snapshot>,
}

impl Overview {
    pub(super) fn new(
        Subject {
            role,
            sites,
            gateway,
        }: Subject,
        customers: Option<Arc<Customers>>,
        tls: Option<Arc<Tls>>,
    ) -> Self {
        let places = sites.clone();
        let sites = sites
            .iter()
            .map(|site| (site.name(), Observer::history(site)))
            .collect();
        Self {
            role,
            gateway,
            customers,
            tls,
            places,
            sites,
        }
    }

    pub(super) fn expiries(&self) -> Vec<Expiry> {
        let listener = match &self.role {
            Role::Relay(listener) => listener.as_ref(),
            _ => None,
        };
        expiries::of(&self.places, listener)
    }

    /// The troubles of this process itself, which it may be unable to tell to any replica.
    pub(super) fn own_troubles(&self) -> Vec<String> {
        let mut troubles = Vec::from_iter(self.expiries().iter().filter_map(Expiry::trouble));
        if let Role::Relay(Some(listener)) = &self.role {
            troubles.extend(listener.trouble());
        }
        troubles.extend(
            self.gateway.iter().flat_map(|gateway| {
                gateway.troubles(self.customers.as_deref(), self.tls.as_deref())
            }),
        );
        troubles
    }

    pub(super) fn status(&self) -> Statuses {
        let mut states = self.sites.iter().map(|(_, observer)| observer.present());
        let (domain, mut state) = (self.places[0].domain(), states.next().unwrap_or_default());
        state.add_troubles(self.own_troubles());
        Statuses {
            near: Status { domain, state },
            far: states.next(),
        }
    }

    /// Why this process cannot do its job, if it cannot.
    pub(super) fn ailment(&self) -> Option<String> {
        if let Some(expired) = self.expiries().into_iter().find(Expiry::has_passed) {
            return expired
                .trouble()
                .map(|trouble| printable(&trouble).into_owned());
        }
        if let Some(trouble) = self
            .gateway
            .as_ref()
            .and_then(|gateway| gateway.condition().trouble)
        {
            return Some(printable(&trouble).into_owned());
        }
        let (name, observer) = self
            .sites
            .iter()
            .find(|(_, observer)| !self.is_well(observer))?;
        let what = match self.role {
            Role::Replica(id) => format!("replica {id} takes no writes"),
            Role::Relay(_) | Role::Gateway | Role::Demo(_) => {
                format!("no replica of {name} takes writes")
            }
        };
        let words = [vec![what], observer.present().troubles].concat();
        Some(printable(&words.join("; ")).into_owned())
    }

    fn is_well(&self, observer: &Observer<ClusterHistory>) -> bool {
        let Role::Replica(id) = self.role else {
            return observer.present().is_writable();
        };
        let history = observer.lock();
        let beacon = history.view.beacon(clock::now(), id);
        beacon.is_some_and(|beacon| beacon.serving && beacon.writable)
    }

    /// Its shape is the page's own affair, and may change with any release.
    pub(super) fn dashboard(&self) -> Value {
        let (title, demo) = match &self.role {
            Role::Replica(id) => (format!("replica {id} of {}", self.places[0].name()), None),
            Role::Relay(_) => ("relay".to_owned(), None),
            Role::Gateway => (format!("gateway of {}", self.places[0].name()), None),
            Role::Demo(controls) => ("demo".to_owned(), Some(controls.state())),
        };
        let sites = self
            .sites
            .iter()
            .map(|(name, observer)| site(name, &observer.lock()));
        json!({ "title": title, "demo": demo, "desk": self.gateway.is_some(), "troubles": self.own_troubles(), "sites": Vec::from_iter(sites) })
    }
}

fn site(name: &str, history: &ClusterHistory) -> Value {
    let state = history.view.snapshot(clock::now());
    let partitions = state.replicas.iter().map(|replica| {
        let sinks = history
            .sink_table
            .sinks()
            .filter(|sink| sink.replica == replica.id);
        let mut sinks = Vec::from_iter(sinks);
        sinks.sort_by_key(|sink| &sink.name);
        json!({ "count": sinks.len(), "sinks": sinks[..sinks.len().min(SINKS_SHOWN)] })
    });
    json!({
        "name": name,
        "partitions": Vec::from_iter(partitions),
        "state": state,
        "samples": history.samples,
        "timeline": history.timeline.latest,
    })
}
