//! Readers and writers of the plain topics.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::task::{Context, Poll};

use byteorder::BigEndian;
use rustdds::no_key::{self, Decode, DefaultDecoder, DeserializerAdapter};
use rustdds::{
    DomainParticipant, Publisher, QosPolicies, RTPSEntity, RepresentationIdentifier, Timestamp,
    TopicKind,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Census, Topic, qos};
use crate::dds::outlet::{Outlet, Press};
use crate::dds::participant::{DataWriter, Peer};
use crate::protocol::codec;
use crate::protocol::plain::Guid;

/// How far a writer of news may run ahead of our thread. rustdds keeps this many, read or not.
const NEWS_DEPTH: i32 = 4096;
const REQUEST_DEPTH: i32 = 256;
/// More than an outlet ever gives one writer, so that no write finds it full.
const WINDOW: i32 = 1 << 16;

/// A hub's participant. Dropping it, or what is made from it, may block.
pub(crate) struct Domain(pub(super) DomainParticipant);

impl Domain {
    pub(crate) fn census(&self) -> Census {
        Census::take(&self.0)
    }

    /// One that is not reliable matches writers of both kinds.
    pub(crate) fn reader<T>(&self, topic: Topic, reliable: bool) -> Result<Reader<T>, String> {
        let (created, qos) = (Timestamp::now(), qos(reliable, depth(topic)));
        let topic = self.topic(topic)?;
        let dds = (self.0.create_subscriber(&QosPolicies::qos_none()))
            .and_then(|subscriber| subscriber.create_simple_datareader_no_key(&topic, Some(qos)))
            .map_err(|error| error.to_string())?;
        Ok(Reader {
            dds,
            created,
            own: Peer::of(self.0.guid()),
            sample: PhantomData,
        })
    }

    pub(crate) async fn outlet<T: Serialize>(
        &self,
        topic: Topic,
    ) -> Result<Outlet<impl Press<Sample = T> + use<T>>, String> {
        let publisher = self.0.create_publisher(&QosPolicies::qos_none());
        Outlet::open(Writers {
            publisher: publisher.map_err(|error| error.to_string())?,
            topic: self.topic(topic)?,
            sample: PhantomData,
        })
        .await
    }

    fn topic(&self, topic: Topic) -> Result<rustdds::Topic, String> {
        let ((name, type_name), qos) = (topic.names(), qos(false, depth(topic)));
        self.0
            .create_topic(name.into(), type_name.into(), &qos, TopicKind::NoKey)
            .map_err(|error| error.to_string())
    }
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

pub(crate) struct Reader<T> {
    dds: no_key::SimpleDataReader<Encoded, EitherEndian>,
    created: Timestamp,
    own: Peer,
    sample: PhantomData<T>,
}

impl<T: DeserializeOwned> Reader<T> {
    /// The next sample of another participant. Cancel-safe.
    pub(crate) async fn recv(&self) -> Sample<T> {
        tokio::task::coop::consume_budget().await;
        std::future::poll_fn(|context| self.poll(context)).await
    }

    fn poll(&self, context: &Context<'_>) -> Poll<Sample<T>> {
        self.dds.set_waker(Some(context.waker().clone()));
        loop {
            match self.dds.try_take_one() {
                Ok(None) => return Poll::Pending,
                // The topic's cache outlives its readers.
                Ok(Some(change)) if change.receive_instant < self.created => {}
                Ok(Some(change)) if Peer::of(change.writer_guid) == self.own => {}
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
    publisher: Publisher,
    topic: rustdds::Topic,
    sample: PhantomData<T>,
}

impl<T: Serialize> Press for Writers<T> {
    type Sample = T;
    type Writer = DataWriter;

    async fn open(&self) -> Result<DataWriter, String> {
        self.publisher
            .create_datawriter_no_key(&self.topic, Some(qos(true, WINDOW)))
            .map_err(|error| error.to_string())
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
