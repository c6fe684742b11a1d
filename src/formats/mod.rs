//! Converts bytes to items and back.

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
