//! Tests of the real binary and the library, over real DDS on loopback.

mod campaign;
mod cli;
mod compose;
mod failover;
mod feeds;
mod interop;
mod library;
mod networks;
mod policies;
mod relays;
mod security;
mod stories;
mod support;
mod trust;
