//! Publishes ten thousand items without waiting for each ack. Start `revenge replica` first.

use std::time::Instant;

use revenge::{Client, ClientOptions, Error, Item, SourceQos};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let client = Client::open(ClientOptions::new()).await?;
    let source = client.source(SourceQos::default())?;
    let started = Instant::now();
    let mut pending = Vec::new();
    for number in 1..=10_000 {
        let item = Item::new(format!("Result {number}")).with_topic("results");
        pending.push(source.send(item).await?);
    }
    let acks = futures::future::try_join_all(pending).await?;
    println!("{} items acked in {:.2?}", acks.len(), started.elapsed());
    client.close().await;
    Ok(())
}
