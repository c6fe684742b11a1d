//! Tests of the real binary and the library, over real DDS on loopback.

mod bench;
mod failover;
mod support;
