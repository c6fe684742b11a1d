//! Who may do what, and how that changes while the gateway runs.

use std::fs;

use serde_json::json;

use super::{Agency, each, kill, story};
use crate::links::{self, Keys};
use crate::support::{Domain, Process, await_value, eventually, revenge};

#[test]
fn beyond_loopback_it_needs_accounts_and_encryption() {
    let (domain, folder) = (Domain::reserve(), tempfile::tempdir().unwrap());
    let accounts = format!("--accounts={}/accounts.toml", folder.path().display());
    for (flags, told) in [
        (&["--http=0.0.0.0:0"][..], "needs --accounts"),
        (&["--origin=https://news.example.org"], "needs --accounts"),
        (&["--http=0.0.0.0:0", &accounts], "unencrypted"),
        (
            &[
                "--http=0.0.0.0:0",
                &accounts,
                "--origin=http://news.example.org",
            ],
            "must be https",
        ),
    ] {
        domain
            .spawn(&[&["gateway"], flags].concat())
            .exits(2)
            .assert_told(told);
    }
}

#[test]
fn each_route_asks_for_the_right_that_it_needs() {
    let agency = Agency::start(&[]);
    let tokens = [
        ("reader", "--read=sport"),
        ("monitor", "--monitor"),
        ("editor", "--editor"),
    ]
    .map(|(name, flag)| agency.add(name, &[flag]));
    assert!(tokens.iter().all(|token| {
        !fs::read_to_string(&agency.accounts)
            .unwrap()
            .contains(token)
    }));
    let (_gateway, web) = agency.gateway("gateway", &[]);
    let callers = ["wrong", &tokens[0], &tokens[1], &tokens[2]].map(|token| web.with(token));
    callers[3].publish(story("a", "sport"));
    callers[3].await_total("", 1);
    for (path, statuses) in [
        ("/api/status", [401, 403, 200, 200]),
        ("/api/dashboard", [401, 403, 200, 200]),
        ("/metrics", [401, 403, 200, 200]),
        ("/api/accounts", [401, 403, 200, 200]),
        ("/api/archive", [401, 403, 200, 200]),
        ("/api/items", [401, 200, 403, 200]),
        ("/api/items?topic=world", [401, 403, 403, 200]),
        ("/api/items?embargoed", [401, 403, 403, 403]),
        ("/api/feed.atom", [401, 200, 403, 200]),
        ("/api/search?withdrawn", [401, 403, 403, 200]),
        ("/api/stories/a", [401, 200, 404, 200]),
        ("/api/stories/a/deliveries", [401, 403, 403, 200]),
        ("/desk", [200; 4]),
    ] {
        assert_eq!(
            callers.each_ref().map(|caller| caller.get(path).0),
            statuses,
            "{path}"
        );
    }
    assert_eq!(callers[1].post("", &story("b", "sport")).0, 403);
}

#[test]
fn a_change_and_a_revocation_reach_open_streams_and_links() {
    let (agency, keys) = (Agency::start(&[]), Keys::new());
    let (token, editor) = (
        agency.add("paper", &["--read=sport"]),
        agency.add("editor", &["--editor"]),
    );
    let (_gateway, web) = agency.gateway("gateway", &[]);
    let relay = links::Gateway::start(
        &agency.cluster,
        &keys.host("127.0.0.1"),
        &["--accounts", &agency.accounts],
    );
    let link = links::linked_sink(
        relay.address,
        &keys.issue("paper", &["--role=subscribe"]),
        &[],
    );
    let (paper, editor) = (web.with(&token), web.with(&editor));
    let mut stream = paper.stream("", "");
    ["world", "sport"]
        .into_iter()
        .for_each(|topic| editor.publish(story(topic, topic)));
    assert_eq!(stream.headlines(1), ["sport"]);
    link.await_lines(1);

    let good = fs::read_to_string(&agency.accounts)
        .unwrap()
        .replace("\"sport\"", "\"world\"");
    fs::write(&agency.accounts, &good).unwrap();
    await_value(json!(["world"]), || paper.json("/api/me")["read"].take());
    relay.relay.await_told_times("accounts 2", 2);
    ["sport", "world"]
        .into_iter()
        .for_each(|topic| editor.publish(story(&format!("later {topic}"), topic)));
    assert_eq!(stream.headlines(1), ["later world"]);
    await_value(["sport", "later world"], || link.field("headline"));

    fs::write(&agency.accounts, "version = 1\n[accounts").unwrap();
    await_value(true, || {
        editor
            .get("/api/status")
            .1
            .contains("keeps its last good accounts")
    });
    assert_eq!(paper.get("/api/me").0, 200);

    fs::write(&agency.accounts, &good).unwrap();
    Process::spawn(revenge(&["account", "revoke", &agency.accounts, "paper"])).exits(0);
    assert_eq!(stream.try_read(), None);
    assert_eq!(paper.get("/api/me").0, 401);
    link.await_told("account");
}

#[test]
fn an_account_that_expires_loses_its_stream() {
    let agency = Agency::start(&[]);
    agency.add("other", &["--monitor"]);
    let (_gateway, web) = agency.gateway("gateway", &[]);
    let trial = web.with(&agency.add("trial", &["--read=*", "--expires=1h"]));
    await_value(200, || trial.get("/api/me").0);
    let mut stream = trial.stream("", "");
    let end = trial.json("/api/me")["expires"].as_str().unwrap()[..19].to_owned();
    let soon =
        humantime::format_rfc3339(std::time::SystemTime::now() + std::time::Duration::from_secs(2))
            .to_string();
    fs::write(
        &agency.accounts,
        fs::read_to_string(&agency.accounts)
            .unwrap()
            .replace(&end, &soon[..19]),
    )
    .unwrap();
    assert_eq!(stream.try_read(), None);
    assert!(trial.get("/api/me").1.contains("has expired"));
}

#[test]
fn an_account_over_its_limits_gets_429_and_another_does_not() {
    let agency = Agency::start(&[]);
    let tokens = [
        ("hasty", "--rate=1"),
        ("wide", "--connections=2"),
        ("other", "--rate=100"),
    ]
    .map(|(name, flag)| agency.add(name, &["--read=*", flag]));
    let (_gateway, web) = agency.gateway("gateway", &[]);
    let [hasty, wide, other] = tokens.map(|token| web.with(&token));
    let refusal = eventually("a refusal", || {
        let response = web.send(
            "GET",
            "/api/me",
            &[("Authorization", &hasty.authorization)],
            "",
        );
        Some(response)
            .filter(|response| response.status() == 429)
            .ok_or("it is answered")
    });
    assert_eq!(refusal.headers()["retry-after"], "1");
    let streams = [wide.stream("", ""), wide.stream("", "")];
    assert_eq!(
        [&wide, &other].map(|customer| customer.get("/api/me").0),
        [429, 200]
    );
    drop(streams);
    await_value([200; 2], || {
        [&wide, &hasty].map(|customer| customer.get("/api/me").0)
    });
}

#[test]
fn the_gateway_signs_and_only_an_editor_changes_the_stories_of_others() {
    let folder = tempfile::tempdir().unwrap();
    let keys = folder.path().to_str().unwrap();
    let key = Process::spawn(revenge(&["keys", "source", keys, "gateway"]))
        .exits(0)
        .lines()
        .remove(0);
    let agency = Agency::start(&["--sources", &format!("{keys}/sources.ini")]);
    let [one, two] = ["one", "two"].map(|name| agency.add(name, &["--publish=sport"]));
    let editor = agency.add("editor", &["--editor"]);
    let (_gateway, web) = agency.gateway("gateway", &["--key", &key]);
    let [one, two, editor] = [one, two, editor].map(|token| web.with(&token));
    let sink = agency.cluster.subscribe(&[]);
    agency
        .cluster
        .spawn(&["pub", "--headline=Unsigned"])
        .exits(1);

    one.publish(story("a", "sport/tennis"));
    assert_eq!(one.post("", &story("b", "world")).0, 403);
    let correction = |headline: &str| json!({"id": "a", "headline": headline, "topics": ["sport"]});
    assert_eq!(
        [
            two.post("", &correction("Stolen")).0,
            two.post("", &kill("a")).0
        ],
        [422; 2]
    );
    editor.publish(correction("Edited"));
    assert_eq!(
        one.post("correct&if-version=1", &correction("Stale")).0,
        422
    );
    assert_eq!(one.post("correct&if-version=2", &correction("Own")).0, 200);
    await_value(["a", "Edited", "Own"], || sink.field("headline"));
    assert!(sink.json().iter().all(|item| item["verified"] == true));
}

#[test]
fn an_editor_sees_who_got_the_kill_and_who_is_behind() {
    let agency = Agency::start(&[]);
    let [live, gone] = ["live", "gone"].map(|name| agency.add(name, &["--read=sport"]));
    let editor = agency.add("editor", &["--editor"]);
    let (gateway, web) = agency.gateway("gateway", &[]);
    let mut stream = web.with(&live).stream("", "");
    web.with(&editor).publish(story("a/1", "sport"));
    assert_eq!(
        each(
            &web.with(&gone).json("/api/items?all&wait=30")["items"],
            "id"
        ),
        ["a/1"]
    );
    assert_eq!(stream.headlines(1), ["a/1"]);
    web.with(&editor).publish(kill("a/1"));
    assert_eq!(stream.read().1["status"], "canceled");
    await_value(json!([null, 1, 0]), || {
        json!(each(
            &web.with(&editor).json("/api/accounts")["accounts"],
            "lag"
        ))
    });
    assert!(
        web.with(&editor)
            .get("/metrics")
            .1
            .contains("revenge_account_lag_items{account=\"gone\"} 1")
    );

    gateway.stop();
    let (_gateway, web) = agency.gateway("gateway", &[]);
    let deliveries = web.with(&editor).json("/api/stories/a%2F1/deliveries")["deliveries"].take();
    let mut sent = Vec::from_iter(deliveries.as_array().unwrap().iter().map(|sent| {
        format!("{} {} {}", sent["account"], sent["version"], sent["route"]).replace('"', "")
    }));
    sent.sort();
    assert_eq!(sent, ["gone 1 poll", "live 1 stream", "live 2 stream"]);
}

#[test]
fn a_new_certificate_is_served_without_a_restart_and_a_broken_one_is_not() {
    let agency = Agency::start(&[]);
    let token = agency.add("editor", &["--editor"]);
    let [chain, key] = ["chain.pem", "key.pem"].map(|name| agency.cluster.path(name));
    let issue = |name: &str| {
        let issued = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        fs::write(&key, issued.signing_key.serialize_pem()).unwrap();
        [chain.clone(), agency.cluster.path(name)]
            .iter()
            .for_each(|file| fs::write(file, issued.cert.pem()).unwrap());
        agency.cluster.path(name)
    };
    let old = issue("old.pem");
    let flags = [
        "gateway",
        "--http=0",
        "--data",
        &agency.cluster.path("gateway"),
        "--accounts",
        &agency.accounts,
        "--tls-cert",
        &chain,
        "--tls-key",
        &key,
    ];
    let gateway = agency.cluster.spawn(&flags);
    gateway.await_told("is at https://");
    let port = gateway
        .errors()
        .split_once("https://127.0.0.1:")
        .unwrap()
        .1
        .split('/')
        .next()
        .unwrap()
        .to_owned();
    let searches = |trusted: &str| {
        let mut search = revenge(&["search", "--gateway", &format!("https://localhost:{port}")]);
        search
            .env("SSL_CERT_FILE", trusted)
            .env("REVENGE_TOKEN", &token)
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(searches(&old));
    let new = issue("new.pem");
    await_value([false, true], || [searches(&old), searches(&new)]);
    let warnings = gateway
        .errors()
        .matches("keeps its last good certificate")
        .count();
    fs::write(&key, "").unwrap();
    gateway.await_told_times("keeps its last good certificate", warnings + 1);
    assert!(searches(&new));
}

#[test]
fn a_correction_that_an_account_may_not_see_withholds_its_story() {
    let agency = Agency::start(&[]);
    let token = agency.add("paper", &["--read=sport"]);
    let (_gateway, web) = agency.gateway("gateway", &[]);
    let mut streams = ["", "name=own"].map(|query| web.with(&token).stream(query, ""));
    for (id, flag) in [("a", "--embargo=1h"), ("b", "--topic=world")] {
        agency.cluster.publish(&[], [story(id, "sport")]);
        streams
            .iter_mut()
            .for_each(|stream| assert_eq!(stream.headlines(1), [id]));
        agency.cluster.run(&["edit", id, "--headline=Secret", flag]);
        for (_, item) in streams.iter_mut().map(|stream| stream.read()) {
            assert_eq!(
                json!([
                    item["id"],
                    item["version"],
                    item["status"],
                    item["headline"]
                ]),
                json!([id, 2, "withheld", ""])
            );
        }
    }
}
