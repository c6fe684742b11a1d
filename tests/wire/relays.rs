//! Relays between domains, and sinks that move between them.

use serde_json::json;

use crate::support::{Cluster, Process, Traffic, eventually};

#[test]
fn a_ring_delivers_once_everywhere_while_its_relays_die_and_then_falls_quiet() {
    let domains = [(); 3].map(|()| Cluster::start(1, &[]));
    let relay = |at: usize| domains[at].relay_to(&domains[(at + 1) % 3]);
    let mut relays = [0, 1, 2].map(relay);
    let sinks = domains.each_ref().map(|domain| domain.subscribe(&[]));
    let traffic = [0, 1, 2].map(|at| Traffic::start(&domains[at], &format!("from{at}"), 100));
    for round in 0..6 {
        relays[round % 3].await_told("relaying");
        relays[round % 3].kill();
        traffic[0].await_more(50);
        relays[round % 3] = relay(round % 3);
    }
    let published = traffic.map(Traffic::finish);
    for (sink, published) in sinks
        .iter()
        .flat_map(|sink| published.iter().map(move |p| (sink, p)))
    {
        published.assert_reached(sink);
    }
    let total: usize = published.iter().map(|published| published.ids.len()).sum();
    for domain in &domains {
        domain.await_replicas("items", &[total]);
        let watch = domain.spawn(&["status", "--json", "--watch"]);
        eventually("the relays to stay level and idle", || {
            let mut seen = watch
                .json()
                .into_iter()
                .rev()
                .map(|status| status["relays"].clone());
            let (now, before) = (seen.next().unwrap_or_default(), seen.next());
            let level = |at: usize| now[at]["behind_in"] == 0 && now[at]["behind_out"] == 0;
            (level(0) && level(1) && before.as_ref() == Some(&now))
                .then_some(())
                .ok_or(now)
        });
    }
}

#[test]
fn of_two_relays_one_stands_by_and_takes_over() {
    let (near, far) = (Cluster::start(1, &[]), Cluster::start(1, &[]));
    let mut relays = [near.relay_to(&far), far.relay_to(&near)];
    let sink = far.subscribe(&[]);
    let standing_by = |relay: &Process| {
        relay
            .errors()
            .lines()
            .last()
            .is_some_and(|l| l.contains("standing by"))
    };
    let standby = eventually("a standby", || {
        relays.iter().position(standing_by).ok_or("none")
    });
    let traffic = Traffic::start(&near, "news", 200);
    sink.await_lines(100);
    relays[1 - standby].kill();
    traffic.await_more(100);
    traffic.finish().assert_reached(&sink);
}

#[test]
fn a_durable_sink_resumes_in_a_domain_that_is_still_behind() {
    let (near, far) = (Cluster::start(1, &[]), Cluster::start(1, &[]));
    let cursor = near.path("cursor");
    let items = |ids: &'static str| ids.chars().map(|id| json!({"id": id, "headline": id}));
    let mut relay = near.relay_to(&far);
    near.publish(&[], items("ab"));
    far.await_replicas("items", &[2]);
    relay.kill();
    near.publish(&[], items("cdef"));
    let first = near
        .subscribe(&["--all", "--durable", &cursor, "--count", "4"])
        .exits(0);
    assert_eq!(first.field("id").concat(), "abcd");

    let second = far.subscribe(&["--durable", &cursor, "--count", "3"]);
    far.publish(&[], items("x"));
    second.await_lines(1);
    let _relay = near.relay_to(&far);
    assert_eq!(second.exits(0).field("id").concat(), "xef");
}

#[test]
fn both_sides_publish_apart_and_converge_and_a_wiped_domain_refills() {
    let (near, mut far) = (Cluster::start(1, &[]), Cluster::start(3, &[]));
    let sink = near.subscribe(&[]);
    let burst = |cluster: &Cluster, name| {
        let traffic = Traffic::start(cluster, name, 500);
        traffic.await_more(100);
        traffic.finish()
    };
    let mut published = vec![burst(&near, "near"), burst(&far, "far")];
    published[0].assert_reached(&sink);
    let mut relay = near.relay_to(&far);
    published[1].assert_reached(&sink);

    (1..=3).for_each(|id| far.wipe(id));
    far.restart_all();
    published.push(burst(&far, "reborn"));
    // The late joiners get the history of sources that have all gone.
    for sink in [sink, near.subscribe(&["--all"]), far.subscribe(&["--all"])] {
        published
            .iter()
            .for_each(|published| published.assert_reached(&sink));
    }
    let status = near.await_status("a level relay", |status| {
        status["relays"][0]["behind_out"] == 0
    });
    assert_eq!(status["relays"][0]["to"], format!("domain {}", far.number));
    relay.kill();
    near.await_status("word of the lost relay", |status| {
        status["troubles"].to_string().contains("has fallen silent")
    });
}

#[test]
fn sub_leaves_a_silent_domain_and_returns_when_it_is_back() {
    let (mut near, far) = (Cluster::start(1, &[]), Cluster::start(1, &[]));
    let _relay = near.relay_to(&far);
    let sink = near.subscribe(&[&far.flag()]);
    let traffic = Traffic::start(&far, "news", 200);
    sink.await_lines(50);
    near.await_replicas("sinks", &[1]);
    let home = format!("to domain {}", near.number);
    let before = sink.errors().matches(&home).count();
    near.kill(1);
    sink.await_told(&format!(
        "roamed from domain {} to domain {}",
        near.number, far.number
    ));
    sink.await_lines(sink.count() + 50);
    near.restart(1);
    sink.await_told_times(&home, before + 1);
    traffic.await_more(50);
    traffic.finish().assert_reached(&sink);
}
