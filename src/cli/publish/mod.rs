//! `revenge pub`

mod arguments;
mod edition;
pub(super) mod inputs;
mod tally;

use std::cell::Cell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::IsTerminal;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

pub(super) use self::arguments::Arguments;
use self::inputs::Read;
use self::tally::{Origin, Tally};
use super::failure::Outcome;
use super::output::tell;
use super::progress::Progress;
use super::stop::Stop;
use crate::keys::credential::Role;
use crate::news::input::Entry;
use crate::node::clock;
use crate::protocol::record::has_expired;
use crate::{Client, Error, Item, Pending, Source, SourceKey};

/// After a stall, `--rate` makes up for no more than this.
const CATCH_UP: Duration = Duration::from_millis(100);

/// What became of one piece of input.
enum Sent {
    Item(Origin, Result<Pending, Error>),
    Unreadable(String),
}

/// Acks come in order within each priority.
#[derive(Default)]
struct Unacked([VecDeque<(Origin, Pending)>; 3]);

impl Unacked {
    /// Counts the acks that have come. Ready if there were any.
    fn poll(&mut self, context: &mut Context<'_>, tally: &mut Tally) -> Poll<()> {
        let mut any = Poll::Pending;
        for lane in self.0.iter_mut().rev() {
            while let Some((origin, pending)) = lane.front_mut()
                && let Poll::Ready(ack) = pending.poll_unpin(context)
            {
                tally.count(origin, ack);
                lane.pop_front();
                any = Poll::Ready(());
            }
        }
        any
    }
}

pub(super) async fn run(arguments: Arguments, stop: Stop) -> Outcome {
    arguments.check_labels()?;
    let (qos, one) = (arguments.qos()?, arguments.one.item()?);
    let key = arguments.key.as_ref().map(SourceKey::load).transpose()?;
    let site = arguments.common.site(Some(Role::Publish)).await?;
    let client = Client::on(vec![site], arguments.timeout);
    let source = match &key {
        Some(key) => client.signed_source(qos, key)?,
        None => client.source(qos)?,
    };
    let mut names = arguments.inputs.clone();
    if names.is_empty() && one.is_none() {
        names.push("-".to_owned());
        if std::io::stdin().is_terminal() {
            tell(r#"reading lines such as {"headline": "Hello"}; Ctrl-D ends. Or use --headline"#);
        }
    }
    let endless = arguments.follow.is_some() || names.iter().any(|name| name == "-");
    let reads = inputs::read(&names, arguments.follow)?;

    let mut tally = Tally::new(arguments.json, one.is_some());
    tally.expects_story = arguments.one.names_an_earlier_story();
    let awaits_input = Cell::new(false);
    let (queue, mut sent) = mpsc::unbounded_channel();
    let mut sending = Some(Box::pin(send_all(
        &arguments,
        &source,
        one,
        reads,
        queue,
        &awaits_input,
    )));
    let mut acks = Unacked::default();
    // It would run into what is being typed.
    let typed = std::io::stdin().is_terminal() && names.iter().any(|name| name == "-");
    let mut progress = Progress::new(arguments.json);
    let mut stopped = pin!(stop.asked());
    while sending.is_some() || !sent.is_empty() || acks.0.iter().any(|lane| !lane.is_empty()) {
        let is_sending = sending.is_some();
        tokio::select! {
            biased;
            () = &mut stopped, if is_sending => {
                sending = None;
                tally.interrupted = !(endless && awaits_input.get());
            }
            () = poll_fn(|context| acks.poll(context, &mut tally)) => {
                tally.flush()?;
                progress.show(|seconds| (!typed).then(|| tally.so_far(seconds)));
                sending = sending.filter(|_| !tally.has_given_up());
            }
            Some(sent) = sent.recv() => match sent {
                Sent::Item(origin, Ok(pending)) => acks.0[pending.lane].push_back((origin, pending)),
                Sent::Item(origin, Err(error)) => tally.count(&origin, Err(error)),
                Sent::Unreadable(cause) => tally.unreadable(&cause),
            },
            Some(()) = OptionFuture::from(sending.as_mut()) => sending = None,
        }
    }
    client.close().await;
    tally.finish()
}

async fn send_all(
    arguments: &Arguments,
    source: &Source,
    one: Option<Item>,
    mut reads: mpsc::Receiver<Read>,
    queue: mpsc::UnboundedSender<Sent>,
    awaits_input: &Cell<bool>,
) {
    let send = async |origin: Origin, mut item: Item, revises: bool| {
        arguments.label(&mut item);
        if item.expires.is_some() && has_expired(&item, clock::now().wall) {
            tell(format_args!(
                "warning: {origin}the item has already expired, and no sink will get it"
            ));
        }
        let pending = source
            .send_with(
                item,
                crate::PublishOptions {
                    revises: revises.then_some(true),
                    ..Default::default()
                },
            )
            .await;
        queue.send(Sent::Item(origin, pending)).ok();
    };
    if let Some(item) = one {
        if arguments.one.correct.is_some() && arguments.topics.is_empty() {
            tell(
                "warning: with no --topic, the correction reaches only the sinks that take every topic",
            );
        }
        send(Origin(None), item, arguments.one.correct.is_some()).await;
    }
    let mut due = Instant::now();
    loop {
        awaits_input.set(true);
        let Some(read) = reads.recv().await else {
            return;
        };
        awaits_input.set(false);
        match read {
            Read::Entry(name, entry) => {
                if let Some(rate) = arguments.rate {
                    sleep_until(due).await;
                    let (now, period) = (Instant::now(), Duration::from_secs_f64(1.0 / rate));
                    due = if now > due + CATCH_UP { now } else { due } + period;
                }
                let Entry {
                    item,
                    place,
                    revised,
                } = *entry;
                send(Origin(Some((name, place))), item, revised).await;
            }
            Read::Failed(cause) => drop(queue.send(Sent::Unreadable(cause))),
        }
    }
}
