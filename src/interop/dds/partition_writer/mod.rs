//! The partition edge: a writer whose PARTITION QoS is on the wire, which rustdds cannot do.
//!
//! Nothing outside this module names `dust_dds`.

mod runtime;
mod transport;
mod types;

use std::time::Duration;

use dust_dds::dds_async::configuration::DustDdsConfigurationBuilder;
use dust_dds::dds_async::data_writer::DataWriterAsync;
use dust_dds::dds_async::domain_participant_factory::DomainParticipantFactoryAsync;
use dust_dds::dds_async::publisher::PublisherAsync;
use dust_dds::dds_async::topic::TopicAsync;
use dust_dds::infrastructure::error::DdsError;
use dust_dds::infrastructure::listener::NO_LISTENER;
use dust_dds::infrastructure::qos::{DataWriterQos, PublisherQos, QosKind};
use dust_dds::infrastructure::qos_policy::{HistoryQosPolicyKind, ReliabilityQosPolicyKind};
use dust_dds::infrastructure::status::NO_STATUS;
use dust_dds::infrastructure::time::{self, DurationKind};

use self::runtime::Tasks;
use self::transport::Transport;
use super::Topic;
use super::rotating_writer::{RotatingWriter, WriterFactory};
use crate::interop::model::Delivery;
use crate::transport::dds::DdsTransport;

/// On loopback, this is how long a new reader may wait to learn of us.
const ANNOUNCEMENT_PERIOD: Duration = Duration::from_secs(1);
/// dust_dds takes the infinite DEADLINE that Fast DDS spells out for a finite one, and matches
/// such a reader only if we offer less.
const OFFERED_DEADLINE: time::Duration = time::Duration::new(365 * 86_400, 0);

/// A second participant on a transport's interfaces. Its tasks end when it is dropped.
pub(crate) struct PartitionWriter {
    tasks: Tasks,
    factory: DomainParticipantFactoryAsync<Transport>,
    domain: u16,
}

impl PartitionWriter {
    pub(crate) fn start(dds: &DdsTransport) -> Result<Self, String> {
        let tasks = Tasks::default();
        let transport = Transport::bind(dds.domain(), dds.interfaces(), tasks.clone())
            .map_err(|error| error.to_string())?;
        let configuration = DustDdsConfigurationBuilder::new()
            .participant_announcement_interval(ANNOUNCEMENT_PERIOD)
            // With it, Cyclone DDS does not match.
            .enable_type_information(false)
            .build()
            .map_err(explain)?;
        let mut rng = crate::clock::fresh_rng();
        let [app, host] = [(); 2].map(|()| rng.u32(..).to_le_bytes());
        Ok(Self {
            factory: DomainParticipantFactoryAsync::new(
                tasks.clone(),
                app,
                host,
                transport,
                configuration,
            ),
            tasks,
            domain: dds.domain(),
        })
    }

    /// Call it once.
    pub(crate) async fn rotating_writer(
        &self,
        partition: String,
    ) -> Result<RotatingWriter<impl WriterFactory<Sample = Delivery> + use<>>, String> {
        let participant = (self.factory)
            .create_participant(self.domain.into(), QosKind::Default, NO_LISTENER, NO_STATUS)
            .await
            .map_err(explain)?;
        let (name, type_name) = Topic::Partition.names();
        let topic = participant
            .create_topic::<types::Delivery>(
                name,
                type_name,
                QosKind::Default,
                NO_LISTENER,
                NO_STATUS,
            )
            .await
            .map_err(explain)?;
        let mut qos = PublisherQos::default();
        qos.partition.name = vec![partition];
        let publisher = participant
            .create_publisher(QosKind::Specific(qos), NO_LISTENER, NO_STATUS)
            .await
            .map_err(explain)?;
        // dust_dds puts timestamps on its announcements, so they need no renewal.
        let (_, never) = tokio::sync::watch::channel(());
        RotatingWriter::open(Writers { publisher, topic }, name, never).await
    }

    /// Ends if dust_dds panics, after which no call to it returns.
    pub(crate) async fn failure(&self) -> String {
        self.tasks.panic().await;
        "dust_dds has stopped".to_owned()
    }
}

impl Drop for PartitionWriter {
    fn drop(&mut self) {
        self.tasks.abort();
    }
}

struct Writers {
    publisher: PublisherAsync,
    topic: TopicAsync,
}

impl WriterFactory for Writers {
    type Sample = Delivery;
    type Writer = DataWriterAsync<types::Delivery>;

    async fn open(&self) -> Result<Self::Writer, String> {
        let mut qos = DataWriterQos::default();
        qos.reliability.kind = ReliabilityQosPolicyKind::Reliable;
        qos.history.kind = HistoryQosPolicyKind::KeepAll;
        qos.deadline.period = DurationKind::Finite(OFFERED_DEADLINE);
        self.publisher
            .create_datawriter(&self.topic, QosKind::Specific(qos), NO_LISTENER, NO_STATUS)
            .await
            .map_err(explain)
    }

    async fn write(writer: &Self::Writer, sample: Delivery) -> Result<(), String> {
        writer.write(sample.into(), None).await.map_err(explain)
    }

    async fn flush(writer: &Self::Writer) {
        // A task of its own, so that no call is left half made. It ends with the writer.
        let writer = writer.clone();
        let flushed = tokio::spawn(async move { writer.wait_for_acknowledgments().await });
        flushed.await.ok();
    }

    async fn close(&self, writer: Self::Writer) -> Result<(), String> {
        let deleted = self.publisher.delete_datawriter(&writer);
        deleted.await.map_err(explain)
    }
}

fn explain(error: DdsError) -> String {
    format!("dust_dds failed: {error:?}")
}
