//! Bounds the requests that are under way, for each host and in all.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::sys::lock;

/// Browsers allow themselves six.
const MAX_PER_HOST: usize = 4;
const MAX_REQUESTS: usize = 64;
/// Of those requests, this many may hold a large document. That is what bounds memory.
const MAX_LARGE: usize = 8;
pub(super) const LARGE_BYTES: usize = 512 << 10;

pub(super) struct Turns {
    hosts: Mutex<HashMap<String, Weak<Semaphore>>>,
    requests: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

impl Default for Turns {
    fn default() -> Self {
        Self {
            hosts: Mutex::default(),
            requests: Arc::new(Semaphore::new(MAX_REQUESTS)),
            large: Arc::new(Semaphore::new(MAX_LARGE)),
        }
    }
}

impl Turns {
    /// The host's turn comes first, so that the feeds of a slow host hold up no other.
    pub(super) async fn request(&self, host: &str) -> [OwnedSemaphorePermit; 2] {
        [take(&self.host(host)).await, take(&self.requests).await]
    }

    pub(super) async fn large_document(&self) -> OwnedSemaphorePermit {
        take(&self.large).await
    }

    fn host(&self, name: &str) -> Arc<Semaphore> {
        let mut hosts = lock(&self.hosts);
        if let Some(host) = hosts.get(name).and_then(Weak::upgrade) {
            return host;
        }
        hosts.retain(|_, host| host.strong_count() > 0);
        let host = Arc::new(Semaphore::new(MAX_PER_HOST));
        hosts.insert(name.to_owned(), Arc::downgrade(&host));
        host
    }
}

async fn take(turns: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    let turn = Arc::clone(turns).acquire_owned().await;
    turn.expect("it is never closed")
}
