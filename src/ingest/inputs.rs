//! Reads files, URLs, lists of feeds and standard input, once or over and over.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, SystemTime};

use futures::future::{BoxFuture, FutureExt, join_all};
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, spawn_blocking};
use tokio::time::{Instant, sleep};

use super::fetch::{Feed, Fetcher, Polled};
use super::intake::{Intake, Read, Report, Source};
use crate::sys::lock;

/// Parsing takes a few times the size of a document.
const MAX_PARSERS: usize = 2;
const BUFFER_BYTES: usize = 64 << 10;

struct Poller {
    intake: Arc<Intake>,
    fetcher: Fetcher,
    parsers: Semaphore,
    /// By address, so that a feed is polled once however many lists name it.
    listed: Mutex<HashMap<String, Weak<Listed>>>,
}

/// A feed that is polled for as long as a list names it.
struct Listed {
    name: Arc<str>,
    task: AbortHandle,
    intake: Arc<Intake>,
}

enum Origin {
    Stdin,
    /// With the time at which it was last changed, once it has been read.
    File(Option<SystemTime>),
    Url(Box<Feed>),
}

struct Input {
    source: Source,
    origin: Origin,
}

/// What one attempt at an input came to.
enum Attempt {
    Read(Report),
    Unchanged,
    /// It may work later, but should not be tried again before this.
    Later(String, Duration),
    Failed(String),
}

/// Reads on a thread of its own. With `--follow`, an input ends only if it fails for good before
/// it was ever read.
pub(crate) fn start(names: &[String], intake: Arc<Intake>) -> io::Result<()> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build()?;
    let inputs: Vec<_> = names.iter().map(|name| Input::new(name)).collect();
    let poller = Arc::new(Poller {
        intake,
        fetcher: Fetcher::default(),
        parsers: Semaphore::new(MAX_PARSERS),
        listed: Mutex::default(),
    });
    let all = async move {
        let Some(follow) = &poller.intake.follow else {
            for input in inputs {
                input.once(&poller).await;
            }
            return;
        };
        // Each has its own pace, and a slow server holds up no other.
        let follow = |input: Input| input.follow(Arc::clone(&poller), follow.period);
        join_all(inputs.into_iter().map(follow)).await;
    };
    thread::Builder::new()
        .spawn(move || runtime.block_on(all))
        .map(drop)
}

impl Poller {
    fn follow_listed(
        self: &Arc<Self>,
        addresses: Vec<String>,
        period: Duration,
    ) -> Vec<Arc<Listed>> {
        let mut all = lock(&self.listed);
        all.retain(|_, feed| feed.strong_count() > 0);
        let follow = |address: String| {
            all.get(&address)
                .and_then(Weak::upgrade)
                .unwrap_or_else(|| {
                    let input = Input::listed(&address);
                    self.intake.health.add(&input.source.name);
                    let feed = Arc::new(Listed {
                        name: Arc::clone(&input.source.name),
                        task: tokio::spawn(input.follow(Arc::clone(self), period)).abort_handle(),
                        intake: Arc::clone(&self.intake),
                    });
                    all.insert(address, Arc::downgrade(&feed));
                    feed
                })
        };
        addresses.into_iter().map(follow).collect()
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.task.abort();
        self.intake.health.inputs().remove(&self.name);
    }
}

impl Input {
    fn new(name: &str) -> Self {
        let has_scheme = |scheme: &str| {
            name.get(..scheme.len())
                .is_some_and(|s| s.eq_ignore_ascii_case(scheme))
        };
        let (source, origin) = if name == "-" {
            (Source::new("standard input", None), Origin::Stdin)
        } else if has_scheme("http://") || has_scheme("https://") {
            let feed = Box::new(Feed::new(name));
            let name = feed.address_without_password();
            (Source::new(&name, Some(name.clone())), Origin::Url(feed))
        } else {
            let path = std::path::absolute(name).unwrap_or_else(|_| name.into());
            let key = path.to_string_lossy().into_owned();
            (Source::new(name, Some(key)), Origin::File(None))
        };
        Self { source, origin }
    }

    fn listed(address: &str) -> Self {
        let mut input = Self::new(address);
        input.source.is_listed = true;
        input
    }

    fn once(mut self, poller: &Poller) -> BoxFuture<'_, ()> {
        let sender = &poller.intake.sender;
        async move {
            if sender.is_closed() {
                return;
            }
            let cause = match self.attempt(poller).await {
                Attempt::Read(Report { fault, feeds, .. }) => {
                    let mut feeds = feeds.unwrap_or_default();
                    feeds.sort();
                    feeds.dedup();
                    let reads = feeds.iter().map(|feed| Self::listed(feed).once(poller));
                    join_all(reads).await;
                    fault
                }
                Attempt::Unchanged => None,
                Attempt::Later(cause, _) | Attempt::Failed(cause) => Some(cause),
            };
            if let Some(cause) = cause {
                sender.send(Read::Failed(cause)).await.ok();
            }
        }
        .boxed()
    }

    fn follow(self, poller: Arc<Poller>, period: Duration) -> BoxFuture<'static, ()> {
        async move {
            match self.origin {
                Origin::Stdin => self.once(&poller).await,
                _ => self.poll(&poller, period).await,
            }
        }
        .boxed()
    }

    async fn poll(mut self, poller: &Arc<Poller>, period: Duration) {
        let (intake, name) = (&poller.intake, Arc::clone(&self.source.name));
        intake.health.add(&name);
        // Only an address that the user has typed may be a slip that deserves an end.
        let mut keeps_trying = self.source.is_listed;
        let (mut told, mut document_fault, mut _listed) = (None, None, Vec::new());
        while !intake.sender.is_closed() {
            let started = Instant::now();
            let (fault, pause) = match self.attempt(poller).await {
                // A malformed document may only be half written, so following goes on.
                Attempt::Read(report) => {
                    if let Some(feeds) = report.feeds {
                        _listed = poller.follow_listed(feeds, period);
                        intake.health.update(&name, |status| status.is_list = true);
                    }
                    if let Some(mut answers) = report.answers {
                        answers.recv().await;
                    }
                    (keeps_trying, document_fault) = (true, report.fault);
                    (document_fault.clone(), Duration::ZERO)
                }
                Attempt::Unchanged => (document_fault.clone(), Duration::ZERO),
                Attempt::Later(cause, pause) => (Some(cause), pause),
                Attempt::Failed(cause) if keeps_trying => (Some(cause), Duration::ZERO),
                Attempt::Failed(cause) => {
                    intake.health.failed(&name, &cause);
                    return drop(intake.sender.send(Read::Failed(cause)).await);
                }
            };
            match &fault {
                Some(cause) => intake.health.failed(&name, cause),
                None => intake.health.succeeded(&name),
            }
            if let Some(cause) = fault.as_ref().filter(|_| fault != told) {
                intake.warn(format_args!("{cause}; it will be tried again"));
            }
            told = fault;
            // Counting from its turn keeps the feeds of one host as spread out as their first polls.
            let started = match &self.origin {
                Origin::Url(feed) => feed.asked.max(started),
                _ => started,
            };
            sleep(pause.max(period.saturating_sub(started.elapsed()))).await;
        }
    }

    async fn attempt(&mut self, poller: &Poller) -> Attempt {
        let name = Arc::clone(&self.source.name);
        match &mut self.origin {
            Origin::Stdin => {
                let stdin = BufReader::with_capacity(BUFFER_BYTES, io::stdin());
                let read = |intake: &Intake, source: &mut _| {
                    Attempt::Read(intake.read(source, stdin, None, None))
                };
                self.blocking(poller, read).await
            }
            Origin::File(last_read) => {
                let changed = fs::metadata(&*name).and_then(|file| file.modified()).ok();
                if changed.is_some() && changed == *last_read {
                    return Attempt::Unchanged;
                }
                let read = move |intake: &Intake, source: &mut _| match File::open(&*name) {
                    Ok(file) => {
                        let file = BufReader::with_capacity(BUFFER_BYTES, file);
                        Attempt::Read(intake.read(source, file, None, None))
                    }
                    Err(error) => Attempt::Failed(format!("{name}: {error}")),
                };
                let attempt = self.blocking(poller, read).await;
                if matches!(attempt, Attempt::Read(_)) {
                    self.origin = Origin::File(changed);
                }
                attempt
            }
            Origin::Url(feed) => match feed.poll(&poller.fetcher).await {
                Ok(Polled::Changed(document)) => {
                    let _parser = poller.parsers.acquire().await;
                    let read = move |intake: &Intake, source: &mut _| {
                        // All of it moves here, or its turn would end before its memory is free.
                        let document = document;
                        let (address, kind) = (&*document.address, document.media_type.as_deref());
                        Attempt::Read(intake.read(source, &document.bytes[..], Some(address), kind))
                    };
                    self.blocking(poller, read).await
                }
                Ok(Polled::Unchanged) => Attempt::Unchanged,
                Ok(Polled::RetryAfter(pause)) => {
                    let wait = humantime::format_duration(Duration::from_secs(pause.as_secs()));
                    Attempt::Later(
                        format!("{name}: the server asks to be left alone for {wait}"),
                        pause,
                    )
                }
                Err(error) if error.is_transient() => {
                    Attempt::Later(error.to_string(), Duration::ZERO)
                }
                Err(error) => Attempt::Failed(error.to_string()),
            },
        }
    }

    async fn blocking(
        &mut self,
        poller: &Poller,
        read: impl FnOnce(&Intake, &mut Source) -> Attempt + Send + 'static,
    ) -> Attempt {
        let (intake, mut source) = (Arc::clone(&poller.intake), self.source.clone());
        match spawn_blocking(move || (read(&intake, &mut source), source)).await {
            Ok((attempt, source)) => {
                self.source = source;
                attempt
            }
            Err(error) => Attempt::Failed(format!("{}: {error}", self.source.name)),
        }
    }
}
