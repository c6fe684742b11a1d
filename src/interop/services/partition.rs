//! What our replica gives to balanced plain sinks: its partition's stream, and answers to PULL.

use super::store::Store;
use super::{Failed, Post};
use crate::interop::dds::partition_writer::Edge;
use crate::interop::dds::rotating_writer::MATCHING;
use crate::interop::dds::{Domain, Topic};
use crate::interop::model::{Pull, Pulled};
use crate::protocol::address::partition_name;

pub(super) async fn stream(post: &Post) -> Failed {
    let mut store = Store::new(post);
    let cursor = loop {
        if let Some(heads) = store.heads().await {
            break heads;
        }
    };
    let edge = Edge::start(&post.hub)?;
    let streaming = async {
        let mut pull = Pull {
            sink: String::new(),
            replica: post.id,
            cursor,
        };
        let mut outlet = edge.outlet(partition_name(post.id)).await?;
        tokio::time::sleep(MATCHING).await;
        loop {
            let Some(pulled) = store.pull(pull.clone(), true).await else {
                continue;
            };
            pull.cursor = pulled.cursor;
            for delivery in pulled.deliveries {
                let weight = delivery.item.weight();
                outlet.write(delivery, weight).await?;
            }
        }
    };
    tokio::select! {
        cause = edge.failure() => Err(cause),
        failed = streaming => failed,
    }
}

pub(super) async fn answer_pulls(post: &Post, domain: &Domain) -> Failed {
    let mut outlet = domain.outlet::<Pulled>(Topic::Pulled).await?;
    let mut pulls = domain.reader::<Pull>(Topic::Pull, false)?;
    let mut store = Store::new(post);
    loop {
        if let Ok(pull) = outlet.meanwhile(pulls.recv()).await?.value
            && pull.replica == post.id
            && pull.cursor.is_sound()
            && super::assignment::is_name(&pull.sink)
            && let Some(pulled) = store.pull(pull, false).await
        {
            let news: usize = pulled.deliveries.iter().map(|d| d.item.weight()).sum();
            let weight = news + pulled.cursor.len() * 16;
            outlet.write(pulled, weight).await?;
        }
    }
}
