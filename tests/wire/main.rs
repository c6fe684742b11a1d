//! Tests of the real binary and the library, over real DDS on loopback.

mod cli;
mod demo;
mod failover;
mod feeds;
mod http;
mod library;
mod policies;
mod relays;
mod stories;
mod support;
