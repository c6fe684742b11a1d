//! A durable sink that prefers domain 1 and falls back on domain 2, until Ctrl-C.

use revenge::{Client, ClientOptions, Error, Event, SinkOptions, Start};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let client = Client::open(ClientOptions::new().domain(1).domain(2)).await?;
    let options = SinkOptions::new()
        .start(Start::Last(10))
        .durable("roaming.cursor");
    let mut sink = client.subscribe(options).await?;
    loop {
        tokio::select! {
            event = sink.recv() => match event {
                Event::Item(item) => println!("{:?}", item.headline),
                Event::Notice(notice) => eprintln!("{notice}"),
                _ => {}
            },
            _ = tokio::signal::ctrl_c() => return sink.close().await,
        }
    }
}
