//! A fault-tolerant news wire on DDS/RTPS.
//!
//! An acknowledged item reaches every reliable sink that wants it, once, whichever replica dies
//! and wherever the sink roams. With `revenge replica` running:
//!
//! ```no_run
#![doc = include_str!("../examples/hello.rs")]
//! ```

#![warn(missing_docs)]

mod budget;
mod cli;
mod client;
mod dds;
#[cfg(test)]
mod fuzz;
mod heap;
mod http;
#[cfg(test)]
mod isolation;
mod keys;
mod lanes;
mod link;
mod mailbox;
mod news;
mod node;
mod private_file;
mod protocol;
mod qos;
#[cfg(test)]
mod sim;
#[cfg(test)]
mod skip;
mod store;
mod transport;
mod xml_encoding;

#[doc(hidden)]
pub use cli::main as cli_main;
pub use client::Client;
pub use client::error::Error;
pub use client::options::{ClientOptions, Location, SinkOptions};
pub use client::sink::Sink;
pub use client::source::{Ack, Pending, Source};
pub use keys::source_key::SourceKey;
pub use news::filter::Filter;
pub use news::item::{Attachment, InvalidItem, Item, Priority, Status};
pub use protocol::publish_options::PublishOptions;
pub use protocol::sink::event::{Event, Notice, Receipt, SkipReason};
pub use qos::error::QosError;
pub use qos::policy::{Reliability, SinkQos, SourceQos, Start};
pub use qos::profiles::Profiles;
