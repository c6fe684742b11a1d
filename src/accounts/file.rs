//! The accounts file: TOML, with one table for each account.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};
use toml_edit::DocumentMut;

use super::{Account, Accounts};
use crate::item::filter::Topics;
use crate::item::limits::{MAX_ACCOUNT_TOPICS, MAX_TOPIC_BYTES};
use crate::item::time::parse_time;
use crate::keys::watched::Reloadable;
use crate::keys::{self, KeyError, files};
use crate::sys::private_file;

const VERSION: i64 = 1;
pub(crate) const DEFAULT_RATE: u32 = 100;
pub(crate) const DEFAULT_CONNECTIONS: u32 = 64;
pub(crate) const ALL_TOPICS: &str = "*";
const NEW_FILE: &str = "# Gateways and relays read this again when it changes.\nversion = 1\n";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: i64,
    #[serde(default)]
    accounts: BTreeMap<String, Entry>,
}

/// One account as it is written.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Entry {
    pub(crate) token_hash: Option<String>,
    pub(crate) read: Vec<String>,
    pub(crate) publish: Vec<String>,
    pub(crate) editor: bool,
    pub(crate) embargoed: bool,
    pub(crate) monitor: bool,
    pub(crate) expires: Option<String>,
    pub(crate) rate: Option<u32>,
    pub(crate) connections: Option<u32>,
}

impl Entry {
    fn into_account(self, name: &str) -> Result<Account, String> {
        let token = self.token_hash.map(blake3::Hash::from_hex).transpose();
        let expires = self.expires.as_deref().map(parse_time).transpose();
        if self.rate == Some(0) || self.connections == Some(0) {
            return Err("its rate and connections must be 1 or more".to_owned());
        }
        Ok(Account {
            name: keys::name(name)?,
            token: token.map_err(|_| "its token-hash is not 64 hexadecimal digits")?,
            read: topics(&self.read)?,
            publish: topics(&self.publish)?,
            editor: self.editor,
            embargoed: self.embargoed,
            monitor: self.monitor,
            expires: expires.map_err(|cause| format!("its expiry: {cause}"))?,
            rate: self.rate.unwrap_or(DEFAULT_RATE),
            connections: self.connections.unwrap_or(DEFAULT_CONNECTIONS),
        })
    }
}

/// An empty topic is refused: it would include all, and most likely comes from an unset variable.
fn topics(written: &[String]) -> Result<Topics, String> {
    let is_wrong = |topic: &&String| {
        let is_blank = Topics::new(std::slice::from_ref(topic)).is_all();
        *topic != ALL_TOPICS
            && (is_blank || topic.contains('*') || topic.to_lowercase().len() > MAX_TOPIC_BYTES)
    };
    if written.len() > MAX_ACCOUNT_TOPICS {
        Err(format!(
            "it has more than {MAX_ACCOUNT_TOPICS} topics in one list"
        ))
    } else if let Some(topic) = written.iter().find(is_wrong) {
        Err(format!(
            "{topic:?} is no topic; `sport` includes all below it, and `*` alone is every topic"
        ))
    } else if written.iter().any(|topic| topic == ALL_TOPICS) {
        Ok(Topics::all())
    } else {
        Ok(Topics::new(written))
    }
}

/// As the file spells them.
pub(crate) fn spell(topics: &Topics) -> Vec<&str> {
    match topics.is_all() {
        true => vec![ALL_TOPICS],
        false => topics.folded().iter().map(String::as_str).collect(),
    }
}

impl Reloadable for Accounts {
    const NAME: &str = "accounts";
    /// Some 40,000 accounts.
    const MAX_BYTES: u64 = 8 << 20;

    fn parse(text: &str) -> Result<Self, String> {
        let line = |at: usize| 1 + text.bytes().take(at).filter(|&byte| byte == b'\n').count();
        let explain = |span: Option<std::ops::Range<usize>>, message: &str| match span {
            Some(span) => format!("line {}: {message}", line(span.start)),
            None => message.to_owned(),
        };
        let document = toml_edit::Document::parse(text.to_owned())
            .map_err(|e| explain(e.span(), e.message()))?;
        match document
            .get("version")
            .and_then(toml_edit::Item::as_integer)
        {
            Some(VERSION) => {}
            Some(newer @ 2..) => {
                return Err(format!(
                    "its format is version {newer}, and this release reads up to {VERSION}; upgrade revenge"
                ));
            }
            _ => {
                return Err(format!(
                    "it must begin with `version = {VERSION}`; `revenge account add` makes such a file"
                ));
            }
        }
        let document: Document =
            toml_edit::de::from_document(document).map_err(|e| explain(e.span(), e.message()))?;
        let mut accounts = Self::default();
        for (name, entry) in document.accounts {
            let account = Arc::new(
                entry
                    .into_account(&name)
                    .map_err(|cause| format!("the account {name:?}: {cause}"))?,
            );
            if let Some(other) = account
                .token
                .and_then(|token| accounts.by_token.insert(token, Arc::clone(&account)))
            {
                return Err(format!(
                    "the accounts {} and {name} have the same token",
                    other.name
                ));
            }
            accounts.by_name.insert(name, account);
        }
        Ok(accounts)
    }

    fn summary(&self) -> String {
        format!("accounts {}", self.by_name.len())
    }
}

pub(crate) fn load(path: &Path) -> Result<Accounts, KeyError> {
    Accounts::parse(&files::read_up_to(path, Accounts::MAX_BYTES)?)
        .map_err(|why| KeyError::unusable(path, why))
}

/// Makes the file if it is absent. Returns the account's token.
pub(crate) fn add(path: &Path, name: &str, mut entry: Entry) -> Result<String, KeyError> {
    let mut secret = [0; 24];
    SystemRandom::new()
        .fill(&mut secret)
        .map_err(|_| KeyError::unusable(path, "the system gives no random numbers"))?;
    let token = format!("rvg_{}", hex::encode(secret));
    entry.token_hash = Some(blake3::hash(token.as_bytes()).to_string());
    let table =
        toml_edit::ser::to_document(&entry).map_err(|cause| KeyError::unusable(path, cause))?;
    edit(path, |accounts| {
        match accounts.insert(name, toml_edit::Item::Table(table.into_table())) {
            Some(_) => Err(format!(
                "it has an account {name}; revoke that first, or change its lines"
            )),
            None => Ok(()),
        }
    })?;
    Ok(token)
}

pub(crate) fn revoke(path: &Path, name: &str) -> Result<(), KeyError> {
    edit(path, |accounts| {
        let unknown = || format!("it has no account {name}; `revenge account list` shows them");
        accounts.remove(name).map(drop).ok_or_else(unknown)
    })
}

/// Keeps the comments, and writes only what is sound.
fn edit(
    path: &Path,
    change: impl FnOnce(&mut dyn toml_edit::TableLike) -> Result<(), String>,
) -> Result<(), KeyError> {
    let failed = |cause: std::io::Error| KeyError::unusable(path, cause);
    // A rename would replace a symbolic link, and not its target.
    let file = path
        .canonicalize()
        .or_else(|_| std::path::absolute(path))
        .map_err(failed)?;
    let folder = file.parent().unwrap_or(&file);
    files::create_folder(folder)?;
    let lock = File::open(folder).map_err(failed)?;
    lock.lock().map_err(failed)?;
    let text = match file.exists() {
        true => files::read_up_to(&file, Accounts::MAX_BYTES)?,
        false => String::new(),
    };
    let rewrite = |text: &str| {
        let mut document: DocumentMut = text
            .parse()
            .map_err(|_| Accounts::parse(text).err().unwrap_or_default())?;
        let mut empty = toml_edit::Table::new();
        empty.set_implicit(true);
        let accounts = document.entry("accounts").or_insert(empty.into());
        change(
            accounts
                .as_table_like_mut()
                .ok_or("its `accounts` is no table")?,
        )?;
        let text = document.to_string();
        match text.len() as u64 <= Accounts::MAX_BYTES {
            true => Accounts::parse(&text).map(|_| text),
            false => Err(format!(
                "it would be over the limit of {} MiB",
                Accounts::MAX_BYTES >> 20
            )),
        }
    };
    let text = rewrite(if text.trim().is_empty() {
        NEW_FILE
    } else {
        &text
    });
    private_file::replace(
        &file,
        text.map_err(|why| KeyError::unusable(path, why))?
            .as_bytes(),
    )
    .map_err(failed)
}
