//! Messages to frames and back. Nothing here names rustdds.

pub(crate) mod frame;
pub(crate) mod framer;
pub(crate) mod pace;
pub(crate) mod reassembly;
pub(crate) mod recent;
