//! `revenge keys source`, `revoke`, `sources` and `participant`

use std::path::PathBuf;
use std::time::Duration;

use super::common::period;
use super::failure::{Failure, Outcome};
use super::output::{print, tell};
use crate::item::Priority;
use crate::keys::source_edits::ListFile;
use crate::keys::source_key::SourceKey;
use crate::keys::{self, files, participant, source_list};
use crate::protocol::address::MAX_DOMAIN;
use crate::protocol::replica::trust::{Caps, SourceList, signer_of};
use crate::protocol::seal::PublicKey;
use crate::sys::terminal::printable;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make a key for `pub --key`, add it to DIR/sources.ini, and print the name of its file
    Source(SourceArguments),
    /// Revoke a source's keys in DIR/sources.ini. Replicas that read it need no restart
    Revoke(RevokeArguments),
    /// Check a list of sources, and print it as replicas understand it
    Sources {
        /// The list, such as DIR/sources.ini
        file: PathBuf,
    },
    /// Issue a folder for --security, and print its name
    Participant(ParticipantArguments),
}

#[derive(clap::Args)]
pub(super) struct SourceArguments {
    /// The folder of the list
    dir: PathBuf,
    /// The source of its items. One that is already listed gets a further key
    name: String,
    /// The most trust that its items may have [default: 100]
    #[arg(long, value_name = "0..100", value_parser = clap::value_parser!(u8).range(..=100))]
    trust: Option<u8>,
    /// The highest priority that they may have [default: gold]
    #[arg(long, value_name = "gold|silver|basic")]
    priority: Option<Priority>,
    /// Let it correct and withdraw any story
    #[arg(long)]
    editor: bool,
    /// Reserve for it the ids that start with this; may be repeated
    #[arg(long, value_name = "PREFIX", value_parser = prefix)]
    ids: Vec<String>,
}

#[derive(clap::Args)]
pub(super) struct RevokeArguments {
    /// The folder of the list
    dir: PathBuf,
    /// The source
    name: String,
    /// Only this key: its file, or its digits in the list [default: all the source's keys]
    #[arg(long, value_name = "FILE|HEX")]
    key: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct ParticipantArguments {
    /// The authority's folder
    dir: PathBuf,
    /// Who holds it. The processes of one host may share it
    #[arg(value_parser = keys::name)]
    name: String,
    /// A domain that it may join; may be repeated [default: any]
    #[arg(long = "domain", value_name = "N", value_delimiter = ',',
          value_parser = clap::value_parser!(u16).range(..=i64::from(MAX_DOMAIN)))]
    domains: Vec<u16>,
    /// How long it lasts. It cannot be revoked sooner
    #[arg(long, value_name = "D", default_value = "365d", value_parser = period)]
    valid: Duration,
}

pub(super) fn run(command: Command) -> Outcome {
    match command {
        Command::Source(arguments) => add_source(&arguments),
        Command::Revoke(arguments) => revoke(&arguments),
        Command::Sources { file } => show(&source_list::load(&file)?),
        Command::Participant(new) => {
            let folder = participant::issue(&new.dir, &new.name, &new.domains, new.valid)?;
            print(format!("{}\n", folder.display()).as_bytes())
        }
    }
}

fn add_source(source: &SourceArguments) -> Outcome {
    let name = &source.name;
    if name.trim() != name || name.contains(['/', '#', ';', '"', '\'']) {
        return Err(Failure::usage(
            "a source's name has no space at its ends, and none of / # ; \" '",
        ));
    }
    source_list::check_name(name).map_err(Failure::Usage)?;
    let trust = source.trust.map(|trust| format!("trust = {trust}"));
    let priority = source.priority.map(|cap| format!("priority = {cap}"));
    let editor = source.editor.then(|| "editor = yes".to_owned());
    let ids = source.ids.iter().map(|prefix| format!("ids = {prefix}"));
    let settings: Vec<_> = [trust, priority, editor]
        .into_iter()
        .flatten()
        .chain(ids)
        .collect();

    files::create_folder(&source.dir)?;
    let file = ListFile::open(&source.dir)?;
    let list = file.path.display();
    if file.list.sources.contains_key(&signer_of(name)) && !settings.is_empty() {
        return Err(Failure::Failed(format!(
            "{name} is already listed: change its settings in {list}, or give none to add a key"
        )));
    }
    let key_file = file.add_key(name, &settings)?;
    tell(format_args!(
        "listed a key for {name}; start replicas with --sources {list}"
    ));
    print(format!("{}\n", key_file.display()).as_bytes())
}

fn revoke(RevokeArguments { dir, name, key }: &RevokeArguments) -> Outcome {
    let file = ListFile::open(dir)?;
    let (list, mut keys) = (file.path.display(), file.keys_of(name));
    if let Some(text) = key {
        let from_file = |_| SourceKey::load(text).map(|key| key.0.public_key());
        let only = text.parse::<PublicKey>().or_else(from_file)?;
        keys.retain(|&key| key == only);
    }
    if keys.is_empty() {
        return Err(Failure::Failed(format!(
            "{name} has no such key in force; `revenge keys sources {list}` shows them"
        )));
    }
    file.revoke(&keys)?;
    for key in keys {
        tell(format_args!("revoked {key}"));
    }
    tell(format_args!(
        "replicas on other hosts need the new {list} too"
    ));
    Ok(())
}

fn show(list: &SourceList) -> Outcome {
    let caps = |caps: Caps| {
        format!(
            "trust up to {}, priority up to {}",
            caps.trust, caps.priority
        )
    };
    let unsigned = list.unsigned.map_or("refused".to_owned(), caps);
    let mut lines = vec![format!("unsigned items: {unsigned}")];
    let mut sources: Vec<_> = list.sources.iter().collect();
    sources.sort_by_key(|(_, source)| &source.name);
    for (signer, source) in sources {
        let editor = if source.editor { ", editor" } else { "" };
        lines.push(format!("{}: {}{editor}", source.name, caps(source.caps)));
        let keys = list.keys.iter();
        let keys = keys.filter(|(key, owner)| *owner == signer && !list.revoked.contains(key));
        lines.extend(keys.map(|(key, _)| format!("  key {key}")));
        lines.extend(source.id_prefixes.iter().map(|ids| format!("  ids {ids}")));
    }
    lines.extend(list.revoked.iter().map(|key| format!("revoked {key}")));
    let text: String = lines
        .iter()
        .map(|l| format!("{}\n", printable(l)))
        .collect();
    print(text.as_bytes())
}

fn prefix(text: &str) -> Result<String, &'static str> {
    let sound = text.starts_with(char::is_alphanumeric) && !text.contains(char::is_whitespace);
    let wrong = "a prefix starts with a letter or digit, and holds no space";
    sound.then(|| text.to_owned()).ok_or(wrong)
}
