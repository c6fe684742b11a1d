//! Tests of the real binary and the library, over real DDS on loopback.

mod campaign;
mod failover;
mod support;
