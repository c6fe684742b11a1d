//! News in and out, health, metrics, and who may ask.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::Range;

use serde_json::{Value, json};

use super::Web;
use crate::support::{Cluster, Domain};

fn healthy(cluster: &Cluster, id: u32) -> Web {
    let web = Web::of(&cluster.replicas[&id]);
    web.await_answer("/healthz", 200, "ok");
    web
}

/// Each wanted item is followed by one of another topic.
fn news(numbers: Range<u32>) -> impl Iterator<Item = Value> {
    let item = |number: u32, topic| json!({"headline": number.to_string(), "topics": [topic]});
    numbers.flat_map(move |number| [item(number, "sport/tennis"), item(number, "weather")])
}

fn numbers(range: Range<u32>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

#[test]
fn a_stream_resumes_at_another_replica_and_health_follows_the_majority() {
    let mut cluster = Cluster::start(3, &["--http=0"]);
    let [one, two, three] = [1, 2, 3].map(|id| healthy(&cluster, id));
    let mut events = three.stream("topic=Sport", "");
    let before_any = events.id.clone();
    let answer = one.publish(&[], news(0..50));
    assert_eq!(answer["acks"].as_array().unwrap().len(), 100);
    assert_eq!(events.headlines(20), numbers(0..20));
    assert!(events.id.len() < 100, "{}", events.id);

    cluster.kill(3);
    two.publish(&[], news(50..60));
    assert_eq!(
        one.stream("topic=sport&all", &events.id).headlines(40),
        numbers(20..60)
    );
    assert_eq!(
        two.stream("topic=sport", &before_any).headlines(60),
        numbers(0..60)
    );
    assert_eq!(
        two.stream("topic=weather&last=2", "").headlines(2),
        numbers(58..60)
    );

    let mut impatient = one.stream("deadline=100ms&name=impatient", "");
    assert_eq!(impatient.read().1["kind"], "deadline-missed");
    one.await_answer("/api/dashboard", 200, r#"impatient\" missed its deadline"#);
    one.await_answer("/api/dashboard", 200, "replica 3 fell silent");
    one.await_answer(
        "/api/status",
        200,
        &format!(r#"{{"domain":{},"coordinator":2"#, cluster.number),
    );
    let labels = |id| format!(r#"{{domain="{}",replica="{id}"}}"#, cluster.number);
    one.await_answer(
        "/metrics",
        200,
        &format!("\nrevenge_replica_up{} 0\n", labels(3)),
    );
    one.await_answer(
        "/metrics",
        200,
        &format!("\nrevenge_replica_items{} 120\n", labels(1)),
    );
    drop(impatient);
    one.await_answer("/metrics", 200, "\nrevenge_http_streams 0\n");

    cluster.kill(2);
    one.await_answer("/healthz", 503, "majority");
    let (status, answer) = one.ask("POST", "/api/news", &[], r#"{"headline": "Alone"}"#);
    assert!(
        status == 503 && answer.contains(r#""acks":[]"#),
        "{status} {answer}"
    );
}

#[test]
fn a_client_that_does_not_read_delays_no_other_and_misses_nothing() {
    let cluster = Cluster::start(1, &["--http=0"]);
    let web = healthy(&cluster, 1);
    let (mut stalled, mut reading) = (web.stream("", ""), web.stream("", ""));
    // More than the sockets and the sink's own queue hold together.
    for number in 0..24 {
        web.publish(
            &[],
            [json!({"headline": number.to_string(), "body": "x".repeat(500_000)})],
        );
        assert_eq!(reading.headlines(1), [number.to_string()]);
    }
    assert_eq!(stalled.headlines(24), numbers(0..24));
}

#[test]
fn bad_requests_and_other_sites_are_refused_with_the_cause() {
    let cluster = Cluster::start(1, &["--http=0"]);
    let web = healthy(&cluster, 1);
    let (item, news) = (r#"{"headline": "Refused"}"#, "/api/news");
    let half_good = format!("{item}\n{{oops\n");
    let versions = ["One", "Two"].map(|text| json!({"id": "a", "version": 1, "headline": text}));
    let clash = format!("{}\n{}", versions[0], versions[1]);
    let nothing = ("Accept", "*/*");
    for (method, path, header, body, status, cause) in [
        (
            "POST",
            news,
            ("Origin", "https://other.example"),
            item,
            403,
            "other web sites",
        ),
        (
            "POST",
            news,
            ("Origin", "null"),
            item,
            403,
            "other web sites",
        ),
        (
            "GET",
            news,
            ("Sec-Fetch-Site", "same-site"),
            "",
            403,
            "other web sites",
        ),
        (
            "GET",
            "/api/status",
            ("Host", "other.example"),
            "",
            403,
            "only to localhost",
        ),
        ("POST", news, nothing, &half_good, 400, "line 2"),
        ("POST", news, nothing, "", 400, "no items"),
        ("POST", news, nothing, &clash, 422, "line 2"),
        (
            "GET",
            news,
            ("Last-Event-ID", "42"),
            "",
            400,
            "not the id of an event",
        ),
        (
            "GET",
            "/api/news?topics=a",
            nothing,
            "",
            400,
            "no such parameter",
        ),
        (
            "GET",
            "/api/news?all&last=3",
            nothing,
            "",
            400,
            "one of all, since and last",
        ),
        (
            "GET",
            "/api/news?since=soon",
            nothing,
            "",
            400,
            "durations read",
        ),
        ("DELETE", news, nothing, "", 405, "POST"),
        (
            "POST",
            "/api/demo/kill/relay",
            nothing,
            "",
            404,
            "no such path",
        ),
    ] {
        let answer = web.ask(method, path, &[header], body);
        assert!(
            answer.0 == status && answer.1.contains(cause),
            "{path} {header:?}: {answer:?}"
        );
    }
    let mut socket = TcpStream::connect(web.0.trim_start_matches("http://")).unwrap();
    socket
        .write_all(b"POST /api/news HTTP/1.0\r\nContent-Length: 99999999\r\n\r\n")
        .unwrap();
    let mut status = [0; 12];
    socket.read_exact(&mut status).unwrap();
    assert!(status.ends_with(b" 413"));

    web.publish(&[("Origin", &web.0)], [json!({"headline": "Ours"})]);
    assert_eq!(web.stream("all", "").headlines(2), ["One", "Ours"]);
}

#[test]
fn a_relay_is_healthy_with_both_sides_and_guards_all_else_with_its_token() {
    let (near, far) = (Cluster::start(1, &[]), Domain::reserve());
    let open = near
        .spawn(&["relay", &far.flag(), "--http=0.0.0.0:0"])
        .exits(2);
    open.assert_told("needs a token");

    let relay = near.spawn(&["relay", &far.flag(), "--http=0", "--http-token=sesame"]);
    let web = Web::of(&relay);
    assert_eq!(web.get("/healthz"), (503, "unhealthy\n".to_owned()));
    let _replica = far.spawn(&["replica", "--data", &near.path("far")]);
    web.await_answer("/healthz", 200, "ok");
    for path in ["/metrics", "/api/status", "/api/dashboard", "/api/news"] {
        assert_eq!(web.get(path).0, 401);
        assert_eq!(
            web.ask("GET", path, &[("Authorization", "Bearer sesam")], "")
                .0,
            401
        );
    }
    let by_name = [
        ("Authorization", "bearer sesame"),
        ("Host", "relay.example"),
    ];
    let (status, metrics) = web.ask("GET", "/metrics", &by_name, "");
    let far_member = format!(
        r#"revenge_replica_up{{domain="{}",replica="1"}}"#,
        far.number
    );
    assert!(status == 200 && metrics.contains(&far_member), "{metrics}");
}
