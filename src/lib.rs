//! A fault-tolerant news wire on DDS/RTPS.
//!
//! An acknowledged item reaches every reliable sink that wants it, once, whichever replica dies
//! and wherever the sink roams. With `revenge replica` running:
//!
//! ```no_run
#![doc = include_str!("../examples/hello.rs")]
//! ```

#![warn(missing_docs)]
#![cfg_attr(
    not(feature = "cli"),
    allow(
        dead_code,
        unused_imports,
        reason = "the default build judges what is unused"
    )
)]

mod accounts;
#[cfg(feature = "cli")]
mod archive;
#[cfg(feature = "cli")]
mod cli;
mod client;
mod clock;
#[cfg(feature = "cli")]
mod delivery;
mod error;
#[cfg(feature = "cli")]
mod formats;
#[cfg(feature = "cli")]
mod http_client;
#[cfg(feature = "cli")]
mod ingest;
#[cfg(feature = "cli")]
mod interop;
mod item;
mod keys;
#[cfg(feature = "cli")]
mod monitor;
mod protocol;
mod qos;
#[cfg(feature = "cli")]
mod query;
mod runtime;
#[cfg(feature = "cli")]
mod server;
#[cfg(feature = "cli")]
mod store;
mod sys;
#[cfg(test)]
mod testing;
mod transport;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as cli_main;
pub use client::Client;
pub use client::options::{ClientOptions, Location, SinkOptions};
pub use client::sink::Sink;
pub use client::source::{Ack, Pending, Source};
pub use error::Error;
pub use item::filter::Filter;
pub use item::{Attachment, InvalidItem, Item, Priority, Status};
pub use keys::source_key::SourceKey;
pub use protocol::publish_options::PublishOptions;
pub use protocol::sink::event::{Event, Notice, Receipt, SkipReason};
pub use qos::error::QosError;
pub use qos::policy::{Reliability, SinkQos, SourceQos, Start};
pub use qos::profiles::Profiles;
