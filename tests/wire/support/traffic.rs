//! A steady source, and the check of what sinks made of it.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Domain, Process, eventually};

/// It stops by itself after this long, whatever becomes of the test.
const LONGEST: Duration = Duration::from_secs(600);

/// `pub` with items named `<name>-0`, `<name>-1` and so on.
pub struct Traffic {
    name: String,
    pub source: Process,
    stop: Arc<AtomicBool>,
    writer: JoinHandle<usize>,
}

/// All that one `Traffic` published.
pub struct Published {
    name: String,
    pub ids: Vec<String>,
}

impl Traffic {
    pub fn start(domain: &Domain, name: &str, per_second: u32) -> Self {
        Self::through(
            domain.spawn(&["pub", "--json", "--timeout", "60s"]),
            name,
            per_second,
        )
    }

    /// `source` is a `pub --json` that reads standard input.
    pub fn through(mut source: Process, name: &str, per_second: u32) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let (mut stdin, stopped, prefix) = (source.take_stdin(), stop.clone(), name.to_owned());
        let writer = std::thread::spawn(move || {
            let (started, mut written) = (Instant::now(), 0);
            while !stopped.load(Ordering::Relaxed) && started.elapsed() < LONGEST {
                let item = json!({"id": format!("{prefix}-{written}"), "headline": "Steady news"});
                if stdin.write_all(format!("{item}\n").as_bytes()).is_err() {
                    break;
                }
                written += 1;
                let due = Duration::from_secs(1) * written / per_second;
                std::thread::sleep(due.saturating_sub(started.elapsed()));
            }
            written as usize
        });
        Self {
            name: name.to_owned(),
            source,
            stop,
            writer,
        }
    }

    /// Waits for this many more acks.
    #[track_caller]
    pub fn await_more(&self, acks: usize) {
        self.source.await_lines(self.source.count() + acks);
    }

    /// Stops, and checks that every item was acked once, as new.
    #[track_caller]
    pub fn finish(self) -> Published {
        self.stop.store(true, Ordering::Relaxed);
        let written = self.writer.join().unwrap();
        let source = self.source.exits(0);
        let ids: Vec<_> = (0..written).map(|n| format!("{}-{n}", self.name)).collect();
        assert_same(&source.field("id"), &ids);
        assert!(source.json().iter().all(|ack| ack["duplicate"] == false));
        Published {
            name: self.name,
            ids,
        }
    }
}

impl Published {
    /// Waits for the last item, then checks that the sink has each once, in order.
    #[track_caller]
    pub fn assert_reached(&self, sink: &Process) {
        let last = format!("{:?}", self.ids.last().unwrap());
        eventually(&last, || {
            match sink.lines().iter().rev().any(|line| line.contains(&last)) {
                true => Ok(()),
                false => Err(sink.count()),
            }
        });
        self.assert_among(sink.field("id"));
    }

    #[track_caller]
    pub fn assert_among(&self, mut ids: Vec<String>) {
        ids.retain(|id| {
            id.rsplit_once('-')
                .is_some_and(|(name, _)| name == self.name)
        });
        assert_same(&ids, &self.ids);
    }
}

#[track_caller]
fn assert_same(got: &[String], wanted: &[String]) {
    let differ = (0..got.len().max(wanted.len())).find(|&at| got.get(at) != wanted.get(at));
    if let Some(at) = differ {
        panic!(
            "of {} and {} ids, number {at} is {:?} and should be {:?}",
            got.len(),
            wanted.len(),
            got.get(at),
            wanted.get(at)
        );
    }
}
