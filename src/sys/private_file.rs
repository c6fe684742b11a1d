//! Files and folders that hold news. They are made for their owner alone, and keep a mode that
//! the user has set.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

/// Makes the folder and its missing parents, so that they survive a power cut.
pub(crate) fn create_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing: Vec<_> = path.ancestors().take_while(|p| !p.exists()).collect();
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&path)?;
    missing.into_iter().try_for_each(sync_parent)
}

/// Opens the file for writing, and makes it if it is absent.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
}

/// After a crash the file has its old contents or the new. It may have only one writer at a time.
pub(crate) fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    replace_like(path, contents, path).map(drop)
}

/// As `replace`, with the mode and owners of `model` if that exists. Returns the file, open for writing.
pub(crate) fn replace_like(path: &Path, contents: &[u8], model: &Path) -> io::Result<File> {
    let path = std::path::absolute(path)?;
    // The name is fixed, so that crashes leave one such file at most.
    fs::remove_file(path.with_added_extension("partial")).ok();
    let mut draft = tempfile::Builder::new()
        .prefix(path.file_name().unwrap_or_default())
        .rand_bytes(0)
        .suffix(".partial")
        .tempfile_in(path.parent().unwrap_or(&path))?;
    draft.write_all(contents)?;
    if let Ok(model) = model.metadata() {
        copy_access(&model, draft.as_file());
    }
    draft.as_file().sync_all()?;
    let file = draft.persist(&path)?;
    sync_parent(&path)?;
    Ok(file)
}

/// Where a step is not allowed, as on a file system without modes, the file stays its owner's alone.
fn copy_access(old: &fs::Metadata, new: &File) {
    // What one group was allowed must not pass to another.
    let mask = match fchown(new, None, Some(old.gid())) {
        Ok(()) => 0o777,
        Err(_) => 0o707,
    };
    new.set_permissions(Permissions::from_mode(old.mode() & mask))
        .ok();
    fchown(new, Some(old.uid()), None).ok();
}

/// Makes a new name, or a rename, last.
pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    File::open(path.parent().unwrap_or(&path))?.sync_all()
}
