//! A site's authority, and the credentials that it issues.

pub(crate) mod authority;
pub(crate) mod credential;
pub(crate) mod expiry;
pub(crate) mod files;
pub(crate) mod participant;
pub(crate) mod participant_files;
pub(crate) mod source_edits;
pub(crate) mod source_key;
pub(crate) mod source_list;
pub(crate) mod watched;

use std::io;
use std::path::{Path, PathBuf};

/// The most that X.509 allows in a common name.
const MAX_NAME_BYTES: usize = 64;

/// None of these quotes a file, which may hold a secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum KeyError {
    #[error("{} exists, and keys are never overwritten; remove it or choose another name", .0.display())]
    Exists(PathBuf),
    #[error("{0} holds no authority; make one with `revenge keys init {0}`")]
    NoAuthority(String),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{}: {problem}", path.display())]
    Unusable { path: PathBuf, problem: String },
    #[error("cannot make the certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot sign the participant's documents: {0}")]
    Document(String),
    #[error(
        "this build has no DDS Security; install OpenSSL's headers (libssl-dev) and pkg-config, then build with `--features security`"
    )]
    SecurityNotBuilt,
}

impl KeyError {
    pub(crate) fn unusable(path: &Path, problem: impl ToString) -> Self {
        Self::Unusable {
            path: path.to_owned(),
            problem: problem.to_string(),
        }
    }
}

/// A name that is safe in a file's name and in a certificate.
pub(crate) fn name(text: &str) -> Result<String, String> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let sound = text.len() <= MAX_NAME_BYTES
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(plain);
    sound.then(|| text.to_owned()).ok_or_else(|| {
        format!(
            "a name holds up to {MAX_NAME_BYTES} of A-Z, a-z, 0-9, `-`, `_` and `.`, \
             and starts with a letter or digit"
        )
    })
}
