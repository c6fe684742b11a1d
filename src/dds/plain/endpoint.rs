//! Readers and writers of the plain topics.

use std::convert::Infallible;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::task::{Context, Poll};

use byteorder::BigEndian;
use rustdds::dds::CreateResult;
use rustdds::no_key::{self, Decode, DefaultDecoder, DeserializerAdapter};
use rustdds::{DomainParticipant, QosPolicies, RepresentationIdentifier, Timestamp, TopicKind};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Census, Topic, qos};
use crate::dds::guarded::Guarded;
use crate::dds::outlet::{MATCHING, Outlet, Press, until};
use crate::dds::participant::{DataWriter, Peer};
use crate::protocol::codec;
use crate::protocol::plain::Guid;

/// How far a writer of news may run ahead of our thread. rustdds keeps this many, read or not.
const NEWS_DEPTH: i32 = 4096;
const REQUEST_DEPTH: i32 = 256;
/// More than an outlet ever gives one writer, so that no write finds it full.
const WINDOW: i32 = 1 << 16;

/// A hub's participant. Dropping it, or what is made from it, may block.
#[derive(Clone)]
pub(crate) struct Domain {
    participant: Guarded,
    renewals: watch::Sender<()>,
}

impl Domain {
    pub(super) fn new(participant: Guarded) -> Self {
        Self {
            participant,
            renewals: watch::Sender::default(),
        }
    }

    /// Empty if the participant is stuck, and so about to be replaced.
    pub(crate) fn census(&self) -> Census {
        let census = self.participant.call(|dds| Ok(Census::take(dds)));
        census.unwrap_or_default()
    }

    /// Has each reader and outlet hand over to a new endpoint, which is announced afresh.
    pub(super) fn renew_endpoints(&self) {
        self.renewals.send_replace(());
    }

    /// One that is not reliable matches writers of both kinds.
    pub(crate) fn reader<T>(&self, topic: Topic, reliable: bool) -> Result<Reader<T>, String> {
        Ok(Reader {
            taken_through: Timestamp::now(),
            dds: self.dds_reader(topic, reliable)?,
            successor: None,
            renewals: self.renewals.subscribe(),
            domain: self.clone(),
            topic,
            reliable,
            sample: PhantomData,
        })
    }

    pub(crate) async fn outlet<T: Serialize + Clone>(
        &self,
        topic: Topic,
    ) -> Result<Outlet<impl Press<Sample = T> + use<T>>, String> {
        let press = Writers {
            domain: self.clone(),
            topic,
            sample: PhantomData,
        };
        Outlet::open(press, self.renewals.subscribe()).await
    }

    fn dds_reader(&self, topic: Topic, reliable: bool) -> Result<DataReader, String> {
        self.participant.call(move |dds| {
            let (subscriber, qos) = (
                dds.create_subscriber(&QosPolicies::qos_none())?,
                qos(reliable, depth(topic)),
            );
            subscriber.create_simple_datareader_no_key(&create_topic(dds, topic)?, Some(qos))
        })
    }

    fn dds_writer(&self, topic: Topic) -> Result<DataWriter, String> {
        self.participant.call(move |dds| {
            let publisher = dds.create_publisher(&QosPolicies::qos_none())?;
            publisher.create_datawriter_no_key(&create_topic(dds, topic)?, Some(qos(true, WINDOW)))
        })
    }
}

fn create_topic(dds: &DomainParticipant, topic: Topic) -> CreateResult<rustdds::Topic> {
    let ((name, type_name), qos) = (topic.names(), qos(false, depth(topic)));
    dds.create_topic(name.into(), type_name.into(), &qos, TopicKind::NoKey)
}

fn depth(topic: Topic) -> i32 {
    match topic {
        Topic::In | Topic::Acks => NEWS_DEPTH,
        _ => REQUEST_DEPTH,
    }
}

pub(crate) struct Sample<T> {
    pub(crate) writer: Guid,
    pub(crate) number: u64,
    /// Or why it could not be decoded.
    pub(crate) value: Result<T, String>,
}

type DataReader = no_key::SimpleDataReader<Encoded, EitherEndian>;

pub(crate) struct Reader<T> {
    dds: DataReader,
    /// What came before this is not for `dds`. Readers of a topic share a cache that outlives them.
    taken_through: Timestamp,
    /// With the time by which writers know it. Until it takes over, what it hears is read by `dds`.
    successor: Option<(DataReader, Instant)>,
    renewals: watch::Receiver<()>,
    domain: Domain,
    topic: Topic,
    reliable: bool,
    sample: PhantomData<T>,
}

impl<T: DeserializeOwned> Reader<T> {
    /// The next sample of another participant. Cancel-safe.
    pub(crate) async fn recv(&mut self) -> Sample<T> {
        tokio::task::coop::consume_budget().await;
        loop {
            let (looked_at, mut renewals) = (Timestamp::now(), self.renewals.clone());
            let matched_at = self.successor.as_ref().map(|(_, at)| *at);
            tokio::select! {
                biased;
                Ok(()) = renewals.changed(), if matched_at.is_none() => {
                    self.renewals = renewals;
                    let successor = self.domain.dds_reader(self.topic, self.reliable);
                    self.successor = (successor.inspect_err(|error| log::debug!("{error}")).ok())
                        .map(|successor| (successor, Instant::now() + MATCHING));
                }
                sample = poll_fn(|context| self.poll(context)) => return sample,
                () = until(matched_at) => if let Some((successor, _)) = self.successor.take() {
                    (self.dds, self.taken_through) = (successor, looked_at);
                },
            }
        }
    }

    fn poll(&self, context: &Context<'_>) -> Poll<Sample<T>> {
        for reader in [&self.dds]
            .into_iter()
            .chain(self.successor.iter().map(|(next, _)| next))
        {
            reader.set_waker(Some(context.waker().clone()));
        }
        loop {
            match self.dds.try_take_one() {
                Ok(None) => return Poll::Pending,
                Ok(Some(change)) if change.receive_instant < self.taken_through => {}
                Ok(Some(change)) if Peer::of(change.writer_guid) == self.domain.participant.own => {
                }
                Ok(Some(change)) => {
                    return Poll::Ready(Sample {
                        writer: change.writer_guid.to_bytes(),
                        number: i64::from(change.sequence_number) as u64,
                        value: change.sample.decode(),
                    });
                }
                Err(error) => log::debug!("dropped a plain sample: {error}"),
            }
        }
    }
}

struct Encoded {
    bytes: Vec<u8>,
    big_endian: bool,
}

impl Encoded {
    fn decode<T: DeserializeOwned>(&self) -> Result<T, String> {
        let value = match self.big_endian {
            true => cdr_encoding::from_bytes::<_, BigEndian>(&self.bytes).map(|(value, _)| value),
            false => codec::decode(&self.bytes),
        };
        value.map_err(|error| error.to_string())
    }
}

/// Leaves the decoding to us: rustdds would not say whose sample failed.
#[derive(Clone)]
struct EitherEndian;

impl DeserializerAdapter<Encoded> for EitherEndian {
    type Error = Infallible;
    type Decoded = Encoded;

    fn supported_encodings() -> &'static [RepresentationIdentifier] {
        &[
            RepresentationIdentifier::CDR_LE,
            RepresentationIdentifier::CDR_BE,
        ]
    }

    fn transform_decoded(decoded: Encoded) -> Encoded {
        decoded
    }
}

impl DefaultDecoder<Encoded> for EitherEndian {
    type Decoder = Self;
    const DECODER: Self = Self;
}

impl Decode<'_, Encoded> for EitherEndian {
    type Error = Infallible;

    fn decode_bytes(
        self,
        bytes: &[u8],
        encoding: RepresentationIdentifier,
    ) -> Result<Encoded, Infallible> {
        Ok(Encoded {
            bytes: bytes.to_vec(),
            big_endian: encoding == RepresentationIdentifier::CDR_BE,
        })
    }
}

struct Writers<T> {
    domain: Domain,
    topic: Topic,
    sample: PhantomData<T>,
}

impl<T: Serialize + Clone> Press for Writers<T> {
    type Sample = T;
    type Writer = DataWriter;

    async fn open(&self) -> Result<DataWriter, String> {
        self.domain.dds_writer(self.topic)
    }

    async fn write(writer: &DataWriter, sample: T) -> Result<(), String> {
        let bytes = codec::encode(&sample, 256);
        let written = writer.write(bytes.into(), Some(Timestamp::now()));
        written.map_err(|error| error.to_string())
    }

    async fn flush(writer: &DataWriter) {
        writer.async_wait_for_acknowledgments().await.ok();
    }

    async fn close(&self, _: DataWriter) -> Result<(), String> {
        Ok(())
    }
}
