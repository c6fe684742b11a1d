//! QUIC links, which carry the protocol's messages where multicast does not reach.
//!
//! A [`Listener`] listens, and gives each remote node a port on its transport. A [`Link`] connects.

mod admission;
mod beacon_throttle;
mod compression;
mod dialer;
mod ending;
mod endpoint;
mod frame;
mod listener;
mod nodes;
mod outbox;

mod restriction;
mod rules;
mod session;
mod streams;
mod target;

pub(crate) use self::admission::Limits;
pub(crate) use self::dialer::Link;
pub(crate) use self::listener::Listener;
pub(crate) use self::target::Target;
