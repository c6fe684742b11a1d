//! The protocol's channels over DDS. `docs/transport.md` describes the design.
//!
//! Nothing outside this module names `rustdds`.

mod confine;
pub(crate) mod edge;
mod error;
mod farewell;
mod frame;
mod framer;
mod guarded;
mod hub;
mod interface;
pub(crate) mod outlet;
mod pace;
mod participant;
pub(crate) mod plain;
mod pulse;
mod pump;
mod reassembly;
mod recent;
mod repeater;
mod replacement;
mod reunion;
pub(crate) mod security;
mod session;
mod silence;
mod supervisor;
mod switchboard;
#[cfg(test)]
mod tests;
mod topic;
mod watchdog;
mod writers;

pub(crate) use error::DdsError;
#[cfg(test)]
pub(crate) use frame::sample_frame;
pub(crate) use hub::{Hub, Port};
pub(crate) use interface::Interface;
pub(crate) use security::Security;
