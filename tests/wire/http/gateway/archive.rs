//! Search, erasure, gaps and backups.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;

use super::{each, kill, start, story};
use crate::support::{Cluster, Process, await_value, noise, revenge, texts_in};

#[test]
fn a_search_and_a_subscription_find_the_same_words_in_any_script() {
    let cluster = Cluster::start(1, &[]);
    let (_gateway, web) = start(&cluster, "gateway", &[]);
    let reader = web.with("");
    cluster.publish(&[], [
        json!({"id": "a", "headline": "Café shut in São Paulo", "body": "<p class=\"storm\">The <b>port</b> is closed.</p>", "content_type": "text/html", "published": "2026-01-01T10:00:00Z"}),
        json!({"id": "b", "headline": "東京で地震が発生", "body": "A storm, and the port of the town.", "topics": ["world/asia"], "published": "2026-01-03T10:00:00Z"}),
        json!({"id": "c", "headline": "Port \u{1b}[2J strike", "published": "2026-01-02T10:00:00Z"}),
    ]);
    reader.await_total("", 3);
    let search = |arguments: &[&str]| {
        Process::spawn(revenge(
            &[&["search", "--gateway", &web.0], arguments].concat(),
        ))
    };
    for (query, ids) in [
        ("CAFE sao", &["a"][..]),
        ("地震", &["b"]),
        ("storm", &["b"]),
        ("\"port is closed\"", &["a"]),
        ("port NOT topic:world", &["c", "a"]),
        ("headline:port OR 東京", &["b", "c"]),
    ] {
        assert_eq!(
            search(&["--json", query]).exits(0).field("id"),
            ids,
            "{query}"
        );
        let live = cluster
            .run(&["sub", "--json", "--all", "--idle=100ms", "--query", query])
            .field("id");
        assert_eq!(
            BTreeSet::from_iter(live),
            BTreeSet::from_iter(ids.iter().map(|&id| id.to_owned())),
            "{query}"
        );
    }
    assert_eq!(
        search(&["--json", "--best", "--limit=1", "port"])
            .exits(0)
            .field("id"),
        ["c"]
    );
    assert_eq!(
        search(&["--json", "--from=2026-01-02", "--until=2026-01-02"])
            .exits(0)
            .field("id"),
        ["c"]
    );
    assert!(
        !search(&["strike"])
            .exits(0)
            .lines()
            .concat()
            .contains('\u{1b}')
    );
    assert_eq!(
        web.stream("all&q=%E5%9C%B0%E9%9C%87", "").headlines(1),
        ["東京で地震が発生"]
    );

    let pages = [1, 2].map(|page| reader.json(&format!("/api/search?q=port&limit=2&page={page}")));
    assert_eq!(
        json!(pages.each_ref().map(|page| json!([
            page["total"],
            each(&page["items"], "id"),
            page["next"]
        ]))),
        json!([[3, ["b", "c"], 2], [3, ["a"], null]])
    );
    assert_eq!(
        each(&pages[1]["items"][0]["excerpt"], "text"),
        ["The ", "port", " is closed."]
    );
    for path in ["/api/search?q=port+AND+(x", "/api/news?q=port+AND+(x"] {
        let (status, answer) = web.get(path);
        assert!(
            status == 400 && answer.contains("\"position\":10"),
            "{answer}"
        );
    }
    assert_eq!(
        web.get(&format!("/api/search?q={}", "a+".repeat(5000))).0,
        400
    );
}

#[test]
fn a_kill_erases_the_text_from_the_archive_and_from_later_backups() {
    let cluster = Cluster::start(1, &[]);
    let (gateway, web) = start(&cluster, "gateway", &[]);
    let version = |number: usize| json!({"id": format!("s{}", number % 60), "headline": format!("<secret {}>", number % 60), "body": noise(number as u64, [10, 500, 40_000][number % 7 % 3])});
    cluster.publish(&[], (0..180).map(version));
    await_value(180, || web.with("").json("/api/archive")["versions"].take());
    let stories_in = |name: &str| {
        BTreeSet::from_iter(
            texts_in(Path::new(&cluster.path(name)))
                .split("<secret ")
                .skip(1)
                .filter_map(|rest| rest.split_once('>')?.0.parse::<usize>().ok()),
        )
    };
    assert_eq!(stories_in("gateway").len(), 60);

    let (killed, kept): (BTreeSet<_>, _) = (0..60).partition(|story| story % 3 == 0);
    cluster.publish(&[], killed.iter().map(|story| kill(&format!("s{story}"))));
    web.with("").await_total("q=secret", 40);
    Process::spawn(revenge(&[
        "archive",
        "backup",
        &cluster.path("gateway"),
        &cluster.path("backup"),
    ]))
    .exits(0);
    assert_eq!(stories_in("backup"), kept);
    await_value(kept, || stories_in("gateway"));

    let rebuild = || Process::spawn(revenge(&["archive", "rebuild", &cluster.path("gateway")]));
    rebuild()
        .exits(1)
        .assert_told("another gateway is using it");
    gateway.stop();
    rebuild().exits(0);
    cluster.publish(&[], [story("secret", "later")]);
    for name in ["gateway", "backup"] {
        let (_gateway, web) = start(&cluster, name, &[]);
        web.with("").await_total("q=secret", 41);
    }
}

#[test]
fn news_that_passed_retention_while_the_gateway_was_stopped_shows_as_a_gap() {
    let cluster = Cluster::start(1, &["--retain-size=20KB"]);
    let (gateway, web) = start(&cluster, "gateway", &[]);
    cluster.publish(&[], [story("early", "world")]);
    web.with("").await_total("q=early", 1);
    gateway.stop();
    cluster.publish(
        &["--batch-size=0"],
        (0..100).map(|number| json!({"headline": "Missed", "body": noise(number, 2000)})),
    );
    cluster.await_status("retention", |status| {
        status["replicas"][0]["bytes"]
            .as_u64()
            .is_some_and(|bytes| bytes <= 20_000)
    });

    let (_gateway, web) = start(&cluster, "gateway", &[]);
    await_value(100, || {
        let page = web.with("").json("/api/search?q=missed");
        page["total"].as_u64().unwrap() + page["gaps"][0]["count"].as_u64().unwrap_or(1000)
    });
    web.with("").await_total("q=early", 1);
}
