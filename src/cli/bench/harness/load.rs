//! Publishes numbered items, times their acks and deliveries, and checks that each came once.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt};
use hdrhistogram::Histogram;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::text::Text;
use super::{Figures, figure};

/// Items that may wait for their acks.
const WINDOW: usize = 4096;
/// A run fails if nothing moves for this long.
const STALL: Duration = Duration::from_secs(30);
/// How long a sink that has everything listens for a repeat.
const LINGER: Duration = Duration::from_millis(100);
const WATCH_PERIOD: Duration = Duration::from_millis(100);
/// Lets connections and sinks settle before the clock starts.
pub(crate) const WARM_UP: Duration = Duration::from_secs(1);

pub(crate) type Fallible<T = ()> = Result<T, String>;

pub(crate) trait Publisher: Send + Sync + 'static {
    type Ack: Future<Output = Fallible> + Send + 'static;

    /// Returns once the item is queued.
    fn send(&self, number: u64, body: String) -> impl Future<Output = Fallible<Self::Ack>> + Send;
}

/// The bodies that one sink gets.
pub(crate) trait Bodies: Stream<Item = Fallible<Self::Body>> + Send + 'static {
    type Body: AsRef<[u8]> + Send;
}

impl<B: AsRef<[u8]> + Send, S: Stream<Item = Fallible<B>> + Send + 'static> Bodies for S {
    type Body = B;
}

#[derive(Clone)]
pub(crate) struct Load {
    pub(crate) text: Arc<Text>,
    pub(crate) items: u64,
    /// Items a second. `None` is as fast as they are taken.
    pub(crate) rate: Option<u32>,
}

/// A load under way. Dropping it ends it.
pub(crate) struct Run {
    load: Load,
    started: Instant,
    /// How far the acks and each sink have got.
    counts: Vec<Arc<AtomicU64>>,
    parties: JoinSet<Fallible<Option<Tally>>>,
}

impl Load {
    /// Starts the clock.
    pub(crate) fn start(&self) -> Run {
        Run {
            load: self.clone(),
            started: Instant::now(),
            counts: Vec::new(),
            parties: JoinSet::new(),
        }
    }

    /// Latency counts from here and not from the sending, so that a stall counts for every item
    /// that it holds up.
    fn due(&self, started: Instant, number: u64) -> Option<Instant> {
        let rate = f64::from(self.rate?);
        Some(started + Duration::from_secs_f64(number as f64 / rate))
    }
}

impl Run {
    pub(crate) fn publish(mut self, publisher: impl Publisher) -> Self {
        let (queue, mut acks) = mpsc::channel(WINDOW);
        let (load, started) = (self.load.clone(), self.started);
        let sending = async move {
            for number in 0..load.items {
                if let Some(due) = load.due(started, number) {
                    std::thread::sleep(due.saturating_duration_since(Instant::now()));
                }
                let ack = publisher.send(number, load.text.body(number)).await?;
                if queue.send(ack).await.is_err() {
                    break;
                }
            }
            Ok(None)
        };
        // Tokio's timers are up to a millisecond late, which is more than a delivery takes.
        if self.load.rate.is_some() {
            let runtime = tokio::runtime::Handle::current();
            self.parties
                .spawn_blocking(move || runtime.block_on(sending));
        } else {
            self.parties.spawn(sending);
        }
        let mut tally = self.tally(Stage::Ack);
        self.parties.spawn(async move {
            while let Some(ack) = acks.recv().await {
                ack.await?;
                tally.note(tally.count());
            }
            Ok(Some(tally))
        });
        self
    }

    pub(crate) fn read(mut self, sinks: impl IntoIterator<Item = impl Bodies>) -> Self {
        for sink in sinks {
            let tally = self.tally(Stage::Delivery);
            self.parties.spawn(check(sink, tally));
        }
        self
    }

    fn tally(&mut self, stage: Stage) -> Tally {
        let count = Arc::default();
        self.counts.push(Arc::clone(&count));
        Tally {
            stage,
            load: self.load.clone(),
            started: self.started,
            latest: self.started,
            longest_pause: Duration::ZERO,
            micros: Histogram::new(3).expect("a histogram may have three digits"),
            count,
        }
    }

    /// The items that have got all the way.
    pub(crate) fn done(&self) -> u64 {
        self.counts().min().unwrap_or(0)
    }

    fn counts(&self) -> impl Iterator<Item = u64> {
        self.counts.iter().map(|count| count.load(Relaxed))
    }

    /// Waits for the end, and tells `progress` how many items are done meanwhile.
    pub(crate) async fn finish(mut self, mut progress: impl FnMut(u64)) -> Fallible<Figures> {
        let mut tallies = Vec::new();
        let (mut total, mut moved_at) = (0, Instant::now());
        loop {
            match tokio::time::timeout(WATCH_PERIOD, self.parties.join_next()).await {
                Ok(Some(ended)) => tallies.extend(ended.map_err(|error| error.to_string())??),
                Ok(None) => break,
                Err(_) => progress(self.done()),
            }
            if std::mem::replace(&mut total, self.counts().sum()) != total {
                moved_at = Instant::now();
            } else if moved_at.elapsed() > STALL {
                let (done, items) = (self.done(), self.load.items);
                return Err(format!("only {done} of {items} items arrived everywhere"));
            }
        }
        let stages = [Stage::Ack, Stage::Delivery].into_iter();
        Ok(stages.flat_map(|stage| stage.figures(&tallies)).collect())
    }
}

async fn check(sink: impl Bodies, mut tally: Tally) -> Fallible<Option<Tally>> {
    let mut sink = pin!(sink);
    while tally.count() < tally.load.items {
        let body = sink.next().await.ok_or("a sink's stream ended")??;
        let number = tally.load.text.number_of(body.as_ref());
        let (number, expected) = (number.ok_or("an item arrived damaged")?, tally.count());
        if number != expected {
            return Err(format!("item {number} arrived in place of item {expected}"));
        }
        tally.note(number);
    }
    match tokio::time::timeout(LINGER, sink.next()).await {
        Ok(Some(Ok(_))) => Err("an item arrived after the last".to_owned()),
        _ => Ok(Some(tally)),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Ack,
    Delivery,
}

struct Tally {
    stage: Stage,
    load: Load,
    started: Instant,
    latest: Instant,
    longest_pause: Duration,
    micros: Histogram<u64>,
    count: Arc<AtomicU64>,
}

impl Tally {
    fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    fn note(&mut self, number: u64) {
        let now = Instant::now();
        if let Some(due) = self.load.due(self.started, number) {
            self.micros += (now - due).as_micros() as u64;
        }
        self.longest_pause = self.longest_pause.max(now - self.latest);
        self.latest = now;
        self.count.store(number + 1, Relaxed);
    }
}

impl Stage {
    fn figures(self, tallies: &[Tally]) -> Figures {
        let (noun, participle) = match self {
            Self::Ack => ("ack", "acked"),
            Self::Delivery => ("delivery", "delivered"),
        };
        let tallies = || tallies.iter().filter(|tally| tally.stage == self);
        let Some(last) = tallies().max_by_key(|tally| tally.latest) else {
            return Figures::new();
        };
        let items = tallies().map(Tally::count).sum::<u64>() as f64;
        let seconds = (last.latest - last.started).as_secs_f64();
        let pause = tallies().map(|tally| tally.longest_pause).max();
        let mut figures = vec![
            figure(format!("{participle}_items"), items),
            figure(
                format!("{participle}_per_second"),
                (items / seconds).round(),
            ),
            figure(
                format!("{noun}_longest_pause_ms"),
                pause.unwrap_or_default().as_secs_f64() * 1e3,
            ),
        ];
        if last.load.rate.is_some() {
            let mut micros = Histogram::<u64>::new_from(&last.micros);
            tallies().for_each(|tally| micros += &tally.micros);
            for (name, quantile) in [("p50", 0.5), ("p99", 0.99), ("max", 1.0)] {
                let millis = micros.value_at_quantile(quantile) as f64 / 1e3;
                figures.push(figure(format!("{noun}_{name}_ms"), millis));
            }
        }
        figures
    }
}
