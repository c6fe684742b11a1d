//! Embargoes, corrections and withdrawals over HTTP.

use serde_json::json;

use super::Web;
use crate::support::Cluster;

#[test]
fn only_a_stream_that_asks_gets_embargoed_news_and_the_others_hear_of_a_change() {
    let cluster = Cluster::start(1, &["--http=0"]);
    let web = Web::of(&cluster.replicas[&1]);
    let (mut public, mut early) = (web.stream("", ""), web.stream("embargoed", ""));
    web.publish(&[], [json!({"id": "a", "headline": "One"})]);
    assert_eq!(public.headlines(1), ["One"]);
    web.publish(
        &[],
        [json!({"id": "a", "headline": "Two", "embargoed": "2099-01-01T00:00:00Z"})],
    );
    assert_eq!(early.headlines(2), ["One", "Two"]);
    let (event, notice) = public.read();
    assert_eq!(
        json!([event, notice["kind"], notice["id"], notice["version"]]),
        json!(["notice", "changed", "a", 2])
    );
    web.publish(
        &[],
        [json!({"id": "a", "headline": "Three", "embargoed": "none"})],
    );
    assert_eq!(public.headlines(1), ["Three"]);
}

#[test]
fn a_request_may_force_the_withdrawal_of_an_unknown_id() {
    let cluster = Cluster::start(1, &["--http=0"]);
    let web = Web::of(&cluster.replicas[&1]);
    for (force, status) in [(false, 422), (true, 200)] {
        let line = json!({"id": "a", "status": "canceled", "force": force}).to_string();
        assert_eq!(web.ask("POST", "/api/news", &[], &line).0, status);
    }
}

#[test]
fn a_long_reason_goes_only_to_the_streams_whose_filter_it_passes() {
    let cluster = Cluster::start(1, &["--http=0"]);
    let web = Web::of(&cluster.replicas[&1]);
    let mut streams =
        ["topic=a", "topic=b", "topic=a", "topic=b"].map(|query| web.stream(query, ""));
    let reason = "x".repeat(900_000);
    web.publish(&[], [json!({"id": "a", "status": "canceled", "headline": reason, "topics": ["a"], "force": true})]);
    let lengths = streams
        .each_mut()
        .map(|stream| stream.headlines(1)[0].len());
    assert_eq!(lengths, [reason.len(), 0, reason.len(), 0]);
}
