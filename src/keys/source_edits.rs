//! Adds keys to a list of sources and revokes them, leaving the rest of the file as it was typed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::source_key::SourceKey;
use super::source_list::{self, Line, lines};
use super::{KeyError, files};
use crate::protocol::replica::trust::{SourceList, signer_of};
use crate::protocol::seal::PublicKey;

const LIST_FILE: &str = "sources.ini";

const NEW_LIST: &str = "\
# The sources that replicas trust. `revenge replica --sources` reads this again when it changes.
version = 1

# What becomes of unsigned items: refuse, or demote to unsigned-trust and unsigned-priority.
unsigned = refuse
";

/// The list of a folder, which no other command changes while this lives.
pub(crate) struct ListFile {
    pub(crate) path: PathBuf,
    pub(crate) list: SourceList,
    text: String,
    _lock: File,
}

impl ListFile {
    /// A folder without a list has an empty one.
    pub(crate) fn open(folder: &Path) -> Result<Self, KeyError> {
        let lock = File::open(folder).and_then(|lock| lock.lock().map(|()| lock));
        let lock = lock.map_err(|cause| KeyError::unusable(folder, cause))?;
        let path = folder.join(LIST_FILE);
        let text = match files::check_absent(&path) {
            Ok(()) => NEW_LIST.to_owned(),
            Err(_) => files::read(&path)?,
        };
        Ok(Self {
            list: source_list::parse(&text).map_err(|why| KeyError::unusable(&path, why))?,
            path,
            text,
            _lock: lock,
        })
    }

    /// Makes a key and lists it, with these lines if the source is new. Returns the key's file.
    pub(crate) fn add_key(&self, name: &str, settings: &[String]) -> Result<PathBuf, KeyError> {
        let mut file = self.path.with_file_name(format!("{name}.source-key"));
        for number in 2.. {
            if files::check_absent(&file).is_ok() {
                break;
            }
            file.set_file_name(format!("{name}.{number}.source-key"));
        }
        let key = SourceKey::create(&file)?.0.public_key();
        let end = if self.text.contains('\r') {
            "\r\n"
        } else {
            "\n"
        };
        let signer = signer_of(name);
        let text = if self.list.sources.contains_key(&signer) {
            let is_heading =
                |line| matches!(Line::parse(line), Ok(Line::Section(n)) if signer_of(n) == signer);
            let edit = |line| match is_heading(line) {
                true => format!("{}{end}key = {key}{end}", str::trim_end(line)),
                false => line.to_owned(),
            };
            lines(&self.text).map(edit).collect()
        } else {
            let settings: String = settings.iter().map(|line| format!("{line}{end}")).collect();
            let before = self.text.trim_end();
            format!("{before}{end}{end}[{name}]{end}key = {key}{end}{settings}")
        };
        self.save(&text)
            .inspect_err(|_| drop(fs::remove_file(&file)))?;
        Ok(file)
    }

    /// The keys with which this source can sign.
    pub(crate) fn keys_of(&self, name: &str) -> Vec<PublicKey> {
        let (signer, list) = (signer_of(name), &self.list);
        let own = list.keys.iter().filter(|(_, owner)| **owner == signer);
        let keys = own.map(|(&key, _)| key);
        keys.filter(|key| !list.revoked.contains(key)).collect()
    }

    pub(crate) fn revoke(&self, keys: &[PublicKey]) -> Result<(), KeyError> {
        let edit = |line: &str| match (Line::parse(line), line.split_once('=')) {
            (Ok(Line::Setting(_, value)), Some((_, rest)))
                if value.parse().is_ok_and(|key| keys.contains(&key)) =>
            {
                format!("revoked ={rest}")
            }
            _ => line.to_owned(),
        };
        self.save(&lines(&self.text).map(edit).collect::<String>())
    }

    /// Replicas see the old list or the new, and never one that they would refuse.
    fn save(&self, text: &str) -> Result<(), KeyError> {
        source_list::parse(text).map_err(|why| KeyError::unusable(&self.path, why))?;
        let Ok(path) = self.path.canonicalize() else {
            return files::write_public(&self.path, text);
        };
        let replace = || {
            let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            draft.write_all(text.as_bytes())?;
            let file = draft.as_file();
            file.set_permissions(fs::metadata(&path)?.permissions())?;
            file.sync_all()?;
            draft.persist(&path)?;
            io::Result::Ok(())
        };
        replace().map_err(|cause| KeyError::unusable(&self.path, cause))
    }
}
