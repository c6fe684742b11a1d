//! Tests of the real binary and the library, over real DDS on loopback.

mod bench;
mod campaign;
mod cli;
mod compose;
mod demo;
mod failover;
mod feeds;
mod flags;
mod http;
mod idle;
mod interop;
mod library;
mod links;
mod networks;
mod policies;
mod relays;
mod released;
mod security;
mod sinks;
mod stories;
mod support;
mod trust;
