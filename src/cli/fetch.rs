//! `revenge fetch`

use std::time::Duration;

use super::common::{Common, period};
use super::failure::{Failure, Outcome};
use super::output::{ItemFormat, print, tell};
use crate::error::Error;
use crate::protocol::sink::event::Receipt;
use crate::sys::terminal::counted;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// As `sub --min-separation` prints them
    #[arg(required = true)]
    receipts: Vec<Receipt>,
    /// Give up on an item after this long
    #[arg(long, value_name = "D", default_value = "10s", value_parser = period)]
    timeout: Duration,
    #[command(flatten)]
    format: ItemFormat,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn run(arguments: Arguments) -> Outcome {
    let client = arguments.common.roaming_client(arguments.timeout).await?;
    let mut gone = 0;
    for receipt in arguments.receipts {
        match client.fetch(receipt).await {
            Ok(item) => {
                let mut line = Vec::new();
                arguments.format.write(&mut line, &item)?;
                print(&line)?;
            }
            Err(Error::Rejected(cause)) => {
                tell(cause);
                gone += 1;
            }
            Err(error) => return Err(error.into()),
        }
    }
    client.close().await;
    match gone {
        0 => Ok(()),
        _ => Err(Failure::Failed(format!(
            "{} can no longer be had",
            counted(gone, "item")
        ))),
    }
}
