//! The protocol's channels over DDS. `docs/transport.md` describes the design.
//!
//! Nothing outside this module names `rustdds`.

mod error;
mod frame;
mod hub;
mod interface;
mod pace;
mod participant;
mod pump;
mod reassembly;
mod recent;
mod repeater;
mod reunion;
mod session;
mod silence;
mod switchboard;
#[cfg(test)]
mod tests;
mod topic;
mod writers;

pub(crate) use error::{DdsError, MAX_DOMAIN};
pub(crate) use hub::{Hub, Port};
pub(crate) use interface::Interface;
