//! Watches the credentials and certificates of a relay.

use std::convert::Infallible;
use std::sync::Arc;

use log::warn;

use super::site::Site;
use crate::keys::expiry::Expiry;
use crate::protocol::address::Channel;
use crate::protocol::message::{MAX_LABEL_BYTES, Message};
use crate::protocol::time::RENEWAL_PERIOD;
use crate::transport::mailbox::Mailbox;
use crate::transport::quic::Listener;

/// One for each file.
pub(crate) fn of(sites: &[Site], listener: Option<&Listener>) -> Vec<Expiry> {
    let all = sites.iter().filter_map(Site::expiry);
    let mut all = Vec::from_iter(all.chain(listener.map(Listener::expiry)));
    all.sort_by_key(|expiry| (expiry.file.clone(), expiry.at));
    all.dedup_by(|later, first| later.file == first.file);
    all
}

/// Logs the troubles of a relay or a gateway, and keeps telling them to the replicas of its domains.
pub(crate) async fn report(
    role: &str,
    sites: &[Site],
    listener: Option<&Listener>,
    others: impl Fn() -> Vec<String>,
) -> Infallible {
    let domains = sites.iter().filter_map(Site::dds);
    let ports = Vec::from_iter(domains.map(|dds| dds.port(Mailbox::new(0))));
    let mut told = Vec::new();
    loop {
        let troubles = Vec::from_iter(
            of(sites, listener)
                .iter()
                .filter_map(Expiry::trouble)
                .chain(listener.and_then(Listener::trouble))
                .chain(others()),
        );
        for trouble in &troubles {
            if !told.contains(trouble) {
                warn!("{trouble}");
            }
            let mut text = format!("at a {role}, {trouble}");
            text.truncate(text.floor_char_boundary(MAX_LABEL_BYTES));
            let message = Arc::new(Message::Trouble(text));
            for port in &ports {
                port.send(Channel::Renewals, Arc::clone(&message));
            }
        }
        told = troubles;
        tokio::time::sleep(RENEWAL_PERIOD).await;
    }
}
