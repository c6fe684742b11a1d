//! Converts bytes to items and back.

pub(crate) mod agency;
pub(crate) mod atom;
pub(crate) mod body;
mod feed;
mod html;
mod ids;
pub(crate) mod input;
pub(crate) mod json;
pub(crate) mod ninjs;
mod object;
pub(crate) mod output;
pub(crate) mod recent;
pub(crate) mod sequence;
pub(crate) mod subjects;
#[cfg(test)]
mod tests;
mod uri;
mod xml_writer;
