//! The topics of `idl/news.idl` in the default partition. `docs/interop.md` describes them.

mod discovered;
mod discovery_watcher;
mod endpoint;
pub(crate) mod partition_writer;
mod reader;
pub(crate) mod rotating_writer;

pub(crate) use discovered::DiscoveredEndpoints;
pub(crate) use discovery_watcher::DiscoveryWatcher;
pub(crate) use endpoint::Domain;
pub(crate) use reader::Reader;
use rustdds::policy::{Durability, History, Reliability, ResourceLimits};
use rustdds::{QosPolicies, QosPolicyBuilder};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    In,
    Acks,
    Out,
    Join,
    Assign,
    Partition,
    Pull,
    Pulled,
    Leave,
}

impl Topic {
    const ALL: [Self; 9] = [
        Self::In,
        Self::Acks,
        Self::Out,
        Self::Join,
        Self::Assign,
        Self::Partition,
        Self::Pull,
        Self::Pulled,
        Self::Leave,
    ];

    /// Its name, and that of its type.
    pub(crate) fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::In => ("revenge/news/in", "revenge::News"),
            Self::Acks => ("revenge/news/acks", "revenge::Ack"),
            Self::Out => ("revenge/news/out", "revenge::News"),
            Self::Join => ("revenge/sinks/join", "revenge::Join"),
            Self::Assign => ("revenge/sinks/assign", "revenge::Assign"),
            Self::Partition => ("revenge/sinks/news", "revenge::Delivery"),
            Self::Pull => ("revenge/sinks/pull", "revenge::Pull"),
            Self::Pulled => ("revenge/sinks/pulled", "revenge::Pulled"),
            Self::Leave => ("revenge/sinks/leave", "revenge::Leave"),
        }
    }

    fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|topic| topic.names().0 == name)
    }

    /// Whether others write it and replicas read it.
    fn is_inbound(self) -> bool {
        matches!(self, Self::In | Self::Join | Self::Pull | Self::Leave)
    }
}

fn qos(reliable: bool, depth: i32) -> QosPolicies {
    let max_blocking_time = rustdds::Duration::ZERO;
    QosPolicyBuilder::new()
        .reliability(match reliable {
            true => Reliability::Reliable { max_blocking_time },
            false => Reliability::BestEffort,
        })
        .durability(Durability::Volatile)
        .history(History::KeepLast { depth })
        .resource_limits(ResourceLimits {
            max_samples: depth,
            max_instances: 1,
            max_samples_per_instance: depth,
        })
        .build()
}
