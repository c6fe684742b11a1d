//! Runs the state machines on tokio, with real clocks, networks and disks.

pub(crate) mod driver;
pub(crate) mod relay;
pub(crate) mod replica;
pub(crate) mod site;
pub(crate) mod sources;
