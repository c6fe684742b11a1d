//! What can go wrong for a client.

use crate::item::InvalidItem;
use crate::qos::error::QosError;

/// Each variant says what the caller can do next. Its text names the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The item or request is not acceptable, and never will be. Nothing was stored.
    #[error("rejected: {0}")]
    Rejected(String),
    /// No replica could be used in time. Nothing was stored, so try again.
    #[error("{0}")]
    Unavailable(String),
    /// The item was sent and no ack came: it may or may not be stored. Publishing it again under
    /// the same id is safe.
    #[error("outcome unknown: {0}")]
    OutcomeUnknown(String),
    /// An option is wrong, or the network that it names cannot be used.
    #[error("{0}")]
    Options(String),
    /// A durable sink's cursor file cannot be read or written.
    #[error("{0}")]
    Cursor(String),
}

impl From<InvalidItem> for Error {
    fn from(invalid: InvalidItem) -> Self {
        Self::Rejected(invalid.to_string())
    }
}

impl From<QosError> for Error {
    fn from(error: QosError) -> Self {
        Self::Options(error.to_string())
    }
}
