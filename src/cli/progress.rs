//! One line at the foot of a terminal, for work that takes a while.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Work that is quicker than this shows nothing.
const DELAY: Duration = Duration::from_secs(1);
const PERIOD: Duration = Duration::from_millis(200);

static SHOWN: AtomicBool = AtomicBool::new(false);

pub(super) struct Progress {
    started: Instant,
    /// `None` if there is no one to watch.
    due: Option<Instant>,
}

impl Progress {
    /// Data that scrolls by on the same terminal is progress enough.
    pub(super) fn new(prints_data: bool) -> Self {
        let watched = io::stderr().is_terminal() && !(prints_data && io::stdout().is_terminal());
        let started = Instant::now();
        Self {
            started,
            due: watched.then_some(started + DELAY),
        }
    }

    pub(super) fn is_shown(&self) -> bool {
        SHOWN.load(Ordering::Relaxed)
    }

    /// `line` gets the seconds since the start. It gives `None` while there is nothing to show.
    pub(super) fn show(&mut self, line: impl FnOnce(f64) -> Option<String>) {
        if self.due.is_none_or(|due| Instant::now() < due) {
            return;
        }
        self.due = Some(Instant::now() + PERIOD);
        match line(self.started.elapsed().as_secs_f64()) {
            Some(line) => {
                SHOWN.store(true, Ordering::Relaxed);
                io::stderr()
                    .write_all(format!("\r{line}\x1b[K").as_bytes())
                    .ok();
            }
            None => erase(),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        erase();
    }
}

/// Makes way for a message.
pub(super) fn erase() {
    if SHOWN.swap(false, Ordering::Relaxed) {
        io::stderr().write_all(b"\r\x1b[K").ok();
    }
}
