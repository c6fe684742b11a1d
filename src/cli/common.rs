//! The flags that every command on the wire takes.

use std::path::PathBuf;
use std::time::Duration;

use super::failure::{Failure, Outcome};
use super::links::{Links, Places, check_welcome};
use super::output::tell;
use crate::client::Client;
use crate::keys::credential::Role;
use crate::protocol::address::MAX_DOMAIN;
use crate::qos::policy::{SinkQos, SourceQos};
use crate::qos::profiles::Profiles;
use crate::runtime::site::{Place, Site};
use crate::transport::dds::{DdsTransport, Interface, Networks, PeerName, Security};
use crate::transport::quic::Link;

const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 86_400);

#[derive(clap::Args)]
#[command(next_help_heading = "Network and profiles")]
pub(super) struct Common {
    // It comes first, because each later field takes its values out of the matches.
    #[command(flatten)]
    pub(super) places: Places,
    /// The DDS domain. `pub` and `sub` take several, nearest first, and `relay` two [default: 0]
    #[arg(long = "domain", value_name = "N", env = "REVENGE_DOMAIN", value_delimiter = ',',
          value_parser = clap::value_parser!(u16).range(..=i64::from(MAX_DOMAIN)))]
    pub(super) domains: Vec<u16>,
    /// A network interface to use; may be repeated. CIDR+broadcast suits one that drops multicast [default: loopback]
    #[arg(
        long = "interface",
        value_name = "NAME|IP|CIDR",
        env = "REVENGE_INTERFACE",
        value_delimiter = ','
    )]
    pub(super) interfaces: Vec<Interface>,
    /// A host of the domain, for a network without multicast; may be repeated. Every process there needs it. Without --interface, the one that leads to it is used
    #[arg(
        long = "peer",
        value_name = "HOST",
        env = "REVENGE_PEER",
        value_delimiter = ','
    )]
    pub(super) peers: Vec<PeerName>,
    /// Authenticate and encrypt all DDS traffic, with a folder from `revenge keys participant`
    #[arg(long, value_name = "DIR", env = "REVENGE_SECURITY")]
    pub(super) security: Option<PathBuf>,
    /// A file of QoS profiles, in DDS-XML
    #[arg(long, value_name = "FILE", env = "REVENGE_QOS")]
    pub(super) qos: Option<PathBuf>,
    /// A profile of that file, or a built-in one such as GoldSource. Flags override it
    #[arg(long, value_name = "NAME", env = "REVENGE_PROFILE")]
    pub(super) profile: Option<String>,
    #[command(flatten)]
    pub(super) links: Links,
}

impl Common {
    pub(super) fn source_qos(&self, topic: Option<&str>) -> Outcome<SourceQos> {
        let profiles = self.profiles(true)?;
        Ok(profiles.source(self.profile.as_deref(), topic)?)
    }

    pub(super) fn sink_qos(&self, topic: Option<&str>) -> Outcome<SinkQos> {
        Ok(self.profiles(false)?.sink(self.profile.as_deref(), topic)?)
    }

    fn profiles(&self, is_source: bool) -> Outcome<Profiles> {
        let profiles = match &self.qos {
            Some(file) => Profiles::load(file)?,
            None => Profiles::builtin(),
        };
        if let Some(name) = &self.profile
            && profiles.is_for_other_side(name, is_source)
        {
            let role = if is_source { "source" } else { "sink" };
            return Err(Failure::usage(format_args!(
                "the profile {name} cannot apply: it has no policies for a {role}. \
                 Name another with --profile; `revenge qos check` lists them"
            )));
        }
        for warning in profiles.warnings() {
            tell(format_args!("warning: {warning}"));
        }
        Ok(profiles)
    }

    /// For a command that works in one domain.
    pub(super) fn domain(&self) -> Outcome<u16> {
        match self.domains[..] {
            [] => Ok(0),
            [domain] => Ok(domain),
            _ => Err(Failure::usage(
                "this command takes one --domain; a relay joins it to others",
            )),
        }
    }

    pub(super) fn security(&self) -> Outcome<Option<Security>> {
        Ok(self.security.as_deref().map(Security::open).transpose()?)
    }

    pub(super) fn networks(&self) -> Outcome<Networks> {
        Networks::new(self.interfaces.clone(), self.peers.clone()).map_err(Failure::usage)
    }

    /// Waits for an address.
    pub(super) async fn replica_dds(&self) -> Outcome<DdsTransport> {
        Ok(
            DdsTransport::open_on_this_runtime(self.domain()?, &self.networks()?, self.security()?)
                .await?,
        )
    }

    async fn dds(&self) -> Outcome<DdsTransport> {
        Ok(DdsTransport::open(self.domain()?, &self.networks()?, self.security()?).await?)
    }

    /// The one site of a command that does not roam. `role` is what a link must allow it.
    pub(super) async fn site(&self, role: Option<Role>) -> Outcome<Site> {
        match self.places.foremost() {
            [] | [Place::Domain(_)] => self.dds().await.map(Site::Domain),
            link @ [_] => Ok(self.open(link, role).await?.remove(0)),
            _ => Err(Failure::usage(
                "this command takes one --domain or one --connect; a relay joins it to others",
            )),
        }
    }

    /// The sites of a source. A variable adds none to the flags, lest news reach a wire that was not meant.
    /// With an outbox, even a lone network may be absent.
    pub(super) async fn source_sites(&self, has_outbox: bool) -> Outcome<Vec<Site>> {
        match self.places.foremost() {
            [] if has_outbox => self.open(&[Place::Domain(0)], None).await,
            one @ [_] if has_outbox => self.open(one, Some(Role::Publish)).await,
            [] | [_] => Ok(vec![self.site(Some(Role::Publish)).await?]),
            several => self.open(several, Some(Role::Publish)).await,
        }
    }

    /// Every site that was named, nearest first. With several, their networks may come and go.
    pub(super) async fn sites(&self, role: Role) -> Outcome<Vec<Site>> {
        match &self.places.all[..] {
            [] | [_] => Ok(vec![self.site(Some(role)).await?]),
            several => self.open(several, Some(role)).await,
        }
    }

    async fn open(&self, places: &[Place], role: Option<Role>) -> Outcome<Vec<Site>> {
        Place::check(places).map_err(Failure::Usage)?;
        let security = self.security()?;
        let mut sites = Vec::new();
        for place in places {
            let domain = match place {
                Place::Domain(domain) => *domain,
                Place::Link(target) => {
                    let link = Link::open(
                        target.clone(),
                        &self.links.credential()?,
                        role,
                        self.links.compress,
                    )?;
                    sites.push(Site::Link(link));
                    continue;
                }
            };
            sites.push(Site::Domain(
                DdsTransport::open_lenient(domain, &self.networks()?, security.clone()).await?,
            ));
        }
        check_welcome(&sites).await?;
        Ok(sites)
    }

    pub(super) async fn roaming_client(&self, timeout: Duration) -> Outcome<Client> {
        Ok(Client::on(self.sites(Role::Subscribe).await?, timeout))
    }
}

/// `250ms`, `2s`, `7d`.
pub(super) fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        Ok(_) => Err("the limit is 100 years".to_owned()),
        Err(error) => Err(format!("{error}; durations read 250ms, 2s or 7d")),
    }
}

pub(super) fn period(text: &str) -> Result<Duration, String> {
    let period = Some(duration(text)?).filter(|period| *period >= Duration::from_millis(1));
    period.ok_or_else(|| "the least is 1ms".to_owned())
}

/// `64KB`, `10GiB`.
pub(super) fn size(text: &str) -> Result<u64, String> {
    let size = text.parse::<bytesize::ByteSize>();
    size.map(|size| size.as_u64())
        .map_err(|_| "sizes read 500, 64KB or 10GiB".to_owned())
}
