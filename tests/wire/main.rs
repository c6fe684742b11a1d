//! Tests of the real binary and the library, over real DDS on loopback.

mod failover;
mod links;
mod support;
