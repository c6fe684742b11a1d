//! Runs the state machines on tokio, with real clocks, networks and disks.

pub(crate) mod driver;
#[cfg(feature = "cli")]
pub(crate) mod expiries;
#[cfg(feature = "cli")]
pub(crate) mod relay;
#[cfg(feature = "cli")]
pub(crate) mod replica;
pub(crate) mod site;

#[cfg(feature = "cli")]
pub(crate) mod systemd;
