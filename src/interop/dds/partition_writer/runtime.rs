//! Runs dust_dds on the current tokio runtime, so that it needs no threads and can be ended.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use dust_dds::infrastructure::time::Time;
use dust_dds::runtime::{Clock, DdsRuntime, Spawner, TaskHandle, Timer};
use futures::FutureExt;
use tokio::sync::{Notify, watch};

/// Clones share their tasks.
#[derive(Clone, Default)]
pub(super) struct Tasks {
    aborted: watch::Sender<bool>,
    panicked: Arc<Notify>,
}

impl Tasks {
    pub(super) fn abort(&self) {
        self.aborted.send_replace(true);
    }

    pub(super) async fn panic(&self) {
        self.panicked.notified().await;
    }
}

impl Spawner for Tasks {
    type TaskHandle = Detached;

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> Detached {
        let (mut aborted, panicked) = (self.aborted.subscribe(), Arc::clone(&self.panicked));
        tokio::spawn(async move {
            tokio::select! {
                _ = aborted.wait_for(|&aborted| aborted) => {}
                outcome = AssertUnwindSafe(task).catch_unwind() => if outcome.is_err() {
                    panicked.notify_one();
                },
            }
        });
        Detached
    }
}

pub(super) struct Detached;

impl TaskHandle for Detached {
    /// Only the factory's `shutdown` joins, and we abort instead.
    fn join(&self) {}
}

#[derive(Clone)]
pub(super) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Time {
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let now = now.unwrap_or_default();
        Time::new(now.as_secs() as i32, now.subsec_nanos())
    }
}

impl Timer for SystemClock {
    fn delay(&mut self, duration: Duration) -> impl Future<Output = ()> + Send {
        tokio::time::sleep(duration)
    }
}

impl DdsRuntime for Tasks {
    type ClockHandle = SystemClock;
    type TimerHandle = SystemClock;
    type SpawnerHandle = Self;

    fn timer(&self) -> SystemClock {
        SystemClock
    }

    fn clock(&self) -> SystemClock {
        SystemClock
    }

    fn spawner(&self) -> Self {
        self.clone()
    }
}
