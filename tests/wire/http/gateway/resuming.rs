//! Gateways die, and customers and archives go on.

use std::io::Write;

use serde_json::Value;

use super::{Agency, each, story};
use crate::http::Web;
use crate::support::{Cluster, await_value};

fn stories(numbers: std::ops::Range<usize>) -> impl Iterator<Item = Value> {
    numbers.map(|number| story(&number.to_string(), ["sport", "world"][number % 2]))
}

#[test]
fn customers_of_a_killed_gateway_resume_in_another_domain_with_nothing_lost_or_repeated() {
    let (agency, far) = (Agency::start(&[]), Cluster::start(1, &[]));
    let token = agency.add("paper", &["--read=sport"]);
    let _relay = agency.cluster.relay_to(&far);
    let (mut first, web) = agency.gateway("gateway", &[]);
    let (_second, far_web) = super::start(&far, "gateway", &["--accounts", &agency.accounts]);
    let [here, there] = [web, far_web].map(|web| web.with(&token));
    let mut streams = Vec::from_iter((0..4).map(|_| here.stream("", "")));
    let start = here.json("/api/items")["cursor"]
        .as_str()
        .unwrap()
        .to_owned();
    let mut source = agency.cluster.spawn(&["pub", "--rate=300"]);
    let mut input = source.take_stdin();
    input
        .write_all(String::from_iter(stories(0..1000).map(|item| format!("{item}\n"))).as_bytes())
        .unwrap();

    let mut received = Vec::from_iter(streams.iter_mut().map(|stream| stream.headlines(100)));
    let mut page = here.json(&format!("/api/items?limit=70&after={start}"));
    first.kill();
    let all = Vec::from_iter((0..1000).step_by(2).map(|number| number.to_string()));
    for (stream, headlines) in streams.iter_mut().zip(&mut received) {
        headlines.extend(
            std::iter::from_fn(|| stream.try_read())
                .map(|(_, item)| item["headline"].as_str().unwrap().to_owned()),
        );
        headlines.extend(
            there
                .stream("", &stream.id)
                .headlines(500 - headlines.len()),
        );
        assert_eq!(*headlines, all);
    }
    let mut polled = Vec::new();
    loop {
        polled.extend(each(&page["items"], "headline").into_iter().cloned());
        if polled.len() >= all.len() {
            break assert_eq!(polled, all);
        }
        page = there.json(&format!(
            "/api/items?wait=30&after={}",
            page["cursor"].as_str().unwrap()
        ));
    }
}

#[test]
fn streams_that_keep_up_share_one_sink_and_one_that_does_not_read_misses_nothing() {
    let cluster = Cluster::start(1, &[]);
    let (_gateway, web) = super::start(&cluster, "gateway", &[]);
    let mut streams =
        ["topic=sport", "topic=world", "q=topic:sport", ""].map(|query| web.stream(query, ""));
    // The other is the archive.
    cluster.await_replicas("sinks", &[2]);
    let long = |mut item: Value| {
        item["body"] = "x".repeat(8000).into();
        item
    };
    cluster.publish(&[], stories(0..1500).map(long));
    for (stream, (first, step)) in streams.iter_mut().zip([(0, 2), (1, 2), (0, 2), (0, 1)]) {
        assert_eq!(
            stream.headlines(1500 / step),
            Vec::from_iter((first..1500).step_by(step).map(|number| number.to_string()))
        );
    }
    cluster.await_replicas("sinks", &[2]);
}

#[test]
fn an_archive_that_is_killed_again_and_again_has_each_version_once() {
    let (cluster, rng) = (Cluster::start(1, &[]), &mut fastrand::Rng::with_seed(1));
    let summary = |web: &Web| web.with("").json("/api/archive");
    let version = |number: usize| serde_json::json!({"id": (number % 1000).to_string(), "headline": format!("round{}", number / 1000)});
    let input = String::from_iter((0..3000).map(|number| format!("{}\n", version(number))));
    let mut source = cluster.spawn(&["pub", "--rate=400"]);
    let mut pipe = source.take_stdin();
    std::thread::spawn(move || pipe.write_all(input.as_bytes()));
    for round in 1..=6 {
        let (mut gateway, web) = super::start(&cluster, "gateway", &[]);
        let enough = round * 400 + rng.u64(..300);
        await_value(true, || summary(&web)["versions"].as_u64() >= Some(enough));
        gateway.kill();
    }
    source.exits(0);
    let (_gateway, web) = super::start(&cluster, "gateway", &[]);
    web.with("").await_total("q=round2", 1000);
    assert_eq!(
        [&summary(&web)["stories"], &summary(&web)["versions"]],
        [1000, 3000]
    );
}
