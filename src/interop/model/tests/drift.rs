//! Fails when `idl/` and the Rust types drift apart.
//!
//! After adding a field or a variant, add it to the IDL and to `samples.rs`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use super::samples;
use crate::protocol::codec;
use crate::protocol::message::Message;
use crate::protocol::record::Record;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// What a later release might append.
const APPENDED: &[u8] = b"\x01\x02\x03\x04\x05\x06\x07\x08";

/// The words of each member of each struct and enum, in IDL or Rust.
fn declarations(files: &[&str], separator: char) -> BTreeMap<String, Vec<String>> {
    let read = |file| std::fs::read_to_string(format!("{ROOT}/{file}")).unwrap();
    let text: String = files.iter().map(read).collect();
    let text = text.replace("#[serde(skip)]", "NOT_SENT");
    let code = text.lines().map(|line| line.split("//").next().unwrap());
    let code: Vec<_> = code.filter(|line| !line.trim().starts_with('#')).collect();
    let mut found = BTreeMap::new();
    for block in code.join(" ").split('}') {
        let Some((head, body)) = block.rsplit_once('{') else {
            continue;
        };
        let (name, separator) = match head.split_whitespace().collect::<Vec<_>>()[..] {
            [.., "struct", name] => (name, separator),
            [.., "enum", name] => (name, ','),
            _ => continue,
        };
        let members = body
            .split(separator)
            .filter(|m| !m.trim().is_empty() && !m.contains("NOT_SENT"));
        found.insert(name.to_owned(), members.map(member_name).collect());
    }
    found
}

/// `pub(crate) a_b: T`, `T a_b[3]`, `AB(T)` and `PREFIX_A_B` all give `ab`.
fn member_name(member: &str) -> String {
    let member = member.replace("pub(crate)", "");
    let before = member.split([':', '(', '[']).next().unwrap();
    let mut name = before.split_whitespace().last().unwrap();
    if name == name.to_uppercase() {
        name = name.split_once('_').unwrap().1;
    }
    // In IDL a member cannot have the name of a type.
    match name.replace('_', "").to_lowercase().as_str() {
        "place" => "position".to_owned(),
        "keptrecord" => "record".to_owned(),
        name => name.to_owned(),
    }
}

/// Echoing bytes cannot tell two fields of one size apart.
#[test]
fn members_have_the_same_names_and_order() {
    let renamed = BTreeMap::from([
        ("ItemPriority", "Priority"),
        ("NewsPriority", "Priority"),
        ("ItemStatus", "Status"),
        ("NewsStatus", "Status"),
        ("EntryFate", "Fate"),
        ("ElectionAlgorithm", "Algorithm"),
        ("ItemFilter", "Encoded"),
        ("SourceSeal", "Seal"),
        ("AccountGrant", "Grant"),
        ("SinkSelection", "Selection"),
        ("OutcomeKind", "Outcome"),
        ("MessageKind", "Message"),
        ("Extra", "Field"),
        ("StoredVersion", "Version"),
        ("StoryUpstream", "Upstream"),
        ("StoryNumbered", "Numbered"),
        ("MemberList", "Members"),
        ("PaxosBallot", "Ballot"),
        ("PaxosAcceptor", "Acceptor"),
    ]);
    let shared = [
        "src/item/mod.rs",
        "src/item/filter.rs",
        "src/protocol/journal/mod.rs",
        "src/protocol/journal/baseline.rs",
        "src/protocol/batch.rs",
        "src/protocol/record.rs",
        "src/protocol/seal.rs",
        "src/protocol/grant.rs",
        "src/protocol/fields.rs",
        "src/protocol/story.rs",
        "src/protocol/members.rs",
        "src/protocol/election/mod.rs",
    ];
    for (idl, own) in [
        ("idl/protocol.idl", "src/protocol/message.rs"),
        ("idl/news.idl", "src/interop/model/mod.rs"),
    ] {
        let rust = declarations(&[&shared[..], &[own]].concat(), ',');
        let described = declarations(&[idl], ';');
        assert!(described.len() > 10);
        for (name, members) in described {
            let ours = renamed.get(&*name).copied().unwrap_or(&name);
            assert_eq!(Some(&members), rust.get(ours), "{name} of {idl}");
        }
    }
}

#[test]
fn every_kind_of_message_has_a_sample() {
    let kinds = declarations(&["idl/protocol.idl"], ';')["MessageKind"].len();
    let sampled = samples::messages().into_iter().map(|m| m.encode()[0]);
    assert!(sampled.eq(0..kinds as u8));
}

#[test]
fn we_pass_over_appended_fields() {
    let message = Message::Assign(3);
    let longer = [&message.encode(), APPENDED].concat();
    assert_eq!(Message::decode(&longer).unwrap(), message);
}

/// `released.txt` holds the samples as releases have sent them. Lines are added, and never changed.
#[test]
fn what_was_released_has_only_grown_at_its_end() {
    let line = |(name, bytes): (&str, Vec<u8>)| {
        let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{name} {digits}")
    };
    let today: Vec<_> = samples::encoded().into_iter().map(line).collect();
    let released: Vec<_> = include_str!("released.txt").lines().collect();
    for old in &released {
        let has_grown = today.iter().any(|new| new.starts_with(old));
        assert!(has_grown, "older programs send and expect {old}");
    }
    let mut unlisted = today;
    unlisted.retain(|new| !released.contains(&&new[..]));
    assert!(unlisted.is_empty(), "add these:\n{}", unlisted.join("\n"));
}

#[test]
fn every_released_message_and_record_decodes() {
    let mut count = 0;
    for (name, digits) in include_str!("released.txt")
        .lines()
        .filter_map(|line| line.split_once(' '))
    {
        let bytes = hex::decode(digits).unwrap();
        let again = match name {
            // Some samples are out of range on purpose, so this leaves out the checks of sense.
            "Message" => codec::decode::<Message>(&bytes).unwrap().encode(),
            "Record" => Record::decode(&bytes).unwrap().encode(),
            _ => continue,
        };
        assert!(again.starts_with(&bytes), "{name} {digits}");
        count += 1;
    }
    assert!(count > samples::messages().len());
}

fn run(script: &str, folder: &Path) -> std::process::Output {
    Command::new("sh")
        .args(["-ec", script])
        .current_dir(folder)
        .env("IDL", format!("{ROOT}/idl"))
        .env("ECHO", format!("{ROOT}/src/interop/model/tests/echo"))
        .output()
        .unwrap()
}

/// `build` makes `./echo TYPE`, which decodes standard input and encodes it again. Bytes that
/// come back the same show that each side reads what the other writes.
fn assert_echoes(tools: &str, probe: &str, build: &str) {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    if !run(probe, folder).status.success() {
        return crate::testing::skip::skip(tools);
    }
    let built = run(build, folder);
    assert!(built.status.success(), "{built:?}");
    for (name, bytes) in samples::encoded() {
        for tail in [&[], APPENDED] {
            std::fs::write(folder.join("sample"), [&bytes, tail].concat()).unwrap();
            let echoed = run(&format!("./echo {name} <sample"), folder);
            assert!(echoed.status.success(), "{name} {bytes:?}: {echoed:?}");
            assert_eq!(echoed.stdout, bytes, "{name}");
        }
    }
}

#[test]
fn the_code_of_idlc_agrees_with_ours() {
    assert_echoes(
        "cyclonedds-dev and cyclonedds-tools",
        "which idlc; test -d /usr/include/dds",
        r#"for file in "$IDL"/*.idl; do idlc "$file"; done
           cc -O0 -I. *.c "$ECHO/cyclone.c" -lddsc -o echo"#,
    );
}

#[test]
fn the_code_of_fastddsgen_agrees_with_ours() {
    assert_echoes(
        "fastddsgen and libfastcdr-dev",
        "which fastddsgen; test -d /usr/include/fastcdr",
        r#"fastddsgen -d . "$IDL"/*.idl
           c++ -O0 -I. "$ECHO/fastdds.cpp" -lfastcdr -o echo"#,
    );
}
