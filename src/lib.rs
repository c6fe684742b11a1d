//! A fault-tolerant news wire on DDS/RTPS.

mod dds;
mod lanes;
mod mailbox;
mod news;
mod protocol;
mod qos;

pub use news::item::{InvalidItem, Item, Priority, Status};
pub use qos::error::QosError;
pub use qos::policy::{Filter, Reliability, SinkQos, SourceQos, Start};
pub use qos::profiles::Profiles;
