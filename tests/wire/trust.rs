//! Signed sources: their names, caps and stories, and the list that replicas keep of them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use revenge::{Client, ClientOptions, Error, Item, Priority, SourceKey, SourceQos};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::isolation::{isolate, shell};
use crate::support::{Cluster, Domain, Process, TIMEOUT, revenge};

/// A folder of keys, with their list.
struct Keys(TempDir);

impl Keys {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn command(&self, verb: &str, arguments: &[&str]) -> Process {
        let folder = self.0.path().to_str().unwrap();
        Process::spawn(revenge(&[&["keys", verb, folder], arguments].concat()))
    }

    /// Returns the key's file.
    fn source(&self, arguments: &[&str]) -> String {
        self.command("source", arguments).exits(0).lines().remove(0)
    }

    fn list(&self) -> String {
        format!("{}/sources.ini", self.0.path().display())
    }

    fn edit(&self, from: &str, to: &str) {
        let text = fs::read_to_string(self.list()).unwrap();
        assert!(text.contains(from));
        fs::write(self.list(), text.replace(from, to)).unwrap();
    }

    fn cluster(&self, size: u32) -> Cluster {
        Cluster::start(size, &["--sources", &self.list()])
    }
}

fn publish(domain: &Domain, key: Option<&str>, flags: &[&str]) -> Process {
    let mut command = domain.command(&[&["pub", "--timeout=60s"], flags].concat());
    command.args(key.map(|key| format!("--key={key}")));
    Process::spawn(command)
}

#[track_caller]
fn accepts(domain: &Domain, key: Option<&str>, flags: &[&str]) {
    publish(domain, key, flags).exits(0);
}

#[track_caller]
fn refuses(domain: &Domain, key: Option<&str>, flags: &[&str], why: &str) {
    publish(domain, key, flags).exits(1).assert_told(why);
}

/// These fields of each item, once there are `count` items.
#[track_caller]
fn seen(sink: &Process, count: usize, fields: &[&str]) -> Value {
    sink.await_lines(count);
    let pick = |item: &Value| Value::from_iter(fields.iter().map(|&field| item[field].clone()));
    sink.json().iter().map(pick).collect()
}

#[test]
fn a_sink_in_another_domain_sees_the_listed_name_and_caps() {
    let keys = Keys::new();
    let key = keys.source(&["Wire Desk", "--trust=70", "--priority=silver"]);
    assert_eq!(
        fs::metadata(&key).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let (home, far) = (keys.cluster(1), Cluster::start(1, &[]));
    let _relay = home.relay_to(&far);
    let sink = far.subscribe(&[]);

    let boast = [
        "--headline=A",
        "--source=Palace",
        "--trust=99",
        "--priority=gold",
    ];
    refuses(&home, None, &boast, "takes only signed items");
    let stranger = Keys::new();
    let unlisted = stranger.source(&["Wire Desk"]);
    refuses(
        &home,
        Some(&unlisted),
        &boast,
        "is not in the replica's list",
    );
    accepts(&home, Some(&key), &boast);
    sink.await_lines(1);

    keys.edit("= refuse", "= demote\r\nUnsigned-Trust = 5");
    home.replicas[&1].await_told("unsigned items demoted");
    accepts(
        &home,
        None,
        &["--headline=B", "--source=Wire Desk", "--priority=gold"],
    );
    sink.await_lines(2);
    // Without a list, nothing is checked and so nothing is verified.
    accepts(&far, Some(&key), &["--headline=C"]);
    assert_eq!(
        seen(
            &sink,
            3,
            &["headline", "source", "verified", "trust", "priority"]
        ),
        json!([
            ["A", "Wire Desk", true, 70, "silver"],
            ["B", "unverified:Wire Desk", false, 5, "basic"],
            ["C", "", false, 50, "basic"],
        ])
    );
}

#[test]
fn a_story_stays_with_its_source_across_domains_restarts_and_keys() {
    let keys = Keys::new();
    let (desk, rival) = (keys.source(&["desk"]), keys.source(&["rival"]));
    let editor = keys.source(&["night", "--editor"]);
    keys.source(&["agency", "--ids=urn:agency:"]);
    keys.edit("= refuse", "= demote");
    let (home, mut far) = (keys.cluster(1), keys.cluster(1));
    let _relay = home.relay_to(&far);
    let sink = far.subscribe(&[]);
    accepts(&home, Some(&desk), &["--id=s", "--headline=First"]);
    sink.await_lines(1);

    refuses(&far, Some(&rival), &["--cancel=s"], "belongs to desk");
    refuses(&far, None, &["--withhold=s"], "belongs to desk");
    refuses(
        &far,
        Some(&rival),
        &["--cancel=urn:agency:1"],
        "belongs to agency",
    );
    accepts(&far, Some(&editor), &["--correct=s", "--headline=Edited"]);
    sink.await_lines(2);

    let new_key = keys.source(&["DESK"]);
    keys.command("revoke", &["desk", "--key", &desk]).exits(0);
    far.restart_all();
    let hijack = ["--id=s", "--headline=Hijacked"];
    refuses(&far, Some(&rival), &hijack, "belongs to desk");
    refuses(&far, Some(&desk), &hijack, "its key is revoked");
    accepts(&far, Some(&new_key), &["--cancel=s"]);
    assert_eq!(
        seen(&sink, 3, &["version", "status", "source", "verified"]),
        json!([
            [1, "usable", "desk", true],
            [2, "usable", "night", true],
            [3, "canceled", "desk", true],
        ])
    );
}

#[test]
fn a_running_source_is_revoked_and_a_broken_list_changes_nothing() {
    let keys = Keys::new();
    let file = keys.source(&["desk", "--trust=30"]);
    let cluster = keys.cluster(2);
    let sink = cluster.subscribe(&[]);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let options = ClientOptions::new().domain(cluster.number).timeout(TIMEOUT);
    let client = runtime.block_on(Client::open(options)).unwrap();
    let key = SourceKey::load(&file).unwrap();
    let source = client.signed_source(SourceQos::default(), &key).unwrap();
    let publish = |headline| {
        runtime.block_on(source.publish(Item::new(headline).with_priority(Priority::Gold)))
    };
    let all_tell = |text| cluster.replicas.values().for_each(|r| r.await_told(text));

    keys.edit("trust = 30", "trsut = 30");
    all_tell("keeps its last good list");
    cluster.await_status("the trouble", |status| {
        status["troubles"]
            .to_string()
            .contains("sources.ini: line 9")
    });
    publish("Kept").unwrap();
    sink.await_lines(1);
    keys.command("revoke", &["desk"])
        .exits(1)
        .assert_told("line 9");
    Process::spawn(cluster.replica_command(1))
        .exits(1)
        .assert_told("line 9");

    // The source's session goes on under another cap.
    keys.edit("trsut = 30", "trust = 20\npriority = basic");
    all_tell("no more trouble");
    publish("Lowered").unwrap();

    keys.command("revoke", &["desk"]).exits(0);
    all_tell("revoked keys 1");
    let refusal = publish("Too late").unwrap_err();
    assert!(
        matches!(&refusal, Error::Rejected(why) if why.contains("revoked")),
        "{refusal}"
    );
    assert_eq!(
        seen(&sink, 2, &["headline", "trust", "priority"]),
        json!([["Kept", 30, "gold"], ["Lowered", 20, "basic"]])
    );
}

#[test]
fn an_item_that_is_changed_on_the_wire_is_refused() {
    if !isolate("nft list ruleset") {
        return;
    }
    let keys = Keys::new();
    let key = keys.source(&["desk"]);
    let cluster = keys.cluster(1);
    let sink = cluster.subscribe(&[]);
    let body = format!("--body={}", "a".repeat(600));
    // Wherever a datagram has `aaaa` at this offset, which lies within the body, it gets `aaab`.
    shell(
        "nft add table ip tamper
        nft add chain ip tamper out '{ type filter hook output priority 0; }'
        nft add rule ip tamper out meta l4proto udp @th,4800,32 0x61616161 @th,4800,32 set 0x61616162",
    );
    let why = "it was changed on its way";
    refuses(&cluster, Some(&key), &["--headline=Changed", &body], why);
    shell("nft delete table ip tamper");
    accepts(&cluster, Some(&key), &["--headline=Intact", &body]);
    assert_eq!(seen(&sink, 1, &["headline"]), json!([["Intact"]]));
}
