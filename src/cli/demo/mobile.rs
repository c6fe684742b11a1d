//! The demo's roaming sink: like `sub --json`, but each line of input names a site to move to.

use tokio::io::{AsyncBufReadExt, BufReader, stdin};

use super::child_processes::{MOBILE, SINKS};
use crate::cli::failure::Outcome;
use crate::cli::output::{print, tell};
use crate::client::Client;
use crate::client::options::{ClientOptions, SinkOptions};
use crate::formats::json;
use crate::protocol::sink::event::{Event, Notice};

/// Starts the message that names the site at which it has arrived.
pub(super) const ARRIVED: &str = "arrived at site ";

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    home: u16,
    away: u16,
}

pub(in crate::cli) async fn run(Arguments { home, away }: Arguments) -> Outcome {
    let options = ClientOptions::new().domain(home).domain(away);
    let client = Client::open(options.timeout(super::TIMEOUT)).await?;
    let mut sink = client
        .subscribe(SinkOptions::new().name(SINKS[MOBILE].0))
        .await?;
    tell("listening");
    let mut orders = BufReader::new(stdin()).lines();
    loop {
        tokio::select! {
            order = orders.next_line() => match order?.and_then(|site| site.parse().ok()) {
                Some(site) => sink.roam_to(site)?,
                None => return Ok(()),
            },
            event = sink.recv() => match event {
                Event::Item(item) => {
                    let mut line = Vec::new();
                    json::write_item(&mut line, &item)?;
                    print(&line)?;
                }
                Event::Notice(Notice::Roamed { site, .. }) => tell(format_args!("{ARRIVED}{site}")),
                Event::Notice(notice) => tell(notice),
            },
        }
    }
}
