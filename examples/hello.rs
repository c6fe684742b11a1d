use revenge::{Client, ClientOptions, Item, SinkOptions};

#[tokio::main]
async fn main() -> Result<(), revenge::Error> {
    let client = Client::open(ClientOptions::new()).await?;
    let mut sink = client.subscribe(SinkOptions::new().topic("sport")).await?;
    client
        .publish(Item::new("Hello").with_topic("sport/tennis"))
        .await?;
    println!("{:?}", sink.recv().await);
    sink.close().await
}
