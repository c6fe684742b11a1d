//! `revenge relay`

use super::common::Common;
use super::failure::{Failure, Outcome};
use super::stop::Stop;
use crate::node::relay;
use crate::node::site::Site;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    common: Common,
}

pub(super) async fn run(Arguments { common }: Arguments, stop: Stop) -> Outcome {
    let two_sides = || Failure::usage("a relay joins two domains: give --domain A --domain B");
    if common.domains.len() != 2 {
        return Err(two_sides());
    }
    common.check_profile()?;
    let sites: [Site; 2] = common.sites().await?.try_into().map_err(|_| two_sides())?;
    let relaying = tokio::spawn(async move {
        tokio::select! {
            never = relay::run(&sites) => match never {},
            () = stop.asked() => {}
        }
        futures::future::join_all(sites.iter().map(Site::close)).await;
    });
    Ok(relaying.await?)
}
