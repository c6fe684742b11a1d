//! Tests of the real binary and the library, over real DDS on loopback.

mod cli;
mod failover;
mod feeds;
mod library;
mod links;
mod policies;
mod relays;
mod stories;
mod support;
