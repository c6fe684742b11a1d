//! What can be measured.

use std::future::ready;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Map, try_join};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt};
use tokio::time::{Instant, sleep, timeout};

use super::harness::load::{Fallible, Load, Publisher, WARM_UP};
use super::harness::{Figures, add_replay, figure};
use super::rig::{Rig, client, wait_for};
use crate::cli::failure::{Failure, Outcome};
use crate::client::sink::Sink;
use crate::client::source::{Ack, Pending, Source};
use crate::clock;
use crate::error::Error;
use crate::item::{Item, Priority};
use crate::protocol::sink::event::{Event, Notice};
use crate::qos::policy::{SinkQos, Start};

/// For waits that `Run` does not watch.
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(in crate::cli) enum Scenario {
    /// Publish --items at full speed while --sinks read, then replay them from the store
    Throughput,
    /// Time each ack and delivery at a fixed --rate
    Latency,
    /// The same, and half-way `kill -9` the replica that the source writes to
    Failover,
    /// Time gold at a fixed --rate while basic saturates the system
    Priority,
    /// Count the items that come before a gold one, behind a backlog of --items
    Backlog,
    /// Count the bytes to a sink that wants a tenth, with and without --filter-at-replica
    Filter,
    /// What replicas cost when there is no news
    Idle,
}

impl Scenario {
    pub(super) async fn measure(self, rig: &mut Rig<'_>) -> Outcome<Figures> {
        rig.start().await?;
        match self {
            Self::Throughput => throughput(rig).await,
            Self::Latency => Ok(plain(rig, &rig.fixed_rate(), &Series::new()).await?.0),
            Self::Failover => failover(rig).await,
            Self::Priority => priority(rig).await,
            Self::Backlog => backlog(rig).await,
            Self::Filter => filter(rig).await,
            Self::Idle => idle(rig).await,
        }
    }
}

/// Tells the items of one load from all other news, by their topics.
#[derive(Clone)]
struct Series {
    /// The items take these in turn.
    topics: Arc<[String; 10]>,
    stem: String,
    priority: Priority,
}

impl Series {
    fn new() -> Self {
        let stem = format!("bench/{:08x}/", clock::fresh_rng().u32(..));
        Self {
            topics: Arc::new(std::array::from_fn(|tenth| format!("{stem}{tenth}"))),
            stem,
            priority: Priority::Basic,
        }
    }

    fn gold() -> Self {
        let priority = Priority::Gold;
        Self {
            priority,
            ..Self::new()
        }
    }

    fn item(&self, number: u64, body: String) -> Item {
        Item::new("Benchmark")
            .with_body(body)
            .with_topic(&self.topics[number as usize % self.topics.len()])
            .with_priority(self.priority)
    }

    fn has(&self, item: &Item) -> bool {
        item.topics
            .first()
            .is_some_and(|topic| topic.starts_with(&self.stem))
    }

    fn through(&self, source: &Source) -> impl Publisher + use<> {
        (self.clone(), source.clone())
    }

    fn bodies(&self, sink: Sink) -> impl Stream<Item = Fallible<String>> + use<> {
        let series = self.clone();
        sink.filter_map(move |event| {
            ready(match event {
                Event::Item(item) if series.has(&item) => Some(Ok(item.body)),
                Event::Notice(gap @ Notice::Gap { .. }) => Some(Err(gap.to_string())),
                _ => None,
            })
        })
    }
}

impl Publisher for (Series, Source) {
    type Ack = Map<Pending, fn(Result<Ack, Error>) -> Fallible>;

    async fn send(&self, number: u64, body: String) -> Fallible<Self::Ack> {
        let (series, source) = self;
        let pending = source.send(series.item(number, body)).await;
        let settle: fn(Result<Ack, Error>) -> Fallible =
            |ack| ack.map(drop).map_err(|e| e.to_string());
        Ok(pending.map_err(|error| error.to_string())?.map(settle))
    }
}

/// One source and `--sinks` sinks. Also returns when the first item was sent.
async fn plain(rig: &mut Rig<'_>, load: &Load, series: &Series) -> Outcome<(Figures, Instant)> {
    let (source, dds) = rig.source().await?;
    let joining = Instant::now();
    let sinks = rig.sinks(rig.arguments.sinks).await?;
    let joined = joining.elapsed();
    sleep(WARM_UP).await;

    let (meter, sent, started) = (rig.meter(), dds.bytes_sent(), Instant::now());
    let sinks = sinks.into_iter().map(|sink| series.bodies(sink));
    let run = load.start().read(sinks).publish(series.through(&source));
    let mut figures = rig.finish(load, run).await?;
    let sent = (dds.bytes_sent() - sent) as f64;
    figures.push(figure("source_bytes_per_item", sent / load.items as f64));
    figures.push(figure("sinks_joined_ms", joined.as_secs_f64() * 1e3));
    figures.extend(meter.read());
    Ok((figures, started))
}

async fn throughput(rig: &mut Rig<'_>) -> Outcome<Figures> {
    let (load, series) = (rig.full_speed(), Series::new());
    let (mut figures, started) = plain(rig, &load, &series).await?;
    if rig.arguments.sinks > 0 {
        let sink = late_sink(rig, started).await?;
        let replay = rig
            .finish(&load, load.start().read([series.bodies(sink)]))
            .await?;
        add_replay(&mut figures, replay, rig.meter().read());
    }
    Ok(figures)
}

/// A new sink, with all that was published since `start` ahead of it.
async fn late_sink(rig: &mut Rig<'_>, start: Instant) -> Outcome<Sink> {
    let client = client(&rig.dds().await?);
    let qos = SinkQos {
        start: Start::Since(start.elapsed() + WARM_UP),
        ..SinkQos::default()
    };
    Ok(client.subscribe(qos).await?)
}

async fn failover(rig: &mut Rig<'_>) -> Outcome<Figures> {
    let (load, series, arguments) = (rig.fixed_rate(), Series::new(), rig.arguments);
    let (source, _) = rig.source().await?;
    let sinks = rig.sinks(arguments.sinks.max(arguments.replicas)).await?;
    sleep(WARM_UP).await;
    wait_for("a sink at every replica", || {
        let is_read = |id| sinks.iter().any(|sink| sink.replica() == Some(id));
        Ok((1..=arguments.replicas).all(is_read))
    })
    .await?;

    let sinks = sinks.into_iter().map(|sink| series.bodies(sink));
    let run = load.start().read(sinks).publish(series.through(&source));
    let finishing = rig.finish(&load, run);
    let killing = async {
        sleep(arguments.duration / 2).await;
        wait_for("the source to have a replica", || {
            Ok(source
                .replica()
                .map(|id| rig.kill(id))
                .transpose()?
                .is_some())
        })
        .await
    };
    Ok(try_join(finishing, killing).await?.0)
}

/// Gold and basic share the source and the sinks, which is the hardest case.
async fn priority(rig: &mut Rig<'_>) -> Outcome<Figures> {
    let (load, gold) = (rig.fixed_rate(), Series::gold());
    let (source, _) = rig.source().await?;
    let sinks = rig.sinks(rig.arguments.sinks).await?;
    sleep(WARM_UP).await;

    let endless = Load {
        items: u64::MAX,
        ..rig.full_speed()
    };
    let (meter, started) = (rig.meter(), Instant::now());
    let flood = endless.start().publish(Series::new().through(&source));
    let sinks = sinks.into_iter().map(|sink| gold.bodies(sink));
    let run = load.start().read(sinks).publish(gold.through(&source));
    let mut figures = rig.finish(&load, run).await?;
    let basic = flood.done() as f64 / started.elapsed().as_secs_f64();
    figures.push(figure("basic_acked_per_second", basic.round()));
    figures.extend(meter.read());
    Ok(figures)
}

/// One sink stops reading while the backlog grows, and another joins after it.
async fn backlog(rig: &mut Rig<'_>) -> Outcome<Figures> {
    let (load, basic, gold) = (rig.full_speed(), Series::new(), Series::gold());
    let (source, _) = rig.source().await?;
    let stalled = client(&rig.dds().await?)
        .subscribe(SinkQos::default())
        .await?;
    sleep(WARM_UP).await;
    let started = Instant::now();
    rig.finish(&load, load.start().publish(basic.through(&source)))
        .await?;
    source.publish(gold.item(0, rig.text.body(0))).await?;

    let overtake = async |name: &str, mut sink: Sink| {
        let (started, mut before) = (Instant::now(), 0.0);
        let reading = async {
            loop {
                match sink.recv().await {
                    Event::Item(item) if gold.has(&item) => break,
                    Event::Item(item) if basic.has(&item) => before += 1.0,
                    _ => {}
                }
            }
        };
        let late = |_| Failure::Failed("the gold item never arrived".to_owned());
        timeout(TIMEOUT, reading).await.map_err(late)?;
        Outcome::Ok([
            figure(format!("{name}_sink_items_before_gold"), before),
            figure(
                format!("{name}_sink_gold_after_ms"),
                started.elapsed().as_secs_f64() * 1e3,
            ),
        ])
    };
    let stalled = overtake("stalled", stalled).await?;
    let late = overtake("late", late_sink(rig, started).await?).await?;
    Ok([stalled, late].concat())
}

async fn filter(rig: &mut Rig<'_>) -> Outcome<Figures> {
    let (load, series) = (rig.fixed_rate(), Series::new());
    let (source, _) = rig.source().await?;
    let mut readers = Vec::new();
    for filter_at_replica in [false, true] {
        let mut qos = SinkQos {
            filter_at_replica,
            ..SinkQos::default()
        };
        qos.filter.topics.push(series.topics[0].clone());
        let dds = rig.dds().await?;
        readers.push((client(&dds).subscribe(qos).await?, dds));
    }
    sleep(WARM_UP).await;

    let (text, items) = (Arc::clone(&rig.text), load.items);
    let counting = readers.into_iter().map(async |(sink, dds)| {
        let (before, mut bodies) = (dds.bytes_received(), pin!(series.bodies(sink)));
        for number in (0..items).step_by(series.topics.len()) {
            let body = timeout(TIMEOUT, bodies.try_next()).await;
            if body != Ok(Ok(Some(text.body(number)))) {
                return Err(Failure::Failed(format!(
                    "item {number} did not arrive in its turn"
                )));
            }
        }
        Ok((dds.bytes_received() - before) as f64)
    });
    let publishing = rig.finish(&load, load.start().publish(series.through(&source)));
    let (bytes, _) = try_join(futures::future::try_join_all(counting), publishing).await?;
    Ok(vec![
        figure("filtered_at_sink_bytes", bytes[0]),
        figure("filtered_at_replica_bytes", bytes[1]),
        figure("saved_percent", 100.0 * (1.0 - bytes[1] / bytes[0])),
    ])
}

async fn idle(rig: &mut Rig<'_>) -> Outcome<Figures> {
    sleep(WARM_UP).await;
    let meter = rig.meter();
    sleep(rig.arguments.duration).await;
    Ok(meter.read())
}
