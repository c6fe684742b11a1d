//! What our replica gives to balanced interop sinks: its partition's stream, and answers to PULL.

use super::store::Store;
use super::{Context, Failed};
use crate::interop::dds::partition_writer::PartitionWriter;
use crate::interop::dds::rotating_writer::MATCHING;
use crate::interop::dds::{Domain, Topic};
use crate::interop::model::{Pull, Pulled};
use crate::protocol::address::partition_name;

pub(super) async fn stream(context: &Context) -> Failed {
    let mut store = Store::new(context);
    let cursor = loop {
        if let Some(heads) = store.heads().await {
            break heads;
        }
    };
    let writer = PartitionWriter::start(&context.dds)?;
    let streaming = async {
        let mut pull = Pull {
            sink: String::new(),
            replica: context.id,
            cursor,
        };
        let mut rotating_writer = writer.rotating_writer(partition_name(context.id)).await?;
        tokio::time::sleep(MATCHING).await;
        loop {
            let Some(pulled) = store.pull(pull.clone(), true).await else {
                continue;
            };
            pull.cursor = pulled.cursor;
            for delivery in pulled.deliveries {
                let weight = delivery.item.weight();
                rotating_writer.write(delivery, weight).await?;
            }
        }
    };
    tokio::select! {
        cause = writer.failure() => Err(cause),
        failed = streaming => failed,
    }
}

pub(super) async fn answer_pulls(context: &Context, domain: &Domain) -> Failed {
    let mut rotating_writer = domain.rotating_writer::<Pulled>(Topic::Pulled).await?;
    let mut pulls = domain.reader::<Pull>(Topic::Pull, false)?;
    let mut store = Store::new(context);
    loop {
        if let Ok(pull) = rotating_writer.meanwhile(pulls.recv()).await?.value
            && pull.replica == context.id
            && pull.cursor.is_sound()
            && super::assignment::is_name(&pull.sink)
            && let Some(pulled) = store.pull(pull, false).await
        {
            let news: usize = pulled.deliveries.iter().map(|d| d.item.weight()).sum();
            let weight = news + pulled.cursor.len() * 16;
            rotating_writer.write(pulled, weight).await?;
        }
    }
}
