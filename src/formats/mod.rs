//! The item, and the formats in which it comes and goes.

mod feed;
mod html;
mod ids;
pub(crate) mod input;
pub(crate) mod json;
pub(crate) mod ninjs;
mod object;
pub(crate) mod recent;
pub(crate) mod sequence;
#[cfg(test)]
mod tests;
mod uri;
