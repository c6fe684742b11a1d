//! A browser's `EventSource` outlasts whatever keeps its stream from opening.

use serde_json::json;

use super::Web;
use super::browser::Browser;
use crate::support::{Cluster, eventually};

const LISTEN: &str = "(window.heard = [], window.source = new EventSource('/api/news'), \
    ['listening', 'notice', 'message'].forEach(type => \
        source.addEventListener(type, event => heard.push(type + event.data))))";

#[track_caller]
fn await_heard(browser: &Browser, text: &str) {
    eventually(text, || {
        assert_ne!(browser.evaluate("source.readyState"), 2, "it has given up");
        let heard = browser.evaluate("heard.join()").to_string();
        heard.contains(text).then_some(()).ok_or(heard)
    });
}

#[test]
fn an_event_source_comes_back_with_the_majority() {
    let Some(browser) = Browser::start() else {
        return;
    };
    let mut cluster = Cluster::start(2, &["--http=0"]);
    let web = Web::of(&cluster.replicas[&1]);
    cluster.kill(2);
    web.await_answer("/healthz", 503, "majority");
    browser.open(&web);
    browser.evaluate(LISTEN);
    assert_eq!(web.get("/api/news").0, 503);
    await_heard(&browser, "no majority");

    cluster.restart(2);
    await_heard(&browser, "listening");
    cluster.publish(&["--timeout=60s"], [json!({"headline": "Back again"})]);
    await_heard(&browser, "Back again");
}
