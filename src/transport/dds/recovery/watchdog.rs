//! Survives a deadlock in rustdds.
//!
//! Its discovery thread may hold a table for reading while it waits for the event loop, and making
//! an endpoint locks that table for writing. If the event loop then wants to read, all three wait
//! for good. It takes a burst of discovery, as at a start in a busy domain. Whoever next reads the
//! table waits too, with the participant's own lock, and then so does any call to the participant.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

type Call = Box<dyn FnOnce() + Send>;

/// Runs calls on a thread that can be abandoned.
pub(crate) struct Watchdog {
    calls: mpsc::Sender<Call>,
    timeout: Duration,
    is_stuck: AtomicBool,
}

impl Watchdog {
    pub(crate) fn start(timeout: Duration) -> std::io::Result<Self> {
        let (calls, queue) = mpsc::channel::<Call>();
        let thread = std::thread::Builder::new().name("dds calls".to_owned());
        thread.spawn(move || queue.into_iter().for_each(|call| call()))?;
        Ok(Self {
            calls,
            timeout,
            is_stuck: AtomicBool::new(false),
        })
    }

    /// A call has not returned, so the participant must be replaced, and dropping it may never end.
    pub(crate) fn is_stuck(&self) -> bool {
        self.is_stuck.load(Ordering::Relaxed)
    }

    pub(crate) fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, String> {
        if !self.is_stuck() {
            let (answer, answered) = mpsc::sync_channel(1);
            let call = Box::new(move || drop(answer.send(call())));
            if self.calls.send(call).is_ok()
                && let Ok(value) = answered.recv_timeout(self.timeout)
            {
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
        assert_eq!(Watchdog::start(Duration::MAX).unwrap().call(|| 7), Ok(7));
        let watchdog = Watchdog::start(Duration::from_millis(10)).unwrap();
        let (_never, blocked) = mpsc::channel::<()>();
        assert!(watchdog.call(move || blocked.recv()).is_err());
        assert!(watchdog.is_stuck());
        assert!(watchdog.call(|| 7).is_err());
    }
}
