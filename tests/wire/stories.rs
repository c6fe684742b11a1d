//! Versions, corrections, withdrawals and embargoes.

use serde_json::json;

use crate::campaign::clocks::Clock;
use crate::support::{Cluster, Process};

fn versions(process: &Process) -> Vec<u64> {
    process
        .json()
        .iter()
        .map(|line| line["version"].as_u64().unwrap())
        .collect()
}

#[test]
fn republishing_is_safe_and_other_content_is_a_new_version_or_refused_by_name() {
    let mut cluster = Cluster::start(1, &[]);
    let story = |headline| json!({"id": "story", "headline": headline});
    cluster.publish(&[], [story("First"), story("Second")]);
    cluster.restart_all();
    let again = cluster.publish(&[], [story("First"), story("Second"), story("Third")]);
    assert_eq!(versions(&again), [1, 2, 3]);
    assert_eq!(
        again
            .json()
            .iter()
            .filter(|ack| ack["duplicate"] == true)
            .count(),
        2
    );

    let clash = json!({"id": "story", "version": 2, "headline": "Other"});
    let refused = cluster.spawn(&["pub"]).feed(format!("{clash}\n")).exits(1);
    refused.assert_told("line 1: the item is refused: version 2 of \"story\" is already published");

    cluster
        .run(&["pub", "--correct", "story", "--headline", "First"])
        .assert_told("version 4");
    assert_eq!(
        versions(&cluster.subscribe(&["--all", "--count", "4"]).exits(0)),
        [1, 2, 3, 4]
    );
    let latest = cluster
        .subscribe(&["--all", "--latest", "--count", "1"])
        .exits(0);
    assert_eq!(versions(&latest), [4]);
    latest.assert_told("skipped: 3 items superseded");
}

#[test]
fn a_sink_never_gets_an_older_version_after_a_newer() {
    let cluster = Cluster::start(1, &[]);
    let (live, cursor) = (cluster.subscribe(&[]), cluster.path("cursor"));
    let version = |n: u32| json!({"id": "story", "version": n, "headline": format!("Version {n}")});
    cluster.publish(&[], [version(2)]);
    cluster
        .subscribe(&["--all", "--durable", &cursor, "--count", "1"])
        .exits(0);
    cluster.publish(&[], [version(1), version(3)]);
    live.await_lines(2);
    assert_eq!(versions(&live), [2, 3]);
    assert_eq!(
        versions(
            &cluster
                .subscribe(&["--durable", &cursor, "--count", "1"])
                .exits(0)
        ),
        [3]
    );
}

#[test]
fn withdrawn_text_is_served_to_no_one_in_any_domain_and_a_hold_can_be_lifted() {
    let (mut near, far) = (Cluster::start(1, &[]), Cluster::start(1, &[]));
    let _relay = near.relay_to(&far);
    let choosy = far.subscribe(&["nothing", "--min-trust", "100"]);
    near.publish(
        &[],
        ["held", "gone"].map(|id| json!({"id": id, "headline": "Secret"})),
    );
    far.await_replicas("items", &[2]);
    near.run(&["pub", "--withhold", "held", "--headline", "Being checked"]);
    far.run(&["pub", "--cancel", "gone"]);
    choosy.await_lines(2);
    near.await_replicas("items", &[4]);
    near.restart_all();
    for cluster in [&near, &far] {
        let late = cluster.subscribe(&["--all"]);
        late.await_told("skipped: 2 items withdrawn");
        let mut statuses = late.stop().field("status");
        statuses.sort();
        assert_eq!(statuses, ["canceled", "withheld"]);
    }

    let sink = far.subscribe(&["--count", "1"]);
    near.spawn(&["pub", "--correct", "gone", "--headline", "Back"])
        .exits(1)
        .assert_told("canceled for good");
    near.run(&["pub", "--correct", "held", "--headline", "Secret"]);
    let lifted = sink.exits(0);
    assert_eq!(
        (lifted.field("headline"), versions(&lifted)),
        (vec!["Secret".into()], vec![3])
    );
}

#[test]
fn an_embargo_and_a_withdrawal_are_plain_to_see() {
    let cluster = Cluster::start(1, &[]);
    let sink = cluster.spawn(&["sub", "--embargoed", "--count", "2"]);
    sink.await_told("listening");
    cluster.run(&[
        "pub",
        "--id",
        "results",
        "--headline",
        "Results",
        "--embargo",
        "2099-01-31T09:00:00Z",
    ]);
    sink.await_lines(1);
    cluster.run(&["pub", "--cancel", "results", "--headline", "Sent in error"]);
    let lines = sink.exits(0).lines();
    cluster
        .spawn(&["pub", "--withhold", "typo"])
        .exits(1)
        .assert_told("\"typo\" is unknown");
    assert!(
        lines[0].ends_with("basic  EMBARGOED until 2099-01-31T09:00:00Z: Results"),
        "{lines:?}"
    );
    assert!(
        lines[1].ends_with(
            "gold   CANCELED results: EMBARGOED until 2099-01-31T09:00:00Z: Sent in error"
        ),
        "{lines:?}"
    );
}

#[test]
fn a_hold_may_name_the_version_that_it_withdraws_and_outlives_retention() {
    let mut cluster = Cluster::start(1, &["--retain-age", "200ms"]);
    let story = json!({"id": "story", "headline": "Secret"});
    let hold = json!({"id": "story", "version": 1, "status": "withheld"});
    cluster.publish(&[], [story.clone(), hold]);
    cluster.await_replicas("items", &[0]);
    cluster.replicas.remove(&1).unwrap().stop();
    cluster.restart_all();
    cluster
        .spawn(&["pub"])
        .feed(format!("{story}\n"))
        .exits(1)
        .assert_told("was withheld");
    cluster
        .run(&["pub", "--correct", "story", "--headline", "Checked"])
        .assert_told("version 2");
}

#[test]
fn a_correction_follows_its_story_and_a_reason_goes_only_where_it_passes() {
    let cluster = Cluster::start(1, &[]);
    let sinks = |filter: &[&str]| {
        [&[][..], &["--filter-at-replica"]].map(|mode| cluster.subscribe(&[filter, mode].concat()))
    };
    let (by_topic, by_word, other) = (
        sinks(&["science"]),
        sinks(&["--word=comet"]),
        sinks(&["sport"]),
    );
    cluster.run(&["pub", "--id=a", "--topic=science", "--headline=Comet seen"]);
    cluster.run(&[
        "pub",
        "--correct=a",
        "--topic=accidents",
        "--headline=Balloon seen",
    ]);
    by_word
        .iter()
        .for_each(|sink| sink.await_told(r#"changed: "a" has a version 2"#));
    by_topic.iter().for_each(|sink| sink.await_lines(2));
    cluster.run(&["pub", "--withhold=a", "--headline=Being checked"]);
    for (sinks, headlines) in [
        (
            by_topic,
            &["Comet seen", "Balloon seen", "Being checked"][..],
        ),
        (by_word, &["Comet seen", ""]),
        (other, &[""]),
    ] {
        for sink in sinks {
            sink.await_lines(headlines.len());
            assert_eq!(sink.field("headline"), headlines);
            assert_eq!(sink.field("status").last().unwrap(), "withheld");
        }
    }
}

#[test]
fn a_corrected_story_keeps_its_numbers_through_retention_restarts_and_new_members() {
    let mut cluster = Cluster::start(3, &["--retain-age=500ms"]);
    let sink = cluster.subscribe(&[]);
    cluster.publish(
        &[],
        ["One", "Two"].map(|headline| json!({"id": "a", "headline": headline})),
    );
    cluster.await_replicas("items", &[0, 0, 0]);
    cluster.restart_all();
    for id in 1..=3 {
        cluster.wipe(id);
        cluster.restart(id);
        cluster.replicas[&id].await_told("has copied the state of");
    }
    cluster
        .run(&["pub", "--correct=a", "--headline=Three"])
        .assert_told("version 3");
    cluster
        .run(&["pub", "--withhold=a"])
        .assert_told("version 4");
    sink.await_lines(4);
    assert_eq!(versions(&sink), [1, 2, 3, 4]);
}

#[test]
fn an_embargo_holds_through_a_correction_and_restarts_and_then_ends_once() {
    let mut cluster = Cluster::start(3, &[]);
    let Some(clock) = Clock::new(cluster.path("clock"), 0) else {
        return;
    };
    let cursor = cluster.path("cursor");
    let (early, live) = (cluster.subscribe(&["--embargoed"]), cluster.subscribe(&[]));
    cluster.subscribe(&["--durable", &cursor]).stop();
    cluster.run(&["pub", "--id=a", "--headline=Draft", "--embargo=1h"]);
    cluster.run(&["pub", "--correct=a", "--headline=Results"]);
    early.await_lines(2);

    // One clock that is ahead ends nothing, even the coordinator's.
    let ahead = Clock::new(cluster.path("ahead"), 2).unwrap();
    ahead.restart(&mut cluster, 3);
    (1..=2).for_each(|id| clock.restart(&mut cluster, id));
    cluster.await_status("the coordinator", |status| status["coordinator"] == 3);
    cluster.run(&["pub", "--headline=Before"]);
    assert_eq!(
        cluster
            .run(&["sub", "--json", "--all", "--idle=1s"])
            .field("headline"),
        ["Before"]
    );

    // A running replica would doubt the step for ten minutes.
    clock.set(2);
    clock.restart(&mut cluster, 1);
    live.await_lines(2);
    let resumed = cluster.run(&["sub", "--json", "--durable", &cursor, "--idle=2s"]);
    for sink in [live, resumed] {
        let mut headlines = sink.field("headline");
        headlines.sort();
        assert_eq!(headlines, ["Before", "Results"]);
    }
    assert_eq!(
        early.field("headline"),
        ["Draft", "Results", "Before", "Results"]
    );
}

#[test]
fn an_agency_undoes_nothing_that_a_desk_did_and_its_kill_after_a_hold_has_no_headline() {
    let cluster = Cluster::start(1, &[]);
    let send = |version: &str, status: &str, headline: &str| {
        let document =
            json!({"uri": "urn:a", "version": version, "pubstatus": status, "headline": headline});
        cluster.spawn(&["pub"]).feed(format!("{document}\n"))
    };
    let latest = || cluster.run(&["get", "--json", "urn:a"]).json().remove(0);
    send("1", "usable", "Six dead").exits(0);
    cluster.run(&["pub", "--correct=urn:a", "--headline=Five dead"]);
    send("1", "usable", "Six dead.").exits(0);
    assert_eq!(latest()["headline"], "Five dead");

    send("2", "withheld", "").exits(0);
    cluster.run(&["pub", "--withhold=urn:a"]);
    send("3", "usable", "Six dead")
        .exits(0)
        .assert_told("held by an editor");
    send("4", "canceled", "Six dead").exits(0);
    assert_eq!(latest()["status"], "canceled");
    assert!(!latest().to_string().contains("dead"));
}

#[test]
fn the_key_embargo_is_read_as_embargoed() {
    let (cluster, time) = (Cluster::start(1, &[]), "2999-01-01T00:00:00Z");
    let agreeing =
        json!({"headline": "Both", "embargo": "2999-01-01T01:00:00+01:00", "embargoed": time});
    cluster.publish(&[], [json!({"headline": "One", "embargo": time}), agreeing]);
    let early = cluster.subscribe(&["--all", "--embargoed", "--count=2"]);
    assert_eq!(early.exits(0).field("embargoed"), [time; 2]);
    let differing = json!({"headline": "Two", "embargo": time, "embargoed": "none"});
    let refused = cluster.spawn(&["pub"]).feed(format!("{differing}\n"));
    refused.exits(1).assert_told("differ");
}

#[test]
fn a_ninjs_withdrawal_with_a_local_guid_and_no_agency_needs_a_known_story() {
    let cluster = Cluster::start(1, &[]);
    cluster.publish(
        &[],
        [json!({"guid": "1", "source": "AAP", "headline": "Scoped"})],
    );
    for status in ["canceled", "withheld"] {
        let bare = json!({"guid": "1", "pubstatus": status});
        let refused = cluster.spawn(&["pub"]).feed(format!("{bare}\n")).exits(1);
        refused.assert_told("counts only within an agency");
    }
    let taken = [
        json!({"guid": "2", "source": "AAP", "pubstatus": "canceled"}),
        json!({"guid": "urn:3", "pubstatus": "canceled"}),
        json!({"guid": "4", "headline": "Bare"}),
        json!({"guid": "4", "pubstatus": "withheld"}),
    ];
    assert_eq!(versions(&cluster.publish(&[], taken)).len(), 4);
    // The hold is still the agency's own, to lift.
    let lifted = cluster.publish(&[], [json!({"guid": "4", "headline": "Checked"})]);
    assert_eq!(versions(&lifted), [3]);
    cluster.publish(
        &["--force"],
        [json!({"guid": "5", "pubstatus": "canceled"})],
    );
}
