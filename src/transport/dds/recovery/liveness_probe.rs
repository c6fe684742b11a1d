//! Tells whether the discovery thread of rustdds still runs, with no traffic for each check.
//!
//! An assertion of liveliness goes to that thread, and fails once it has ended. A participant's
//! own is acknowledged by every other, so its cost grows with the square of their number. That of
//! a writer which has no readers stays in the process.

use std::sync::{Arc, OnceLock};

use rustdds::dds::CreateResult;
use rustdds::policy::{Liveliness, Reliability};
use rustdds::{DomainParticipant, Publisher, QosPolicyBuilder, TopicKind};

use super::guarded::Guarded;
use crate::transport::dds::framing::frame::TYPE_NAME;
use crate::transport::dds::participant::DataWriter;

pub(crate) const TOPIC: &str = "revenge/pulse";

#[derive(Default)]
pub(crate) struct LivenessProbe(OnceLock<Arc<DataWriter>>);

impl LivenessProbe {
    /// Also if no writer can be made, or the participant is stuck.
    pub(crate) fn has_stopped(&self, guarded: &Guarded, publisher: &Publisher) -> bool {
        let (known, publisher) = (self.0.get().cloned(), publisher.clone());
        let felt = guarded.call(move |dds| {
            // This takes the participant's lock, which a deadlock never frees.
            dds.domain_id();
            let writer = match known {
                Some(writer) => writer,
                None => Arc::new(create_writer(dds, &publisher)?),
            };
            Ok((writer.assert_liveliness().is_err(), writer))
        });
        match felt {
            Ok((has_stopped, writer)) => {
                self.0.get_or_init(|| writer);
                has_stopped
            }
            Err(error) => {
                log::warn!("cannot write {TOPIC}: {error}");
                true
            }
        }
    }
}

fn create_writer(dds: &DomainParticipant, publisher: &Publisher) -> CreateResult<DataWriter> {
    let lease_duration = rustdds::Duration::INFINITE;
    let qos = QosPolicyBuilder::new()
        .reliability(Reliability::BestEffort)
        .liveliness(Liveliness::ManualByTopic { lease_duration })
        .build();
    let (name, type_name) = (TOPIC.to_owned(), TYPE_NAME.to_owned());
    let topic = dds.create_topic(name, type_name, &qos, TopicKind::NoKey)?;
    publisher.create_datawriter_no_key(&topic, Some(qos))
}
