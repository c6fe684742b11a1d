//! `/metrics`, in the OpenMetrics text format. No label names a source or a topic, or a sink that is present.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::UNIX_EPOCH;

use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::{Metric, Registry};

use super::overview::Overview;
use super::publish::PublishHandler;
use super::stream::Streams;
use crate::clock;
use crate::monitor::history::ClusterHistory;
use crate::monitor::history::timeline::Kind;
use crate::monitor::view::Snapshot;

pub(super) const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<u64, AtomicU64>>;
type Counters = Family<Labels, Counter>;

/// Each scrape has a registry of its own, so that a series ends when its subject is gone.
/// The library adds `_total` to the name of a counter, and a full stop to the help.
#[rustfmt::skip]
pub(super) fn render(overview: &Overview, streams: &Streams, publisher: &PublishHandler) -> String {
    let mut registry = Registry::with_prefix("revenge");
    let build: Gauges = family(&mut registry, "build_info", "The release");
    build.get_or_create(&vec![("version", env!("CARGO_PKG_VERSION").to_owned())]).set(1);
    for (name, help, value) in [
        ("healthy", "1 if /healthz succeeds", overview.ailment().is_none().into()),
        ("http_streams", "Open event streams", streams.count() as u64),
        ("http_stream_bytes", "News that event streams hold and have not sent", streams.wire.budget.used() as u64),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    for (name, help, count) in [
        ("http_streamed_items", "Items written to event streams", &streams.common.items),
        ("http_published_items", "Items that were posted and acked", &publisher.acked),
    ] {
        registry.register(name, help, ConstCounter::new(count.load(Ordering::Relaxed)));
    }
    if let Some(gateway) = &overview.gateway {
        gateway.add_metrics(&mut registry, overview.customers.as_deref());
    }
    let expiries: Gauges = family(&mut registry, "credential_expiry_timestamp_seconds", "When a credential or certificate of this process expires");
    for expiry in overview.expiries() {
        let seconds = expiry.at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        gauge(&expiries, &vec![("file", expiry.file.display().to_string())], seconds);
    }
    let domains = DomainMetrics::register(&mut registry);
    let replicas = ReplicaMetrics::register(&mut registry);
    let relays = RelayMetrics::register(&mut registry);
    for (name, observer) in &overview.sites {
        let (domain, history) = (vec![("domain", label(name).to_owned())], observer.lock());
        let mut state = history.view.snapshot(clock::now());
        state.add_troubles(overview.own_troubles());
        domains.add(&domain, &state, &history);
        replicas.add(&domain, &state);
        for (far, copied) in &history.relay_counters.totals {
            relays.add(&domain, &state, far, *copied);
        }
    }
    encode(&registry)
}

pub(super) fn encode(registry: &Registry) -> String {
    let mut text = String::new();
    text::encode(&mut text, registry).expect("our metrics have a text form");
    text
}

pub(super) fn family<F: Metric + Clone + Default>(
    registry: &mut Registry,
    name: &str,
    help: &str,
) -> F {
    let family = F::default();
    registry.register(name, help, family.clone());
    family
}

fn label(site: &str) -> &str {
    site.strip_prefix("domain ").unwrap_or(site)
}

fn with(labels: &Labels, name: &'static str, value: impl ToString) -> Labels {
    let mut labels = labels.clone();
    labels.push((name, value.to_string()));
    labels
}

/// Values with the same labels add up. One that is unknown makes no series.
fn gauge(family: &Gauges, labels: &Labels, value: impl Into<Option<u64>>) {
    if let Some(value) = value.into() {
        family.get_or_create(labels).inc_by(value);
    }
}

fn count(family: &Counters, labels: &Labels, value: u64) {
    family.get_or_create(labels).inc_by(value);
}

struct DomainMetrics {
    stored: Counters,
    delivered: Counters,
    sink_lag: Gauges,
    absent_sink_lag: Gauges,
    troubles: Gauges,
    events: Counters,
}

impl DomainMetrics {
    #[rustfmt::skip]
    fn register(registry: &mut Registry) -> Self {
        Self {
            stored: family(registry, "stored_items", "Items that reached the domain while this process listened"),
            delivered: family(registry, "delivered_items", "Items that its sinks took while this process listened"),
            sink_lag: family(registry, "sink_max_lag_items", "Items that the sink farthest behind has yet to read"),
            absent_sink_lag: family(registry, "absent_sink_lag_items", "Items that a durable sink which has gone has yet to read"),
            troubles: family(registry, "troubles", "Troubles that /api/status names"),
            events: family(registry, "events", "Events of the timeline"),
        }
    }

    fn add(&self, domain: &Labels, state: &Snapshot, history: &ClusterHistory) {
        let present = history.sink_table.sinks().map(|sink| sink.behind);
        let sink_lag = present
            .chain(state.absent_sinks.iter().filter_map(|sink| sink.behind))
            .max();
        for sink in &state.absent_sinks {
            gauge(
                &self.absent_sink_lag,
                &with(domain, "sink", &sink.name),
                sink.behind,
            );
        }
        count(&self.stored, domain, history.stored);
        count(&self.delivered, domain, history.sink_table.delivered);
        gauge(&self.sink_lag, domain, sink_lag);
        gauge(&self.troubles, domain, state.troubles.len() as u64);
        for kind in Kind::ALL {
            let total = history.timeline.totals.get(&kind).copied().unwrap_or(0);
            let labels = with(domain, "kind", format!("{kind:?}").to_lowercase());
            count(&self.events, &labels, total);
        }
    }
}

struct ReplicaMetrics {
    up: Gauges,
    info: Gauges,
    writable: Gauges,
    coordinator: Gauges,
    sinks: Gauges,
    items: Gauges,
    bytes: Gauges,
    lag: Gauges,
    uptime: Gauges,
    undecodable: Counters,
}

impl ReplicaMetrics {
    #[rustfmt::skip]
    fn register(registry: &mut Registry) -> Self {
        Self {
            up: family(registry, "replica_up", "1 if the member is heard"),
            info: family(registry, "replica_info", "Its release"),
            writable: family(registry, "replica_writable", "1 if it takes writes"),
            coordinator: family(registry, "replica_coordinator", "1 if all live replicas follow it"),
            sinks: family(registry, "replica_sinks", "Sinks in its partition"),
            items: family(registry, "replica_items", "Items in its store"),
            bytes: family(registry, "replica_store_bytes", "The size of those items"),
            lag: family(registry, "replica_lag_items", "Items that another replica holds and it lacks"),
            uptime: family(registry, "replica_uptime_seconds", "Time since it started"),
            undecodable: family(registry, "replica_undecodable_samples", "DDS samples that it dropped as unreadable"),
        }
    }

    fn add(&self, domain: &Labels, state: &Snapshot) {
        for replica in &state.replicas {
            let labels = &with(domain, "replica", replica.id);
            let leads = state.coordinator == Some(replica.id);
            gauge(&self.up, labels, u64::from(replica.alive));
            gauge(&self.writable, labels, u64::from(replica.writable));
            gauge(&self.coordinator, labels, u64::from(leads));
            if let Some(version) = &replica.version {
                gauge(&self.info, &with(labels, "version", version), 1);
            }
            if replica.alive {
                gauge(&self.sinks, labels, u64::from(replica.sinks));
                gauge(&self.items, labels, replica.items);
                gauge(&self.bytes, labels, replica.bytes);
                gauge(&self.lag, labels, replica.behind);
                gauge(&self.uptime, labels, replica.uptime_seconds);
                count(&self.undecodable, labels, replica.undecodable);
            }
        }
    }
}

struct RelayMetrics {
    connected: Gauges,
    lag: Gauges,
    copied: Counters,
}

impl RelayMetrics {
    #[rustfmt::skip]
    fn register(registry: &mut Registry) -> Self {
        Self {
            connected: family(registry, "relays_connected", "Relays with a writable replica on each side"),
            lag: family(registry, "relay_lag_items", "Items that working relays have yet to copy"),
            copied: family(registry, "relay_copied_items", "Items that relays copied while this process listened"),
        }
    }

    fn add(&self, domain: &Labels, state: &Snapshot, far: &str, [inward, outward]: [u64; 2]) {
        let peer = with(domain, "peer", label(far));
        let relays = state.relays.iter().filter(|relay| relay.to == far);
        let connected = relays.clone().filter(|relay| relay.connected).count();
        gauge(&self.connected, &peer, connected as u64);
        let working = relays.filter(|relay| !relay.standby);
        let lag_in = working.clone().map(|relay| relay.behind_in).max();
        let lag_out = working.map(|relay| relay.behind_out).max();
        for (way, lag, copied) in [("in", lag_in, inward), ("out", lag_out, outward)] {
            let labels = with(&peer, "direction", way);
            gauge(&self.lag, &labels, lag);
            count(&self.copied, &labels, copied);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::monitor::view::ReplicaState;

    #[test]
    fn a_label_stays_text_and_equal_series_add_up() {
        let mut registry = Registry::default();
        let relays = RelayMetrics::register(&mut registry);
        for copied in [1, 2] {
            relays.add(&vec![], &Snapshot::default(), "a\"\n\\", [copied, 0]);
        }
        let text = encode(&registry);
        let series = r#"relay_copied_items_total{peer="a\"\n\\",direction="in"} 3"#;
        assert!(text.lines().any(|line| line == series), "{text}");
    }

    #[test]
    fn a_lag_is_left_out_only_if_it_is_unknown() {
        let replica = |(id, behind)| ReplicaState {
            id,
            alive: true,
            behind,
            ..ReplicaState::default()
        };
        let state = Snapshot {
            replicas: [(1, None), (2, Some(0)), (3, Some(u64::MAX))]
                .map(replica)
                .into(),
            ..Snapshot::default()
        };
        let mut registry = Registry::default();
        ReplicaMetrics::register(&mut registry).add(&vec![], &state);
        RelayMetrics::register(&mut registry).add(&vec![], &state, "domain 1", [0, 0]);
        let text = encode(&registry);
        let mut lags = Vec::from_iter(text.lines().filter(|line| line.contains("_lag_items{")));
        lags.sort();
        assert_eq!(
            lags,
            [
                r#"replica_lag_items{replica="2"} 0"#,
                r#"replica_lag_items{replica="3"} 18446744073709551615"#
            ]
        );
    }
}
