//! `revenge get`

use std::time::Duration;

use super::common::{Common, period};
use super::failure::{Failure, Outcome};
use super::output::{ItemFormat, print};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The story's id
    id: String,
    /// Also get a story that is under embargo
    #[arg(long)]
    embargoed: bool,
    /// Give up after this long without an answer
    #[arg(long, value_name = "D", default_value = "10s", value_parser = period)]
    timeout: Duration,
    #[command(flatten)]
    format: ItemFormat,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn run(arguments: Arguments) -> Outcome {
    let client = arguments.common.roaming_client(arguments.timeout).await?;
    let id = &arguments.id;
    let found = match arguments.embargoed {
        true => client.get_embargoed(id).await,
        false => client.get(id).await,
    };
    client.close().await;
    let unknown = || Failure::Failed(format!("{id:?} is unknown to the wire; check the id"));
    let mut text = Vec::new();
    arguments
        .format
        .write_whole(&mut text, &found?.ok_or_else(unknown)?)?;
    print(&text)
}
