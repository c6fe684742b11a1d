//! The demo's dashboard, in a real browser.

use serde_json::json;
use tempfile::TempDir;

use super::Web;
use super::browser::{Browser, ENTER};
use crate::demo::{await_said, demo, leftovers, total};

const MARKUP: &str =
    r#"<img src=x onerror="document.title='run'"><script>document.title='run'</script> &amp; <b>"#;
const TOKEN: &[(&str, &str)] = &[("Authorization", "Bearer open sesame")];

#[test]
fn a_visitor_logs_in_presses_the_buttons_and_reads_markup_as_text() {
    let _cores = crate::support::hog();
    let Some(browser) = Browser::start() else {
        return;
    };
    let folder = TempDir::new().unwrap();
    let demo = demo(&folder, &["--http=0", "--http-token=open sesame"]);
    let web = Web::of(&demo);
    await_said(&demo, "a source in");
    browser.open(&web);
    browser.type_in("#token", &format!("wrong{ENTER}"));
    browser.await_text("#login-error", "wrong");
    browser.type_in("#token", &format!("open sesame{ENTER}"));
    browser.await_text("#wire", "The Imaginary Wire");

    let leader = "[data-key=site-0] .leader";
    browser.await_text(leader, "Replica 3");
    browser.click("[data-press='kill/0/3']");
    browser.await_text(leader, "Replica 2");
    browser.await_text(
        "#timeline .election",
        "replica 3, the coordinator, fell silent",
    );
    // The button has become another, and has kept the keyboard's focus.
    assert_eq!(
        browser.evaluate("document.activeElement.textContent"),
        "Restart"
    );
    browser.type_in(":focus", ENTER);
    browser.await_text(leader, "Replica 3");

    browser.click("[data-press='move/1']");
    browser.await_text("[data-key=site-1] .partition", "mobile");
    browser.await_text("#timeline .roam", "mobile");
    browser.click("[data-press='kill/relay']");
    browser.await_text("#timeline .relay", "is cut");
    browser.click("[data-press='start/relay']");
    browser.await_text(".relay.up", "working");

    browser.type_in("#topics", "test");
    let story = |id, headline| json!({"id": id, "headline": headline, "topics": ["test"], "link": "javascript:void 0"});
    web.publish(TOKEN, [story("a", MARKUP), story("b", "Draft")]);
    browser.await_texts("#wire h3", |shown| shown == ["Draft", MARKUP]);
    assert_eq!(
        browser.evaluate("document.querySelector('#wire :is(img, script, b, a)')"),
        json!(null)
    );
    web.publish(
        TOKEN,
        [
            story("b", "Final"),
            json!({"id": "a", "status": "canceled"}),
        ],
    );
    browser.await_texts("#wire h3", |shown| shown == ["Final", MARKUP]);
    browser.await_texts("#wire s", |struck| struck == [MARKUP]);

    browser.set_width(360);
    assert_eq!(
        browser.evaluate("document.documentElement.scrollWidth <= innerWidth"),
        true
    );
    browser.await_texts("#lost, #repeated", |counts| counts == ["0", "0"]);

    demo.signal("INT");
    let demo = demo.exits(0);
    assert!(total(&demo, "acked") > 0 && total(&demo, "delivered") > 0);
    assert_eq!(leftovers(&folder), (0, 0));
    browser.await_text("#connection", "Connection lost");
}
