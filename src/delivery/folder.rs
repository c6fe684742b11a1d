//! `sub --to DIR`: one whole file for each version.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Problem;
use crate::formats::output::Format;
use crate::item::{Item, Status};
use crate::sys::private_file;

const READABLE_CHARACTERS: usize = 80;

pub(crate) struct Folder(PathBuf);

impl Folder {
    /// Makes it if it is absent.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        private_file::create_folder(path)?;
        tempfile::tempfile_in(path)?;
        Ok(Self(path.to_owned()))
    }

    pub(super) fn write(&self, item: &Item, format: Format, text: &[u8]) -> Result<(), Problem> {
        let name = format!("{}.{}", name_of(item), format.extension());
        self.place(&name, text)
            .map_err(|error| Problem::passing(format_args!("{}: {error}", self.0.display())))
    }

    fn place(&self, name: &str, text: &[u8]) -> io::Result<()> {
        // The draft's name is fixed, so that the next attempt clears what a crash has left.
        let (path, hidden) = (self.0.join(name), format!(".{name}.partial"));
        fs::remove_file(self.0.join(&hidden)).ok();
        let mut draft = tempfile::Builder::new()
            .prefix(&hidden)
            .rand_bytes(0)
            .tempfile_in(&self.0)?;
        draft.write_all(text)?;
        // Whoever may read the folder may read its files. Some file systems have no modes.
        let mode = self.0.metadata()?.permissions().mode() & 0o044 | 0o600;
        draft
            .as_file()
            .set_permissions(Permissions::from_mode(mode))
            .ok();
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        private_file::sync_parent(&path)
    }
}

/// The hash keeps apart ids that differ only in what a name cannot hold, or in letter case.
fn name_of(item: &Item) -> String {
    let words = item
        .id
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let mut name: String = words
        .flat_map(|word| word.chars().chain(['-']))
        .take(READABLE_CHARACTERS)
        .collect();
    name += &format!(
        "{}-v{:04}",
        &blake3::hash(item.id.as_bytes()).to_hex()[..16],
        item.version
    );
    match item.status {
        Status::Usable => name,
        status => format!("{name}_{status}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_id_leaves_the_folder_hides_or_takes_the_name_of_another() {
        let long = "é/".repeat(400) + &"a".repeat(300);
        let ids = [
            "../../etc/passwd",
            "/",
            ".",
            "..",
            "-rf",
            "a/b",
            "a_b",
            "A_b",
            "C:\\x",
            "a\nb",
            "新聞",
            &long,
        ];
        let names = ids.map(|id| name_of(&Item::new("").with_id(id)));
        for name in &names {
            assert!(name.len() < 128 && !name.starts_with('-'), "{name}");
            assert!(
                name.bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'),
                "{name}"
            );
        }
        assert_eq!(
            std::collections::HashSet::<_>::from_iter(names.map(|name| name.to_lowercase())).len(),
            ids.len()
        );
    }
}
