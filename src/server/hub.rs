//! One sink without a filter, which all streams that keep up read in common.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::news::News;
use crate::client::Client;
use crate::client::options::SinkOptions;
use crate::client::sink::Sink;
use crate::protocol::sink::cursor::Cursor;
use crate::sys::lock;

/// A stream that falls further behind goes on with a sink of its own.
const KEPT_EVENTS: usize = 1024;
const KEPT_BYTES: usize = 4 << 20;
/// A sink's cursor also moves without an event.
pub(super) const TICK: Duration = Duration::from_millis(100);
/// It outlasts its last reader by this much, for clients that poll.
const LINGER: Duration = Duration::from_secs(5);
/// In a burst, the streams get a turn after this many events.
const EVENTS_A_TURN: u64 = 8;

#[derive(Default)]
struct Recent {
    events: VecDeque<Arc<News>>,
    /// The number of the first.
    start: u64,
    bytes: usize,
}

impl Recent {
    fn push(&mut self, news: Arc<News>) {
        self.bytes += news.weight();
        self.events.push_back(news);
        while self.events.len() > KEPT_EVENTS || (self.bytes > KEPT_BYTES && self.events.len() > 1)
        {
            self.bytes -= self.events.pop_front().map_or(0, |oldest| oldest.weight());
            self.start += 1;
        }
    }
}

pub(super) struct Hub {
    client: Client,
    takes_embargoed: bool,
    running: Mutex<Weak<watch::Sender<Recent>>>,
}

pub(super) struct HubReader {
    recent: watch::Receiver<Recent>,
    next: u64,
    /// What the stream's own sink remembered. The hub may be younger, and not know a copy as one.
    pub(super) handover: Option<Cursor>,
}

impl Hub {
    pub(super) fn new(client: Client, takes_embargoed: bool) -> Self {
        Self {
            client,
            takes_embargoed,
            running: Mutex::default(),
        }
    }

    /// Goes on after the event that had this cursor, if that is still at hand.
    pub(super) fn resume(&self, cursor: &str) -> Option<(HubReader, Arc<News>)> {
        self.after(|news| *news.cursor == *cursor)
    }

    /// Takes the place of a sink that stands where the hub lately stood. It starts if it does not run.
    pub(super) async fn take_over(&self, sink: &Sink) -> Option<(HubReader, Arc<News>)> {
        if lock(&self.running).strong_count() == 0 && sink.replica().is_some() && sink.behind() == 0
        {
            let mut options = SinkOptions {
                name: "gateway streams".to_owned(),
                after: Some(sink.whole_cursor()),
                ..SinkOptions::new()
            };
            options.qos.embargoed = self.takes_embargoed;
            let shared = self.client.start_sink(options).await.ok()?;
            let recent = Arc::new(watch::Sender::new(Recent::default()));
            recent.send_modify(|recent| recent.push(News::of(sink, None)));
            let mut running = lock(&self.running);
            // Another stream may have started it meanwhile.
            if running.strong_count() == 0 {
                *running = Arc::downgrade(&recent);
                tokio::spawn(run(shared, recent));
            }
        }
        let heads = sink.heads();
        let (mut reader, news) = self.after(|news| news.heads == heads)?;
        reader.handover = Some(sink.whole_cursor());
        Some((reader, news))
    }

    fn after(&self, is_last_read: impl Fn(&News) -> bool) -> Option<(HubReader, Arc<News>)> {
        let sender = lock(&self.running).upgrade()?;
        let recent = sender.borrow();
        // The latest half, lest it fall out again at once.
        let mut events = recent.events.iter().enumerate().rev().take(KEPT_EVENTS / 2);
        let (at, news) = events.find(|(_, news)| is_last_read(news))?;
        let reader = HubReader {
            recent: sender.subscribe(),
            next: recent.start + at as u64 + 1,
            handover: None,
        };
        Some((reader, Arc::clone(news)))
    }
}

async fn run(mut sink: Sink, recent: Arc<watch::Sender<Recent>>) {
    let (mut read_at, mut count) = (Instant::now(), 0);
    while read_at.elapsed() < LINGER || !recent.is_closed() {
        let event = timeout(TICK, sink.recv()).await.ok();
        let has_moved = || {
            sink.has_cursor()
                && recent
                    .borrow()
                    .events
                    .back()
                    .is_none_or(|last| last.heads != sink.heads())
        };
        if event.is_some() || has_moved() {
            let news = News::of(&sink, event);
            recent.send_modify(|recent| recent.push(news));
            count += 1;
            if count % EVENTS_A_TURN == 0 {
                tokio::task::yield_now().await;
            }
        }
        if !recent.is_closed() {
            read_at = Instant::now();
        }
    }
}

impl HubReader {
    /// `None` if it has fallen too far behind. Cancel-safe.
    pub(super) async fn next(&mut self) -> Option<Arc<News>> {
        loop {
            {
                let recent = self.recent.borrow_and_update();
                if let Some(news) = recent
                    .events
                    .get(self.next.checked_sub(recent.start)? as usize)
                {
                    self.next += 1;
                    return Some(Arc::clone(news));
                }
            }
            self.recent.changed().await.ok()?;
        }
    }
}
