//! Versions, corrections, withdrawals and embargoes.

use serde_json::json;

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
        lines[1].ends_with("gold   CANCELED results: Sent in error"),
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
