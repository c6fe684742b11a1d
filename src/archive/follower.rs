//! The archive's sink.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use log::warn;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout_at};

use super::Archive;
use super::version::Arrival;
use super::writer::{Batch, Writer};
use crate::client::Client;
use crate::client::options::SinkOptions;
use crate::client::sink::Sink;
use crate::protocol::sink::event::{Event, Notice};
use crate::qos::policy::Start;

/// Each batch is one sync.
const BATCH_TIME: Duration = Duration::from_millis(100);
const BATCH_BYTES: usize = 8 << 20;
const BATCH_ITEMS: usize = 4096;
const RETRY: Duration = Duration::from_secs(1);
/// The archive is of use without a wire too. Kills are read first, so this is time enough for them.
const START_TIME: Duration = Duration::from_secs(3);

pub(crate) struct Follower {
    pub(super) archive: Arc<Archive>,
    pub(super) writer: Writer,
}

impl Follower {
    /// It may be dropped at any moment.
    pub(crate) async fn run(self, client: Client) -> Result<Infallible, String> {
        let Self {
            archive,
            mut writer,
        } = self;
        let mut saved = writer.cursor().map_err(|error| error.to_string())?;
        let mut options = SinkOptions {
            name: "gateway archive".to_owned(),
            ..SinkOptions::new()
        }
        .start(Start::All)
        .embargoed();
        if let Some(cursor) = &saved {
            options = options.after(cursor).map_err(|error| error.to_string())?;
        }
        let mut sink = client
            .start_sink(options)
            .await
            .map_err(|error| error.to_string())?;
        let (started, mut batch) = (Instant::now(), Batch::default());
        loop {
            if archive.condition.borrow().trouble.is_some() {
                sleep(RETRY).await;
            } else {
                batch = gather(&mut sink).await;
                batch.cursor = sink
                    .has_cursor()
                    .then(|| sink.cursor())
                    .filter(|cursor| Some(cursor) != saved.as_ref());
                saved = batch.cursor.clone().or(saved);
            }
            let held = sink.held_by_replicas().ok();
            let has_read_all = held.as_ref().is_some_and(|held| sink.has_read(held));
            let step = spawn_blocking(move || (writer.step(&mut batch), writer, batch));
            let outcome;
            (outcome, writer, batch) = step.await.map_err(|error| error.to_string())?;
            archive.condition.send_modify(|condition| {
                let trouble = outcome.err().map(|error| {
                    format!(
                        "the archive in {} cannot be written: {error}",
                        archive.folder.display()
                    )
                });

                (condition.trouble, condition.behind) = (trouble, sink.behind());
                condition.is_ready |= has_read_all || started.elapsed() >= START_TIME;
                condition.wire_length = held.map_or(condition.wire_length, |held| held.items());
            });
        }
    }
}

async fn gather(sink: &mut Sink) -> Batch {
    let (mut batch, mut bytes, end) = (Batch::default(), 0, Instant::now() + BATCH_TIME);
    while !batch.is_full
        && let Ok(event) = timeout_at(end, sink.recv()).await
    {
        match (event, sink.take_origin()) {
            (Event::Notice(notice @ Notice::Gap { count }), _) => {
                warn!("the archive has a {notice}");
                batch.missed += count;
            }
            (event, Some(origin)) => {
                let arrival = Arrival::of(event, origin);
                bytes += arrival
                    .as_ref()
                    .map_or(0, |arrival| arrival.version.item.weight());
                batch.arrivals.extend(arrival);
            }
            _ => {}
        }
        batch.is_full = bytes >= BATCH_BYTES || batch.arrivals.len() >= BATCH_ITEMS;
    }
    // A reader that is far behind would only make many small segments.
    batch.is_full |= !batch.arrivals.is_empty() && sink.behind() > 2 * BATCH_ITEMS as u64;
    batch
}
