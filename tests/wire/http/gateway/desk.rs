//! The desk, in a real browser.

use serde_json::json;

use super::{Agency, story};
use crate::http::Web;
use crate::http::browser::{Browser, ENTER};
use crate::support::{Site, await_value, response};

const CONTROL_ENTER: &str = "\u{e009}\u{e007}";
const DOWN: &str = "\u{e015}";

fn log_in(browser: &Browser, web: &Web, token: &str) {
    browser.open(&Web(format!("{}/desk", web.0)));
    browser.type_in("#token", &format!("{token}{ENTER}"));
    browser.await_text("#connection", "Live");
}

#[test]
fn an_editor_writes_finds_corrects_holds_and_kills_a_story() {
    let Some(browser) = Browser::start() else {
        return;
    };
    let agency = Agency::start(&[]);
    let (token, paper) = (
        agency.add("editor", &["--editor", "--embargoed"]),
        agency.add("daily", &["--read=*"]),
    );
    let (_gateway, web) = agency.gateway("gateway", &[]);
    let (sink, _stream) = (
        agency.cluster.subscribe(&[]),
        web.with(&paper).stream("", ""),
    );
    let await_last = |version: u32, status: &str| {
        await_value(Some(json!([version, status])), || {
            sink.json()
                .pop()
                .map(|item| json!([item["version"], item["status"]]))
        });
        browser.await_text("#versions", &format!("Version {version}"));
        sink.json().pop().unwrap()
    };
    agency.cluster.publish(&[], [
        json!({"headline": "Rain ends the final early", "body": "Play resumes at noon tomorrow, the referee said.", "topics": ["sport/tennis"], "source": "sports"}),
        json!({"headline": "عاصفة تغلق الميناء", "body": "أغلقت السلطات الميناء صباح اليوم بسبب الرياح القوية.", "topics": ["world"]}),
        json!({"headline": "Central bank cuts its rate", "priority": "gold", "topics": ["business"], "source": "markets"}),
    ]);
    browser.set_width(1280);
    log_in(&browser, &web, &token);
    browser.await_text("#stories a.flash", "Central bank");
    assert_eq!(
        browser.evaluate("document.querySelectorAll('#stories h3:dir(rtl)').length"),
        1
    );

    browser.type_in("body", "n");
    browser.type_in("[name=headline]", "Storm closes the port");
    browser.type_in("[name=topics]", "weather");
    browser.type_in(
        "[name=body]",
        &format!("Ferries stay in the harbour until Monday.{CONTROL_ENTER}"),
    );
    let id = await_last(1, "usable")["id"].as_str().unwrap().to_owned();
    browser.type_in("#query", "ferries");
    browser.await_texts("#stories mark", |marks| marks == ["Ferries"]);
    browser.type_in("#query", DOWN);
    assert_eq!(
        browser.evaluate("document.activeElement.matches('#stories a')"),
        true
    );

    browser.click("#correct");
    browser.type_in("[name=body]", " Flights are on time.");
    agency
        .cluster
        .run(&["edit", &id, "--headline=Storm closes two ports"]);
    browser.click("#publish");
    browser.await_text("#editor-error", "Someone else has corrected this story");
    browser.photograph("desk-conflict");
    browser.click("#publish");
    let corrected = await_last(3, "usable");
    assert_eq!(
        [&corrected["headline"], &corrected["body"]],
        [
            "Storm closes two ports",
            "Ferries stay in the harbour until Monday. Flights are on time."
        ]
    );
    browser.await_text("#versions ins", "Flights are on time.");
    browser.await_text("#deliveries", "daily");
    browser.type_in("#query", &"\u{e003}".repeat(7));
    browser.await_texts("#stories h3", |headlines| headlines.len() == 4);
    browser.photograph("desk");

    browser.click("#hold");
    browser.click("#confirm-yes");
    await_last(4, "withheld");
    browser.click("#release");
    assert_eq!(await_last(5, "usable")["body"], corrected["body"]);

    browser.click("#correct");
    browser.evaluate("document.querySelector('[name=embargo]').value = '2001-01-01T09:00'");
    browser.click("#publish");
    browser.await_text("#editor-error", "already over");
    browser.evaluate("document.querySelector('[name=embargo]').value = '2099-01-01T09:00'");
    browser.click("#publish");
    browser.await_text("#story .banner", "Under embargo");
    sink.await_told("has a version 6");
    browser.set_dark();
    browser.click("#kill");
    browser.photograph("desk-dark");
    browser.click("#confirm-no");
    browser.click("#release");
    browser.click("#confirm-yes");
    await_last(7, "usable");

    browser.click("#kill");
    browser.click("#confirm-yes");
    await_last(8, "canceled");
    browser.type_in("#query", "ferries");
    browser.await_text("#count", "0 stories");
    assert_eq!(
        browser.evaluate("/Ferries|Storm/.test(document.body.innerText)"),
        false
    );
}

#[test]
fn a_body_full_of_scripts_runs_none_and_loads_nothing_and_a_customer_only_reads() {
    let Some(browser) = Browser::start() else {
        return;
    };
    let (agency, remote) = (
        Agency::start(&[]),
        Site::start(|_, _| response("200 OK", "")),
    );
    let token = agency.add("paper", &["--read=sport"]);
    let (_gateway, web) = agency.gateway("gateway", &[]);
    let (url, run) = (remote.url("/x"), "window.ran = true");
    let body = format!(
        "<p onclick='{run}' id=query>Safe <b>text</b></p><script>{run}</script><img src='{url}' onerror='{run}'><iframe src='{url}'></iframe>\
         <svg onload='{run}'></svg><a href='javascript:{run}'>Link</a><link rel=stylesheet href='{url}'><style>@import '{url}'</style>\
         <meta http-equiv=refresh content='0;{url}'><video poster='{url}'></video><form action='{url}'><button>Go</button></form>"
    );
    let hostile = json!({"id": "<b>", "headline": format!("<img src='{url}'>"), "body": body, "content_type": "text/html", "topics": ["sport"], "link": format!("javascript:{run}"), "note": "Private"});
    agency
        .cluster
        .publish(&[], [hostile, story("Unpaid", "world")]);
    browser.set_width(380);
    log_in(&browser, &web, &token);
    browser.await_texts("#stories h3", |headlines| {
        headlines.len() == 1 && headlines[0].starts_with("<img")
    });
    browser.photograph("desk-phone-list");
    browser.click("#stories a");
    browser.await_text("#story .text b", "text");
    browser.click("#story .text p");
    browser.click("#story .text a");
    browser.photograph("desk-phone-story");

    let dangers = "main :is(script, img, iframe, svg, link, style, meta, video, [onclick], [href^=javascript]), #story :is(form, button, #query)";
    assert_eq!(
        browser.evaluate(&format!(
            "[window.ran, document.querySelectorAll('{dangers}').length]"
        )),
        json!([null, 0])
    );
    assert_eq!(remote.requests(), [""; 0]);
    assert_eq!(
        browser.evaluate(
            "[/Private/.test(document.body.textContent), document.querySelector('#write').hidden]"
        ),
        json!([false, true])
    );
    assert_eq!(
        browser.evaluate("document.documentElement.scrollWidth <= innerWidth"),
        true
    );
}

#[test]
fn the_desk_releases_no_text_that_may_be_out_of_date() {
    let Some(browser) = Browser::start() else {
        return;
    };
    let agency = Agency::start(&[]);
    let token = agency.add("editor", &["--editor"]);
    let (gateway, web) = agency.gateway("gateway", &[]);
    agency
        .cluster
        .publish(&[], [story("held", "world"), story("embargoed", "world")]);
    web.with(&token).await_total("", 2);
    gateway.stop();
    agency
        .cluster
        .run(&["edit", "held", "--headline=Corrected"]);
    agency.cluster.run(&["pub", "--withhold=held"]);
    agency
        .cluster
        .run(&["edit", "embargoed", "--headline=Corrected", "--embargo=1h"]);

    let (_gateway, web) = agency.gateway("gateway", &[]);
    log_in(&browser, &web, &token);
    for (id, told, buttons) in [
        (
            "held",
            "lacks a later version",
            ["Correct and release", "Kill"],
        ),
        ("embargoed", "not for your account", ["Hold", "Kill"]),
    ] {
        browser.evaluate(&format!("location.hash = '{id}'"));
        browser.await_text("#story .banner", told);
        browser.await_texts("#story button", |shown| shown == buttons);
    }
}
