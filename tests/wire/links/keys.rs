//! `revenge keys init` and `revenge keys link`.

use std::os::unix::fs::PermissionsExt;

use super::{Gateway, Keys};
use crate::support::{Domain, Process, revenge};

#[test]
fn secrets_are_private_and_never_overwritten() {
    let keys = Keys::new();
    let files = [
        format!("{}/authority.key", keys.folder()),
        keys.role("publish"),
    ];
    let contents = || files.each_ref().map(|file| std::fs::read(file).unwrap());
    let before = contents();
    let link = ["keys", "link", keys.folder(), "publish", "--role=relay"];
    for again in [&["keys", "init", keys.folder()][..], &link] {
        Process::spawn(revenge(again))
            .exits(1)
            .assert_told("never overwritten");
    }
    assert_eq!(contents(), before);
    for file in &files {
        let mode = std::fs::metadata(file).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
    }
}

#[test]
fn wrong_flags_are_explained() {
    let folder = tempfile::tempdir().unwrap();
    for (arguments, code, told) in [
        (&["desk", "--role=publish"][..], 1, "revenge keys init"),
        (&["../desk", "--role=publish"], 2, "a name holds"),
        (
            &["desk", "--role=publish", "--host=a.example"],
            2,
            "needs --role relay",
        ),
        (
            &["desk", "--role=relay", "--host=a.example:7400"],
            2,
            "no port",
        ),
    ] {
        let mut command = revenge(&["keys", "link"]);
        command.arg(folder.path()).args(arguments);
        Process::spawn(command).exits(code).assert_told(told);
    }
}

#[test]
fn a_credential_that_an_editor_saved_still_works() {
    let (keys, domain) = (Keys::new(), Domain::reserve());
    let (host, reader) = (keys.host("127.0.0.1"), keys.role("subscribe"));
    let edited = |file| {
        let text = std::fs::read_to_string(file).unwrap();
        format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))
    };
    std::fs::write(&host, edited(&host)).unwrap();
    let utf16: Vec<_> = edited(&reader)
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    std::fs::write(&reader, utf16).unwrap();
    let gateway = Gateway::start(&domain, &host, &[]);
    let _sink = super::linked(gateway.address, &reader, &["sub"]);
    gateway.relay.await_told(": up");
}
