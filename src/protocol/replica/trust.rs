//! The sources that a replica knows, and what each may do.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use crate::item::Priority;
use crate::protocol::record::{Record, short_hash};
use crate::protocol::seal::PublicKey;

/// Goes before the name that an unsigned item gives itself. No listed name holds a colon, so no
/// spelling or look-alike of one passes for it.
const UNVERIFIED: &str = "unverified:";

/// The most that a source's items may claim. They are lowered to it, not refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Caps {
    pub(crate) trust: u8,
    pub(crate) priority: Priority,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Listed {
    pub(crate) name: String,
    pub(crate) caps: Caps,
    /// It may correct and withdraw any story.
    pub(crate) editor: bool,
    /// Ids that start with one of these are its stories, whoever comes first.
    pub(crate) id_prefixes: Vec<String>,
}

/// What stands for a source in an `Entry`. It comes from the name, so it outlasts a key and is the
/// same in every domain. Never 0.
pub(crate) fn signer_of(name: &str) -> u64 {
    short_hash(blake3::hash(name.to_lowercase().as_bytes())).max(1)
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SourceList {
    /// `None` refuses unsigned items.
    pub(crate) unsigned: Option<Caps>,
    /// By `signer_of` their names.
    pub(crate) sources: BTreeMap<u64, Listed>,
    pub(crate) keys: BTreeMap<PublicKey, u64>,
    pub(crate) revoked: BTreeSet<PublicKey>,
}

/// What the list makes of one sender.
#[derive(Clone, Copy)]
pub(super) struct Standing<'a> {
    list: &'a SourceList,
    /// `None` if it does not sign.
    source: Option<&'a Listed>,
    signer: u64,
    pub(super) caps: Caps,
}

impl SourceList {
    /// The standing of whoever holds this key, or has none. `Err` says why it is refused.
    pub(super) fn standing(&self, key: Option<PublicKey>) -> Result<Standing<'_>, String> {
        let Some(key) = key else {
            let refused = "this domain takes only signed items; publish with a listed --key";
            return Ok(Standing {
                list: self,
                source: None,
                signer: 0,
                caps: self.unsigned.ok_or(refused)?,
            });
        };
        if self.revoked.contains(&key) {
            return Err("its key is revoked; ask for a new one".to_owned());
        }
        let listed = self.keys.get(&key);
        let (&signer, source) = listed
            .and_then(|signer| self.sources.get_key_value(signer))
            .ok_or_else(|| format!("its key {key} is not in the replica's list of sources"))?;
        Ok(Standing {
            list: self,
            source: Some(source),
            signer,
            caps: source.caps,
        })
    }

    /// The source with the longest prefix of this id.
    fn reserver(&self, id: &str) -> Option<u64> {
        let claims = self.sources.iter().flat_map(|(&signer, source)| {
            let prefixes = source.id_prefixes.iter();
            let matching = prefixes.filter(|prefix| id.starts_with(*prefix));
            matching.map(move |prefix| (prefix.len(), signer))
        });
        claims.max().map(|(_, signer)| signer)
    }
}

impl Standing<'_> {
    /// Makes the record claim no more than is known of its sender. True if that changed it.
    pub(super) fn restrain(&self, record: &mut Record) -> bool {
        let name = match self.source {
            Some(source) => Some(&source.name).filter(|&n| *n != record.source).cloned(),
            None if record.source.is_empty() || record.source.starts_with(UNVERIFIED) => None,
            None => Some(format!("{UNVERIFIED}{}", record.source)),
        };
        let changed = name.is_some() || record.trust > self.caps.trust;
        record.trust = record.trust.min(self.caps.trust);
        if let Some(name) = name {
            record.source = name;
        }
        changed
    }

    /// The `signer` of this sender's version of a story, given that of the latest version. An
    /// editor's version bears the owner's, so the story stays with its source.
    pub(super) fn claim(&self, id: &str, latest_signer: u64) -> Result<u64, String> {
        let owner = self.list.reserver(id).unwrap_or(latest_signer);
        if owner == 0 || owner == self.signer {
            return Ok(self.signer);
        }
        if self.source.is_some_and(|source| source.editor) {
            return Ok(owner);
        }
        let listed = self.list.sources.get(&owner);
        let name = listed.map_or("another source", |source| &source.name);
        Err(format!(
            "{id:?} belongs to {name}; only that source or an editor can publish, correct or \
             withdraw it"
        ))
    }
}
