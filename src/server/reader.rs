//! Reads the wire for one stream or poll: with a sink of its own, or at a hub while it keeps up.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until, timeout};

use super::customers::Caller;
use super::hub::{Hub, HubReader, TICK};
use super::news::News;
use super::query::Wanted;
use super::reply::Refusal;
use super::view::{Given, Told, View};
use crate::archive::deliveries::Deliveries;
use crate::client::Client;
use crate::client::options::SinkOptions;
use crate::client::sink::Sink;
use crate::item::Item;
use crate::qos::policy::Reliability;
use crate::sys::budget::Budget;

const MAX_SINKS: usize = 2048;
/// How long a new stream waits for one of them.
const SINK_WAIT: Duration = Duration::from_secs(10);

/// What all the readers of a server share.
pub(super) struct Wire {
    client: Client,
    pub(super) budget: Arc<Budget>,
    sinks: Arc<Semaphore>,
    /// Without and with embargoed news.
    hubs: Option<[Hub; 2]>,
    deliveries: Option<Arc<Deliveries>>,
}

impl Wire {
    pub(super) fn new(
        client: Client,
        budget: Arc<Budget>,
        has_hubs: bool,
        deliveries: Option<Arc<Deliveries>>,
    ) -> Self {
        let hubs = has_hubs.then(|| {
            [false, true].map(|takes_embargoed| Hub::new(client.clone(), takes_embargoed))
        });
        Self {
            client,
            budget,
            sinks: Arc::new(Semaphore::new(MAX_SINKS)),
            hubs,
            deliveries,
        }
    }

    fn hub(&self, options: &SinkOptions) -> Option<&Hub> {
        let qos = &options.qos;
        let has_own_policies = qos.deadline.is_some()
            || qos.min_separation.is_some()
            || qos.reliability != Reliability::Reliable;
        Some(
            &self
                .hubs
                .as_ref()
                .filter(|_| !has_own_policies && !options.is_named)?[usize::from(qos.embargoed)],
        )
    }
}

enum Input {
    Own(
        Box<Sink>,
        #[expect(dead_code, reason = "it is only held")] OwnedSemaphorePermit,
    ),
    Shared(Box<HubReader>),
    /// It goes on from its cursor.
    None,
}

pub(super) struct Reader {
    wire: Arc<Wire>,
    pub(super) caller: Caller,
    wanted: Wanted,
    /// As the account's rights leave them.
    options: SinkOptions,
    view: View,
    given: Given,
    input: Input,
    cursor: Arc<str>,
    tick: Instant,
    route: &'static str,
}

impl Reader {
    /// Returns once nothing that is published later can be missed.
    pub(super) async fn open(
        wire: &Arc<Wire>,
        caller: Caller,
        wanted: Wanted,
        cursor: Option<&str>,
        route: &'static str,
    ) -> Result<Self, Refusal> {
        caller.check_embargo(wanted.options.qos.embargoed)?;
        let (options, view) = restrict(wire, &caller, &wanted)?;
        let mut reader = Self {
            wire: Arc::clone(wire),
            caller,
            wanted,
            options,
            view,
            given: Given::new(cursor.is_some()),
            input: Input::None,
            cursor: cursor.unwrap_or_default().into(),
            tick: Instant::now(),
            route,
        };
        let crowded = |_| {
            Refusal::unavailable(format_args!(
                "{MAX_SINKS} streams are catching up, which is the limit; try again"
            ))
        };
        timeout(SINK_WAIT, reader.attach())
            .await
            .map_err(crowded)??;
        if let Input::Own(sink, _) = &mut reader.input {
            sink.listening(super::TIMEOUT)
                .await
                .map_err(Refusal::unavailable)?;
            reader.cursor = sink.cursor().into();
        }
        Ok(reader)
    }

    async fn attach(&mut self) -> Result<(), Refusal> {
        if let Some((shared, news)) = self
            .wire
            .hub(&self.options)
            .and_then(|hub| hub.resume(&self.cursor))
        {
            self.caller.note_position(news.passed);
            self.input = Input::Shared(Box::new(shared));
            return Ok(());
        }
        let permit = Arc::clone(&self.wire.sinks)
            .acquire_owned()
            .await
            .map_err(Refusal::unavailable)?;
        let options = match self.cursor.is_empty() {
            true => self.options.clone(),
            false => self
                .options
                .clone()
                .after(&self.cursor)
                .map_err(Refusal::bad_request)?,
        };
        let sink = self
            .wire
            .client
            .start_sink(options)
            .await
            .map_err(Refusal::unavailable)?;
        (self.input, self.tick) = (Input::Own(Box::new(sink), permit), Instant::now() + TICK);
        Ok(())
    }

    /// After the last event that was told, and any that were passed over since.
    pub(super) fn cursor(&self) -> &str {
        &self.cursor
    }

    /// Also passes what its own sink has left out since the last event.
    pub(super) fn catch_up_cursor(&mut self) {
        if let Input::Own(sink, _) = &self.input
            && sink.has_cursor()
        {
            self.cursor = sink.cursor().into();
            self.caller.note_position(sink.heads().items());
        }
    }

    /// Whether news that is already on the wire may be yet to come.
    pub(super) fn is_catching_up(&self) -> bool {
        match &self.input {
            Input::Own(sink, _) => sink.replica().is_none() || sink.behind() > 0,
            Input::Shared(_) => false,
            Input::None => true,
        }
    }

    pub(super) fn note_reading(&self) {
        if let Input::Own(sink, _) = &self.input {
            sink.note_reading();
        }
    }

    /// Takes on a change to the account. It fails if that may no longer read.
    pub(super) fn review(&mut self) -> Result<(), Refusal> {
        if self.caller.has_changed() {
            self.caller.refresh()?;
            (self.options, self.view) = restrict(&self.wire, &self.caller, &self.wanted)?;
            self.catch_up_cursor();
            self.input = Input::None;
        }
        Ok(())
    }

    /// Call it once the item is in an answer.
    pub(super) fn record(&self, item: &Item) {
        if let Some(deliveries) = self
            .wire
            .deliveries
            .as_ref()
            .filter(|_| self.caller.is_customer() && self.caller.gets_body)
        {
            deliveries.record(&self.caller.account.name, item, self.route);
        }
    }

    /// Cancel-safe.
    pub(super) async fn next(&mut self) -> Result<Told, Refusal> {
        loop {
            self.review()?;
            let is_shared = matches!(self.input, Input::Shared(_));
            let Some(news) = self.receive().await? else {
                continue;
            };
            self.cursor = Arc::clone(&news.cursor);
            self.caller.note_position(news.passed);
            if let (Input::Shared(shared), Some(origin)) = (&self.input, &news.origin)
                && shared
                    .handover
                    .as_ref()
                    .is_some_and(|cursor| cursor.has_had(origin))
            {
                continue;
            }
            if let Some(told) = self.view.tell(&news, &mut self.given, is_shared) {
                return Ok(told);
            }
        }
    }

    /// `None` if something else has happened.
    async fn receive(&mut self) -> Result<Option<Arc<News>>, Refusal> {
        let hub = self.wire.hub(&self.options);
        match &mut self.input {
            Input::None => self.attach().await?,
            Input::Shared(shared) => tokio::select! {
                biased;
                news = shared.next() => match news {
                    Some(news) => return Ok(Some(news)),
                    None => self.input = Input::None,
                },
                () = self.caller.changed() => {}
            },
            Input::Own(sink, _) => {
                let is_watched = hub.is_some() || self.caller.is_customer();
                tokio::select! {
                    biased;
                    event = sink.recv() => return Ok(Some(News::of(sink, Some(event)))),
                    () = sleep_until(self.tick), if is_watched => self.tick = Instant::now() + TICK,
                }
                self.caller.note_position(sink.heads().items());
                if let Some(hub) = hub.filter(|_| sink.has_cursor())
                    && let Some((shared, news)) = hub.take_over(sink).await
                {
                    (self.input, self.cursor) =
                        (Input::Shared(Box::new(shared)), Arc::clone(&news.cursor));
                }
            }
        }
        Ok(None)
    }
}

fn restrict(wire: &Wire, caller: &Caller, wanted: &Wanted) -> Result<(SinkOptions, View), Refusal> {
    let mut options = wanted.options.clone();
    options.qos.filter.topics = caller.readable(&options.qos.filter.topics)?;
    options.qos.embargoed &= caller.account.embargoed;
    options.budget = Some(Arc::clone(&wire.budget));
    if caller.is_customer() {
        options.name = format!("{} ({})", caller.account.name, options.name);
    }
    let view = View::new(
        Arc::clone(&caller.account),
        &options.qos,
        wanted.query.clone(),
    );
    options.condition = view.condition();
    Ok((options, view))
}
