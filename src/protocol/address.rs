//! Who can be reached, and over which channels.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A member of a domain. Counts from 1.
pub(crate) type ReplicaId = u32;

/// The partition that a replica serves.
pub(crate) fn partition_name(id: ReplicaId) -> String {
    format!("replica-{id}")
}

/// One node of a domain. The upper half is 0 for a replica, and else names a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Address(pub(crate) u64);

impl Address {
    pub(crate) fn replica(id: ReplicaId) -> Self {
        Self(id.into())
    }

    /// The replica that this names, if it names one.
    pub(crate) fn as_replica(self) -> Option<ReplicaId> {
        ReplicaId::try_from(self.0).ok()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_replica() {
            Some(id) => write!(f, "replica {id}"),
            None => write!(f, "{:016x}", self.0),
        }
    }
}

/// Where a message goes. Any channel may lose, repeat or reorder messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Channel {
    /// From each replica and relay, to everyone.
    Beacons,
    /// The election, among replicas. RELIABLE.
    Control,
    /// JOIN and LEAVE, from a sink to every replica. RELIABLE.
    Signalling,
    /// From each sink to every replica, once a second.
    Renewals,
    /// What this replica authored or took from a relay, to its peers.
    Copies(ReplicaId),
    /// The stream of this replica's partition, to its sinks.
    Live(ReplicaId),
    /// To one node alone.
    Direct(Address),
}

/// Above this, the ports that RTPS derives from the domain pass 65535.
pub(crate) const MAX_DOMAIN: u16 = 232;
