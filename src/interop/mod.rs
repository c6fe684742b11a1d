//! Serves other vendors' DDS programs. `docs/interop.md` describes it.

pub(crate) mod dds;
pub(crate) mod model;
pub(crate) mod services;
