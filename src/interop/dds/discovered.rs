//! Which endpoints of other programs are on the interop topics, and which of them cannot match.

use std::collections::{BTreeSet, HashMap, HashSet};

use rustdds::policy::Reliability;
use rustdds::qos::QosPolicyId;
use rustdds::{DomainParticipant, GUID, QosPolicies};

use super::{Topic, qos};
use crate::interop::model::Guid;
use crate::transport::dds::participant::Peer;
use crate::transport::dds::recovery::replacement::ReplaceReason;

/// They travel in beacons.
const MAX_MISFITS: usize = 8;
const MAX_TYPE_NAME_CHARS: usize = 80;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DiscoveredEndpoints {
    used: HashSet<Topic>,
    /// Whether each fitting writer of news is reliable.
    writers: HashMap<Guid, bool>,
    /// The participants behind the fitting endpoints.
    peers: HashSet<Peer>,
    /// What is wrong with the rest, in words.
    pub(crate) misfits: BTreeSet<String>,
}

impl DiscoveredEndpoints {
    /// Whether a fitting endpoint is at the far end of this topic.
    pub(crate) fn uses(&self, topic: Topic) -> bool {
        self.used.contains(&topic)
    }

    pub(crate) fn is_reliable(&self, writer: &Guid) -> Option<bool> {
        self.writers.get(writer).copied()
    }

    pub(crate) fn has_best_effort_writer(&self) -> bool {
        self.writers.values().any(|reliable| !reliable)
    }

    /// Why our endpoints must be announced again, given the discovered endpoints before this one.
    pub(super) fn replace_reason(&self, last: &Self) -> Option<ReplaceReason> {
        if (self.peers.difference(&last.peers)).any(|new| new.is_fast_dds()) {
            return Some(ReplaceReason::NewFastDdsParticipant);
        }
        let has_new_writer = !self.fast_dds_writers().is_subset(&last.fast_dds_writers());
        has_new_writer.then_some(ReplaceReason::NewFastDdsWriter)
    }

    /// The reliable writers of news that are built on Fast DDS.
    pub(super) fn fast_dds_writers(&self) -> HashSet<Guid> {
        let is_fast_dds = |&writer: &Guid| Peer::of(GUID::from_bytes(writer)).is_fast_dds();
        let reliable = self.writers.iter().filter(|(_, reliable)| **reliable);
        reliable
            .map(|(writer, _)| *writer)
            .filter(is_fast_dds)
            .collect()
    }

    pub(super) fn take(participant: &DomainParticipant) -> Self {
        let mut discovered = Self::default();
        for writer in participant.discovered_writers() {
            let data = writer.publication_topic_data;
            if let Some(topic) = Topic::from_name(&data.topic_name).filter(|t| t.is_inbound())
                && discovered.admit(topic, data.key, &data.type_name, &data.qos())
                && topic == Topic::In
            {
                let reliable = data.reliability != Some(Reliability::BestEffort);
                discovered.writers.insert(data.key.to_bytes(), reliable);
            }
        }
        for reader in participant.discovered_readers() {
            let data = reader.subscription_topic_data;
            if let Some(topic) = Topic::from_name(&data.topic_name).filter(|t| !t.is_inbound()) {
                discovered.admit(topic, data.key(), data.type_name(), &data.qos());
            }
        }
        discovered
    }

    fn admit(&mut self, topic: Topic, guid: GUID, type_name: &str, theirs: &QosPolicies) -> bool {
        let (name, wanted) = topic.names();
        let (role, clash) = match topic.is_inbound() {
            true => ("writer", theirs.compliance_failure_wrt(&qos(false, 1))),
            false => ("reader", qos(true, 1).compliance_failure_wrt(theirs)),
        };
        let fault = if type_name != wanted {
            let found: String = type_name.chars().take(MAX_TYPE_NAME_CHARS).collect();
            format!("its type is {found:?}; use {wanted} of news.idl")
        } else if let Some(policy) = clash {
            let (policy, remedy) = describe(policy);
            format!("its {policy} QoS is incompatible; {remedy}")
        } else {
            self.used.insert(topic);
            self.peers.insert(Peer::of(guid));
            return true;
        };
        if self.misfits.len() < MAX_MISFITS {
            let guid = u128::from_be_bytes(guid.to_bytes());
            self.misfits.insert(format!(
                "the {role} {guid:032x} of {name} cannot match: {fault}"
            ));
        }
        false
    }
}

fn describe(policy: QosPolicyId) -> (String, &'static str) {
    let default = "leave it at its default";
    match policy {
        QosPolicyId::Durability => ("DURABILITY".to_owned(), "use VOLATILE"),
        QosPolicyId::Representation => ("DATA_REPRESENTATION".to_owned(), "use XCDR1"),
        QosPolicyId::LatencyBudget => ("LATENCY_BUDGET".to_owned(), default),
        QosPolicyId::DestinationOrder => ("DESTINATION_ORDER".to_owned(), default),
        other => (format!("{other:?}").to_uppercase(), default),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_new_from_fast_dds_replaces_our_endpoints() {
        let mut discovered = DiscoveredEndpoints::default();
        for (vendor, entity, is_reliable, expected) in [
            (0x10, 1, true, None),
            (0x0f, 1, true, Some(ReplaceReason::NewFastDdsParticipant)),
            (0x0f, 1, true, None),
            (0x0f, 2, false, None),
            (0x0f, 3, true, Some(ReplaceReason::NewFastDdsWriter)),
        ] {
            let (last, mut writer) = (discovered.clone(), [1; 16]);
            (writer[1], writer[14]) = (vendor, entity);
            discovered.peers.insert(Peer::of(GUID::from_bytes(writer)));
            discovered.writers.insert(writer, is_reliable);
            assert_eq!(discovered.replace_reason(&last), expected);
            assert_eq!(last.replace_reason(&discovered), None);
        }
    }
}
