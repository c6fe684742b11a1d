//! Tests of the real binary and the library, over real DDS on loopback.

mod demo;
mod failover;
mod support;
