//! When to restart a participant or replace an endpoint, and the workarounds for rustdds.

pub(crate) mod guarded;
pub(crate) mod liveness_probe;
pub(crate) mod peer_tracker;
pub(crate) mod replacement;
pub(crate) mod self_unmatch;
pub(crate) mod silence;
pub(crate) mod supervisor;
pub(crate) mod watchdog;
