//! Survives a deadlock in rustdds.
//!
//! Its discovery thread may hold a table for reading while it waits for the event loop, and making
//! an endpoint locks that table for writing. If the event loop then wants to read, all three wait
//! for good. It takes a burst of discovery, as at a start in a busy domain. Whoever next reads the
//! table waits too, with the participant's own lock, and then so does any call to the participant.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

/// Runs each call on a thread that can be abandoned.
pub(super) struct Watchdog {
    patience: Duration,
    is_stuck: AtomicBool,
}

impl Watchdog {
    pub(super) fn new(patience: Duration) -> Self {
        let is_stuck = AtomicBool::new(false);
        Self { patience, is_stuck }
    }

    /// A call has not returned, so the participant must be replaced, and dropping it may never end.
    pub(super) fn is_stuck(&self) -> bool {
        self.is_stuck.load(Ordering::Relaxed)
    }

    pub(super) fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, String> {
        if !self.is_stuck() {
            let (answer, answered) = mpsc::channel();
            let thread = std::thread::Builder::new().spawn(move || drop(answer.send(call())));
            thread.map_err(|error| error.to_string())?;
            if let Ok(value) = answered.recv_timeout(self.patience) {
                return Ok(value);
            }
            self.is_stuck.store(true, Ordering::Relaxed);
        }
        Err("the DDS library is stuck, and its participant will be replaced".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_never_returns_is_abandoned_and_no_other_is_tried() {
        assert_eq!(Watchdog::new(Duration::MAX).call(|| 7), Ok(7));
        let watchdog = Watchdog::new(Duration::from_millis(10));
        let (_never, blocked) = mpsc::channel::<()>();
        assert!(watchdog.call(move || blocked.recv()).is_err());
        assert!(watchdog.is_stuck());
        assert!(watchdog.call(|| 7).is_err());
    }
}
