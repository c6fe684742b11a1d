//! `revenge replica`

use std::path::PathBuf;
use std::time::Duration;

use super::common::{Common, period, size};
use super::failure::{Failure, Outcome};
use super::http::{self, Http};
use super::stop::Stop;
use crate::interop::services::InteropService;
use crate::keys::watched;
use crate::protocol::address::ReplicaId;
use crate::protocol::election::Algorithm;
use crate::protocol::message::MAX_MEMBERS;
use crate::protocol::replica::Config;
use crate::protocol::replica::log::Retention;
use crate::runtime::replica::{ReplicaError, ReplicaNode};
use crate::runtime::site::Site;
use crate::server::Role;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// This replica's id, from 1
    #[arg(long, value_name = "N", env = "REVENGE_ID", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    id: ReplicaId,
    /// The ids of the domain's first replicas, the same at each [default: this one alone]
    #[arg(long, value_name = "1,2,3", env = "REVENGE_MEMBERS", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    members: Vec<ReplicaId>,
    /// Learn the members from the domain and copy its news, ready for `revenge members add`
    #[arg(long, env = "REVENGE_JOIN", conflicts_with = "members")]
    join: bool,
    /// The folder of its store [default: revenge-data/domain-N/replica-N]
    #[arg(long, value_name = "DIR", env = "REVENGE_DATA")]
    data: Option<PathBuf>,
    /// How the coordinator is elected, the same at each replica
    #[arg(
        long,
        env = "REVENGE_ELECTION",
        value_enum,
        default_value_t,
        ignore_case = true
    )]
    election: Algorithm,
    /// Remove news that is older than this
    #[arg(long, value_name = "D", env = "REVENGE_RETAIN_AGE", default_value = "7d", value_parser = period)]
    retain_age: Duration,
    /// Remove the oldest news beyond this size
    #[arg(long, value_name = "SIZE", env = "REVENGE_RETAIN_SIZE", default_value = "10GiB", value_parser = size)]
    retain_size: u64,
    /// Serve other vendors through rustdds alone: no partitions, and default QoS only
    #[arg(long, env = "REVENGE_NO_PARTITION_EDGE")]
    no_partition_edge: bool,
    /// Verify signatures against this list of sources, and read it again when it changes
    #[arg(long, value_name = "FILE", env = "REVENGE_SOURCES")]
    sources: Option<PathBuf>,
    #[command(flatten)]
    http: Http,
    #[command(flatten)]
    common: Common,
}

impl Arguments {
    fn config(&self) -> Outcome<Config> {
        let (id, mut members) = (self.id, self.members.clone());
        if members.is_empty() {
            members.push(id);
        }
        members.sort_unstable();
        let wrong = if !members.contains(&id) {
            format!("--id {id} is not among --members {members:?}")
        } else if let Some(pair) = members.windows(2).find(|pair| pair[0] == pair[1]) {
            format!("--members names {} twice", pair[0])
        } else if members.len() > MAX_MEMBERS {
            format!(
                "--members names {} replicas, over the limit of {MAX_MEMBERS}",
                members.len()
            )
        } else if self.retain_size < 1024 {
            format!(
                "--retain-size of {} bytes would keep nothing; give a unit, as in 10GiB",
                self.retain_size
            )
        } else {
            let retention = Retention {
                age: self.retain_age,
                bytes: self.retain_size,
            };
            return Ok(Config {
                id,
                members: if self.join { Vec::new() } else { members },
                algorithm: self.election,
                clock_step_wait: crate::protocol::replica::clock_guard::STEP_WAIT,
                retention,
            });
        };
        Err(Failure::Usage(wrong))
    }
}

pub(super) async fn run(arguments: Arguments, stop: Stop) -> Outcome {
    let (config, domain) = (arguments.config()?, arguments.common.domain()?);
    let (server, role) = (
        arguments.http.bind(arguments.common.security.is_some())?,
        Role::Replica(config.id),
    );
    let default_folder = || format!("revenge-data/domain-{domain}/replica-{}", config.id).into();
    let folder = arguments.data.clone().unwrap_or_else(default_folder);
    let sources = arguments
        .sources
        .as_deref()
        .map(watched::watch)
        .transpose()?;
    let mut node = ReplicaNode::new(config, &folder)?;
    node.sources = sources;

    if arguments.members.is_empty() && !arguments.join {
        node.check_was_alone()?;
    }
    stop.account_with(|| "nothing that was acked is lost".to_owned());
    super::reload::on_hangup(&[], None)?;
    let dds = tokio::select! {
        dds = arguments.common.replica_dds() => dds?,
        () = stop.asked() => return Ok(()),
    };
    http::serve(server, role, &[Site::Domain(dds.clone())])?;
    // On the network's own thread, a message reaches the replica with no hand-over.
    let serving = tokio::spawn(async move {
        let outcome = node
            .run::<InteropService>(&dds, !arguments.no_partition_edge, stop.asked())
            .await;
        dds.close().await;
        outcome
    });
    match serving.await? {
        Err(ReplicaError::NoMember(cause)) => Err(Failure::Usage(cause)),
        outcome => Ok(outcome?),
    }
}
