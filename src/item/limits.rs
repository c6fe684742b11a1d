//! How large an item and its parts may be.

/// The most text that one item may hold, over all its fields.
pub(crate) const MAX_ITEM_BYTES: usize = 1 << 20;
/// Ids are URLs at their longest.
pub(crate) const MAX_ID_BYTES: usize = 4096;
/// Agencies tag a story with a few dozen subjects at most.
pub(crate) const MAX_TOPICS: usize = 256;
pub(crate) const MAX_TOPIC_BYTES: usize = 1024;
/// For a name that is copied into many items: a feed's title, or `pub --source`.
pub(crate) const MAX_SHARED_SOURCE_BYTES: usize = 4096;
/// Authors, subjects, attachments, partitions and extras together.
pub(crate) const MAX_LISTED: usize = 1024;
/// A replica keeps it for good, once a story has been corrected.
pub(crate) const MAX_REVISION_BYTES: usize = 256;
pub(crate) const MAX_TRUST: u8 = 100;
/// With its headers, a batch of this size fits one datagram on loopback.
pub(crate) const MAX_BATCH_BYTES: usize = 64_000;
/// That an account may read, and that it may publish.
pub(crate) const MAX_ACCOUNT_TOPICS: usize = 256;
