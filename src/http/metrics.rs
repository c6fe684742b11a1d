//! `/metrics`, in the text format of Prometheus. No label names a sink, a source or a topic.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::Ordering;

use super::overview::Overview;
use super::publish::Desk;
use super::stream::Streams;
use crate::node::clock;
use crate::protocol::chronicle::Chronicle;
use crate::protocol::chronicle::timeline::Kind;

pub(super) const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

type Labels<'a> = &'a [(&'a str, &'a str)];

/// By name: the help, and the value for each set of labels.
#[derive(Default)]
struct Families(BTreeMap<&'static str, (&'static str, BTreeMap<String, u64>)>);

impl Families {
    /// Values with the same name and labels add up.
    fn add(&mut self, labels: Labels<'_>, metrics: &[(&'static str, &'static str, u64)]) {
        let escaped = |text: &str| {
            text.replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n")
        };
        let pairs = labels
            .iter()
            .map(|(name, value)| format!("{name}=\"{}\"", escaped(value)));
        let labels = match Vec::from_iter(pairs).join(",") {
            none if none.is_empty() => none,
            pairs => format!("{{{pairs}}}"),
        };
        for &(name, help, value) in metrics {
            let (_, series) = self.0.entry(name).or_insert((help, BTreeMap::new()));
            let sum = series.entry(labels.clone()).or_default();
            *sum = sum.saturating_add(value);
        }
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for (name, (help, series)) in &self.0 {
            let kind = if name.ends_with("_total") {
                "counter"
            } else {
                "gauge"
            };
            writeln!(
                text,
                "# HELP revenge_{name} {help}\n# TYPE revenge_{name} {kind}"
            )
            .ok();
            for (labels, value) in series {
                writeln!(text, "revenge_{name}{labels} {value}").ok();
            }
        }
        text
    }
}

#[rustfmt::skip]
pub(super) fn render(overview: &Overview, streams: &Streams, desk: &Desk) -> String {
    let mut families = Families::default();
    families.add(&[("version", env!("CARGO_PKG_VERSION"))], &[("build_info", "The release.", 1)]);
    families.add(&[], &[
        ("healthy", "1 if /healthz succeeds.", overview.ailment().is_none().into()),
        ("http_streams", "Open event streams.", streams.count() as u64),
        ("http_streamed_items_total", "Items written to event streams.", streams.common.items.load(Ordering::Relaxed)),
        ("http_stream_bytes", "News that event streams hold and have not sent.", streams.common.budget.used() as u64),
        ("http_published_items_total", "Items that were posted and acked.", desk.acked.load(Ordering::Relaxed)),
    ]);
    for (name, observer) in &overview.sites {
        add_site(&mut families, label(name), &observer.lock());
    }
    families.text()
}

fn label(site: &str) -> &str {
    site.strip_prefix("domain ").unwrap_or(site)
}

#[rustfmt::skip]
fn add_site(families: &mut Families, domain: &str, chronicle: &Chronicle) {
    let (state, domain) = (chronicle.survey.snapshot(clock::now()), ("domain", domain));
    let sink_lag = chronicle.audience.sinks().map(|sink| sink.behind).max();
    families.add(&[domain], &[
        ("stored_items_total", "Items that reached the domain while this process listened.", chronicle.stored),
        ("delivered_items_total", "Items that its sinks took while this process listened.", chronicle.audience.delivered),
        ("sink_max_lag_items", "Items that the sink farthest behind has yet to read.", sink_lag.unwrap_or(0)),
        ("troubles", "Troubles that /api/status names.", state.troubles.len() as u64),
    ]);
    for kind in Kind::ALL {
        let total = chronicle.timeline.totals.get(&kind).copied().unwrap_or(0);
        let kind = format!("{kind:?}").to_lowercase();
        families.add(&[domain, ("kind", &kind)], &[("events_total", "Events of the timeline.", total)]);
    }
    for replica in &state.replicas {
        let labels = [domain, ("replica", &replica.id.to_string())];
        families.add(&labels, &[
            ("replica_up", "1 if the member is heard.", replica.alive.into()),
            ("replica_writable", "1 if it takes writes.", replica.writable.into()),
            ("replica_coordinator", "1 if all live replicas follow it.", (state.coordinator == Some(replica.id)).into()),
        ]);
        if replica.alive {
            families.add(&labels, &[
                ("replica_sinks", "Sinks in its partition.", replica.sinks.into()),
                ("replica_items", "Items in its store.", replica.items),
                ("replica_store_bytes", "The size of those items.", replica.bytes),
                ("replica_lag_items", "Items that another replica holds and it lacks.", replica.behind.unwrap_or(0)),
                ("replica_uptime_seconds", "Time since it started.", replica.uptime_seconds),
                ("replica_undecodable_samples_total", "DDS samples that it dropped as unreadable.", replica.undecodable),
            ]);
        }
    }
    for (far, [inward, outward]) in &chronicle.crossings.totals {
        let (peer, relays) = (("peer", label(far)), state.relays.iter().filter(|relay| relay.to == *far));
        let connected = relays.clone().filter(|relay| relay.connected).count() as u64;
        families.add(&[domain, peer], &[("relays_connected", "Relays with a writable replica on each side.", connected)]);
        let working = relays.filter(|relay| !relay.standby);
        let lags = (working.clone().map(|relay| relay.behind_in).max(), working.map(|relay| relay.behind_out).max());
        for (way, lag, copied) in [("in", lags.0, *inward), ("out", lags.1, *outward)] {
            families.add(&[domain, peer, ("direction", way)], &[
                ("relay_lag_items", "Items that working relays have yet to copy.", lag.unwrap_or(0)),
                ("relay_copied_items_total", "Items that relays copied while this process listened.", copied),
            ]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text_and_equal_series_add_up() {
        let mut families = Families::default();
        for value in [1, 2] {
            families.add(&[("peer", "a\"\n\\")], &[("x_total", "Help.", value)]);
        }
        let series = r#"revenge_x_total{peer="a\"\n\\"} 3"#;
        assert_eq!(
            Vec::from_iter(families.text().lines().skip(1)),
            ["# TYPE revenge_x_total counter", series]
        );
    }
}
