//! `revenge account`

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::common::period;
use super::failure::{Failure, Outcome};
use super::output::{print, tell};
use crate::accounts::Account;
use crate::accounts::file::{self, Entry, spell};
use crate::item::filter::Topics;
use crate::sys::terminal::printable;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Add an account, and print its token. The file keeps only a hash of that
    Add(Addition),
    /// Remove an account. Its streams and links end within 2 s
    Revoke {
        /// The accounts file
        file: PathBuf,
        /// The account
        name: String,
    },
    /// Show the accounts and their rights
    List {
        /// The accounts file
        file: PathBuf,
    },
}

#[derive(clap::Args)]
pub(super) struct Addition {
    /// The accounts file, which is made if it is absent
    file: PathBuf,
    /// The account. For links, it is the name in the credential
    #[arg(value_parser = crate::keys::name)]
    name: String,
    /// A topic that it may read, with those below it; may be repeated. '*' is all
    #[arg(long, value_name = "TOPIC")]
    read: Vec<String>,
    /// A topic that it may publish to; may be repeated [default: none; for an editor, those that it reads]
    #[arg(long, value_name = "TOPIC")]
    publish: Vec<String>,
    /// It gets notes and held text, may change any story, and sees who was sent what
    #[arg(long)]
    editor: bool,
    /// It may read news that is under embargo
    #[arg(long)]
    embargoed: bool,
    /// It may see the status and the metrics, as an editor may
    #[arg(long)]
    monitor: bool,
    /// How long it lasts [default: for good]
    #[arg(long, value_name = "D", value_parser = period)]
    expires: Option<Duration>,
    /// Its limit of requests a second [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Its limit of requests, streams and links at once [default: 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    connections: Option<u32>,
}

pub(super) fn run(command: Command) -> Outcome {
    match command {
        Command::Add(addition) => add(addition),
        Command::Revoke { file, name } => {
            file::revoke(&file, &name)?;
            tell(format_args!("revoked {name}"));
            Ok(())
        }
        Command::List { file } => {
            let lines = String::from_iter(
                file::load(&file)?
                    .iter()
                    .map(|account| format!("{}\n", printable(&describe(account)))),
            );
            print(lines.as_bytes())
        }
    }
}

fn add(
    Addition {
        file,
        name,
        mut read,
        mut publish,
        editor,
        embargoed,
        monitor,
        expires,
        rate,
        connections,
    }: Addition,
) -> Outcome {
    if read.is_empty() && publish.is_empty() && !monitor && !editor {
        return Err(Failure::usage(
            "the account could do nothing; give --read TOPIC, --read '*', --publish TOPIC, --editor or --monitor",
        ));
    }
    if editor && read.is_empty() {
        read = if publish.is_empty() {
            vec![file::ALL_TOPICS.to_owned()]
        } else {
            publish.clone()
        };
    }
    if editor && publish.is_empty() {
        publish.clone_from(&read);
    }
    let expires =
        expires.map(|span| humantime::format_rfc3339_millis(SystemTime::now() + span).to_string());
    let token = file::add(
        &file,
        &name,
        Entry {
            token_hash: None,
            read,
            publish,
            editor,
            embargoed,
            monitor,
            expires,
            rate,
            connections,
        },
    )?;
    tell(format_args!(
        "added {name} to {}; its token is shown only this once",
        file.display()
    ));
    print(format!("{token}\n").as_bytes())
}

fn describe(account: &Account) -> String {
    let topics = |verb: &str, topics: &Topics| {
        (!topics.folded().is_empty()).then(|| format!("{verb} {}", spell(topics).join(", ")))
    };
    let switch = |name: &str, is_set: bool| is_set.then(|| name.to_owned());
    let end = |end| {
        format!(
            "{} {}",
            if account.has_expired() {
                "EXPIRED"
            } else {
                "expires"
            },
            crate::item::time::format_time(end)
        )
    };
    let rights = [
        topics("reads", &account.read),
        topics("publishes", &account.publish),
        switch("editor", account.editor),
        switch("embargoed", account.embargoed),
        switch("monitor", account.monitor),
        account.expires.map(end),
    ];
    format!(
        "{}: {}",
        account.name,
        Vec::from_iter(rights.into_iter().flatten()).join("; ")
    )
}
