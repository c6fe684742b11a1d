//! Issues what DDS Security needs of a participant: an identity, and two signed documents.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};

use super::authority::{self, Authority};
use super::participant_files::{
    CERTIFICATE, GOVERNANCE, IDENTITY_AUTHORITY, KEY, PERMISSIONS, PERMISSIONS_AUTHORITY,
};
use super::{KeyError, files};
use crate::protocol::address::MAX_DOMAIN;

/// Returns the new folder. With no `domains`, it may join any.
pub(crate) fn issue(
    site: &Path,
    name: &str,
    domains: &[u16],
    valid: Duration,
) -> Result<PathBuf, KeyError> {
    let authority = Authority::open(site)?;
    let params = authority::params(name, valid);
    let validity = [params.not_before, params.not_after].map(SystemTime::from);
    let sign = |xml: &str| sign(&authority, xml).map_err(KeyError::Document);
    let governance = sign(include_str!("governance.xml"))?;
    let permissions = sign(&permissions(name, domains, validity))?;
    let issued = authority.issue(params)?;

    let folder = site.join(format!("{name}.participant"));
    files::check_absent(&folder)?;
    files::create_folder(&folder)?;
    files::write_secret(&folder.join(KEY), issued.key)?;
    for (file, contents) in [
        (CERTIFICATE, issued.certificate.as_bytes()),
        (IDENTITY_AUTHORITY, authority.certificate.as_bytes()),
        (PERMISSIONS_AUTHORITY, authority.certificate.as_bytes()),
        (GOVERNANCE, &governance),
        (PERMISSIONS, &permissions),
    ] {
        files::write_public(&folder.join(file), contents)?;
    }
    Ok(folder)
}

/// Every topic is granted. Grants by role would only seem to limit a participant, since a replica
/// takes any message, under any sender's address, from the inbox that all clients write to.
fn permissions(name: &str, domains: &[u16], validity: [SystemTime; 2]) -> String {
    let [from, until] = validity.map(|time| DateTime::<Utc>::from(time).format("%FT%T"));
    let domains: String = match domains {
        [] => format!("<id_range><min>0</min><max>{MAX_DOMAIN}</max></id_range>"),
        some => some.iter().map(|id| format!("<id>{id}</id>")).collect(),
    };
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<dds>
  <permissions>
    <grant name="{name}">
      <subject_name>CN={name}</subject_name>
      <validity><not_before>{from}</not_before><not_after>{until}</not_after></validity>
      <allow_rule>
        <domains>{domains}</domains>
        <publish><topics><topic>*</topic></topics></publish>
        <subscribe><topics><topic>*</topic></topics></subscribe>
      </allow_rule>
      <default>DENY</default>
    </grant>
  </permissions>
</dds>
"#
    )
}

/// S/MIME with a detached signature, as the specification asks.
#[cfg(feature = "security")]
fn sign(authority: &Authority, xml: &str) -> Result<Vec<u8>, String> {
    use openssl::pkcs7::{Pkcs7, Pkcs7Flags};
    use openssl::{pkey::PKey, stack::Stack, x509::X509};

    let sign = || {
        let certificate = X509::from_pem(authority.certificate.as_bytes())?;
        let key = PKey::private_key_from_pkcs8(authority.issuer.key().serialized_der())?;
        let (chain, flags) = (Stack::new()?, Pkcs7Flags::DETACHED | Pkcs7Flags::TEXT);
        Pkcs7::sign(&certificate, &key, &chain, xml.as_bytes(), flags)?
            .to_smime(xml.as_bytes(), flags)
    };
    sign().map_err(|error| error.to_string())
}

#[cfg(not(feature = "security"))]
fn sign(_: &Authority, _: &str) -> Result<Vec<u8>, String> {
    Err(KeyError::SecurityNotBuilt.to_string())
}
