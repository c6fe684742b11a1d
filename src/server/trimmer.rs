//! Gives memory back to the system once streams and large requests have ended.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

/// Streams end in crowds, and a sink frees its queue a moment after its stream.
const DELAY: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Trimmer(Arc<Notify>);

pub(super) struct TrimOnDrop(Arc<Notify>);

impl Trimmer {
    pub(super) fn start() -> Self {
        let asked = Arc::new(Notify::new());
        let trimmer = Self(Arc::clone(&asked));
        tokio::spawn(async move {
            loop {
                asked.notified().await;
                tokio::time::sleep(DELAY).await;
                crate::sys::heap::trim();
            }
        });
        trimmer
    }

    pub(super) fn on_drop(&self) -> TrimOnDrop {
        TrimOnDrop(Arc::clone(&self.0))
    }
}

impl Drop for TrimOnDrop {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}
