//! `revenge archive`

use std::path::PathBuf;

use super::failure::{Failure, Outcome};
use super::output::print;
use super::stop::Stop;
use crate::archive;
use crate::sys::terminal::counted;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Copy an archive as it is at this moment, also while its gateway runs
    Backup {
        /// The gateway's --data folder
        data: PathBuf,
        /// A new folder. To restore, start a gateway with it as --data
        target: PathBuf,
    },
    /// Make the index anew from the stored versions. Stop the gateway first
    Rebuild {
        /// The gateway's --data folder
        data: PathBuf,
    },
}

pub(super) fn run(command: Command) -> Outcome {
    let told = match command {
        Command::Backup { data, target } => {
            Stop::at_once(
                "the archive is unchanged, and the backup is not whole; remove its folder",
            )?;
            let failed = |error| {
                Failure::Failed(format!(
                    "backing up {} into {}: {error}",
                    data.display(),
                    target.display()
                ))
            };
            format!(
                "{} holds {}\n",
                target.display(),
                counted(archive::back_up(&data, &target).map_err(failed)?, "version")
            )
        }
        Command::Rebuild { data } => {
            Stop::at_once("the gateway finishes the index when it starts")?;
            let failed =
                |error| Failure::Failed(format!("the data folder {}: {error}", data.display()));
            format!(
                "the index of {} holds {}\n",
                data.display(),
                counted(archive::rebuild(&data).map_err(failed)?, "item")
            )
        }
    };
    print(told.as_bytes())
}
