//! Key files: private from their creation, never overwritten, and never seen half written.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;

use super::KeyError;

/// A credential takes about 2 KB.
pub(crate) const MAX_FILE_BYTES: u64 = 1 << 20;

pub(crate) fn create_folder(path: &Path) -> Result<(), KeyError> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.map_err(|cause| failed(path, cause))
}

pub(crate) fn write_secret(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), KeyError> {
    write_new(path, contents.as_ref(), 0o600)
}

pub(crate) fn write_public(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), KeyError> {
    write_new(path, contents.as_ref(), 0o644)
}

/// For a command that writes several files, and should write all or none.
pub(crate) fn check_absent(path: &Path) -> Result<(), KeyError> {
    match path.symlink_metadata() {
        Ok(_) => Err(KeyError::Exists(path.to_owned())),
        Err(_) => Ok(()),
    }
}

pub(crate) fn read(path: &Path) -> Result<String, KeyError> {
    read_up_to(path, MAX_FILE_BYTES)
}

pub(crate) fn read_up_to(path: &Path, limit: u64) -> Result<String, KeyError> {
    let mut text = String::new();
    File::open(path)
        .map(|file| DecodeReaderBytes::new(file).take(limit + 1))
        .and_then(|mut file| file.read_to_string(&mut text))
        .map_err(|cause| failed(path, cause))?;
    if text.len() as u64 > limit {
        return Err(KeyError::unusable(
            path,
            format!("such a file holds at most {} MiB", limit >> 20),
        ));
    }
    Ok(text)
}

fn write_new(path: &Path, contents: &[u8], mode: u32) -> Result<(), KeyError> {
    let write = || {
        let mut draft = tempfile::Builder::new()
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(path.parent().unwrap_or(path))?;
        draft.write_all(contents)?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(path)?;
        io::Result::Ok(())
    };
    write().map_err(|cause| match cause.kind() {
        io::ErrorKind::AlreadyExists => KeyError::Exists(path.to_owned()),
        _ => failed(path, cause),
    })
}

fn failed(path: &Path, cause: io::Error) -> KeyError {
    KeyError::File {
        path: path.to_owned(),
        cause,
    }
}
