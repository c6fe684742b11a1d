//! `revenge sub`

pub(super) mod delivering;
mod idle;
mod lines;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::time::{Instant, sleep_until};

use self::idle::Idle;
use self::lines::Lines;
use super::common::{Common, duration, period};
use super::failure::{Failure, Outcome};
use super::output::{ItemFormat, tell};
use super::progress::Progress;
use super::stop::Stop;
use crate::client::Client;
use crate::client::options::SinkOptions;
use crate::client::sink::Sink;
use crate::delivery::Delivery;
use crate::error::Error;
use crate::item::Priority;
use crate::item::filter::Condition;
use crate::keys::credential::Role;
use crate::protocol::sink::event::Event;
use crate::qos::policy::{Reliability, SinkQos, Start};
use crate::query::Query;
use crate::query::document::Terms;

/// How long it waits for a replica before it says so.
const TIMEOUT: Duration = Duration::from_secs(3);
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
    /// Add to each line of JSON its `cursor`, for --after
    #[arg(long)]
    cursors: bool,
    /// Resume after the item that had this cursor, whatever the starting flag
    #[arg(long, value_name = "CURSOR", conflicts_with = "durable")]
    after: Option<String>,
    /// Exit after this many items
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Exit after this long without an item, counted once it has caught up
    #[arg(long, value_name = "D", value_parser = duration)]
    idle: Option<Duration>,
    #[command(flatten)]
    format: ItemFormat,
    /// What operators see this sink as. With --durable, they also see its lag while it is away
    #[arg(long)]
    name: Option<String>,
    /// Only items that match this, as in `revenge search`
    #[arg(long, value_name = "Q")]
    query: Option<String>,
    #[command(flatten)]
    policies: Policies,
    #[command(flatten)]
    delivery: delivering::Flags,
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
    /// Only items of this DDS partition, which may hold wildcards; may be repeated
    #[arg(long = "partition", value_name = "NAME")]
    partitions: Vec<String>,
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
    /// Also get items under embargo. Each comes again, as its next version, when that ends
    #[arg(long)]
    embargoed: bool,
}

impl Arguments {
    fn qos(&self) -> Outcome<SinkQos> {
        let (flags, topic) = (&self.policies, self.topics.first().map(String::as_str));
        let mut qos = self.common.sink_qos(topic)?;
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
            (&mut filter.partitions, &flags.partitions),
        ] {
            if !given.is_empty() {
                terms.clone_from(given);
            }
        }
        filter.min_trust = flags.min_trust.unwrap_or(filter.min_trust);
        filter.min_priority = flags.min_priority.unwrap_or(filter.min_priority);
        qos.deadline = flags.deadline.or(qos.deadline);
        qos.min_separation = flags.min_separation.or(qos.min_separation);
        qos.embargoed |= flags.embargoed;
        qos.paced |= flags.paced;
        qos.latest_only |= flags.latest;
        qos.filter_at_replica |= flags.filter_at_replica;
        qos.validate().map_err(Failure::usage)?;
        Ok(qos)
    }
}

pub(super) async fn run(arguments: Arguments, stop: Stop) -> Outcome {
    let mut options =
        SinkOptions::from(arguments.qos()?).name(arguments.name.as_deref().unwrap_or("sub"));
    options.is_named = arguments.name.is_some();
    options.durable.clone_from(&arguments.durable);
    if let Some(cursor) = &arguments.after {
        options = options
            .after(cursor)
            .map_err(|error| Failure::usage(format_args!("--after: {error}")))?;
    }
    if let Some(text) = &arguments.query {
        let query: Query = text.parse().map_err(Failure::usage)?;
        if matches!(options.qos.start, Start::Last(_)) {
            return Err(Failure::usage(
                "--last cannot count the matches of --query; use --since or --all, or `revenge search`",
            ));
        }
        options.condition = Some(Condition(Arc::new(move |item| {
            query.matches(&Terms::of(item))
        })));
    }
    stop.account_with(|| "the last line may be cut short, and no cursor has passed it".to_owned());
    let mut delivery = delivering::open(&arguments, &options.qos).await?;
    let sites = arguments.common.sites(Role::Subscribe).await?;
    super::reload::warn_of_expiry(&sites);
    super::reload::on_hangup(&sites, None)?;
    let client = Client::on(sites, TIMEOUT);
    let mut sink = client.start_sink(options).await?;
    sink.checkpoint_by_hand();
    let listening = tokio::select! {
            outcome = await_listening(&mut sink, arguments.idle) => outcome,
            () = stop.asked() => Ok(()),
    () = super::stdout::closed(), if delivery.is_none() => Err(Failure::PipeClosed),
        };
    let printed = match (listening, &mut delivery) {
        (Ok(()), None) => print_stream(&arguments, &mut sink, &stop).await,
        (Ok(()), Some(delivery)) => delivering::run(&arguments, delivery, &mut sink, &stop).await,
        (Err(failure), _) => Err(failure),
    };
    let outcome = match printed {
        Ok(ending) => sink.close().await.map_err(Failure::from).and(ending),
        // After a failed write the cursor stays before what was not written.
        Err(failure) => sink
            .close_at_checkpoint()
            .await
            .map_err(Failure::from)
            .and(Err(failure)),
    };
    OptionFuture::from(delivery.map(Delivery::close)).await;
    client.close().await;
    if let Some(file) = arguments
        .durable
        .as_ref()
        .filter(|_| stop.is_asked() && outcome.is_ok())
    {
        super::output::tell_unless_blocked(format_args!(
            "the next run resumes from {}",
            file.display()
        ));
    }
    outcome
}

async fn await_listening(sink: &mut Sink, idle: Option<Duration>) -> Outcome {
    let (start, mut told) = (Instant::now(), String::new());
    let limit = idle.map_or(Duration::MAX, idle::longest_outage);
    let left = || limit.saturating_sub(start.elapsed());
    loop {
        match sink.listening(TIMEOUT.min(left())).await {
            Ok(()) => break,
            Err(Error::Unavailable(cause)) if left().is_zero() => return Err(idle::outage(cause)),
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

/// Takes an item only when its line can be written at once, so that a signal finds no line half
/// written and the cursor past none that is unwritten. The outer failure is that of a write.
async fn print_stream(arguments: &Arguments, sink: &mut Sink, stop: &Stop) -> Outcome<Outcome> {
    let mut left = arguments.count.unwrap_or(u64::MAX);
    let mut lines = Lines::new(arguments.format, arguments.cursors);
    let mut idle = arguments.idle.map(Idle::new);
    let mut progress = Progress::new(true);
    let mut closed = std::pin::pin!(super::stdout::closed());
    while left > 0 && lines.await_room(stop) {
        let idle_due = OptionFuture::from(idle.as_ref().map(|idle| sleep_until(idle.due)));
        let mut next = tokio::select! {
                    biased;
                    () = stop.asked() => break,
                    event = sink.recv_if(|item| lines.push(item)) => Some(event),
                    Some(()) = idle_due => None,
        () = &mut closed => break,
                };
        let mut notice = None;
        while let Some(Some(event)) = next.take() {
            match event {
                Event::Item(_) => {
                    left -= 1;
                    lines.add_cursor(|| sink.cursor());
                }
                Event::Notice(told) => notice = Some(told),
            }
            if left > 0 && notice.is_none() && lines.has_space() {
                next = sink.recv_if(|item| lines.push(item)).now_or_never();
            }
        }
        let has_news = lines.has_news();
        lines.print()?;
        if let Some(notice) = notice {
            tell(notice);
        }
        sink.checkpoint();
        match &mut idle {
            Some(idle) if has_news => idle.restart(),
            Some(idle) if idle.due <= Instant::now() => match idle.is_over(sink) {
                Ok(false) => {}
                verdict => return Ok(verdict.map(drop)),
            },
            _ => {}
        }
        let behind = || Some(sink.behind()).filter(|&behind| behind >= BACKLOG);
        match progress.is_shown() && behind().is_none() {
            true => super::progress::erase(),
            false => progress.show(|_| behind().map(|n| format!("catching up: {n} items to go"))),
        }
    }
    if stop.is_asked() {
        let printed = arguments.count.unwrap_or(u64::MAX) - left;
        let told = format!(
            "stopped after {}",
            crate::sys::terminal::counted(printed, "item")
        );
        super::output::tell_unless_blocked(told);
    }
    Ok(Ok(()))
}
