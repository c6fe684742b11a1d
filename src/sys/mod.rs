//! What the product needs of the operating system: memory, files and terminals.

pub(crate) mod budget;
pub(crate) mod heap;
pub(crate) mod private_file;
pub(crate) mod rate_limiter;
pub(crate) mod socket;
pub(crate) mod terminal;
pub(crate) mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic elsewhere must not take this thread too.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
