//! One line at the foot of a terminal, for work that takes a while.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::sys::lock;

/// Work that is quicker than this shows nothing.
const DELAY: Duration = Duration::from_secs(1);
const PERIOD: Duration = Duration::from_millis(200);

const LINE: &str = "{wide_msg}";
const BAR: &str = "{msg} [{bar:30}] {pos}/{len}";

/// Global, because any thread may log a message.
static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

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
        shown().is_some()
    }

    /// `line` gets the seconds since the start. It gives `None` while there is nothing to show.
    pub(super) fn show(&mut self, line: impl FnOnce(f64) -> Option<String>) {
        if self.take_turn() {
            match line(self.started.elapsed().as_secs_f64()) {
                Some(line) => draw(LINE, line, 0, 0),
                None => erase(),
            }
        }
    }

    pub(super) fn show_bar(&mut self, title: &str, done: u64, total: u64) {
        if self.take_turn() {
            draw(BAR, title.to_owned(), done, total);
        }
    }

    /// indicatif has no initial delay, and would have us format a line for every item.
    fn take_turn(&mut self) -> bool {
        let is_due = self.due.is_some_and(|due| due <= Instant::now());
        if is_due {
            self.due = Some(Instant::now() + PERIOD);
        }
        is_due
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        erase();
    }
}

/// Makes way for a message.
pub(super) fn erase() {
    if let Some(bar) = shown().take() {
        bar.finish_and_clear();
    }
}

fn draw(template: &str, message: String, done: u64, total: u64) {
    let mut shown = shown();
    let bar = shown.get_or_insert_with(|| {
        let style = ProgressStyle::with_template(template).expect("our templates are valid");
        ProgressBar::new(total).with_style(style.progress_chars("# "))
    });
    // The `with_` methods do not draw, so the line changes once.
    bar.clone().with_message(message).with_position(done).tick();
}

fn shown() -> MutexGuard<'static, Option<ProgressBar>> {
    lock(&SHOWN)
}
