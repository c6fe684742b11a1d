//! The item, and the formats in which it comes and goes.

pub(crate) mod item;
