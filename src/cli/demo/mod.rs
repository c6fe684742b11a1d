//! `revenge demo`

mod buttons;
mod child_processes;
mod controls;
mod ledger;
pub(super) mod mobile;
mod narrator;
mod news;
mod show;

use std::sync::Arc;
use std::time::Duration;

use self::child_processes::Role;
use self::controls::DemoControls;
use self::narrator::{Narrator, Voice};
use self::show::Show;
use super::common::period;
use super::failure::{Failure, Outcome};
use super::http::Http;
use super::publish::AgencyFlags;
use super::stop::Stop;
use crate::client::Client;
use crate::item::Item;
use crate::runtime::site::Site;
use crate::server::gateway::Gateway;
use crate::server::listener::Server;
use crate::server::{self, Subject};
use crate::transport::dds::{DdsTransport, Networks};

/// With the start and the end, the demo takes about 15 s.
const DURATION: Duration = Duration::from_secs(13);
/// With no set duration, feeds are published within this time.
const FEED_SPAN: Duration = Duration::from_secs(300);
/// For any one step, on a machine that is very busy.
const TIMEOUT: Duration = Duration::from_secs(45);
/// After Ctrl-C, for what is on its way.
const LAST_CALL: Duration = Duration::from_secs(1);

/// The demo may run for days.
const KEEP: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Feeds or items to publish, as for `pub` [default: made-up news]
    #[arg(value_name = "FILE|URL")]
    inputs: Vec<String>,
    /// How long the news flows [default: 13s; with --http, until Ctrl-C, and the buttons do the killing]
    #[arg(long, value_name = "D", value_parser = period)]
    duration: Option<Duration>,
    #[command(flatten)]
    http: Http,
    #[command(flatten)]
    agency: AgencyFlags,
}

pub(super) async fn run(arguments: Arguments, stop: Stop) -> Outcome {
    let server = arguments.http.bind(false)?;
    let feeds = tokio::select! {
        feeds = news::read_feeds(&arguments.inputs, &arguments.agency) => feeds?,
        () = stop.asked() => return Ok(()),
    };
    let controls = Arc::new(DemoControls::new()?);
    let outcome = present(arguments.duration, server, feeds, &controls, &stop).await;
    controls.children().dismiss();
    outcome
}

async fn present(
    duration: Option<Duration>,
    server: Option<Server>,
    feeds: Vec<Item>,
    controls: &Arc<DemoControls>,
    stop: &Stop,
) -> Outcome {
    let (narrator, [home, away]) = (Narrator::new(), controls.domains);
    narrator.say(
        Voice::Deed,
        format_args!(
            "starting domains {home} and {away} on loopback, each with three replica processes"
        ),
    )?;
    for role in Role::replicas() {
        controls.start(role)?;
    }
    let sites = [
        Site::Domain(DdsTransport::open(home, &Networks::default(), None).await?),
        Site::Domain(DdsTransport::open(away, &Networks::default(), None).await?),
    ];
    let by_hand = server.is_some() && duration.is_none();
    if let Some(server) = server {
        let folder = controls.children().archive_folder();
        let (gateway, follower) = Gateway::open(&folder, Some(KEEP), None).map_err(|error| {
            Failure::Failed(format!("the archive in {}: {error}", folder.display()))
        })?;
        tokio::spawn(follower.run(Client::on(sites[..1].to_vec(), TIMEOUT)));
        let address = server.start(Subject {
            gateway: Some(gateway),
            role: server::Role::Demo(Arc::<DemoControls>::clone(controls)),
            sites: sites.to_vec(),
        })?;
        narrator.say(
            Voice::Good,
            format_args!("the dashboard is at http://{address}/"),
        )?;
        narrator.say(
            Voice::Good,
            format_args!("search and edit the news at http://{address}/desk"),
        )?;
    }
    let mut show = Show::new(Arc::clone(controls), &sites, narrator);
    let duration = duration.unwrap_or(if by_hand { FEED_SPAN } else { DURATION });
    let whole_show = async {
        show.open(feeds, duration).await?;
        match by_hand {
            true => show.watch().await?,
            false => show.perform(duration).await?,
        }
        show.close().await
    };
    let ended = tokio::select! {
        outcome = whole_show => Some(outcome),
        () = stop.asked() => None,
    };
    if !show.has_opened() {
        return ended.unwrap_or(Ok(()));
    }
    if ended.is_none() {
        tokio::time::timeout(LAST_CALL, show.drain()).await.ok();
    }
    let (totals, refused) = {
        let heard = controls.heard();
        match ended {
            Some(_) => (heard.ledger.totals(|_| true), heard.refused),
            None => (heard.totals(), heard.refused),
        }
    };
    show.narrator.totals(totals, refused)?;
    ended.unwrap_or(Ok(()))?;
    match (totals.lost, totals.repeated) {
        (0, 0) => Ok(()),
        (lost, repeated) => Err(Failure::Failed(format!(
            "{lost} deliveries were lost and {repeated} repeated, which is a bug; please report it with this output"
        ))),
    }
}
