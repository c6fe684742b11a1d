//! `revenge relay`

use futures::future::OptionFuture;

use super::common::Common;
use super::failure::{Failure, Outcome};
use super::http::{self, Http};
use super::links::Listen;
use super::stop::Stop;
use crate::keys::credential::Role;
use crate::runtime::site::{Place, Site};
use crate::runtime::{expiries, relay, systemd};
use crate::transport::quic::Listener;

const STOPPED: &str = "a relay stores nothing, so the next one goes on from here";

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    http: Http,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    listen: Listen,
}

pub(super) async fn run(arguments: Arguments, stop: Stop) -> Outcome {
    let Arguments {
        http,
        common,
        listen,
    } = arguments;
    let fewest = if listen.listen.is_some() { 0 } else { 2 };
    if !(fewest..=2).contains(&common.places.all.len()) {
        return Err(Failure::usage(
            "a relay joins two domains: give --domain A --domain B, \
             or one domain with --connect or --listen",
        ));
    }
    if !common.places.all.is_empty()
        && common.places.all.iter().all(Place::is_link)
        && http.is_wanted()
    {
        return Err(Failure::usage("--http needs a relay with a --domain"));
    }
    stop.account_with(|| STOPPED.to_owned());
    let server = http.bind(common.security.is_some())?;
    let sites = common.sites(Role::Relay).await?;
    let listener = listen.listener(&common.links, &sites)?;
    // News over HTTP goes through the first, and a relay's credential lets none through a link.
    let mut shown = sites.clone();
    shown.sort_by_key(|site| site.dds().is_none());
    http::serve(server, crate::server::Role::Relay(listener.clone()), &shown)?;
    super::reload::on_hangup(&sites, listener.as_ref())?;
    let relaying = tokio::spawn(async move {
        let copying = OptionFuture::from(sites.first_chunk().map(relay::run));
        let serving = OptionFuture::from(listener.as_ref().map(Listener::run));
        tokio::select! {
            Some(never) = copying => match never {},
            Some(never) = serving => match never {},
            never = expiries::report("relay", &sites, listener.as_ref(), Vec::new) => match never {},
            never = systemd::report_alive() => match never {},
            () = stop.asked() => log::info!("stopping; {STOPPED}"),
        }
        OptionFuture::from(listener.as_ref().map(Listener::close)).await;
        futures::future::join_all(sites.iter().map(Site::close)).await;
    });
    Ok(relaying.await?)
}
