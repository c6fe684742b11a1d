//! `revenge demo`, as a newcomer runs it.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::support::{Process, eventually, revenge};

/// Its temporary folder is made inside `folder`.
pub fn demo(folder: &TempDir, arguments: &[&str]) -> Process {
    let mut command = revenge(&["demo"]);
    command.args(arguments).env("TMPDIR", folder.path());
    Process::spawn(command)
}

pub fn await_said(demo: &Process, text: &str) -> String {
    eventually(text, || {
        let lines = demo.lines();
        lines
            .iter()
            .find(|line| line.contains(text))
            .cloned()
            .ok_or(lines)
    })
}

pub fn total(demo: &Process, name: &str) -> u64 {
    let lines = demo.lines();
    let line = lines.iter().find(|line| line.starts_with(name));
    line.map_or(0, |line| {
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    })
}

fn processes_in(folder: &Path) -> usize {
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let places = processes.filter_map(|process| fs::read_link(process.path().join("cwd")).ok());
    places.filter(|place| place.starts_with(folder)).count()
}

pub fn leftovers(folder: &TempDir) -> (usize, usize) {
    (
        processes_in(folder.path()),
        fs::read_dir(folder).unwrap().count(),
    )
}

#[test]
fn the_coordinator_dies_a_sink_roams_and_an_untidy_feed_arrives_whole() {
    let _cores = crate::support::hog();
    let feed = [
        r#"{"id": "a", "headline": "Twice"}"#,
        r#"{"id": "a", "headline": "Twice"}"#,
        r#"{"id": "b", "version": 1, "headline": "One thing"}"#,
        r#"{"id": "b", "version": 1, "headline": "Another thing"}"#,
        r#"{"headline": "Stale", "expires": "2001-01-01T00:00:00Z"}"#,
    ];
    let folder = TempDir::new().unwrap();
    let demo = demo(&folder, &["--duration=2s", "-", "absent.xml"]);
    let demo = demo.feed(feed.join("\n")).exits(0);
    demo.assert_told("warning: absent.xml");
    for said in [
        "kill -9",
        "is the coordinator (replica 3, the coordinator, fell silent",
        "longest pause around the kill",
        "replica 3 is back",
        "longest pause around the roam",
        "an item is refused",
        "lost             0",
        "repeated         0",
    ] {
        assert!(
            demo.lines().join("\n").contains(said),
            "{said:?} in {:#?}",
            demo.lines()
        );
    }
    assert_eq!(
        ["duplicates", "refused", "skipped"].map(|name| total(&demo, name)),
        [1, 1, 4]
    );
    assert_eq!(total(&demo, "delivered"), (total(&demo, "acked") - 1) * 4);
    assert_eq!(leftovers(&folder), (0, 0));
}

#[test]
fn a_killed_demo_leaves_no_process_and_no_file() {
    let _cores = crate::support::hog();
    let folder = TempDir::new().unwrap();
    let mut demo = demo(&folder, &["--duration=1h"]);
    await_said(&demo, "publishes made-up stories");
    assert_eq!(leftovers(&folder), (12, 1));
    demo.kill();
    eventually("the end of all", || {
        Some(leftovers(&folder))
            .filter(|&left| left != (0, 0))
            .map_or(Ok(()), Err)
    });
}
