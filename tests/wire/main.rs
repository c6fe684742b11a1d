//! Tests of the real binary and the library, over real DDS on loopback.

mod campaign;
mod cli;
mod compose;
mod failover;
mod feeds;
mod library;
mod links;
mod networks;
mod policies;
mod relays;
mod stories;
mod support;
