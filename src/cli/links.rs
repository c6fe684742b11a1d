//! The flags for links, and the order in which sites were named.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::parser::ValueSource;
use clap::{ArgMatches, Command, FromArgMatches};
use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::common::size;
use super::failure::{Failure, Outcome};
use crate::keys::credential::Credential;
use crate::keys::watched;
use crate::runtime::site::{Place, Site};
use crate::transport::dds::DdsTransport;
use crate::transport::quic::{Limits, Listener, Target};

/// How long a command waits at its start to learn whether it is refused.
const VERDICT_TIME: Duration = Duration::from_secs(3);
/// Below this a sink's own requests would not fit.
const MIN_PEER_RATE: u64 = 10_000;

#[derive(clap::Args)]
pub(super) struct Links {
    /// Reach a site through a relay that listens. `pub` and `sub` take several, also mixed with --domain
    #[arg(
        long,
        value_name = "HOST:PORT",
        env = "REVENGE_CONNECT",
        value_delimiter = ','
    )]
    connect: Vec<Target>,
    /// For --connect and --listen: a file from `revenge keys link`
    #[arg(long, value_name = "FILE", env = "REVENGE_CREDENTIAL")]
    credential: Option<PathBuf>,
    /// For --connect: compress the news, both ways. It suits a thin link
    #[arg(long, env = "REVENGE_COMPRESS", value_parser = clap::builder::FalseyValueParser::new())]
    pub(super) compress: bool,
}

impl Links {
    pub(super) fn credential(&self) -> Outcome<Credential> {
        let missing = "a link needs --credential FILE; `revenge keys link` issues one";
        let file = self.credential.as_ref();
        Ok(Credential::load(
            file.ok_or_else(|| Failure::usage(missing))?,
        )?)
    }
}

/// Every --domain and --connect. Derived parsers forget the order of different flags.
pub(super) struct Places {
    /// In the order given, and those from the environment last.
    pub(super) all: Vec<Place>,
    typed: usize,
}

impl Places {
    /// For a command that takes one: flags outrank the environment.
    pub(super) fn foremost(&self) -> &[Place] {
        match self.typed {
            0 => &self.all,
            typed => &self.all[..typed],
        }
    }
}

impl FromArgMatches for Places {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let ranks = |id| {
            let untyped = matches.value_source(id) != Some(ValueSource::CommandLine);
            let indices = matches.indices_of(id).into_iter().flatten();
            indices.map(move |index| (untyped, index))
        };
        let domains = matches.get_many("domains").into_iter().flatten();
        let targets = matches.get_many("connect").into_iter().flatten();
        let mut ranked: Vec<_> = (ranks("domains").zip(domains.copied().map(Place::Domain)))
            .chain(ranks("connect").zip(targets.cloned().map(Place::Link)))
            .collect();
        ranked.sort_by_key(|&(rank, _)| rank);
        Ok(Self {
            typed: ranked.iter().filter(|((untyped, _), _)| !untyped).count(),
            all: ranked.into_iter().map(|(_, place)| place).collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|places| *self = places)
    }
}

impl clap::Args for Places {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

/// Fails if there is nothing but links that are refused. They have logged why.
pub(super) async fn check_welcome(sites: &[Site]) -> Outcome {
    let links = sites.iter().map(|site| match site {
        Site::Link(link) => Some(link.is_refused()),
        Site::Domain(_) => None,
    });
    let Some(verdicts) = links.collect::<Option<Vec<_>>>() else {
        return Ok(());
    };
    let all_refused = async {
        let verdicts: FuturesUnordered<_> = verdicts.into_iter().collect();
        verdicts.all(std::future::ready).await
    };
    match tokio::time::timeout(VERDICT_TIME, all_refused).await {
        Ok(true) => Err(Failure::Failed(
            "the link was refused, so nothing was sent or received".to_owned(),
        )),
        _ => Ok(()),
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Listening for links")]
pub(super) struct Listen {
    /// Let others --connect to the domain, at this UDP address, such as 0.0.0.0:4433
    #[arg(long, value_name = "IP:PORT", env = "REVENGE_LISTEN")]
    pub(super) listen: Option<SocketAddr>,
    /// Hold each link to the account of its credential's name, from `revenge account add`
    #[arg(long, value_name = "FILE", env = "REVENGE_ACCOUNTS")]
    accounts: Option<PathBuf>,
    /// The most connections in all
    #[arg(long, value_name = "N", requires = "listen", default_value_t = 8192, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    max_connections: usize,
    /// The most connections of one peer, which is the name in a credential
    #[arg(long, value_name = "N", requires = "listen", default_value_t = 64, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    peer_connections: usize,
    /// Slow a peer to this many bytes a second, each way
    #[arg(long, value_name = "SIZE", requires = "listen", default_value = "50MB", value_parser = rate)]
    peer_rate: u64,
    /// Slow a peer to this many messages a second
    #[arg(long, value_name = "N", requires = "listen", default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(20..))]
    peer_messages: u64,
}

impl Listen {
    pub(super) fn listener(&self, links: &Links, sites: &[Site]) -> Outcome<Option<Listener>> {
        let Some(address) = self.listen else {
            return Ok(None);
        };
        let transports: Vec<&DdsTransport> = sites.iter().filter_map(Site::dds).collect();
        let [dds] = transports[..] else {
            return Err(Failure::usage("--listen serves exactly one --domain"));
        };
        let limits = Limits {
            connections: self.max_connections,
            peer_connections: self.peer_connections,
            peer_bytes: self.peer_rate,
            peer_messages: self.peer_messages,
        };
        let accounts = self.accounts.as_deref().map(watched::watch).transpose()?;
        let listener = Listener::bind(address, &links.credential()?, limits, accounts, dds.clone());
        listener.map(Some).map_err(Failure::Failed)
    }
}

fn rate(text: &str) -> Result<u64, String> {
    let rate = Some(size(text)?).filter(|&rate| rate >= MIN_PEER_RATE);
    rate.ok_or_else(|| "the least is 10KB".to_owned())
}
