//! One count of the memory that many sinks hold together.

mod wait_queue;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;

pub(crate) use self::wait_queue::Permit;
use self::wait_queue::WaitQueue;
use crate::sys::lock;

/// What it costs a holder to keep something that others share.
const HOLD_BYTES: usize = 128;
/// For each standing. The size of a reply is unknown until it comes, and may be a few megabytes.
const OPEN_PULLS: usize = 12;

/// Whether a sink's reader is known to take what it is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    New,
    Reading,
}

#[derive(Debug)]
pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
    /// The number of holds on each value, by its address.
    holders: Mutex<HashMap<usize, usize>>,
    freed: Notify,
    pulls: [WaitQueue; 2],
}

/// Keeps a value, and its bytes in the count. A value that many hold is counted once.
#[derive(Debug)]
pub(crate) struct Hold<T> {
    value: Arc<T>,
    bytes: usize,
    budget: Arc<Budget>,
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: AtomicUsize::new(0),
            holders: Mutex::default(),
            freed: Notify::new(),
            pulls: [(); 2].map(|()| WaitQueue::new(OPEN_PULLS)),
        })
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    /// The last quarter is kept for those that read, so that a crowd that does not cannot stop them.
    pub(crate) fn has_room(&self, standing: Standing) -> bool {
        self.used()
            < match standing {
                Standing::New => self.limit / 4 * 3,
                Standing::Reading => self.limit,
            }
    }

    /// Never refuses: the value is in memory already.
    pub(crate) fn hold<T>(self: &Arc<Self>, value: &Arc<T>, bytes: usize) -> Hold<T> {
        let mut holders = self.holders();
        let count = holders.entry(Arc::as_ptr(value).addr()).or_default();
        let added = HOLD_BYTES + if *count == 0 { bytes } else { 0 };
        *count += 1;
        self.used.fetch_add(added, Ordering::Relaxed);
        Hold {
            value: Arc::clone(value),
            bytes,
            budget: Arc::clone(self),
        }
    }

    /// Waits in line until there is room. Keep the permit until the reply has come.
    pub(crate) async fn permit_pull(&self, standing: Standing) -> Permit {
        let permit = self.pulls[standing as usize].acquire().await;
        loop {
            let freed = self.freed.notified();
            if self.has_room(standing) {
                return permit;
            }
            freed.await;
        }
    }

    fn holders(&self) -> MutexGuard<'_, HashMap<usize, usize>> {
        lock(&self.holders)
    }
}

impl<T> Hold<T> {
    pub(crate) fn value(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Hold<T> {
    fn drop(&mut self) {
        let (mut holders, key) = (self.budget.holders(), Arc::as_ptr(&self.value).addr());
        let mut freed = HOLD_BYTES;
        match holders.get_mut(&key) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                holders.remove(&key);
                freed += self.bytes;
            }
        }
        self.budget.used.fetch_sub(freed, Ordering::Relaxed);
        drop(holders);
        self.budget.freed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_shared_value_counts_once_and_readers_keep_a_reserve() {
        let (budget, value) = (Budget::new(40_000), Arc::new(0));
        let [first, second] = [(); 2].map(|()| budget.hold(&value, 30_000));
        assert_eq!(budget.used(), 30_000 + 2 * HOLD_BYTES);

        let mut newcomer = Box::pin(budget.permit_pull(Standing::New));
        let reader = budget.permit_pull(Standing::Reading);
        assert!(reader.now_or_never().is_some());
        drop(first);
        assert!((&mut newcomer).now_or_never().is_none());
        drop(second);
        assert!(newcomer.now_or_never().is_some());
        assert_eq!(budget.used(), 0);
    }
}
