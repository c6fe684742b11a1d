//! Ends the processes that `demo` and `bench` start when those are gone, however they went.

use std::os::unix::process::parent_id;
use std::time::Duration;
use std::{env, process, thread};

/// A child finds its parent's process id in this variable.
pub(super) const PARENT: &str = "REVENGE_PARENT";
const CHECK_PERIOD: Duration = Duration::from_millis(500);

pub(super) fn end_with_parent() {
    let Some(parent) = env::var(PARENT).ok().and_then(|id| id.parse::<u32>().ok()) else {
        return;
    };
    thread::spawn(move || {
        while parent_id() == parent {
            thread::sleep(CHECK_PERIOD);
        }
        process::exit(1);
    });
}
