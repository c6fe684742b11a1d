//! Publishes the whole load as one fast-ingest batch, which the server acks a stretch at a time.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use jetstream_extra::batch_publish_fast::{FastPublishExt, FastPublisher};
use tokio::sync::{Mutex, watch};

use crate::Outcome;
use crate::cluster::STREAM;
use crate::harness::load::{Fallible, Publisher};

/// Together they stay within the harness's window.
const ITEMS_TO_AN_ACK: u16 = 1000;
const OPEN_ACKS: u16 = 3;

pub(crate) struct FastIngest {
    /// `None` once the batch is committed.
    batch: Mutex<Option<FastPublisher>>,
    items: u64,
    acked: watch::Sender<u64>,
}

impl FastIngest {
    pub(crate) async fn connect(address: &str, items: u64) -> Outcome<Arc<Self>> {
        let client = async_nats_of_extra::connect(address).await?;
        let batch = async_nats_of_extra::jetstream::new(client)
            .fast_publish()
            .flow(ITEMS_TO_AN_ACK)
            .max_outstanding_acks(OPEN_ACKS)
            .build()?;
        Ok(Arc::new(Self {
            batch: Mutex::new(Some(batch)),
            items,
            acked: watch::Sender::new(0),
        }))
    }
}

impl Publisher for Arc<FastIngest> {
    type Ack = BoxFuture<'static, Fallible>;

    async fn send(&self, number: u64, body: String) -> Fallible<Self::Ack> {
        let mut batch = self.batch.lock().await;
        let acked = match (batch.take_if(|_| number + 1 == self.items), batch.as_mut()) {
            (Some(last), _) => last.commit(STREAM, body.into()).await.map(|_| self.items),
            (_, Some(open)) => open
                .add(STREAM, body.into())
                .await
                .map(|ack| ack.ack_sequence),
            _ => return Err("the batch is committed".to_owned()),
        };
        let acked = acked.map_err(|error| error.to_string())?;
        self.acked
            .send_if_modified(|known| std::mem::replace(known, acked) != acked);
        let mut acks = self.acked.subscribe();
        Ok(async move {
            let passed = acks.wait_for(|&acked| acked > number).await;
            passed.map(drop).map_err(|error| error.to_string())
        }
        .boxed())
    }
}
