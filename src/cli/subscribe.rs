//! `revenge sub`

use std::path::PathBuf;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, sleep_until};

use super::common::{Common, duration, period};
use super::failure::{Failure, Outcome};
use super::output::{ItemFormat, print, tell};
use super::progress::Progress;
use super::stop::Stop;
use crate::{Error, Event, Priority, Reliability, Sink, SinkOptions, SinkQos, Start};

/// How long it waits for a replica before it says so.
const PATIENCE: Duration = Duration::from_secs(3);
/// Items that are ready together are written together, up to this size.
const WRITE_BYTES: usize = 32 << 10;
/// A sink that keeps up is seldom this many items behind.
const BACKLOG: u64 = 1000;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Topics, each with those below it: `sport` includes `sport/tennis` [default: all]
    #[arg(value_name = "TOPIC")]
    topics: Vec<String>,
    /// Start with all that the replicas hold
    #[arg(long, group = "start")]
    all: bool,
    /// Start with what reached the wire within this time
    #[arg(long, value_name = "D", group = "start", value_parser = duration)]
    since: Option<Duration>,
    /// Start with the latest N items
    #[arg(long, value_name = "N", group = "start")]
    last: Option<u32>,
    /// Keep the cursor in this file and resume from it, whatever the starting flag
    #[arg(long, value_name = "FILE")]
    durable: Option<PathBuf>,
    /// Exit after this many items
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Exit after this long without an item
    #[arg(long, value_name = "D", value_parser = duration)]
    idle: Option<Duration>,
    #[command(flatten)]
    format: ItemFormat,
    /// What operators see this sink as
    #[arg(long, default_value = "sub")]
    name: String,
    #[command(flatten)]
    policies: Policies,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Policies")]
struct Policies {
    /// Do not fetch what was missed; only say how much
    #[arg(long)]
    best_effort: bool,
    /// Only items with this much trust
    #[arg(long, value_name = "0..100", value_parser = clap::value_parser!(u8).range(..=100))]
    min_trust: Option<u8>,
    /// Only items of this priority or a higher one
    #[arg(long, value_name = "gold|silver|basic")]
    min_priority: Option<Priority>,
    /// Only items of this source; may be repeated
    #[arg(long = "source", value_name = "NAME")]
    sources: Vec<String>,
    /// Only headlines with this word; if repeated, with all of them
    #[arg(long = "word", value_name = "WORD")]
    words: Vec<String>,
    /// Have the replica filter, and send to this sink alone
    #[arg(long)]
    filter_at_replica: bool,
    /// Say so each time this passes without an item
    #[arg(long, value_name = "D", value_parser = period)]
    deadline: Option<Duration>,
    /// At most one item in this time. The rest are dropped, with receipts for `revenge fetch`
    #[arg(long, value_name = "D", value_parser = period)]
    min_separation: Option<Duration>,
    /// With --min-separation, let items wait their turn and drop none
    #[arg(long)]
    paced: bool,
    /// When catching up, skip versions that a later one supersedes
    #[arg(long)]
    latest: bool,
}

impl Arguments {
    fn qos(&self) -> Outcome<SinkQos> {
        let (flags, topic) = (&self.policies, self.topics.first().map(String::as_str));
        let mut qos = self
            .common
            .profiles()?
            .sink(self.common.profile.as_deref(), topic)?;
        qos.start = match (self.all, self.since, self.last) {
            (true, ..) => Start::All,
            (_, Some(span), _) if !span.is_zero() => Start::Since(span),
            (.., Some(count)) if count > 0 => Start::Last(count),
            (_, None, None) if !flags.best_effort => qos.start,
            _ => Start::Now,
        };
        if flags.best_effort {
            qos.reliability = Reliability::BestEffort;
        }
        let filter = &mut qos.filter;
        for (terms, given) in [
            (&mut filter.topics, &self.topics),
            (&mut filter.sources, &flags.sources),
            (&mut filter.words, &flags.words),
        ] {
            if !given.is_empty() {
                terms.clone_from(given);
            }
        }
        filter.min_trust = flags.min_trust.unwrap_or(filter.min_trust);
        filter.min_priority = flags.min_priority.unwrap_or(filter.min_priority);
        qos.deadline = flags.deadline.or(qos.deadline);
        qos.min_separation = flags.min_separation.or(qos.min_separation);
        qos.paced |= flags.paced;
        qos.latest_only |= flags.latest;
        qos.filter_at_replica |= flags.filter_at_replica;
        qos.validate().map_err(Failure::usage)?;
        Ok(qos)
    }
}

pub(super) async fn run(arguments: Arguments, stop: Stop) -> Outcome {
    let options = SinkOptions {
        qos: arguments.qos()?,
        durable: arguments.durable.clone(),
        name: arguments.name.clone(),
    };
    let client = arguments.common.roaming_client(PATIENCE).await?;
    let mut sink = client.start_sink(options).await?;
    sink.checkpoint_by_hand();
    let mut outcome = tokio::select! {
        outcome = await_listening(&mut sink) => outcome,
        () = stop.asked() => Ok(()),
    };
    if outcome.is_ok() {
        outcome = print_stream(&arguments, &mut sink, &stop).await;
    }
    // After a failed write the cursor stays before what was not written.
    match outcome {
        Ok(()) => outcome = sink.close().await.map_err(Failure::from),
        Err(_) => drop(sink),
    }
    client.close().await;
    outcome
}

async fn await_listening(sink: &mut Sink) -> Outcome {
    let mut told = String::new();
    loop {
        match sink.listening(PATIENCE).await {
            Ok(()) => break,
            Err(Error::Unavailable(cause)) if cause == told => {}
            Err(Error::Unavailable(cause)) => {
                tell(format_args!("waiting: {cause}"));
                told = cause;
            }
            Err(error) => return Err(error.into()),
        }
    }
    tell("listening");
    Ok(())
}

async fn print_stream(arguments: &Arguments, sink: &mut Sink, stop: &Stop) -> Outcome {
    let mut left = arguments.count.unwrap_or(u64::MAX);
    let mut lines = Vec::new();
    let mut last_item = Instant::now();
    let mut progress = Progress::new(true);
    while left > 0 && !stop.is_asked() {
        let quiet_until = last_item + arguments.idle.unwrap_or_default();
        let mut next = tokio::select! {
            biased;
            event = sink.recv() => Some(event),
            () = stop.asked() => break,
            () = sleep_until(quiet_until), if arguments.idle.is_some() => break,
        };
        let mut notice = None;
        while let Some(event) = next.take() {
            match event {
                Event::Item(item) => {
                    arguments.format.write(&mut lines, &item)?;
                    left -= 1;
                }
                Event::Notice(told) => notice = Some(told),
            }
            if left > 0 && notice.is_none() && lines.len() < WRITE_BYTES {
                next = sink.recv().now_or_never();
            }
        }
        if !lines.is_empty() {
            print(&lines)?;
            lines.clear();
            last_item = Instant::now();
        }
        if let Some(notice) = notice {
            tell(notice);
        }
        sink.checkpoint();
        let behind = || Some(sink.behind()).filter(|&behind| behind >= BACKLOG);
        match progress.is_shown() && behind().is_none() {
            true => super::progress::erase(),
            false => progress.show(|_| behind().map(|n| format!("catching up: {n} items to go"))),
        }
    }
    Ok(())
}
