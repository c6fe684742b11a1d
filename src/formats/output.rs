//! The formats in which items are written for programs.

use std::io;

use super::agency::newsml_g2;
use super::{json, ninjs};
use crate::item::Item;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    Json,
    Ninjs,
    NewsMl,
}

impl Format {
    /// One line.
    pub(crate) fn write(self, out: &mut Vec<u8>, item: &Item) -> io::Result<()> {
        match self {
            Self::Json => json::write_item(out, item),
            Self::Ninjs => ninjs::write_item(out, item),
            Self::NewsMl => newsml_g2::write_item(out, item),
        }
    }

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Json | Self::Ninjs => "json",
            Self::NewsMl => "xml",
        }
    }

    pub(crate) fn media_type(self) -> &'static str {
        match self {
            Self::Json | Self::Ninjs => "application/json",
            Self::NewsMl => "application/vnd.iptc.g2.newsitem+xml",
        }
    }
}
