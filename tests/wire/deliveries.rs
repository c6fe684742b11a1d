//! `sub --exec` and `sub --to`.

use std::fs;
use std::sync::Mutex;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde_json::{Value, json};

use crate::links::{self, Keys};
use crate::support::{Cluster, Process, Site, await_value, response, revenge};

const SECRET: &[u8] = b"twenty-four bytes, or so";

fn numbered(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|number| json!({"id": format!("n{number}"), "headline": "$(touch pwned)", "note": "Private"}))
}

fn ids(lines: &str) -> Vec<String> {
    lines
        .lines()
        .map(|line| {
            serde_json::from_str::<Value>(line).unwrap()["id"]
                .as_str()
                .unwrap()
                .to_owned()
        })
        .collect()
}

fn to_webhook(cluster: &Cluster, site: &Site, flags: &[&str]) -> Process {
    let mut command = cluster.command(
        &[
            &[
                "sub",
                "--all",
                "--durable",
                &cluster.path("cursor"),
                "--to",
                &site.url("/hook"),
            ],
            flags,
        ]
        .concat(),
    );
    command.env(
        "REVENGE_WEBHOOK_SECRET",
        format!("whsec_{}", BASE64_STANDARD.encode(SECRET)),
    );
    Process::spawn(command)
}

fn header<'a>(request: &'a str, name: &str) -> &'a str {
    request
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
        .unwrap()
}

fn body(request: &str) -> &str {
    request.split_once("\n\n").unwrap().1
}

#[test]
fn a_webhook_that_fails_one_call_in_ten_gets_every_item_signed_and_in_order() {
    let cluster = Cluster::start(1, &[]);
    let calls = std::sync::Arc::new(Mutex::new(Vec::new()));
    let record = calls.clone();
    let site = Site::start(move |_, _| {
        let mut calls = record.lock().unwrap();
        calls.push(Instant::now());
        match calls.len() {
            10 => response("429 Too Many\nRetry-After: 1", ""),
            20 => response("307 Moved\nLocation: /elsewhere", ""),
            30 => Vec::new(),
            count if count % 10 == 0 => response("500 Broken", ""),
            _ => response("204 Done", ""),
        }
    });
    cluster.publish(&[], numbered(100));
    cluster
        .spawn(&["sub", "--to", &site.url("/hook")])
        .exits(2)
        .assert_told("REVENGE_WEBHOOK_SECRET");
    to_webhook(&cluster, &site, &["--count=100"]).exits(0);

    let requests = site.requests();
    let taken = requests
        .iter()
        .enumerate()
        .filter(|(call, _)| call % 10 != 9);
    assert_eq!(
        ids(&String::from_iter(taken.map(|(_, request)| body(request)))),
        Vec::from_iter((0..100).map(|number| format!("n{number}")))
    );
    for request in &requests {
        assert!(
            request.starts_with("POST /hook ") && !request.contains("Private"),
            "{request}"
        );
        let signed = format!(
            "{}.{}.{}",
            header(request, "webhook-id"),
            header(request, "webhook-timestamp"),
            body(request)
        );
        let signature = BASE64_STANDARD
            .decode(
                header(request, "webhook-signature")
                    .strip_prefix("v1,")
                    .unwrap(),
            )
            .unwrap();
        hmac::verify(
            &hmac::Key::new(hmac::HMAC_SHA256, SECRET),
            signed.as_bytes(),
            &signature,
        )
        .unwrap();
    }
    let [earlier, failed, repeated] = [8, 9, 10].map(|call| header(&requests[call], "webhook-id"));
    assert!(earlier != failed && failed == repeated);
    let calls = calls.lock().unwrap();
    assert!((calls[10] - calls[9]).as_millis() >= 1000);
}

#[test]
fn a_refused_item_is_kept_and_the_cursor_stays_before_one_that_was_not_delivered() {
    let cluster = Cluster::start(1, &[]);
    cluster.publish(&[], numbered(4));
    let picky = Site::start(|_, request| match ids(body(request))[0].as_str() {
        "n1" => response("422 No", ""),
        "n3" => response("503 Later", ""),
        _ => response("200 OK", ""),
    });
    let sink = to_webhook(&cluster, &picky, &[]);
    sink.await_told("\"n3\" was not delivered");
    sink.signal("TERM");
    sink.exits(3).assert_told("\"n1\" was refused for good");
    assert_eq!(
        ids(&fs::read_to_string(cluster.path("cursor.refused")).unwrap()),
        ["n1"]
    );

    let strict = Site::start(|_, _| response("400 No", ""));
    to_webhook(&cluster, &strict, &["--idle=100ms"])
        .exits(1)
        .assert_told("refused 1 item");
    assert_eq!(
        ids(&fs::read_to_string(cluster.path("cursor.refused")).unwrap()),
        ["n1", "n3"]
    );
}

#[test]
fn a_script_that_crashes_or_hangs_gets_every_item_in_order_on_its_input_alone() {
    let cluster = Cluster::start(1, &[]);
    cluster.publish(&[], numbered(40));
    let script = r#"echo >>calls; calls=$(wc -l <calls); env >>seen; cat /proc/$$/cmdline >>seen
        [ $calls = 3 ] && sleep 600; [ $((calls % 7)) = 0 ] && kill -SEGV $$; [ $((calls % 11)) = 0 ] && exit 1; cat >>news"#;
    let run = |flags: &[&str]| {
        let mut command = cluster
            .command(&[&["sub", "--all", "--durable=cursor", "--timeout=3s"], flags].concat());
        command.current_dir(cluster.folder.path());
        Process::spawn(command)
    };
    run(&["--exec=./absent"])
        .exits(1)
        .assert_told("cannot find or run");
    run(&["--count=15", "--exec", script])
        .exits(0)
        .assert_told("took over 3s");
    run(&["--count=25", "--exec", script]).exits(0);
    let mut received = ids(&fs::read_to_string(cluster.path("news")).unwrap());
    // On a busy machine the time may end just as the script does.
    received.dedup();
    assert_eq!(
        received,
        Vec::from_iter((0..40).map(|number| format!("n{number}")))
    );
    assert!(
        !fs::read_to_string(cluster.path("seen"))
            .unwrap()
            .contains("pwned")
            && !fs::exists(cluster.path("pwned")).unwrap()
    );
}

#[test]
fn a_folder_gets_one_whole_file_for_each_version_which_pub_reads_again() {
    let cluster = Cluster::start(1, &[]);
    let item =
        |id: &str, headline: &str| json!({"id": id, "headline": headline, "note": "Private"});
    cluster.publish(
        &[],
        [
            item("../../escape", "One"),
            item("/", "Two"),
            item("/", "Three"),
        ],
    );
    for (format, extension) in [("--json", "json"), ("--ninjs", "json"), ("--newsml", "xml")] {
        let folder = cluster.path(&format!("out/{format}"));
        cluster.run(&["sub", "--all", "--count=3", format, "--to", &folder]);
        let mut files = Vec::from_iter(
            fs::read_dir(&folder)
                .unwrap()
                .map(|file| file.unwrap().path().to_str().unwrap().to_owned()),
        );
        files.sort();
        assert_eq!(files.len(), 3, "{files:?}");
        assert!(files.iter().all(|file| file.ends_with(extension)
            && !fs::read_to_string(file).unwrap().contains("Private")));
        let other = Cluster::start(1, &[]);
        other.run(&["pub", &files[0], &files[1], &files[2]]);
        assert_eq!(
            other
                .run(&["sub", "--json", "--all", "--count=3"])
                .field("headline"),
            ["Two", "Three", "One"]
        );
    }
}

fn states(sink: &Process) -> Vec<String> {
    sink.json()
        .iter()
        .map(|item| {
            format!("{} {} {}", item["id"], item["status"], item["headline"])
                .replace('"', "")
                .trim()
                .to_owned()
        })
        .collect()
}

#[test]
fn a_partner_gets_its_share_over_a_link_with_corrections_and_kills() {
    let ([home, partner], keys) = ([(); 2].map(|()| Cluster::start(1, &[])), Keys::new());
    let accounts = partner.path("accounts.toml");
    Process::spawn(revenge(&[
        "account",
        "add",
        &accounts,
        "agency",
        "--publish=sport",
    ]))
    .exits(0);
    let relay = links::Gateway::start(
        &partner,
        &keys.host("127.0.0.1"),
        &["--accounts", &accounts],
    );
    let target = [
        "--to",
        &format!("quic://{}", relay.address),
        "--to-credential",
        &keys.issue("agency", &["--role=publish"]),
    ];
    let (sink, feed) = (
        partner.subscribe(&[]),
        home.spawn(&[&["sub", "sport", "--query=NOT secret"], &target[..]].concat()),
    );
    feed.await_told("listening");
    let item = |id: &str, headline: &str, topic: &str| json!({"id": id, "headline": headline, "topics": [topic, "local"], "note": "Private"});
    let kill = |id: &str| json!({"id": id, "status": "canceled"});
    let third = Cluster::start(1, &[]);
    third.publish(&[], [item("other", "Their own", "world")]);
    third.run(&[
        "sub",
        "--all",
        "--count=1",
        &format!("--to=dds://{}", partner.number),
    ]);
    home.publish(
        &[],
        [
            item("other", "Not theirs", "world"),
            kill("other"),
            item("unsent", "A secret", "sport"),
            kill("unsent"),
        ],
    );
    let mut expected = vec!["other usable Their own"];
    for (item, arrives) in [
        (item("a", "First", "sport"), "a usable First"),
        (item("a", "Second", "sport"), "a usable Second"),
        (item("a", "Now secret", "sport"), "a withheld"),
        (item("a", "Open again", "sport"), "a usable Open again"),
        (item("a", "Moved", "world"), "a withheld"),
        (kill("a"), "a canceled"),
    ] {
        home.publish(&[], [item]);
        expected.push(arrives);
        await_value(expected.clone(), || states(&sink));
    }
    assert!(!sink.lines_from(1).concat().contains("Private"));
    feed.stop();
}

#[test]
fn an_embargo_that_has_crossed_to_another_wire_ends_there_once() {
    let [home, partner] = [(); 2].map(|()| Cluster::start(1, &[]));
    let _feed = home.spawn(&[
        "sub",
        "--all",
        "--embargoed",
        &format!("--to=dds://{}", partner.number),
    ]);
    let [own, theirs] = [&home, &partner].map(|wire| wire.subscribe(&[]));
    home.run(&["pub", "--id=a", "--headline=Early", "--embargo=3s"]);
    own.await_lines(1);
    home.run(&["pub", "--id=b", "--headline=Last"]);
    await_value(true, || {
        ["a", "b"]
            .iter()
            .all(|id| theirs.field("id").iter().any(|got| got == id))
    });
    assert_eq!(theirs.count(), 2, "{:?}", theirs.lines());
}

#[test]
fn a_loop_of_wires_ends_by_itself() {
    let wires = [(); 2].map(|()| Cluster::start(1, &[]));
    let feeds = [(0, 1), (1, 0)].map(|(from, to)| {
        wires[from].spawn(&["sub", "--all", &format!("--to=dds://{}", wires[to].number)])
    });
    let sinks = wires.each_ref().map(|wire| wire.subscribe(&[]));
    let mut expected = Vec::new();
    for (at, id, headline) in [
        (0, "a", "One"),
        (0, "a", "Two"),
        (1, "a", "Three"),
        (0, "a", "One"),
        (1, "b", "Last"),
        (0, "c", "Last"),
    ] {
        wires[at].run(&[
            "pub",
            if id == "a" && !expected.is_empty() {
                "--correct"
            } else {
                "--id"
            },
            id,
            "--headline",
            headline,
        ]);
        expected.push(format!("{id} usable {headline}"));
        sinks
            .iter()
            .for_each(|sink| await_value(expected.clone(), || states(sink)));
    }
    for feed in feeds {
        feed.stop();
    }
}
