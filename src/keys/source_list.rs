//! The list of sources as a file that people edit. `docs/security.md` describes it.
//!
//! Nothing in it is passed over: a misspelt cap would otherwise be no cap.

use std::collections::BTreeSet;
use std::path::Path;

use super::watched::Reloadable;
use super::{KeyError, files};
use crate::item::Priority;
use crate::item::limits::MAX_TRUST;
use crate::protocol::replica::trust::{Caps, Listed, SourceList, signer_of};
use crate::protocol::seal::PublicKey;

/// Each item's id is compared with every one.
const MAX_ID_PREFIXES: usize = 1024;
const MAX_NAME_CHARS: usize = 64;

const UNCAPPED: Caps = Caps {
    trust: MAX_TRUST,
    priority: Priority::Gold,
};
const DEMOTED: Caps = Caps {
    trust: 0,
    priority: Priority::Basic,
};

impl Reloadable for SourceList {
    const NAME: &str = "list of sources";

    fn parse(text: &str) -> Result<Self, String> {
        parse(text)
    }

    fn summary(&self) -> String {
        let unsigned = self.unsigned.map_or("refused", |_| "demoted");
        format!(
            "sources {}, revoked keys {}, unsigned items {unsigned}",
            self.sources.len(),
            self.revoked.len()
        )
    }
}

pub(crate) fn load(path: &Path) -> Result<SourceList, KeyError> {
    parse(&files::read(path)?).map_err(|problem| KeyError::unusable(path, problem))
}

pub(crate) fn parse(text: &str) -> Result<SourceList, String> {
    let mut reader = Reader::default();
    for (number, line) in (1..).zip(lines(text)) {
        Line::parse(line)
            .and_then(|line| reader.take(line))
            .map_err(|problem| format!("line {number}: {problem}"))?;
    }
    reader.finish()
}

/// Each with its ending, of any of the three kinds.
pub(super) fn lines(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = text.find(['\r', '\n']).map_or(text.len(), |at| {
            at + 1 + usize::from(text[at..].starts_with("\r\n"))
        });
        let line;
        (line, text) = text.split_at(end);
        Some(line).filter(|line| !line.is_empty())
    })
}

pub(super) enum Line<'a> {
    Blank,
    Section(&'a str),
    /// The name is in lower case, with hyphens.
    Setting(String, &'a str),
}

impl<'a> Line<'a> {
    pub(super) fn parse(line: &'a str) -> Result<Self, String> {
        // An id may hold either sign, so a comment starts a line or follows a space.
        let starts_comment =
            |&(at, _): &(usize, &str)| at == 0 || line[..at].ends_with(char::is_whitespace);
        let comment = line.match_indices(['#', ';']).find(starts_comment);
        let line = line[..comment.map_or(line.len(), |(at, _)| at)].trim();
        if line.is_empty() {
            Ok(Self::Blank)
        } else if let Some(name) = line.strip_prefix('[').and_then(|l| l.strip_suffix(']')) {
            Ok(Self::Section(unquote(name)))
        } else if let Some((name, value)) = line.split_once('=') {
            let name = name.trim().to_lowercase().replace('_', "-");
            Ok(Self::Setting(name, unquote(value)))
        } else {
            Err("expected `[source name]`, `setting = value` or `# comment`".to_owned())
        }
    }
}

fn unquote(text: &str) -> &str {
    let text = text.trim();
    let quoted = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    quoted('"').or(quoted('\'')).unwrap_or(text)
}

#[derive(Default)]
struct Reader {
    list: SourceList,
    demotes: Option<bool>,
    demoted: Option<Caps>,
    /// The signer of the section that is being read.
    current: Option<u64>,
    /// The settings of that section that may come only once.
    stated: BTreeSet<String>,
    id_prefixes: BTreeSet<String>,
}

impl Reader {
    fn take(&mut self, line: Line<'_>) -> Result<(), String> {
        let (name, value) = match line {
            Line::Blank => return Ok(()),
            Line::Section(name) => return self.begin_source(name),
            Line::Setting(name, value) => (name, value),
        };
        match self.current {
            None => self.set_general(&name, value)?,
            Some(signer) => self.set_of_source(signer, &name, value)?,
        }
        let repeats = ["key", "revoked", "ids"].contains(&name.as_str());
        if !repeats && let Some(name) = self.stated.replace(name) {
            return Err(format!("`{name}` is set twice; remove one"));
        }
        Ok(())
    }

    fn begin_source(&mut self, name: &str) -> Result<(), String> {
        check_name(name)?;
        let source = Listed {
            name: name.to_owned(),
            caps: UNCAPPED,
            editor: false,
            id_prefixes: Vec::new(),
        };
        let signer = signer_of(name);
        if self.list.sources.insert(signer, source).is_some() {
            return Err(format!("[{name}] is listed twice; join the two sections"));
        }
        self.current = Some(signer);
        self.stated.clear();
        Ok(())
    }

    fn set_general(&mut self, name: &str, value: &str) -> Result<(), String> {
        match (name, value.to_lowercase().as_str()) {
            ("version", "1") => {}
            ("version", _) => return Err("this release reads version 1 alone".to_owned()),
            ("unsigned", "refuse") => self.demotes = Some(false),
            ("unsigned", "demote") => self.demotes = Some(true),
            ("unsigned", _) => return Err(format!("{value:?} is not refuse or demote")),
            ("unsigned-trust", _) => self.demoted.get_or_insert(DEMOTED).trust = trust(value)?,
            ("unsigned-priority", _) => {
                self.demoted.get_or_insert(DEMOTED).priority = priority(value)?;
            }
            _ => {
                return Err(
                    "above the first [source], the settings are version, unsigned, \
                            unsigned-trust and unsigned-priority"
                        .to_owned(),
                );
            }
        }
        Ok(())
    }

    fn set_of_source(&mut self, signer: u64, name: &str, value: &str) -> Result<(), String> {
        let source = self.list.sources.get_mut(&signer);
        let source = source.expect("a section begins by listing its source");
        match name {
            "key" => {
                if *self.list.keys.entry(key(value)?).or_insert(signer) != signer {
                    return Err("another source has this key; give each its own".to_owned());
                }
            }
            "revoked" => drop(self.list.revoked.insert(key(value)?)),
            "trust" => source.caps.trust = trust(value)?,
            "priority" => source.caps.priority = priority(value)?,
            "editor" => source.editor = yes_or_no(value)?,
            "ids" if value.is_empty() || value.contains(char::is_whitespace) => {
                return Err("`ids` takes one prefix, with no space; repeat it for more".to_owned());
            }
            "ids" if self.id_prefixes.len() == MAX_ID_PREFIXES => {
                return Err(format!("the limit is {MAX_ID_PREFIXES} `ids` in a list"));
            }
            "ids" => {
                if !self.id_prefixes.insert(value.to_owned()) {
                    return Err(format!("the ids {value:?} are reserved twice; remove one"));
                }
                source.id_prefixes.push(value.to_owned());
            }
            _ => {
                return Err(
                    "under a [source], the settings are key, revoked, trust, priority, \
                            editor and ids"
                        .to_owned(),
                );
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<SourceList, String> {
        let unstated = "put `unsigned = refuse` or `unsigned = demote` above the first [source]";
        let demoted = self.demoted.unwrap_or(DEMOTED);
        Ok(SourceList {
            unsigned: self.demotes.ok_or(unstated)?.then_some(demoted),
            ..self.list
        })
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let fits = (1..=MAX_NAME_CHARS).contains(&name.chars().count());
    if !fits || name.contains(|c: char| c.is_control() || ":\u{fffd}".contains(c)) {
        return Err(format!(
            "a name holds 1 to {MAX_NAME_CHARS} printable characters in UTF-8, and no colon"
        ));
    }
    Ok(())
}

/// The value is not quoted, since a secret key may have been pasted here.
fn key(value: &str) -> Result<PublicKey, &'static str> {
    let wrong = "a key is 64 hexadecimal digits, as `revenge keys source` writes it";
    value.parse().map_err(|_| wrong)
}

fn trust(value: &str) -> Result<u8, String> {
    let trust = value.parse().ok().filter(|&trust| trust <= MAX_TRUST);
    trust.ok_or_else(|| format!("trust {value:?} is not a whole number from 0 to {MAX_TRUST}"))
}

fn priority(value: &str) -> Result<Priority, String> {
    value.parse::<Priority>().map_err(|error| error.to_string())
}

fn yes_or_no(value: &str) -> Result<bool, String> {
    match value.to_lowercase().as_str() {
        "yes" | "true" | "on" | "1" => Ok(true),
        "no" | "false" | "off" | "0" => Ok(false),
        _ => Err(format!("{value:?} is not yes or no")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clean() -> String {
        let key = "ab".repeat(32);
        format!(
            "unsigned = demote\nunsigned-trust = 5\n\n[Wire Desk]\nkey = {key}\ntrust = 80\n\
             priority = silver\neditor = yes\nids = https://example.org/#\n"
        )
    }

    #[test]
    fn a_list_reads_the_same_however_it_is_saved() {
        let list = parse(&clean()).unwrap();
        let desk = &list.sources[&signer_of("wire desk")];
        assert_eq!(
            (desk.caps.trust, desk.caps.priority),
            (80, Priority::Silver)
        );
        assert_eq!(desk.id_prefixes, ["https://example.org/#"]);
        assert!(desk.editor && list.unsigned.unwrap().trust == 5);

        let shouted = ["unsigned", "demote", "trust", "silver", "yes", "ab"]
            .iter()
            .fold(clean(), |text, word| {
                text.replace(word, &word.to_uppercase())
            });
        let saved: [Vec<u8>; 6] = [
            format!("\u{feff}{}", clean().replace('\n', "\r\n")).into(),
            clean().replace('\n', "\r").into(),
            clean().replace('\n', " \t# why\n\n  ").into(),
            clean().replace("80", "\"80\"").trim_end().into(),
            shouted.into(),
            (format!("\u{feff}{}", clean()).encode_utf16())
                .flat_map(u16::to_le_bytes)
                .collect(),
        ];
        let file = tempfile::NamedTempFile::new().unwrap();
        for bytes in saved {
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(load(file.path()).unwrap(), list);
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        let same_key = format!("[other]\nkey = {}", "ab".repeat(32));
        for (added, wanted) in [
            ("trsut = 1", "line 10: under a [source]"),
            ("trust = 1", "line 10: `trust` is set twice"),
            ("[b]\ntrust = 101", "line 11: trust \"101\""),
            ("[WIRE DESK]", "line 10: [WIRE DESK] is listed twice"),
            ("[unverified:x]", "line 10: a name holds"),
            ("key = abc", "line 10: a key is 64"),
            ("ids =", "line 10: `ids` takes one prefix"),
            ("[b]\nids = https://example.org/#", "line 11: the ids"),
            ("[half", "line 10: expected"),
            (&same_key, "line 11: another source has this key"),
        ] {
            let problem = parse(&(clean() + added)).unwrap_err();
            assert!(problem.starts_with(wanted), "{problem}");
        }
        assert!(parse("").unwrap_err().contains("unsigned = refuse"));
    }
}
