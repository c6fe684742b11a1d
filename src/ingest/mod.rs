//! Reads files and feeds for a publisher, once or over and over.

pub(crate) mod fetch;
pub(crate) mod follow;
pub(crate) mod inputs;
pub(crate) mod state;
