//! `revenge gateway`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use log::info;
use tokio::task::spawn_blocking;
use url::Url;

use super::common::{Common, period};
use super::failure::{Failure, Outcome};
use super::http;
use super::stop::Stop;
use crate::archive::{ArchiveError, Follower};
use crate::client::Client;
use crate::http_client::is_loopback;
use crate::keys::source_key::SourceKey;
use crate::keys::watched;
use crate::runtime::{expiries, systemd};
use crate::server::customers::Customers;
use crate::server::gateway::Gateway;
use crate::server::guard::Guard;
use crate::server::tls::Tls;
use crate::server::{Role, Subject};

const STOPPED: &str =
    "the archive goes on from its cursor, and customers at any gateway from theirs";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Where to serve. A port alone means loopback
    #[arg(long, value_name = "ADDR", env = "REVENGE_HTTP", default_value = "127.0.0.1:8080", value_parser = http::address)]
    http: SocketAddr,
    /// The folder of its archive [default: revenge-data/domain-N/gateway]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Who may do what, from `revenge account add`. Required beyond loopback; without it, anyone on this machine is an editor
    #[arg(long, value_name = "FILE", env = "REVENGE_ACCOUNTS")]
    accounts: Option<PathBuf>,
    /// Sign what is posted with this key, from `revenge keys source`
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Serve HTTPS with this chain of certificates, in PEM. It is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The address of the proxy that serves HTTPS for it, such as `https://news.example.org`
    #[arg(long, value_name = "URL", value_parser = origin)]
    origin: Option<String>,
    /// How long the archive keeps a version [default: for good]
    #[arg(long, value_name = "D", value_parser = period)]
    keep: Option<Duration>,
    #[command(flatten)]
    common: Common,
}

fn origin(text: &str) -> Result<String, String> {
    let url = Url::parse(text).map_err(|_| "write it like https://news.example.org")?;
    match url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)) {
        true => Ok(url.origin().ascii_serialization()),
        false => Err("tokens pass through it, so it must be https://, or on localhost".to_owned()),
    }
}

impl Arguments {
    fn check(&self) -> Outcome {
        let (address, is_open) = (self.http.ip(), !self.http.ip().is_loopback());
        let needs_accounts = |why: &str| {
            Failure::usage(format_args!(
                "{why}, so it needs --accounts FILE; `revenge account add FILE NAME --read TOPIC` makes one"
            ))
        };
        let has_token =
            std::env::var_os("REVENGE_HTTP_TOKEN").is_some_and(|token| !token.is_empty());
        match self.accounts {
            None if is_open => Err(needs_accounts(&format!(
                "a gateway on {address} is open to other machines"
            ))),
            None if self.origin.is_some() => Err(needs_accounts(
                "a proxy opens the gateway to other machines",
            )),
            None if self.common.security.is_some() => Err(needs_accounts(
                "the gateway would open a wire with --security to everyone on this machine",
            )),
            None if has_token => Err(needs_accounts(
                "REVENGE_HTTP_TOKEN does not guard a gateway",
            )),
            _ if is_open && self.tls_cert.is_none() && self.origin.is_none() => {
                Err(Failure::usage(format_args!(
                    "tokens and news would travel to {address} unencrypted; give --tls-cert and --tls-key, or name the proxy that encrypts with --origin"
                )))
            }
            _ => Ok(()),
        }
    }

    /// With no --data, it takes the first of the usual folders that no other gateway has.
    async fn open(&self) -> Outcome<(Arc<Gateway>, Follower)> {
        let (key, keep) = (
            self.key.as_ref().map(SourceKey::load).transpose()?,
            self.keep,
        );
        let usual = format!("revenge-data/domain-{}/gateway", self.common.domain()?);
        let (mut folder, mut number) =
            (self.data.clone().unwrap_or_else(|| usual.clone().into()), 1);
        loop {
            let (path, key) = (folder.clone(), key.clone());
            match spawn_blocking(move || Gateway::open(&path, keep, key)).await? {
                Err(ArchiveError::InUse) if self.data.is_none() => number += 1,
                Err(error) => {
                    return Err(Failure::Failed(format!(
                        "the data folder {}: {error}",
                        folder.display()
                    )));
                }
                Ok(opened) => {
                    info!("the archive is in {}", folder.display());
                    return Ok(opened);
                }
            }
            folder = format!("{usual}-{number}").into();
        }
    }
}

pub(super) async fn run(arguments: Arguments, stop: Stop) -> Outcome {
    arguments.check()?;
    stop.account_with(|| STOPPED.to_owned());
    let customers = arguments
        .accounts
        .as_deref()
        .map(watched::watch)
        .transpose()?
        .map(Customers::start);
    let mut server = http::bind(
        arguments.http,
        Guard::of_gateway(customers.clone(), arguments.origin.clone()),
    )?;
    let files = arguments
        .tls_cert
        .as_deref()
        .zip(arguments.tls_key.as_deref());
    server.tls = files
        .map(|(certificate, key)| Tls::watch(certificate, key))
        .transpose()
        .map_err(Failure::Failed)?;
    let tls = server.tls.clone();
    let scheme = if tls.is_some() { "https" } else { "http" };
    let (gateway, follower) = arguments.open().await?;
    let sites = vec![arguments.common.site(None).await?];
    super::reload::on_hangup(&sites, None)?;
    let client = Client::on(sites.clone(), Duration::MAX);
    let address = server.start(Subject {
        role: Role::Gateway,
        sites: sites.clone(),
        gateway: Some(Arc::clone(&gateway)),
    })?;
    info!("the gateway is at {scheme}://{address}/");
    info!("search and edit the news at {scheme}://{address}/desk");
    let outcome = tokio::select! {
        Err(cause) = follower.run(client.clone()) => Err(Failure::Failed(format!("the archive has stopped: {cause}"))),
        never = expiries::report("gateway", &sites, None, || gateway.troubles(customers.as_deref(), tls.as_deref())) => match never {},
        never = systemd::report_alive() => match never {},
        () = stop.asked() => { info!("stopping; {STOPPED}"); Ok(()) }
    };
    let saved = gateway.deliveries.save();
    client.close().await;
    outcome.and(saved.map_err(|error| {
        Failure::Failed(format!("the last deliveries were not recorded: {error}"))
    }))
}
