//! Subscribing.

use std::fmt;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures::Stream;
use tokio::sync::{Notify, watch};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::Sleep;

use super::Inner;
use super::budget_share::{self, BudgetShare};
use super::cursor_file::CursorFile;
use super::options::{Location, SinkOptions};
use crate::clock;
use crate::error::Error;
use crate::item::Item;

use crate::protocol::contacts::Obstacle;
use crate::protocol::journal::packer::{Interest, Packer};
use crate::protocol::journal::{Heads, Position};
use crate::protocol::sink;
use crate::protocol::sink::cursor::Cursor;
use crate::protocol::sink::event::{Event, Origin};
use crate::protocol::time::{Moment, Now, WallTime};
use crate::runtime::driver::{Shared, Wiring};
use crate::runtime::site::Site;
use crate::sys::budget::{Budget, Standing};

/// After `kill -9`, about this much of the stream repeats.
const SAVE_PERIOD: Duration = Duration::from_millis(100);
const MAX_NAME_BYTES: usize = 128;

/// A subscription: one stream of items and notices, through any failover and any roam.
///
/// It never ends by itself. A sink that is not read holds a few megabytes, and the replicas keep
/// the rest for it.
pub struct Sink {
    shared: Arc<Shared<State>>,
    task: JoinHandle<()>,
    locations: Vec<Option<Location>>,
    timer: Pin<Box<Sleep>>,
    durable: Option<Durable>,
    /// Asking for an event says that the earlier ones are dealt with.
    implicit_checkpoints: bool,
}

struct Durable {
    file: Arc<CursorFile>,
    saver: Option<JoinHandle<Result<(), Error>>>,
}

struct State {
    machine: sink::Sink,
    waker: Option<Waker>,
    /// The application has dealt with all that it was handed.
    dealt_with: bool,
    saving: Option<Saving>,
    budget_share: Option<BudgetShare>,
    closed: bool,
}

struct Saving {
    queue: watch::Sender<Cursor>,
    heads: Heads,
    at: Moment,
}

impl fmt::Debug for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sink")
            .field("replica", &self.replica())
            .finish_non_exhaustive()
    }
}

impl Sink {
    pub(super) async fn start(client: &Inner, options: SinkOptions) -> Result<Self, Error> {
        let SinkOptions {
            qos,
            durable,
            after,
            mut name,
            is_named,
            budget,
            condition,
        } = options;
        qos.validate()?;
        if durable.is_some() && after.is_some() {
            return Err(Error::Options(
                "a durable sink resumes from its file, so it takes no other cursor".to_owned(),
            ));
        }
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
        let (file, cursor) = match durable {
            Some(path) => blocking(move || CursorFile::open(&path))
                .await
                .map(|(f, c)| (Some(f), c))?,
            None => (None, after),
        };
        let names = client.sites.iter().map(Site::name).collect();
        let is_expected_back = file.is_some() && is_named;
        let mut machine = sink::Sink::new(
            clock::now(),
            name,
            names,
            &qos,
            cursor,
            client.catalogue.clone(),
            clock::fresh_rng(),
        );
        machine.is_expected_back = is_expected_back;
        machine.inbox.condition = condition;
        let shared = Shared::new(State {
            machine,
            waker: None,
            dealt_with: true,
            saving: None,
            budget_share: None,
            closed: false,
        });
        let packer = Packer::new(client.catalogue.clone(), Interest::Follows);
        let (driven, wiring) = (
            Arc::clone(&shared),
            Wiring::to_sites(&client.sites).with_packer(packer),
        );
        Ok(Self {
            shared,
            task: client.runtime.spawn(drive(driven, wiring, budget)),
            locations: client.locations.clone(),
            timer: Box::pin(tokio::time::sleep(Duration::ZERO)),
            durable: file.map(|file| Durable {
                file: Arc::new(file),
                saver: None,
            }),
            implicit_checkpoints: true,
        })
    }

    /// Waits until the sink has a cursor, and a durable one has it on disk. After `Unavailable`
    /// it may be called again.
    pub(crate) async fn listening(&mut self, timeout: Duration) -> Result<(), Error> {
        let first_cursor = std::future::poll_fn(|context| {
            let mut state = self.shared.lock();
            state.waker = Some(context.waker().clone());
            match state.machine.has_cursor() {
                true => Poll::Ready(state.machine.inbox.cursor.clone()),
                false => Poll::Pending,
            }
        });
        let Ok(cursor) = tokio::time::timeout(timeout, first_cursor).await else {
            let obstacle = self.shared.lock().machine.obstacle(clock::now());
            return Err(Error::Unavailable(obstacle.to_string()));
        };
        let Some(durable) = &mut self.durable else {
            return Ok(());
        };
        save(&durable.file, cursor.clone()).await?;
        let heads = cursor.heads.clone();
        let (queue, cursors) = watch::channel(cursor);
        let at = clock::now().steady;
        self.shared.lock().saving = Some(Saving { queue, heads, at });
        durable.saver = Some(tokio::spawn(keep_saving(
            Arc::clone(&durable.file),
            cursors,
        )));
        Ok(())
    }

    /// The next item or notice. Cancel-safe. Like tokio's channels, it now and then yields though
    /// items wait, so [`behind`](Self::behind), and not a single poll, tells whether any do.
    pub async fn recv(&mut self) -> Event {
        std::future::poll_fn(|context| self.poll_event(context)).await
    }

    /// Like `recv`, but `None` if `accept` declines an item. The cursor then stays before it.
    pub(crate) async fn recv_if(&mut self, mut accept: impl FnMut(&Item) -> bool) -> Option<Event> {
        std::future::poll_fn(|context| self.poll_event_if(context, &mut accept)).await
    }

    /// The replica whose partition the sink reads, once it has one.
    pub fn replica(&self) -> Option<u32> {
        self.shared
            .lock()
            .machine
            .attachment
            .map(|attachment| attachment.replica)
    }

    /// About how many items wait to be read, counting those that the filter will leave out.
    pub fn behind(&self) -> u64 {
        self.shared.lock().machine.behind(clock::now())
    }

    /// Makes this site, by its index among the client's, the nearest. The sink moves there as
    /// soon as it answers.
    pub fn roam_to(&self, site: usize) -> Result<(), Error> {
        let sites = self.locations.len();
        if site >= sites {
            let cause = format!("there is no site {site}: the client has {sites}, counted from 0");
            return Err(Error::Options(cause));
        }
        self.order_by(|side| f64::from(u8::from(side != site)));
        Ok(())
    }

    /// Says where the sink is. It moves to the nearest site that answers. Sites with no location
    /// count as the farthest.
    pub fn set_location(&self, here: Location) {
        self.order_by(|side| {
            self.locations[side].map_or(f64::INFINITY, |site| site.remoteness(here))
        });
    }

    fn order_by(&self, distance: impl Fn(usize) -> f64) {
        let mut state = self.shared.lock();
        let mut order = state.machine.order().to_vec();
        order.sort_by(|&a, &b| distance(a).total_cmp(&distance(b)));
        if order != state.machine.order() {
            state.machine.reorder(order);
            self.shared.poke();
        }
    }

    /// Leaves, and saves a durable sink's cursor, so that nothing repeats. A sink that is only
    /// dropped leaves too, but its last items may come again.
    pub async fn close(self) -> Result<(), Error> {
        self.leave(true).await
    }

    /// Like `close`, but the cursor that is saved is that of the last checkpoint.
    pub(crate) async fn close_at_checkpoint(self) -> Result<(), Error> {
        self.leave(false).await
    }

    async fn leave(mut self, is_dealt_with: bool) -> Result<(), Error> {
        let (saving, cursor) = {
            let mut state = self.shared.lock();
            state.closed = true;
            (state.saving.take(), state.machine.inbox.cursor.clone())
        };
        self.shared.poke();
        (&mut self.task).await.ok();
        let saver = self.durable.take().and_then(|durable| durable.saver);
        let Some((saving, saver)) = saving.zip(saver) else {
            return Ok(());
        };
        if is_dealt_with {
            saving.queue.send_replace(cursor);
        }
        drop(saving);
        saver
            .await
            .map_err(|error| Error::Cursor(error.to_string()))?
    }

    /// Where the sink stands after the last event, as a few hundred characters at most. Store it in
    /// the transaction that stores the item, and give it to [`SinkOptions::after`] to resume.
    pub fn cursor(&self) -> String {
        self.shared.lock().machine.token()
    }

    pub(crate) fn has_cursor(&self) -> bool {
        self.shared.lock().machine.has_cursor()
    }

    pub(crate) fn heads(&self) -> Heads {
        self.shared.lock().machine.inbox.cursor.heads.clone()
    }

    /// Where the last item is stored.
    pub(crate) fn position(&self) -> Option<Position> {
        self.shared.lock().machine.inbox.position
    }

    /// Call it after each event.
    pub(crate) fn take_origin(&self) -> Option<Origin> {
        self.shared.lock().machine.inbox.origin.take()
    }

    /// With all that a token leaves out.
    pub(crate) fn whole_cursor(&self) -> Cursor {
        self.shared.lock().machine.inbox.cursor.clone()
    }

    /// When the last item was stored.
    pub(crate) fn stored_at(&self) -> WallTime {
        self.shared.lock().machine.inbox.stored_at
    }

    /// Lets the sink use the part of its budget that is kept for those that are read.
    pub(crate) fn note_reading(&self) {
        self.shared.lock().machine.inbox.standing = Standing::Reading;
    }

    pub(crate) fn held_by_replicas(&self) -> Result<Heads, Obstacle> {
        self.shared.lock().machine.held_by_replicas(clock::now())
    }

    pub(crate) fn has_read(&self, heads: &Heads) -> bool {
        self.shared.lock().machine.has_read(clock::now(), heads)
    }

    /// From now on only `checkpoint` says that events are dealt with. For those that buffer.
    pub(crate) fn checkpoint_by_hand(&mut self) {
        self.implicit_checkpoints = false;
    }

    pub(crate) fn checkpoint(&self) {
        let mut state = self.shared.lock();
        state.dealt_with = true;
        state.save_if_due(clock::now());
    }

    /// A checkpoint that is saved however soon it follows the last.
    pub(crate) fn checkpoint_now(&self) {
        let state = &mut *self.shared.lock();
        state.dealt_with = true;
        if let Some(saving) = &state.saving {
            saving
                .queue
                .send_replace(state.machine.inbox.cursor.clone());
        }
    }

    fn poll_event(&mut self, context: &mut Context<'_>) -> Poll<Event> {
        self.poll_event_if(context, &mut |_| true)
            .map(|event| event.expect("every item is accepted"))
    }

    fn poll_event_if(
        &mut self,
        context: &mut Context<'_>,
        accept: &mut impl FnMut(&Item) -> bool,
    ) -> Poll<Option<Event>> {
        // A backlog must not keep the transport, which fetches the rest of it, off this thread.
        let budget = std::task::ready!(tokio::task::coop::poll_proceed(context));
        loop {
            let (mut state, now) = (self.shared.lock(), clock::now());
            state.dealt_with |= self.implicit_checkpoints;
            state.save_if_due(now);
            let event = state.machine.inbox.next_if(now, accept);
            if state.machine.wants_to_pull(now) {
                self.shared.poke();
            }
            let Ok(event) = event else {
                return Poll::Ready(None);
            };
            if event.is_some() {
                state.dealt_with = false;
                budget.made_progress();
                return Poll::Ready(event);
            }
            state.waker = Some(context.waker().clone());
            let Some(wake_at) = state.machine.inbox.wake_at() else {
                return Poll::Pending;
            };
            drop(state);
            self.timer.as_mut().reset(clock::instant(wake_at));
            std::task::ready!(self.timer.as_mut().poll(context));
        }
    }
}

impl Stream for Sink {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        self.poll_event(context).map(Some)
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        (state.closed, state.saving) = (true, None);
        self.shared.poke();
    }
}

impl State {
    fn turn(&mut self, wiring: &mut Wiring, now: Now) -> ControlFlow<(), Moment> {
        if self.closed {
            self.machine.leave();
            wiring.flush(&mut self.machine);
            return ControlFlow::Break(());
        }
        let had_cursor = self.machine.has_cursor();
        let next = wiring.turn(&mut self.machine, now);
        if (self.machine.has_cursor() != had_cursor || !self.machine.inbox.is_empty())
            && let Some(waker) = self.waker.take()
        {
            waker.wake();
        }
        if let Some(budget_share) = &mut self.budget_share {
            budget_share.advance(&mut self.machine, now);
        }
        self.save_if_due(now);
        ControlFlow::Continue(next)
    }

    fn save_if_due(&mut self, now: Now) {
        let cursor = &self.machine.inbox.cursor;
        if let Some(saving) = self.saving.as_mut().filter(|_| self.dealt_with)
            && now.since(saving.at) >= SAVE_PERIOD
            && saving.heads != cursor.heads
        {
            (saving.heads, saving.at) = (cursor.heads.clone(), now.steady);
            saving.queue.send_replace(cursor.clone());
        }
    }
}

async fn drive(shared: Arc<Shared<State>>, wiring: Wiring, budget: Option<Arc<Budget>>) {
    let Some(budget) = budget else {
        return shared.drive(wiring, State::turn).await;
    };
    let wanted = Arc::new(Notify::new());
    {
        let mut state = shared.lock();
        let budget_share = BudgetShare::new(&mut state.machine, &budget, &wanted);
        state.budget_share = Some(budget_share);
    }
    let standing = || shared.lock().machine.inbox.standing;
    let permit = |permit| {
        let state = &mut *shared.lock();
        if let Some(budget_share) = &mut state.budget_share {
            budget_share.permit(&mut state.machine, permit);
        }
        shared.poke();
    };
    tokio::select! {
        () = shared.drive(wiring, State::turn) => {}
        never = budget_share::fetch_permits(&budget, &wanted, standing, permit) => match never {},
    }
}

/// Saves the latest cursor whenever there is a new one. Returns how the last attempt went.
async fn keep_saving(
    file: Arc<CursorFile>,
    mut cursors: watch::Receiver<Cursor>,
) -> Result<(), Error> {
    let mut last = Ok(());
    while cursors.changed().await.is_ok() {
        let cursor = cursors.borrow_and_update().clone();
        let result = save(&file, cursor).await;
        if let (Ok(()), Err(error)) = (&last, &result) {
            log::error!("{error}; until it can be written, a restart will repeat more items");
        }
        last = result;
    }
    last
}

async fn save(file: &Arc<CursorFile>, cursor: Cursor) -> Result<(), Error> {
    let file = Arc::clone(file);
    blocking(move || file.save(&cursor)).await
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    spawn_blocking(work)
        .await
        .map_err(|error| Error::Cursor(error.to_string()))?
}
