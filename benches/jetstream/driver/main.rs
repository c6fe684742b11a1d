//! Puts the load of `revenge bench` on three `nats-server` processes, and prints the same JSON.
//! `benches/run.py` runs it.

mod cluster;
mod fast_ingest;
#[path = "../../../src/cli/bench/harness/mod.rs"]
mod harness;

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::Context;
use async_nats::jetstream::consumer::push::OrderedConfig;
use async_nats::jetstream::message::PublishMessage;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, TryFutureExt, TryStreamExt};
use tokio::time::{sleep, timeout};

use self::cluster::{Cluster, Mode, STREAM};
use self::fast_ingest::FastIngest;
use self::harness::load::{Fallible, Load, Publisher, WARM_UP};
use self::harness::text::Text;
use self::harness::usage::Meter;
use self::harness::{Figures, add_replay, to_json};

const USAGE: &str = "usage: jetstream-bench throughput|latency|failover|idle default|synced|fast FOLDER ITEMS SINKS";
const BODY_BYTES: usize = 1024;
const RATE: u32 = 1000;
/// As often as a source of ours resends.
const RETRY: Duration = Duration::from_millis(150);

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[tokio::main]
async fn main() -> Outcome {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [scenario, mode, folder, items, sinks] = &arguments[..] else {
        return Err(USAGE.into());
    };
    let mode = match mode.as_str() {
        "default" => Mode::Default,
        "synced" => Mode::Synced,
        "fast" => Mode::FastIngest,
        _ => return Err(USAGE.into()),
    };
    let load = Load {
        text: Arc::new(Text::new(BODY_BYTES)),
        items: items.parse()?,
        rate: (scenario != "throughput").then_some(RATE),
    };
    let mut cluster = Cluster::start(Path::new(folder), mode).await?;
    let figures = match scenario.as_str() {
        "throughput" | "latency" => plain(&cluster, &load, sinks.parse()?).await?,
        "failover" => failover(&mut cluster, &load).await?,
        "idle" => idle(&cluster, &load).await,
        _ => return Err(USAGE.into()),
    };
    cluster.stop().await;
    println!("{}", serde_json::json!({ scenario: to_json(&figures) }));
    Ok(())
}

fn duration(load: &Load) -> Duration {
    Duration::from_secs_f64(load.items as f64 / f64::from(RATE))
}

/// The source connects to the stream's leader, which is its best case.
async fn plain(cluster: &Cluster, load: &Load, sinks: usize) -> Outcome<Figures> {
    // The connection must outlast the sending, for the last acks.
    let connection = cluster.connect(0).await?;
    let fast = match cluster.mode {
        Mode::FastIngest => Some(FastIngest::connect(cluster.leader(), load.items).await?),
        _ => None,
    };
    let mut readers = Vec::new();
    for sink in 0..sinks {
        readers.push(bodies(cluster.connect(sink).await?).await?);
    }
    sleep(WARM_UP).await;
    let meter = Meter::start(cluster.pids());
    let run = load.start().read(readers);
    let run = match &fast {
        Some(fast) => run.publish(Arc::clone(fast)),
        None => run.publish(Pipelined(connection.clone())),
    };
    let mut figures = run.finish(drop).await?;
    figures.extend(meter.read());
    if load.rate.is_none() && sinks > 0 {
        let late = bodies(cluster.connect(0).await?).await?;
        let replay = load.start().read([late]).finish(drop).await?;
        add_replay(&mut figures, replay, meter.read());
    }
    Ok(figures)
}

/// The source connects to a server that survives, so it only waits for the new leader.
async fn failover(cluster: &mut Cluster, load: &Load) -> Outcome<Figures> {
    let source = Insistent(cluster.connect(1).await?);
    sleep(WARM_UP).await;
    let run = load.start().publish(source);
    sleep(duration(load) / 2).await;
    cluster.kill_leader().await?;
    Ok(run.finish(drop).await?)
}

async fn idle(cluster: &Cluster, load: &Load) -> Figures {
    sleep(WARM_UP).await;
    let meter = Meter::start(cluster.pids());
    sleep(duration(load)).await;
    meter.read()
}

/// An ordered consumer sends no acks and mends its own gaps, as our sinks do.
async fn bodies(context: Context) -> Outcome<impl Stream<Item = Fallible<Bytes>>> {
    let config = OrderedConfig {
        deliver_subject: context.client().new_inbox(),
        ..OrderedConfig::default()
    };
    let consumer = context.create_consumer_on_stream(config, STREAM).await?;
    let messages = consumer
        .messages()
        .await?
        .map_err(|error| error.to_string());
    Ok(messages.map_ok(|message| message.message.payload))
}

/// It gives no message ids, so the servers are spared the search for duplicates that ours make.
struct Pipelined(Context);

impl Publisher for Pipelined {
    type Ack = BoxFuture<'static, Fallible>;

    async fn send(&self, _: u64, body: String) -> Fallible<Self::Ack> {
        let pending = self.0.publish(STREAM, body.into()).await;
        let ack = pending.map_err(|error| error.to_string())?.into_future();
        Ok(ack.map_ok(drop).map_err(|error| error.to_string()).boxed())
    }
}

/// Resends until it has an ack, which the client library leaves to the application.
struct Insistent(Context);

impl Publisher for Insistent {
    type Ack = BoxFuture<'static, Fallible>;

    async fn send(&self, number: u64, body: String) -> Fallible<Self::Ack> {
        let context = self.0.clone();
        let message = PublishMessage::build()
            .payload(body.into())
            .message_id(number.to_string());
        let insisting = tokio::spawn(async move {
            let attempt = || async { context.send_publish(STREAM, message.clone()).await?.await };
            loop {
                match timeout(RETRY, attempt()).await {
                    Ok(Ok(_)) => break,
                    Ok(Err(_)) => sleep(RETRY).await,
                    Err(_) => {}
                }
            }
        });
        Ok(insisting.map_err(|error| error.to_string()).boxed())
    }
}
