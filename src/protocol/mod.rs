//! The protocol as pure state machines: messages and time go in, effects come out.

pub(crate) mod address;
pub(crate) mod message;
