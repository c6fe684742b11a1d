//! How the accounts and the archive fare.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::UNIX_EPOCH;

use axum::Extension;
use axum::extract::State;
use hyper::StatusCode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use serde_json::json;

use super::Gateway;
use crate::server::customers::{self, Caller, Customers, Report};
use crate::server::metrics::family;
use crate::server::reply::{self, Refusal, Reply};
use crate::server::routes::Shared;

type Gauges = Family<[(&'static str, String); 1], Gauge<u64, AtomicU64>>;

pub(super) async fn me(Extension(caller): Extension<Caller>) -> Reply {
    reply::json(StatusCode::OK, &customers::describe(&caller.account))
}

pub(super) async fn accounts(
    State(service): Shared,
    Extension(gateway): Extension<Arc<Gateway>>,
    Extension(caller): Extension<Caller>,
) -> Result<Reply, Refusal> {
    caller.check_monitor()?;
    let reports = gateway.reports(service.overview.customers.as_deref());
    Ok(reply::json(
        StatusCode::OK,
        &json!({ "accounts": Vec::from_iter(reports.iter().map(Report::describe)) }),
    ))
}

pub(super) async fn archive(
    Extension(gateway): Extension<Arc<Gateway>>,
    Extension(caller): Extension<Caller>,
) -> Result<Reply, Refusal> {
    caller.check_monitor()?;
    let mut fields = json!(
        gateway
            .read(&caller, |gateway, _| gateway.archive.summary())
            .await?
    );
    fields["behind"] = gateway.condition().behind.into();
    Ok(reply::json(StatusCode::OK, &fields))
}

impl Gateway {
    fn reports(&self, customers: Option<&Customers>) -> Vec<Report> {
        customers.map_or_else(Vec::new, |customers| {
            customers.report(self.condition().wire_length)
        })
    }

    pub(in crate::server) fn add_metrics(
        &self,
        registry: &mut Registry,
        customers: Option<&Customers>,
    ) {
        registry.register(
            "archive_behind_items",
            "Items that the archive has yet to read",
            ConstGauge::new(self.condition().behind),
        );
        if let Ok(summary) = self.archive.summary() {
            registry.register(
                "archive_stories",
                "Stories in the archive",
                ConstGauge::new(summary.stories),
            );
            registry.register(
                "archive_gaps",
                "Times that the archive has missed news, up to 100",
                ConstGauge::new(summary.gaps.len() as u64),
            );
        }
        let [connections, contacts, lags]: [Gauges; 3] = [
            (
                "account_connections",
                "An account's open requests and streams",
            ),
            (
                "account_last_contact_timestamp_seconds",
                "When an account was last heard from",
            ),
            (
                "account_lag_items",
                "Items of any topic that have come since the last that an account read here",
            ),
        ]
        .map(|(name, help)| family(registry, name, help));
        for report in self.reports(customers) {
            let contact = report.last_contact.map(|time| {
                time.duration_since(UNIX_EPOCH)
                    .unwrap_or_default()
                    .as_secs()
            });
            for (gauges, value) in [
                (&connections, Some(report.connections.into())),
                (&contacts, contact),
                (&lags, report.lag),
            ] {
                if let Some(value) = value {
                    gauges
                        .get_or_create(&[("account", report.account.name.clone())])
                        .set(value);
                }
            }
        }
    }
}
