//! Inputs that can leave a reader with the wrong story, through `pub` and through HTTP.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::http::Web;
use crate::support::{Cluster, Process, case, eventually};

#[derive(Clone, Copy, Debug)]
enum Way {
    Pub,
    Http,
}

struct Wire {
    way: Way,
    sink: Process,
    cluster: Cluster,
}

impl Wire {
    fn each() -> impl Iterator<Item = Self> {
        [Way::Pub, Way::Http].into_iter().map(|way| {
            let cluster = Cluster::start(1, &["--http=0"]);
            let sink = cluster.subscribe(&["--embargoed"]);
            Self { way, sink, cluster }
        })
    }

    fn post(&self, name: &str) -> (u16, String) {
        let body = std::fs::read_to_string(case(name)).unwrap();
        Web::of(&self.cluster.replicas[&1]).ask("POST", "/api/news", &[], &body)
    }

    /// Returns the acks.
    #[track_caller]
    fn publish(&self, names: &[&str]) -> Vec<Value> {
        let acks = names.iter().flat_map(|name| match self.way {
            Way::Pub => self.cluster.run(&["pub", "--json", &case(name)]).json(),
            Way::Http => {
                let (status, answer) = self.post(name);
                assert_eq!(status, 200, "{answer}");
                answer.parse::<Value>().unwrap()["acks"]
                    .as_array()
                    .unwrap()
                    .clone()
            }
        });
        acks.collect()
    }

    /// Publishes twice. The sink must end with the wire's version of each story, and with these.
    #[track_caller]
    fn assert_ends(&self, names: &[&str], expected: &[&str]) -> Vec<Value> {
        let (way, acks) = (self.way, self.publish(names));
        let again = self.publish(names);
        assert!(
            again.iter().all(|ack| ack["duplicate"] == true),
            "{way:?} {names:?}: {again:?}"
        );
        let ids = acks.iter().map(|ack| ack["id"].as_str().unwrap());
        let get = |id| {
            self.cluster
                .run(&["get", "--json", "--embargoed", id])
                .json()
                .remove(0)
        };
        let latest: BTreeMap<_, _> = ids.map(|id| (id, get(id))).collect();
        let mut ends: Vec<_> = latest.values().map(state).collect();
        ends.sort();
        assert_eq!(ends, expected, "{way:?} {names:?}");
        eventually("the last word on each story", || {
            let got = self.sink.json();
            let last = |id| got.iter().rfind(|item| item["id"] == id).map(state);
            let is_done = latest
                .iter()
                .all(|(&id, item)| last(id) == Some(state(item)));
            is_done.then_some(()).ok_or(got)
        });
        latest.into_values().collect()
    }
}

fn state(item: &Value) -> String {
    let field = if item["status"] == "usable" {
        "headline"
    } else {
        "status"
    };
    item[field].as_str().unwrap().to_owned()
}

#[test]
fn a_story_ends_as_its_input_does_whatever_the_priorities() {
    for wire in Wire::each() {
        wire.assert_ends(&["01-correction.jsonl"], &["Ferry leaves at 10"]);
        wire.assert_ends(&["01-hold.jsonl"], &["withheld"]);
        wire.assert_ends(&["01-version-created.jsonl"], &["Vote count is final"]);
    }
}

#[test]
fn each_entry_of_a_feed_joins_its_own_story() {
    for wire in Wire::each() {
        wire.assert_ends(
            &["02-harbour.xml", "02-valley.xml"],
            &["Apple harvest starts", "New crane arrives"],
        );
        wire.assert_ends(
            &["03-one-guid-two-stories.xml"],
            &["Library opens on Sundays", "Pool shuts for repairs"],
        );
        wire.assert_ends(&["04-repeated-id.atom"], &["Mountain pass is open again"]);
        wire.assert_ends(
            &["05-tombstone-before.atom", "05-tombstone-after.atom"],
            &["Spring fair moves to the park", "canceled"],
        );
        wire.assert_ends(
            &["06-shared-link.xml"],
            &["Flood warning", "Flood warning", "Ice warning"],
        );
        let retitled = wire.assert_ends(
            &["07-retitled-before.xml", "07-retitled-after.xml"],
            &["School roof leaks"],
        );
        assert_eq!(retitled[0]["version"], 2);
        let stale = wire.assert_ends(
            &["08-stale-new.xml", "08-stale-old.xml"],
            &["Craft fair opens", "Ferry leaves at 10"],
        );
        assert!(stale.iter().all(|item| item["version"] == 1));
    }
}

#[test]
fn a_feed_has_the_same_ids_as_a_file_and_as_a_request() {
    let acks: Vec<_> = Wire::each()
        .map(|wire| wire.publish(&["02-harbour.xml", "06-shared-link.xml"]))
        .collect();
    assert_eq!(acks[0], acks[1]);
}

#[test]
fn ninjs_is_read_as_agencies_write_it() {
    for wire in Wire::each() {
        wire.assert_ends(
            &["09-guid-story.json", "09-guid-headlines.json"],
            &["Bakery wins a prize", "Market hall gets a new roof"],
        );
        let killed = wire
            .assert_ends(&["09-guid-kill.json"], &["canceled"])
            .remove(0);
        assert_eq!(
            [&killed["id"], &killed["body"]],
            ["urn:example:desk:4711", ""]
        );
        let storm = wire
            .assert_ends(&["10-version-zero.jsonl"], &["Storm reaches the coast"])
            .remove(0);
        assert_eq!(
            [&storm["version"], &storm["revision"]],
            [&json!(2), &json!("1")]
        );
        wire.assert_ends(&["10-version-dotted.jsonl"], &["Budget passes"]);
        wire.assert_ends(&["10-version-timestamp.jsonl"], &["Match ends 2-0"]);
        let award = wire
            .assert_ends(
                &["11-embargoed.jsonl"],
                &["Choir wins the award", "Frost is due tonight"],
            )
            .remove(0);
        assert_eq!(award["embargoed"], "2099-01-01T09:00:00Z");
        let same = wire.assert_ends(
            &[
                "12-original.json",
                "12-keys-sorted.json",
                "12-one-line.json",
            ],
            &["Lighthouse café reopens"],
        );
        assert_eq!(same[0]["version"], 1);
    }
}

#[test]
fn an_item_with_nothing_to_read_is_refused() {
    let wire = Wire::each().next().unwrap();
    for name in ["13-empty-headline.jsonl", "13-empty-headline-ninjs.json"] {
        let cause = "no headline and no text";
        wire.cluster
            .spawn(&["pub", &case(name)])
            .exits(1)
            .assert_told(cause);
        let (status, answer) = wire.post(name);
        assert!(status == 400 && answer.contains(cause), "{answer}");
    }
}

#[test]
fn an_agency_may_kill_a_story_that_the_wire_never_had() {
    for wire in Wire::each() {
        wire.assert_ends(&["09-guid-kill.json"], &["canceled"]);
        wire.assert_ends(
            &["05-tombstone-after.atom"],
            &["Spring fair moves to the park", "canceled"],
        );
    }
}
