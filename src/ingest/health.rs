//! How each followed input and the drop folder last fared.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use crate::sys::lock;

#[derive(Default)]
pub(crate) struct Health {
    inputs: Mutex<BTreeMap<Arc<str>, Status>>,
    pub(crate) files_done: AtomicU64,
    pub(crate) files_failed: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Status {
    pub(crate) last_success: Option<SystemTime>,
    /// With its cause, which is safe to print.
    pub(crate) last_error: Option<(SystemTime, String)>,
    pub(crate) errors: u64,
    pub(crate) is_failing: bool,
    /// It brings no news of its own.
    pub(crate) is_list: bool,
}

impl Health {
    pub(crate) fn inputs(&self) -> MutexGuard<'_, BTreeMap<Arc<str>, Status>> {
        lock(&self.inputs)
    }

    /// Lists an input that has not been tried yet.
    pub(super) fn add(&self, name: &Arc<str>) {
        self.update(name, |_| {});
    }

    pub(super) fn succeeded(&self, name: &Arc<str>) {
        self.update(name, |status| {
            (status.last_success, status.is_failing) = (Some(SystemTime::now()), false);
        });
    }

    pub(super) fn failed(&self, name: &Arc<str>, cause: &str) {
        self.lost_part(name, cause);
        self.update(name, |status| status.is_failing = true);
    }

    /// An entry or a file was bad, and the input works all the same.
    pub(super) fn lost_part(&self, name: &Arc<str>, cause: &str) {
        self.update(name, |status| {
            status.last_error = Some((SystemTime::now(), cause.to_owned()));
            status.errors += 1;
        });
    }

    pub(super) fn update(&self, name: &Arc<str>, change: impl FnOnce(&mut Status)) {
        change(self.inputs().entry(Arc::clone(name)).or_default());
    }
}
