//! Tests of the real binary and the library, over real DDS on loopback.

mod bench;
mod campaign;
mod cases;
mod cli;
mod compose;
mod demo;
mod editing;
mod failover;
mod feeds;
mod flags;
mod following;
mod http;
mod idle;
mod interop;
mod library;
mod links;
mod networks;
mod policies;
mod relays;
mod released;
mod republishing;
mod security;
mod sinks;
mod stories;
mod support;
mod trust;
