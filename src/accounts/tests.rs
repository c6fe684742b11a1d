use std::fs;

use super::file::{self, Entry};
use super::notes::without_notes;
use super::sight::Sight;
use super::*;
use crate::item::{Item, Status};
use crate::keys::watched::Reloadable;

fn texts(texts: &[&str]) -> Vec<String> {
    texts.iter().map(ToString::to_string).collect()
}

fn reader(topics: &[&str]) -> Account {
    Account {
        read: Topics::new(&texts(topics)),
        editor: false,
        embargoed: false,
        ..Account::operator()
    }
}

#[test]
fn what_a_reader_of_sport_sees() {
    use Sight::{Hidden, Whole, Withdrawal};
    use Status::{Canceled, Usable};
    type Case<'a> = (Status, u32, &'a [&'a str], &'a [&'a str], bool, Sight);
    let cases: [Case<'_>; 11] = [
        (Usable, 1, &["Sport/Tennis", "money"], &[], false, Whole),
        (Usable, 1, &["sports"], &[], false, Hidden),
        (Usable, 1, &[], &[], false, Hidden),
        (Usable, 1, &["sport"], &[], true, Hidden),
        (Usable, 2, &["sport"], &[], true, Withdrawal),
        (Usable, 2, &["money"], &["sport"], false, Withdrawal),
        (Usable, 2, &["money"], &["law"], false, Hidden),
        (Canceled, 2, &[], &["sport"], false, Whole),
        (Canceled, 2, &[], &["sport"], true, Withdrawal),
        (Canceled, 3, &[], &["sport", "money"], false, Withdrawal),
        (Canceled, 1, &[], &[], false, Withdrawal),
    ];
    for case @ (status, version, topics, former, is_under_embargo, sight) in cases {
        let item = Item {
            status,
            version,
            topics: texts(topics),
            ..Item::new("Text")
        };
        assert_eq!(
            reader(&["sport"]).sight(&item, &texts(former), is_under_embargo),
            sight,
            "{case:?}"
        );
    }
}

#[test]
fn a_filter_is_narrowed_to_what_may_be_read() {
    let account = reader(&["sport", "money/banks"]);
    assert_eq!(account.narrow(&[]), Some(texts(&["money/banks", "sport"])));
    assert_eq!(
        account.narrow(&texts(&["Money", "sport/golf", "law"])),
        Some(texts(&["money/banks", "sport/golf"]))
    );
    assert_eq!(account.narrow(&texts(&["law"])), None);
    assert_eq!(reader(&[]).narrow(&[]), None);
}

#[test]
fn notes_leave_a_carried_document_too() {
    let mut item = Item::new("News")
        .with_body(r#"{"uri":"a:b","ed\u004eote":"secret","associations":[{"ednote":"secret"}]}"#);
    assert_eq!(without_notes(&item), None);
    item.content_type = "application/ninjs+json".into();
    let public = without_notes(&item).unwrap();
    assert!(
        public.body.contains("a:b") && !public.body.contains("secret"),
        "{}",
        public.body
    );
}

#[test]
fn editing_keeps_comments_and_stores_no_token() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("accounts.toml");
    fs::write(
        &path,
        "\u{feff}version = 1\r\n\r\n# Pays late\r\n[accounts.old]\r\nread = ['*']\r\n",
    )
    .unwrap();
    let token = file::add(
        &path,
        "new.paper",
        Entry {
            read: texts(&["sport"]),
            ..Entry::default()
        },
    )
    .unwrap();
    let text = fs::read_to_string(&path).unwrap();
    assert!(
        text.contains("# Pays late") && !text.contains(&token),
        "{text}"
    );
    assert_eq!(
        file::load(&path).unwrap().with_token(&token).unwrap().name,
        "new.paper"
    );
    assert!(file::add(&path, "old", Entry::default()).is_err());
    file::revoke(&path, "new.paper").unwrap();
    assert!(file::load(&path).unwrap().with_token(&token).is_none());
}

#[test]
fn a_wrong_file_names_its_fault() {
    for (text, cause) in [
        ("", "version = 1"),
        ("version = 2\nnew = 1", "upgrade revenge"),
        ("version = 1\n[accounts.a]\nraed = []", "line 3"),
        ("version = 1\n[accounts.a]\nread = [' / ']", "is no topic"),
        (
            "version = 1\n[accounts.a]\nread = ['sport/*']",
            "is no topic",
        ),
        ("version = 1\n[accounts.a]\nexpires = 'soon'", "its expiry"),
        ("version = 1\n[accounts.'a b']", "a name holds"),
    ] {
        let error = Accounts::parse(text).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn no_damage_to_a_file_panics() {
    let sound = "version = 1\n[accounts.a]\nread = ['é', '*']\nrate = 5\nexpires = '2030-01-01T00:00:00Z'\n";
    let mut rng = fastrand::Rng::with_seed(1);
    let read = (0..2000).filter(|_| {
        let mut bytes = sound.as_bytes().to_vec();
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
        Accounts::parse(&String::from_utf8_lossy(&bytes)).is_ok()
    });
    assert!((1..1000).contains(&read.count()));
}

#[test]
fn notes_leave_a_ninjs_body_however_its_type_is_spelled() {
    for content_type in [
        "application/ninjs+json",
        "Application/NINJS+JSON; charset=utf-8",
    ] {
        let body =
            super::notes::body_without_notes(content_type, r#"{"uri":"a","edNote":"Private"}"#);
        assert_eq!(body.as_deref(), Some(r#"{"uri":"a"}"#));
    }
}
