//! The certificate authority of a site: an ECDSA P-256 key, and a certificate that it signed itself.

use std::path::Path;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, PublicKeyData,
};

use super::{KeyError, files};

pub(crate) const CERTIFICATE_FILE: &str = "authority.pem";
pub(crate) const KEY_FILE: &str = "authority.key";

const LIFETIME: Duration = Duration::from_secs(30 * 365 * 86_400);
/// Certificates begin this long ago, so that a peer with a slow clock accepts a new one.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

pub(crate) struct Authority {
    /// In PEM.
    pub(crate) certificate: String,
    pub(crate) issuer: Issuer<'static, KeyPair>,
}

/// A new key and its certificate, in PEM.
pub(crate) struct Issued {
    pub(crate) key: String,
    pub(crate) certificate: String,
}

impl Authority {
    pub(crate) fn create(folder: &Path) -> Result<(), KeyError> {
        let (key_file, certificate_file) = (folder.join(KEY_FILE), folder.join(CERTIFICATE_FILE));
        files::create_folder(folder)?;
        files::check_absent(&certificate_file)?;
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        // With names that differ, a stranger's certificate fails as a stranger's, not as a forgery.
        let fingerprint = blake3::hash(key.der_bytes()).to_hex();
        let name = format!("revenge authority {}", &fingerprint[..16]);
        let mut params = params(&name, LIFETIME);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![
            KeyUsagePurpose::DigitalSignature,
            KeyUsagePurpose::KeyCertSign,
            KeyUsagePurpose::CrlSign,
        ];
        let certificate = params.self_signed(&key)?;
        files::write_secret(&key_file, key.serialize_pem())?;
        files::write_public(&certificate_file, certificate.pem())
    }

    pub(crate) fn open(folder: &Path) -> Result<Self, KeyError> {
        let (key_file, certificate_file) = (folder.join(KEY_FILE), folder.join(CERTIFICATE_FILE));
        if matches!(key_file.try_exists(), Ok(false)) {
            return Err(KeyError::NoAuthority(folder.display().to_string()));
        }
        let damaged = |path| KeyError::unusable(path, "it is damaged; restore it from a backup");
        let key = KeyPair::from_pem(&files::read(&key_file)?).map_err(|_| damaged(&key_file))?;
        let certificate = files::read(&certificate_file)?;
        let issuer =
            Issuer::from_ca_cert_pem(&certificate, key).map_err(|_| damaged(&certificate_file))?;
        Ok(Self {
            certificate,
            issuer,
        })
    }

    pub(crate) fn issue(&self, mut params: CertificateParams) -> Result<Issued, KeyError> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        params.use_authority_key_identifier_extension = true;
        Ok(Issued {
            certificate: params.signed_by(&key, &self.issuer)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

/// What every certificate starts from.
pub(crate) fn params(common_name: &str, valid: Duration) -> CertificateParams {
    let now = SystemTime::now();
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    params.not_before = (now - CLOCK_SKEW).into();
    params.not_after = (now + valid).into();
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params
}
