//! The item, and the formats in which it comes and goes.

mod feed;
pub(crate) mod fetch;
pub(crate) mod filter;
mod html;
mod ids;
pub(crate) mod input;
pub(crate) mod item;
pub(crate) mod json;
pub(crate) mod limits;
pub(crate) mod ninjs;
mod object;
pub(crate) mod recent;
pub(crate) mod sequence;
pub(crate) mod terminal;
#[cfg(test)]
mod tests;
pub(crate) mod time;
mod uri;
