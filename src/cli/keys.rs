//! `revenge keys`

use std::path::PathBuf;
use std::time::Duration;

use super::common::period;
use super::failure::{Failure, Outcome};
use super::output::{print, tell};
use crate::keys::authority::{Authority, KEY_FILE};
use crate::keys::credential::{self, Credential, Role};
use crate::keys::{self, KeyError};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make a site's authority, which issues its credentials
    Init {
        /// The folder to keep it in
        dir: PathBuf,
    },
    /// Issue a credential for --listen or --connect, and print the name of its file
    Link(LinkArguments),
    #[command(flatten)]
    Trust(super::trust::Command),
}

#[derive(clap::Args)]
pub(super) struct LinkArguments {
    /// The authority's folder
    dir: PathBuf,
    /// Who holds the credential. Logs show it, and limits count by it
    #[arg(value_parser = keys::name)]
    name: String,
    /// What the holder may do; may be repeated
    #[arg(
        long = "role",
        value_name = "ROLE",
        required = true,
        value_delimiter = ','
    )]
    roles: Vec<Role>,
    /// For a relay that listens: a name or address that others dial; may be repeated
    #[arg(long = "host", value_name = "NAME|IP", value_parser = credential::host, value_delimiter = ',')]
    hosts: Vec<String>,
    /// How long the credential lasts
    #[arg(long, value_name = "D", default_value = "365d", value_parser = period)]
    valid: Duration,
}

pub(super) fn run(command: Command) -> Outcome {
    match command {
        Command::Init { dir } => {
            Authority::create(&dir)?;
            tell(format_args!(
                "made an authority; keep {} secret, and issue credentials with `revenge keys link`",
                dir.join(KEY_FILE).display()
            ));
            Ok(())
        }
        Command::Link(link) => issue_link(&link),
        Command::Trust(command) => super::trust::run(command),
    }
}

fn issue_link(link: &LinkArguments) -> Outcome {
    if !link.hosts.is_empty() && !link.roles.contains(&Role::Relay) {
        return Err(Failure::usage(
            "only a relay listens, so --host needs --role relay",
        ));
    }
    let file = Credential::issue(&link.dir, &link.name, &link.roles, &link.hosts, link.valid)?;
    print(format!("{}\n", file.display()).as_bytes())
}

impl From<KeyError> for Failure {
    fn from(error: KeyError) -> Self {
        Self::Failed(error.to_string())
    }
}
