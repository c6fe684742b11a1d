//! `revenge qos`

use std::path::PathBuf;

use super::failure::Outcome;
use super::output::{print, print_json, tell};
use crate::qos::profiles::Profiles;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print the profiles of a file as they resolve, and name each setting that is ignored
    Check {
        /// [default: the built-in profiles]
        #[arg(env = "REVENGE_QOS")]
        file: Option<PathBuf>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
}

pub(super) fn run(Command::Check { file, json }: Command) -> Outcome {
    let profiles = file.map_or_else(|| Ok(Profiles::builtin()), Profiles::load)?;
    for warning in profiles.warnings() {
        tell(format_args!("warning: {warning}"));
    }
    let report = profiles.report();
    if report.has_conflicts() {
        tell("warning: a profile has policies that conflict, and will be refused when it is used");
    }
    match json {
        true => print_json(&report),
        false => print(report.to_string().as_bytes()),
    }
}
