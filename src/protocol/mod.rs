//! The protocol as pure state machines: messages and time go in, effects come out.

pub(crate) mod address;
pub(crate) mod batch;
pub(crate) mod chronicle;
pub(crate) mod codec;
pub(crate) mod contacts;
pub(crate) mod election;
pub(crate) mod fetch;
mod gaps;
pub(crate) mod journal;
pub(crate) mod lanes;
pub(crate) mod machine;
pub(crate) mod message;
pub(crate) mod plain;
pub(crate) mod puller;
pub(crate) mod reach;
pub(crate) mod recent;
pub(crate) mod record;
pub(crate) mod relay;
pub(crate) mod replica;
pub(crate) mod roster;
pub(crate) mod seal;
mod session;
pub(crate) mod sink;
pub(crate) mod source;
pub(crate) mod stash;
pub(crate) mod survey;
pub(crate) mod time;
