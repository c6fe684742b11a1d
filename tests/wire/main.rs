//! Tests of the real binary and the library, over real DDS on loopback.

mod compose;
mod failover;
mod networks;
mod support;
