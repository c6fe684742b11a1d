//! Real news, from `pub` to `sub`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::support::{Cluster, eventually, samples};

/// What a sink prints of the file. Nothing, if `pub` says that it has expired.
fn round_trip(cluster: &Cluster, file: &std::path::Path, format: &str) -> Vec<Value> {
    let sink = cluster.spawn(&["sub", format]);
    sink.await_told("listening");
    let source = cluster.run(&["pub", "--json", file.to_str().unwrap()]);
    let fresh = source
        .json()
        .iter()
        .filter(|ack| ack["duplicate"] == false)
        .count();
    assert!(fresh > 0, "{file:?}");
    if source.errors().contains("already expired") {
        sink.await_told("skipped: 1 item expired");
        return Vec::new();
    }
    sink.await_lines(fresh);
    sink.stop().json()
}

#[test]
fn every_sample_feed_arrives_with_its_text_and_is_safe_to_publish_twice() {
    let cluster = Cluster::start(1, &[]);
    for file in samples("feeds") {
        let bytes = std::fs::read(&file).unwrap();
        // Given whole documents, feed-rs refuses some that `pub` reads.
        let entries = feed_rs::parser::parse(&bytes[..]).map_or(Vec::new(), |feed| feed.entries);
        let items = round_trip(&cluster, &file, "--json");
        let letters = |text: &str| {
            text.chars()
                .filter(|c| c.is_alphabetic())
                .collect::<String>()
        };
        let headlines: Vec<_> = items
            .iter()
            .map(|i| letters(i["headline"].as_str().unwrap()))
            .collect();
        let titles = entries.iter().filter_map(|entry| entry.title.as_ref());
        for title in titles.filter(|title| !title.content.contains(['&', '<'])) {
            assert!(
                headlines.contains(&letters(&title.content)),
                "{file:?}: {}",
                title.content
            );
        }
        let again = cluster
            .run(&["pub", "--json", file.to_str().unwrap()])
            .json();
        assert!(
            again.len() >= items.len() && again.iter().all(|ack| ack["duplicate"] == true),
            "{file:?}"
        );
    }
}

#[test]
fn every_sample_of_ninjs_comes_out_as_it_went_in() {
    for file in samples("ninjs") {
        // Several samples are one story in different versions of the standard.
        let got = round_trip(&Cluster::start(1, &[]), &file, "--ninjs");
        let original: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let has_expired = file.to_str().unwrap().contains("tt_text_image");
        assert_eq!(
            got,
            Vec::from_iter((!has_expired).then_some(original)),
            "{file:?}"
        );
    }
}

#[test]
fn following_a_url_asks_politely_and_publishes_what_changed() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/feed", listener.local_addr().unwrap());
    let (title, not_modified) = (Arc::new(Mutex::new("First")), Arc::new(Mutex::new(0)));
    let (served_title, counter) = (title.clone(), not_modified.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(10_000) {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let title = *served_title.lock().unwrap();
            let unchanged = request
                .iter()
                .any(|line| line.eq_ignore_ascii_case(&format!("if-none-match: \"{title}\"")));
            *counter.lock().unwrap() += u32::from(unchanged);
            let body = format!(
                "<rss version='2.0'><channel><title>Desk</title>\
                 <item><guid>steady</guid><title>Steady</title></item>\
                 <item><guid>urn:story</guid><title>{title}</title><category>World</category></item></channel></rss>"
            );
            let (status, body) = if unchanged {
                ("304 Not Modified", "")
            } else {
                ("200 OK", &body[..])
            };
            let length = body.len();
            write!(
                stream,
                "HTTP/1.1 {status}\r\nETag: \"{title}\"\r\nContent-Length: {length}\r\n\r\n{body}"
            )
            .ok();
        }
    });

    let cluster = Cluster::start(1, &[]);
    let sink = cluster.subscribe(&[]);
    let source = cluster.spawn(&["pub", "--follow", "50ms", &url]);
    sink.await_lines(2);
    eventually("a conditional request", || {
        (*not_modified.lock().unwrap() > 1)
            .then_some(())
            .ok_or("none")
    });
    *title.lock().unwrap() = "Second";
    sink.await_lines(3);
    *title.lock().unwrap() = "First";
    sink.await_lines(4);
    source.stop().assert_told("4 items acked");
    let changed = sink.stop().json().remove(3);
    assert_eq!(
        (&changed["id"], &changed["version"], &changed["headline"]),
        (&"urn:story".into(), &3.into(), &"First".into())
    );
    assert_eq!(changed["topics"][0], "World");
}

#[test]
fn lines_with_no_id_are_safe_to_publish_twice_from_a_file() {
    let cluster = Cluster::start(1, &[]);
    let file = cluster.path("lines.jsonl");
    std::fs::write(&file, "{\"headline\": \"Goal\"}\n".repeat(2)).unwrap();
    cluster.run(&["pub", &file]);
    cluster
        .run(&["pub", &file])
        .assert_told("2 items acked, 2 of them published before");
    cluster.await_replicas("items", &[2]);
}
