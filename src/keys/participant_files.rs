//! The files of a participant's folder, by the names that rustdds looks for: those of ROS 2.

pub(crate) const KEY: &str = "key.pem";
pub(crate) const CERTIFICATE: &str = "cert.pem";
pub(crate) const IDENTITY_AUTHORITY: &str = "identity_ca.cert.pem";
pub(crate) const PERMISSIONS_AUTHORITY: &str = "permissions_ca.cert.pem";
pub(crate) const GOVERNANCE: &str = "governance.p7s";
pub(crate) const PERMISSIONS: &str = "permissions.p7s";
