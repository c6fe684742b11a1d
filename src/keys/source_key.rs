//! The key with which a source signs.

use std::path::Path;

use rcgen::{KeyPair, PKCS_ED25519};
use ring::signature::Ed25519KeyPair;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;

use super::{KeyError, files};
use crate::error::Error;
use crate::protocol::seal::Signer;

/// A source's secret key, for [`Client::signed_source`](crate::client::Client::signed_source).
///
/// Its `Debug` form shows nothing secret.
#[derive(Clone, Debug)]
pub struct SourceKey(pub(crate) Signer);

impl SourceKey {
    /// Reads a file that `revenge keys source` made, or any Ed25519 key in PKCS #8 and PEM.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read(path.as_ref()).map_err(|error| Error::Options(error.to_string()))
    }

    pub(crate) fn create(path: &Path) -> Result<Self, KeyError> {
        files::write_secret(path, KeyPair::generate_for(&PKCS_ED25519)?.serialize_pem())?;
        Self::read(path)
    }

    fn read(path: &Path) -> Result<Self, KeyError> {
        let der = PrivatePkcs8KeyDer::from_pem_slice(files::read(path)?.as_bytes()).ok();
        let pair = der.and_then(|der| {
            Ed25519KeyPair::from_pkcs8_maybe_unchecked(der.secret_pkcs8_der()).ok()
        });
        let problem = "this is not a source's Ed25519 key; `revenge keys source` makes one";
        pair.map(|pair| Self(Signer::new(pair)))
            .ok_or_else(|| KeyError::unusable(path, problem))
    }
}
