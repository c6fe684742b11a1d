//! `revenge relay`

use super::common::Common;
use super::failure::{Failure, Outcome};
use super::http::{self, Http};
use super::stop::Stop;
use crate::http::Role;
use crate::node::relay;
use crate::node::site::Site;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    http: Http,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn run(Arguments { http, common }: Arguments, stop: Stop) -> Outcome {
    let two_sides = || Failure::usage("a relay joins two domains: give --domain A --domain B");
    if common.domains.len() != 2 {
        return Err(two_sides());
    }
    common.check_profile()?;
    let server = http.bind()?;
    let sites: [Site; 2] = common.sites().await?.try_into().map_err(|_| two_sides())?;
    http::serve(server, Role::Relay, common.domains[0], &sites)?;
    let relaying = tokio::spawn(async move {
        tokio::select! {
            never = relay::run(&sites) => match never {},
            () = stop.asked() => {}
        }
        futures::future::join_all(sites.iter().map(Site::close)).await;
    });
    Ok(relaying.await?)
}
