//! Drives the intake: interop news to our replica, and acks back.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::{Context, Failed, TICK};
use crate::clock;
use crate::interop::dds::{Domain, Reader, Topic};
use crate::interop::model::intake::Intake;
use crate::interop::model::{Ack, Guid, News};
use crate::protocol::address::{Address, Channel};
use crate::protocol::message::Message;
use crate::transport::mailbox::Mailbox;

const MAILBOX_BYTES: usize = 4 << 20;
/// Acks that wait for a slow reader. Past this they are dropped.
const MAX_QUEUED_ACKS: usize = 16_384;
/// Samples taken from one reader before the replica is given them.
const BURST: usize = 1024;
const IDLE_TICK: Duration = Duration::from_secs(1);
const MAX_KNOWN_WRITERS: usize = 4096;

pub(super) async fn run(context: &Context, domain: &Domain, intake: &mut Intake) -> Failed {
    let rotating_writer = domain.rotating_writer::<Ack>(Topic::Acks).await?;
    let mut rotating_writer = rotating_writer.repeating_after_renewals();
    let (queue, mut queued) = mpsc::channel::<Ack>(MAX_QUEUED_ACKS);
    let writing = async {
        while let Some(ack) = rotating_writer.meanwhile(queued.recv()).await? {
            let weight = ack.id.len() + ack.reason.len() + ack.after.len() * 16;
            rotating_writer.write(ack, weight).await?;
        }
        std::future::pending().await
    };
    tokio::select! {
        failed = writing => failed,
        failed = take_in(context, domain, intake, queue) => failed,
    }
}

async fn take_in(
    context: &Context,
    domain: &Domain,
    intake: &mut Intake,
    acks: mpsc::Sender<Ack>,
) -> Failed {
    // Best-effort, so that a dead replica holds up no other's writer.
    let mut overheard = domain.reader::<Ack>(Topic::Acks, false)?;
    let mut news = NewsReaders {
        reliable: domain.reader(Topic::In, true)?,
        best_effort: None,
        writers: HashMap::new(),
    };
    let mailbox = Mailbox::new(MAILBOX_BYTES);
    let port = context.dds.port(mailbox.clone());
    let replica = Channel::Direct(Address::replica(context.id));
    let mut discovered = context.discovered.subscribe();
    loop {
        if news.best_effort.is_none() && discovered.borrow().has_best_effort_writer() {
            news.best_effort = Some(domain.reader(Topic::In, false)?);
        }
        intake.advance(clock::now(), &context.beacon());
        for submit in intake.submits.drain(..) {
            port.send(replica, Arc::new(Message::Submit(submit)));
        }
        for ack in intake.acks.drain(..) {
            if !ack.reason.is_empty() {
                log::debug!("interop news {:?} is not stored: {}", ack.id, ack.reason);
            }
            acks.try_send(ack).ok();
        }
        let mut step = async |intake: &mut Intake| {
            tokio::select! {
                packet = mailbox.recv() => intake.handle(&packet.message),
                sample = overheard.recv() => if let Ok(ack) = sample.value {
                    intake.overhear(clock::now(), ack);
                },
                (writer, number, value) = news.recv(domain) => {
                    intake.hear(clock::now(), writer, number, value);
                }
            }
        };
        let pause = if intake.is_idle() { IDLE_TICK } else { TICK };
        tokio::select! {
            () = step(intake) => {}
            _ = discovered.changed() => {}
            () = sleep(pause) => {}
        }
        for _ in 0..BURST {
            let more = tokio::task::unconstrained(step(intake));
            if more.now_or_never().is_none() {
                break;
            }
        }
    }
}

/// A reliable reader matches no best-effort writer, and a best-effort one asks for no repairs.
struct NewsReaders {
    reliable: Reader<News>,
    best_effort: Option<Reader<News>>,
    /// Whether each is reliable. It outlasts discovery, as samples outlast their writer.
    writers: HashMap<Guid, bool>,
}

impl NewsReaders {
    /// Each sample once, though both readers have those of reliable writers. Cancel-safe.
    async fn recv(&mut self, domain: &Domain) -> (Guid, u64, Result<News, String>) {
        loop {
            let best_effort = async {
                match &mut self.best_effort {
                    Some(reader) => reader.recv().await,
                    None => std::future::pending().await,
                }
            };
            let (sample, came_reliably) = tokio::select! {
                sample = self.reliable.recv() => (sample, true),
                sample = best_effort => (sample, false),
            };
            if came_reliably || !self.is_reliable(domain, sample.writer) {
                return (sample.writer, sample.number, sample.value);
            }
        }
    }

    /// A writer that has already left counts as best-effort: a repeat is harmless, and a loss not.
    fn is_reliable(&mut self, domain: &Domain, writer: Guid) -> bool {
        if self.writers.len() >= MAX_KNOWN_WRITERS {
            self.writers.clear();
        }
        let look_up = || domain.discovered().is_reliable(&writer).unwrap_or(false);
        *self.writers.entry(writer).or_insert_with(look_up)
    }
}
