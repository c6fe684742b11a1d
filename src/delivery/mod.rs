//! Hands news to a script, a folder, a webhook or another wire: in order, and at least once.
//! `docs/deliveries.md` describes it.

pub(crate) mod folder;
pub(crate) mod script;
pub(crate) mod webhook;
pub(crate) mod wire;

use std::collections::VecDeque;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::Duration;

use log::{error, info, warn};

use self::folder::Folder;
use self::script::Script;
use self::webhook::Webhook;
use self::wire::Wire;
use crate::accounts::Account;
use crate::accounts::notes::without_notes;
use crate::accounts::sight::{Sight, withdrawal, withdrawal_of};
use crate::formats::json;
use crate::formats::output::Format;
use crate::item::{Item, Status};
use crate::protocol::sink::event::{Event, Notice, Origin};
use crate::sys::private_file;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(crate) enum Target {
    Script(Script),
    Folder(Folder),
    Webhook(Webhook),
    Wire(Wire),
}

/// Why an item did not arrive.
#[derive(Debug, PartialEq)]
enum Problem {
    /// It is tried again, and not sooner than the target asks.
    Passing(String, Duration),
    /// The target will never take this item.
    Refused(String),
    /// It will take none.
    Fatal(String),
}

impl Problem {
    fn passing(cause: impl ToString) -> Self {
        Self::Passing(cause.to_string(), Duration::ZERO)
    }
}

struct Queued {
    item: Item,
    origin: Origin,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Wanted,
    /// A withdrawal that is only for a story that this delivery gave. Another's may have the same id.
    IfGiven,
}

pub(crate) struct Delivery {
    target: Target,
    format: Format,
    /// What the target may see.
    rights: Account,
    queue: VecDeque<Queued>,
    failures: u32,
    pub(crate) refused_file: PathBuf,
    pub(crate) refused: u64,
}

impl Delivery {
    pub(crate) fn new(
        target: Target,
        format: Format,
        rights: Account,
        refused_file: PathBuf,
    ) -> Self {
        Self {
            target,
            format,
            rights,
            queue: VecDeque::new(),
            failures: 0,
            refused_file,
            refused: 0,
        }
    }

    pub(crate) fn has_room(&self) -> bool {
        match self.target {
            Target::Wire(_) => {
                self.queue.len() < wire::WINDOW
                    && self
                        .queue
                        .iter()
                        .map(|queued| queued.origin.entry.size as usize)
                        .sum::<usize>()
                        < wire::WINDOW_BYTES
            }
            _ => self.queue.is_empty(),
        }
    }

    /// A target hears no notices, so it learns from a hold that what it has is out of date.
    pub(crate) fn push(&mut self, event: Event, origin: Origin) {
        let (read, former_topics) = (&self.rights.read, &origin.lineage.former_topics);
        let (item, kind) = match event {
            Event::Item(item) => match self.rights.sight(&item, former_topics, false) {
                Sight::Whole if self.rights.editor => (item, Kind::Wanted),
                Sight::Whole => (without_notes(&item).unwrap_or(item), Kind::Wanted),
                _ if item.status != Status::Usable && read.admit(former_topics) => {
                    (withdrawal(&item), Kind::Wanted)
                }
                _ => (withdrawal(&item), Kind::IfGiven),
            },
            Event::Notice(Notice::Changed { id, version }) => {
                // Another wire knows for itself whether it has the story. A link may not tell its topics.
                if !matches!(self.target, Target::Wire(_))
                    && !former_topics.is_empty()
                    && !read.admit(former_topics)
                {
                    return;
                }
                (withdrawal_of(&id, version), Kind::IfGiven)
            }
            Event::Notice(_) => return,
        };
        self.queue.push_back(Queued { item, origin, kind });
    }

    /// Tries to deliver all that is queued. If some is left, it says how long to wait first.
    pub(crate) async fn attempt(&mut self) -> Result<Option<Duration>, String> {
        let Some(Queued { item, .. }) = self.queue.front() else {
            return Ok(None);
        };
        let text = || {
            let mut text = Vec::new();
            self.format
                .write(&mut text, item)
                .map(|()| text)
                .map_err(|error| error.to_string())
        };
        let outcomes = match &self.target {
            Target::Script(script) => vec![script.run(&text()?).await],
            Target::Folder(folder) => vec![folder.write(item, self.format, &text()?)],
            Target::Webhook(webhook) => vec![webhook.call(self.format, text()?).await],
            Target::Wire(wire) => wire.publish(&self.queue).await,
        };
        for outcome in outcomes {
            let Some(Queued { item, .. }) = self.queue.front() else {
                break;
            };
            let subject = format!("version {} of {:?}", item.version, item.id);
            let is_refused = matches!(outcome, Err(Problem::Refused(_)));
            match outcome {
                Ok(()) if self.failures > 0 => {
                    info!("{subject} was delivered at attempt {}", self.failures + 1)
                }
                Ok(()) => {}
                Err(Problem::Refused(cause)) => {
                    let file = self.refused_file.display();
                    self.keep(item).map_err(|error| {
                        format!(
                            "{subject} was refused ({cause}), and cannot be kept in {file}: {error}"
                        )
                    })?;
                    error!("{subject} was refused for good, and is kept in {file}: {cause}");
                    self.refused += 1;
                }
                Err(Problem::Passing(cause, asked)) => {
                    let pause = self.next_pause().max(asked);
                    warn!(
                        "{subject} was not delivered: {cause}; trying again in {}",
                        humantime::format_duration(pause)
                    );
                    return Ok(Some(pause));
                }
                Err(Problem::Fatal(cause)) => {
                    return Err(format!("{subject} was not delivered: {cause}"));
                }
            }
            self.failures = 0;
            // The other wire must not go on with the version that a refused one corrects.
            if let Some(Queued { item, origin, .. }) = self.queue.pop_front()
                && is_refused
                && matches!(self.target, Target::Wire(_))
                && item.status == Status::Usable
                && item.version > 1
                && self.queue.iter().all(|later| later.item.id != item.id)
            {
                self.queue.push_back(Queued {
                    item: withdrawal(&item),
                    origin,
                    kind: Kind::IfGiven,
                });
            }
        }
        Ok((!self.queue.is_empty()).then_some(Duration::ZERO))
    }

    /// Chance keeps many senders from all coming back at once.
    fn next_pause(&mut self) -> Duration {
        let most = FIRST_PAUSE
            .saturating_mul(2_u32.saturating_pow(self.failures))
            .min(LONGEST_PAUSE)
            .as_millis() as u64;
        self.failures = self.failures.saturating_add(1);
        Duration::from_millis(fastrand::u64(most * 3 / 4..=most))
    }

    /// As a line that `revenge pub` reads.
    fn keep(&self, item: &Item) -> io::Result<()> {
        let mut line = Vec::new();
        json::write_item(&mut line, item)?;
        let path = std::path::absolute(&self.refused_file)?;
        private_file::create_folder(path.parent().unwrap_or(&path))?;
        let mut file = private_file::open(&path)?;
        file.lock()?;
        let length = file.seek(SeekFrom::End(0))?;
        file.write_all(&line)
            .and_then(|()| file.sync_all())
            .inspect_err(|_| drop(file.set_len(length)))?;
        private_file::sync_parent(&path)
    }

    pub(crate) async fn close(self) {
        if let Target::Wire(wire) = self.target {
            wire.close().await;
        }
    }
}
