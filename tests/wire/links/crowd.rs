//! The measurement of many sinks on links to one relay. `docs/performance.md` says how to run it.

use std::time::{Duration, Instant};

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use revenge::{Client, ClientOptions, Event, Item, Sink, SinkOptions};
use tokio::time::{sleep, timeout};

use super::forwarder::{Forwarder, Line};
use super::{Gateway, Keys, linked_sink};
use crate::support::{Cluster, TIMEOUT};

const ITEMS: usize = 50;
const PERIOD: Duration = Duration::from_millis(100);
const IDLE: Duration = Duration::from_secs(10);

/// Seconds of processor time, and resident megabytes.
fn usage(process: u32) -> (f64, f64) {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let fields: Vec<_> = stat.rsplit_once(") ").unwrap().1.split(' ').collect();
    let field = |number: usize| fields[number - 3].parse::<f64>().unwrap();
    ((field(14) + field(15)) / 100.0, field(24) * 4096.0 / 1e6)
}

async fn arrivals(mut sink: Sink) -> Vec<Instant> {
    let mut times = Vec::new();
    while times.len() < ITEMS {
        if let Event::Item(item) = sink.recv().await {
            assert_eq!(item.headline, times.len().to_string());
            times.push(Instant::now());
        }
    }
    times
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a measurement"]
async fn measure_many_sinks_on_one_relay() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let count: usize = setting("REVENGE_SINKS", 1000);
    let links = setting("REVENGE_LINKS", count);
    let (keys, cluster) = (Keys::new(), Cluster::start(3, &[]));
    let gateway = Gateway::start(
        &cluster,
        &keys.host("127.0.0.1"),
        &[
            "--peer-connections=8000",
            "--peer-messages=1000000",
            "--peer-rate=1GB",
        ],
    );
    let (reader, relay) = (keys.role("subscribe"), gateway.relay.id());
    let source = Client::open(ClientOptions::new().domain(cluster.number).timeout(TIMEOUT));
    let source = source.await.unwrap();
    source.publish(Item::new("Warming up")).await.unwrap();
    let line = Forwarder::start("127.0.0.1:0", gateway.address, Line::CLEAR);
    let _metered = linked_sink(line.address, &reader, &[]);
    eprintln!("the relay starts with {:.0} MB", usage(relay).1);

    let started = Instant::now();
    let connect = async |_| {
        let options = ClientOptions::new().link(gateway.address.to_string(), &reader);
        let client = Client::open(options.timeout(TIMEOUT)).await?;
        try_join_all((0..count / links).map(|_| client.subscribe(SinkOptions::new()))).await
    };
    let connecting = futures::stream::iter(0..links).map(connect);
    let sinks: Vec<_> = connecting
        .buffer_unordered((100 * links / count).max(1))
        .try_concat()
        .await
        .unwrap();
    eprintln!("{count} sinks listen after {:.1?}", started.elapsed());
    let sinks: Vec<_> = sinks.into_iter().map(arrivals).map(tokio::spawn).collect();

    let reading = || (Instant::now(), usage(relay).0, line.bytes());
    let report = |phase: &str, (since, processor, bytes): (Instant, f64, usize)| {
        let (seconds, (used, resident)) = (since.elapsed().as_secs_f64(), usage(relay));
        eprintln!(
            "{phase}: the relay takes {:.0}% of a core and {resident:.0} MB, one link {:.0} B/s",
            (used - processor) / seconds * 100.0,
            (line.bytes() - bytes) as f64 / seconds
        );
    };
    let before = reading();
    sleep(IDLE).await;
    report("idle", before);

    let (before, mut sent) = (reading(), Vec::new());
    let mut pace = tokio::time::interval(PERIOD);
    for number in 0..ITEMS {
        pace.tick().await;
        let item = Item::new(number.to_string()).with_body("x".repeat(1000));
        sent.push(Instant::now());
        source.publish(item).await.unwrap();
    }
    let mut delays = Vec::new();
    for sink in sinks {
        let times = timeout(TIMEOUT, sink).await.unwrap().unwrap();
        delays.extend(
            times
                .into_iter()
                .zip(&sent)
                .map(|(came, &left)| came - left),
        );
    }
    report("busy", before);
    delays.sort();
    let [median, p99] = [50, 99].map(|percent| delays[delays.len() * percent / 100].as_millis());
    eprintln!(
        "{} deliveries: median {median} ms, 99% within {p99} ms",
        delays.len()
    );
}
