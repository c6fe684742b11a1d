//! Policies, their compatibility, and XML profiles.

pub(crate) mod policy;
