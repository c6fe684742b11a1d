//! What crowds and swollen input may cost a replica.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Instant;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use super::Web;
use crate::support::{Cluster, Process, TIMEOUT, eventually, hog, skip};

const CROWD: usize = 2000;
const MAX_MEGABYTES: u64 = 400;

fn start() -> (Cluster, Web) {
    let cluster = Cluster::start(1, &["--http=0"]);
    let web = Web::of(&cluster.replicas[&1]);
    web.await_answer("/healthz", 200, "ok");
    (cluster, web)
}

/// `VmRSS` now, or its peak `VmHWM`.
fn megabytes(process: &Process, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    let kibibytes: u64 = line.split_whitespace().nth(1).unwrap().parse().unwrap();
    kibibytes * 1024 / 1_000_000
}

fn connect(web: &Web, request: &str) -> TcpStream {
    let mut socket = TcpStream::connect(web.0.trim_start_matches("http://")).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    socket.write_all(request.as_bytes()).unwrap();
    socket
}

fn unread_stream(web: &Web, last_id: &str) -> TcpStream {
    let request = format!("GET /api/news?all HTTP/1.1\r\nLast-Event-ID: {last_id}\r\n\r\n");
    connect(web, &request)
}

/// A crowd that reads nothing starts at each of the first `starts` items, while others read all.
fn crowd(items: usize, body: &str, starts: usize) {
    let files = getrlimit(Resource::Nofile);
    if files.maximum.is_some_and(|most| most < 4096) {
        return skip("a limit of 4,096 open files");
    }
    let current = files.maximum;
    setrlimit(Resource::Nofile, Rlimit { current, ..files }).unwrap();
    let _cores = hog();
    let (cluster, web) = start();
    let replica = &cluster.replicas[&1];
    let item = |n: usize| json!({"headline": n.to_string(), "body": body});
    let headlines: Vec<_> = (0..=items).map(|n| n.to_string()).collect();
    cluster.publish(&["--timeout=60s"], (0..items).map(item));
    let mut early = web.stream("all", "");
    let mut ids = Vec::new();
    for headline in &headlines[..items] {
        ids.push(early.id.clone());
        assert_eq!(early.headlines(1), [headline.as_str()]);
    }
    let before = megabytes(replica, "VmRSS");

    let started = Instant::now();
    let mut sockets = Vec::new();
    while sockets.len() < CROWD {
        // In groups, so that a replica with no budget fails before it fills the machine.
        let group = (sockets.len()..).take(200);
        let group: Vec<_> = group
            .map(|n| unread_stream(&web, &ids[n % starts]))
            .collect();
        for socket in &group {
            socket.peek(&mut [0]).unwrap();
        }
        sockets.extend(group);
        assert!(megabytes(replica, "VmHWM") < MAX_MEGABYTES);
    }
    let opened = started.elapsed();
    cluster.publish(&["--timeout=60s"], [item(items)]);
    assert_eq!(early.headlines(1), headlines[items..]);
    let live = started.elapsed() - opened;
    assert_eq!(web.stream("all", "").headlines(items + 1), headlines);
    let caught_up = started.elapsed() - opened - live;
    let peak = megabytes(replica, "VmHWM");
    assert!(peak < MAX_MEGABYTES, "{peak} MB");

    drop(sockets);
    let after = eventually("the memory to be given back", || {
        let now = megabytes(replica, "VmRSS");
        if now < before + 30 { Ok(now) } else { Err(now) }
    });
    eprintln!(
        "{items} items: {before} MB before, {peak} at most, {after} after; opened in \
         {opened:?}, a new item in {live:?}, a late reader in {caught_up:?}"
    );
}

#[test]
fn unread_streams_of_small_items_share_a_budget() {
    crowd(1000, &"x".repeat(5000), 1);
}

#[test]
fn unread_streams_of_the_largest_items_share_a_budget() {
    crowd(8, &"x".repeat(1_000_000), 1);
}

/// Each stream stalls in the middle of another item, so that only closing it frees any memory.
#[test]
#[ignore = "a measurement, which takes minutes in a debug build"]
fn measure_unread_streams_of_different_items() {
    crowd(500, &"x".repeat(1_000_000), 500);
}

#[test]
fn a_spent_budget_closes_only_streams_stalled_in_a_large_item_and_costs_none_its_news() {
    let _cores = hog();
    let (cluster, web) = start();
    // As JSON these are six times as long, so that a few spend the budget.
    let large = |n| json!({"headline": n, "topic": "large", "body": "\u{1}".repeat(1_000_000)});
    let small = |n| json!({"headline": n, "topic": "small", "body": "x".repeat(5000)});
    let numbers = |count: usize| (0..count).map(|n| n.to_string());
    cluster.publish(&["--timeout=60s"], numbers(16).map(large));
    let mut reader = web.stream("all", "");
    let ids: Vec<_> = (0..16)
        .map(|_| (reader.id.clone(), reader.headlines(1)).0)
        .collect();
    let mut paused = web.stream("topic=small", "");
    cluster.publish(&["--timeout=60s"], numbers(300).map(small));
    assert!(reader.headlines(300).into_iter().eq(numbers(300)));

    let sockets: Vec<_> = ids.iter().map(|id| unread_stream(&web, id)).collect();
    for socket in &sockets {
        socket.peek(&mut [0]).unwrap();
    }
    // Eight of them fit in half the budget.
    eventually("streams to be closed", || {
        let metrics = web.get("/metrics").1;
        let is_left = |open| metrics.contains(&format!("\nrevenge_http_streams {open}\n"));
        (2..=10).any(is_left).then_some(()).ok_or("more are open")
    });
    assert!(paused.headlines(300).into_iter().eq(numbers(300)));
}

#[test]
fn health_is_told_at_the_limit_of_connections() {
    let mut cluster = Cluster::start(1, &["--http=0"]);
    cluster.kill(1);
    // 600 files leave 88 connections, of which 70 may be streams.
    let (replica, mut limited) = (cluster.replica_command(1), Command::new("sh"));
    limited.args(["-c", r#"ulimit -n 600 && exec "$0" "$@""#]);
    limited.arg(replica.get_program()).args(replica.get_args());
    for (name, _) in replica.get_envs() {
        limited.env_remove(name);
    }
    let replica = Process::spawn(limited);
    let web = Web::of(&replica);
    web.await_answer("/healthz", 200, "ok");
    let assert_put_off = |cause: &str| {
        let (status, text) = web.get("/api/news");
        assert!(status == 503 && text.contains(cause), "{status} {text}");
        let (status, text) = web.ask("GET", "/api/news", &[("Accept", "text/event-stream")], "");
        assert!(status == 200 && text.contains(cause), "{status} {text}");
        assert!(text.starts_with("retry: ") && !text.contains("\nid:"));
    };

    let mut sockets: Vec<_> = (0..70).map(|_| unread_stream(&web, "")).collect();
    for socket in &mut sockets {
        socket.read_exact(&mut [0]).unwrap();
    }
    assert_put_off("70 streams");
    sockets.extend((0..300).map(|_| connect(&web, "")));
    replica.await_told("88 are open, which is the limit");
    assert_eq!(web.get("/healthz"), (200, "ok\n".to_owned()));
    assert_put_off("88 connections");
}

#[test]
fn input_that_would_swell_is_refused_whole() {
    let (cluster, web) = start();
    let rss = |root: &str, title: &str, items: &str| {
        format!("<rss {root}><channel><title>{title}</title>{items}</channel></rss>")
    };
    let items = |count| "<item><link>a</link></item>".repeat(count);
    let (long, large) = ("x".repeat(2000), "x".repeat(100_000));
    let json_feed = |title: &str, items| {
        json!({"version": "https://jsonfeed.org/version/1.1", "title": title, "items": items})
            .to_string()
    };
    let links = format!("<item>{}</item>", "<link>a</link>".repeat(5000));
    let [long_base, large_base] = [&long, &large].map(|path| format!("xml:base='x:/{path}/'"));
    for (body, status, cause) in [
        (rss("", &large, &items(1000)), 413, "title has 100000 bytes"),
        (json_feed(&large, vec![json!({}); 1000]), 413, "title has"),
        (rss("", &long, &items(10_000)), 413, "repeated in"),
        (json_feed(&long, vec![json!({}); 10_000]), 413, "repeated"),
        (rss(&long_base, "", &items(10_000)), 413, "repeated in"),
        (rss(&large_base, "", &items(1000)), 400, "an xml:base has"),
        (rss(&long_base, "", &links), 400, "4096 fields"),
        (rss(&format!("xmlns='{large}'"), "", ""), 400, "namespace"),
        (
            rss("", "", &"<item/>".repeat(100_001)),
            413,
            "100000 entries",
        ),
        (
            json_feed("", vec![json!({"tags": vec![""; 5000]})]),
            400,
            "4096 elements",
        ),
    ] {
        let (answered, answer) = web.ask("POST", "/api/news", &[], &body);
        let start = &answer[..answer.len().min(200)];
        assert!(
            answered == status && start.contains(cause),
            "{cause}: {answered} {start}"
        );
        let source = cluster.spawn(&["pub", "--json"]).feed(body).exits(1);
        source.assert_told(cause);
        assert_eq!(source.count(), 0);
    }

    // An empty topic takes 3 bytes here, and some 50 in memory.
    let line = format!("{}\n", json!({"headline": "x", "topics": vec![""; 256]}));
    let (status, answer) = web.ask("POST", "/api/news", &[], &line.repeat(15_000));
    assert!(status == 413 && answer.contains("in memory"), "{status}");
    for flag in ["--source", "--topic"] {
        let source = cluster.spawn(&["pub", flag, &large]).exits(2);
        source.assert_told("over the limit");
    }
    cluster.await_replicas("items", &[0]);
    assert!(megabytes(&cluster.replicas[&1], "VmHWM") < MAX_MEGABYTES);
}
