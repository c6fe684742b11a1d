//! A semaphore that serves its oldest and its newest waiter by turns. No one waits for ever, and
//! one who comes just after a crowd does not wait for all of it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::oneshot;

use crate::sys::lock;

#[derive(Clone, Debug)]
pub(super) struct WaitQueue(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    free: usize,
    waiting: VecDeque<oneshot::Sender<Permit>>,
    newest_is_next: bool,
}

#[derive(Debug)]
pub(crate) struct Permit(WaitQueue);

impl WaitQueue {
    pub(super) fn new(permits: usize) -> Self {
        Self(Arc::new(Mutex::new(State {
            free: permits,
            waiting: VecDeque::new(),
            newest_is_next: false,
        })))
    }

    pub(super) async fn acquire(&self) -> Permit {
        let (sender, permit) = oneshot::channel();
        {
            let mut state = self.lock();
            if state.free > 0 {
                state.free -= 1;
                return Permit(self.clone());
            }
            state.waiting.push_back(sender);
        }
        permit
            .await
            .expect("a wait_queue drops only waiters that left")
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.newest_is_next = !state.newest_is_next;
        let next = std::iter::from_fn(|| match state.newest_is_next {
            true => state.waiting.pop_back(),
            false => state.waiting.pop_front(),
        })
        .find(|waiter| !waiter.is_closed());
        state.free += usize::from(next.is_none());
        drop(state);
        // If it has left just now, dropping the new permit passes that on.
        if let Some(waiter) = next {
            waiter.send(Self(self.0.clone())).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn both_ends_are_served_and_one_who_leaves_loses_no_permit() {
        let wait_queue = WaitQueue::new(1);
        let mut permit = wait_queue.acquire().now_or_never();
        let mut waiters: VecDeque<_> = (0..5).map(|_| Box::pin(wait_queue.acquire())).collect();
        assert!(waiters.iter_mut().all(|w| w.now_or_never().is_none()));
        waiters.pop_front();
        for index in [3, 0, 2, 1] {
            drop(permit.take());
            permit = Some((&mut waiters[index]).now_or_never().unwrap());
        }
        assert!(wait_queue.acquire().now_or_never().is_none());
        drop(permit);
        assert!(wait_queue.acquire().now_or_never().is_some());
    }
}
