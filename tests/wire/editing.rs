//! `get`, `edit`, and the flags of `pub` that change a story.

use serde_json::{Value, json};

use crate::support::{Cluster, case};

fn get(cluster: &Cluster, format: &str, id: &str) -> Value {
    cluster
        .run(&["get", "--embargoed", format, id])
        .json()
        .remove(0)
}

#[test]
fn an_edit_changes_only_what_it_names() {
    let cluster = Cluster::start(1, &[]);
    let flags = "pub --id=a --headline=One --body-file=- --content-type=text/html --topic=x --author=A \
        --language=en --summary=S --slug=s --place=P --note=N --subject=medtop:1 --partition=p \
        --attachment=http://a.example/1 --extra=desk=sport --revision=1.10 --priority=silver --trust=70 --source=desk";
    cluster
        .spawn(&flags.split(' ').collect::<Vec<_>>())
        .feed("Text\n\u{1b}more")
        .exits(0);
    let mut story = get(&cluster, "--json", "a");
    assert_eq!(
        [&story["extras"], &story["authors"]],
        [&json!({"desk": "sport"}), &json!(["A"])]
    );
    assert_eq!(
        cluster.run(&["get", "a"]).lines()[1..],
        ["", "Text", r"\u{1b}more"]
    );

    let ack = cluster.run(&[
        "edit",
        "a",
        "--json",
        "--headline=Two",
        "--topic=y",
        "--note=",
        "--if-version=1",
    ]);
    assert_eq!(
        ack.json(),
        [json!({"id": "a", "version": 2, "duplicate": false})]
    );
    (story["headline"], story["topics"], story["version"]) = (json!("Two"), json!(["y"]), json!(2));
    story.as_object_mut().unwrap().remove("note");
    assert_eq!(get(&cluster, "--json", "a"), story);

    cluster
        .spawn(&["edit", "a", "--headline=Three", "--if-version=1"])
        .exits(1)
        .assert_told("version");
    assert_eq!(get(&cluster, "--json", "a"), story);
}

#[test]
fn an_unknown_id_is_refused_unless_forced() {
    let cluster = Cluster::start(1, &[]);
    for arguments in [&["get", "a"][..], &["edit", "a", "--headline=x"]] {
        cluster.spawn(arguments).exits(1).assert_told("unknown");
    }
    for flags in [
        ["--cancel=a", "--headline=x"],
        ["--withhold=b", "--headline=x"],
        ["--correct=c", "--headline=x"],
    ] {
        cluster
            .spawn(&[&["pub"], &flags[..]].concat())
            .exits(1)
            .assert_told("refused");
        cluster.run(&[&["pub", "--force"], &flags[..]].concat());
    }
    assert_eq!(get(&cluster, "--json", "a")["status"], "canceled");
}

#[test]
fn an_embargo_applies_to_a_file_and_lasts_until_it_is_lifted() {
    let (cluster, id, end) = (
        Cluster::start(1, &[]),
        "urn:example:lighthouse",
        "2099-01-01T00:00:00Z",
    );
    let (public, early) = (
        cluster.subscribe(&["--count=1"]),
        cluster.subscribe(&["--embargoed"]),
    );
    cluster.run(&[
        "pub",
        "--embargo",
        end,
        "--expires=2100-01-01T00:00:00Z",
        &case("12-original.json"),
    ]);
    cluster
        .spawn(&["get", id])
        .exits(1)
        .assert_told("under embargo");
    cluster.run(&["edit", id, "--headline=Edited"]);
    let document = get(&cluster, "--ninjs", id);
    let shown = [
        &document["headlines"][0]["value"],
        &document["embargoedUntil"],
        &document["expires"],
    ];
    assert_eq!(shown, ["Edited", end, "2100-01-01T00:00:00Z"]);
    cluster.run(&["pub", "--correct", id, "--headline=Corrected"]);
    early.await_lines(3);
    cluster.run(&[
        "pub",
        "--correct",
        id,
        "--headline=Public",
        "--embargo=none",
    ]);
    assert_eq!(public.exits(0).field("headline"), ["Public"]);

    cluster.run(&["edit", id, "--embargo=1h"]);
    cluster.run(&["edit", id, "--embargo=none"]);
    assert!(cluster.run(&["get", "--json", id]).json()[0]["embargoed"].is_null());
}

#[test]
fn a_body_file_that_cannot_be_text_is_refused() {
    let cluster = Cluster::stopped(1, &[]);
    for (bytes, cause) in [
        (vec![0xff], "UTF-8"),
        (vec![b'a'; 2 << 20], "over the limit"),
    ] {
        let source = cluster.spawn(&["pub", "--headline=x", "--body-file=-"]);
        source.feed(bytes).exits(1).assert_told(cause);
    }
}

#[test]
fn what_sub_prints_makes_the_same_stories_on_another_wire() {
    let home = Cluster::start(1, &[]);
    let sinks = ["--json", "--ninjs"].map(|format| (format, home.spawn(&["sub", format])));
    sinks
        .iter()
        .for_each(|(_, sink)| sink.await_told("listening"));
    let (ninjs, story) = ("urn:example:lighthouse", case("12-original.json"));
    let steps = [
        &["pub", &story][..],
        &["edit", ninjs, "--headline=Edited"],
        &["pub", "--id=urn:a", "--headline=A"],
        &["edit", "urn:a", "--headline=B"],
        &["edit", "urn:a", "--headline=A"],
        &["pub", "--id=urn:b", "--headline=B"],
        &["pub", "--cancel=urn:b"],
    ];
    for (done, step) in (1..).zip(steps) {
        home.run(step);
        sinks.iter().for_each(|(_, sink)| sink.await_lines(done));
    }
    for (format, sink) in sinks {
        let away = Cluster::start(1, &[]);
        away.spawn(&["pub"])
            .feed(sink.stop().lines().join("\n"))
            .exits(0);
        for id in [ninjs, "urn:a", "urn:b"] {
            let [here, there] = [&home, &away].map(|wire| get(wire, "--json", id));
            for field in ["version", "status", "headline"] {
                assert_eq!(here[field], there[field], "{format} {id}");
            }
        }
    }
}
