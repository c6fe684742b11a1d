//! Which DDS topic carries which channel.

use crate::protocol::address::{Address, Channel, ReplicaId, partition_name};

/// Random and never 0. The upper half of the addresses of a transport's clients.
pub(super) type TransportId = u32;

const REPLICA_INBOX: &str = "revenge/inbox/replica-";
const SLOT_INBOX: &str = "revenge/inbox/slot-";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Topic {
    Beacons,
    Control,
    Signalling,
    Renewals,
    Copies(ReplicaId),
    Live(ReplicaId),
    ReplicaInbox(ReplicaId),
    /// rustdds never frees a topic, so transports share 256 inboxes, and each piece names its receiver.
    SlotInbox(u8),
}

/// The address of a transport itself, which no port has.
pub(super) fn transport_address(transport: TransportId) -> Address {
    Address(u64::from(transport) << 32)
}

/// What stands for the process behind `address`: a replica itself, or a client's transport.
pub(super) fn host_of(address: Address) -> Address {
    match address.as_replica() {
        Some(_) => address,
        None => Address(address.0 >> 32 << 32),
    }
}

impl Topic {
    pub(super) fn of(channel: Channel) -> Self {
        match channel {
            Channel::Beacons => Self::Beacons,
            Channel::Control => Self::Control,
            Channel::Signalling => Self::Signalling,
            Channel::Renewals => Self::Renewals,
            Channel::Copies(id) => Self::Copies(id),
            Channel::Live(id) => Self::Live(id),
            Channel::Direct(address) => Self::inbox(address),
        }
    }

    pub(super) fn inbox(address: Address) -> Self {
        match address.as_replica() {
            Some(id) => Self::ReplicaInbox(id),
            None => Self::SlotInbox((address.0 >> 32) as u8),
        }
    }

    /// The channel of a piece on this topic that names `to` as its receiver.
    pub(super) fn channel(self, to: Address) -> Channel {
        match self {
            Self::Beacons => Channel::Beacons,
            Self::Control => Channel::Control,
            Self::Signalling => Channel::Signalling,
            Self::Renewals => Channel::Renewals,
            Self::Copies(id) => Channel::Copies(id),
            Self::Live(id) => Channel::Live(id),
            Self::ReplicaInbox(_) | Self::SlotInbox(_) => Channel::Direct(to),
        }
    }

    pub(super) fn name(self) -> String {
        match self {
            Self::Beacons => "revenge/beacons".to_owned(),
            Self::Control => "revenge/control".to_owned(),
            Self::Signalling => "revenge/signalling".to_owned(),
            Self::Renewals => "revenge/renewals".to_owned(),
            Self::Copies(id) => format!("revenge/copies/{}", partition_name(id)),
            Self::Live(id) => format!("revenge/live/{}", partition_name(id)),
            Self::ReplicaInbox(id) => format!("{REPLICA_INBOX}{id}"),
            Self::SlotInbox(slot) => format!("{SLOT_INBOX}{slot}"),
        }
    }

    pub(super) fn from_name(name: &str) -> Option<Self> {
        let number: ReplicaId = name
            .rsplit_once('-')
            .and_then(|(_, n)| n.parse().ok())
            .unwrap_or(0);
        [
            Self::Beacons,
            Self::Control,
            Self::Signalling,
            Self::Renewals,
            Self::Copies(number),
            Self::Live(number),
            Self::ReplicaInbox(number),
            Self::SlotInbox(number as u8),
        ]
        .into_iter()
        .find(|topic| topic.name() == name)
    }

    pub(super) fn is_reliable(self) -> bool {
        matches!(self, Self::Control | Self::Signalling)
    }

    pub(super) fn is_inbox(self) -> bool {
        matches!(self, Self::ReplicaInbox(_) | Self::SlotInbox(_))
    }

    /// Whether full-sized frames are the rule here.
    pub(super) fn carries_news(self) -> bool {
        self.is_inbox() || matches!(self, Self::Copies(_) | Self::Live(_))
    }
}
