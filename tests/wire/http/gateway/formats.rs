//! The Atom feed and the OpenAPI document, as other programs read them.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use super::{Agency, kill, story};
use crate::support::{Cluster, Process, await_value, skip};

#[test]
fn our_own_follower_and_feedparser_read_the_feed_with_its_tombstones() {
    let (agency, partner) = (Agency::start(&[]), Cluster::start(1, &[]));
    let token = agency.add("partner", &["--read=sport"]);
    let (_gateway, web) = agency.gateway("gateway", &[]);
    let address = web.0.replace("//", &format!("//partner:{token}@")) + "/api/feed.atom";
    let sink = partner.subscribe(&[]);
    let _follower = partner.spawn(&["pub", "--follow=200ms", &address]);
    let item = |id: &str, headline: &str| json!({"id": id, "headline": headline, "body": "<p>Text</p>", "content_type": "text/html", "topics": ["sport"]});
    let steps = [
        (item("urn:x:a", "Tom & <Jerry>"), "usable Tom & <Jerry>"),
        (item("urn:x:b", "Second"), "usable Second"),
        (item("urn:x:b", "Corrected"), "usable Corrected"),
        (json!({"id": "urn:x:a", "status": "withheld"}), "withheld"),
        (
            item("urn:x:a", "Tom & <Jerry> again"),
            "usable Tom & <Jerry> again",
        ),
        (kill("urn:x:b"), "canceled"),
    ];
    agency.cluster.publish(&[], [story("hidden", "world")]);
    for (count, (item, arrives)) in steps.into_iter().enumerate() {
        agency.cluster.publish(&[], [item.clone()]);
        sink.await_lines(count + 1);
        let got = &sink.json()[count];
        assert_eq!(got["id"], item["id"]);
        assert!(
            format!("{} {}", got["status"], got["headline"])
                .replace('"', "")
                .starts_with(arrives),
            "{got}"
        );
    }
    let authorization = ("Authorization", &*format!("Bearer {token}"));
    let first = web.send("GET", "/api/feed.atom", &[authorization], "");
    let again = web.send(
        "GET",
        "/api/feed.atom",
        &[
            authorization,
            ("If-None-Match", first.headers()["etag"].to_str().unwrap()),
        ],
        "",
    );
    assert_eq!(again.status(), 304);

    if !Command::new("python3")
        .args(["-c", "import feedparser"])
        .output()
        .is_ok_and(|output| output.status.success())
    {
        return skip("feedparser, from PyPI");
    }
    let script = "import feedparser, sys; feed = feedparser.parse(sys.argv[1]); print(feed.version, bool(feed.bozo), \
        [(entry.id, entry.title, entry.content[0].value) for entry in feed.entries], feed.feed['at_deleted-entry']['ref'])";
    let mut python = Command::new("python3");
    python.args(["-c", script, &address]).env("no_proxy", "*");
    assert_eq!(
        Process::spawn(python).exits(0).lines(),
        ["atom10 False [('urn:x:a', 'Tom & <Jerry> again', '<p>Text</p>')] urn:x:b"]
    );
}

/// The document lets objects grow. Here it must name every member that they have today.
fn close(schema: &mut Value, is_part: bool) {
    if let Some(object) = schema.as_object_mut() {
        if !is_part
            && ["properties", "allOf", "$ref"]
                .iter()
                .any(|name| object.contains_key(*name))
        {
            object.insert("unevaluatedProperties".to_owned(), false.into());
        }
        object
            .get_mut("allOf")
            .into_iter()
            .flat_map(|parts| parts.as_array_mut().unwrap())
            .for_each(|part| close(part, true));
        object
            .get_mut("items")
            .into_iter()
            .for_each(|items| close(items, false));
        object
            .get_mut("properties")
            .into_iter()
            .flat_map(|members| members.as_object_mut().unwrap().values_mut())
            .for_each(|member| close(member, false));
    }
}

#[test]
fn the_openapi_document_describes_the_real_answers() {
    let agency = Agency::start(&[]);
    let tokens = [
        agency.add("editor", &["--editor", "--embargoed", "--expires=1h"]),
        agency.add("paper", &["--read=sport"]),
    ];
    let (_gateway, web) = agency.gateway("gateway", &[]);
    let [editor, paper, stranger] = [&tokens[0], &tokens[1], "wrong"].map(|token| web.with(token));
    let mut document = stranger.json("/api/openapi.json");
    document["components"]["schemas"]
        .as_object_mut()
        .unwrap()
        .values_mut()
        .for_each(|schema| close(schema, true));
    let full = json!({
        "id": "a", "headline": "All fields", "body": "<p>Text</p>", "content_type": "text/html", "topics": ["sport"], "link": "https://example.org/a",
        "updated": "2026-01-01T00:00:00Z", "revision": "1", "authors": ["Desk"], "language": "en", "summary": "Short", "slug": "all", "place": "Here",
        "note": "Check", "subjects": ["medtop:1"], "attachments": [{"url": "https://example.org/a.jpg"}], "partitions": ["p"], "extras": {"k": "v"},
    });
    [full, story("b", "sport"), kill("b")]
        .into_iter()
        .for_each(|item| editor.publish(item));
    await_value(2, || editor.json("/api/archive")["stories"].take());

    let mut unseen = BTreeSet::from_iter(document["paths"].as_object().unwrap().keys().cloned());
    let mut check = |method: &str, authorization: &str, target: &str, body: &str, status: u16| {
        let mut response = web.send(method, target, &[("Authorization", authorization)], body);
        assert_eq!(response.status(), status, "{target}");
        let path = target
            .split('?')
            .next()
            .unwrap()
            .replace("stories/a", "stories/{id}")
            .replace("stories/z", "stories/{id}");
        let mut described =
            &document["paths"][&path][method.to_lowercase()]["responses"][status.to_string()];
        described = described["$ref"]
            .as_str()
            .map_or(described, |target| document.pointer(&target[1..]).unwrap());
        let media_type = response.headers()["content-type"]
            .to_str()
            .unwrap()
            .split(';')
            .next()
            .unwrap()
            .to_owned();
        let mut schema = described["content"][&media_type]["schema"].clone();
        assert!(
            schema.is_object(),
            "{method} {target} answers {status} in {media_type}"
        );
        unseen.remove(&path);
        if media_type == "application/json" {
            close(&mut schema, false);
            schema["components"] = document["components"].clone();
            let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
            compiler.enable_format_assertions();
            compiler.add_resource("urn:schema", schema).unwrap();
            let (index, answer) = (
                compiler.compile("urn:schema", &mut schemas).unwrap(),
                serde_json::from_str(&response.text()).unwrap(),
            );
            schemas
                .validate(&answer, index)
                .unwrap_or_else(|error| panic!("{target}: {error:#}"));
        }
    };
    for target in [
        "/api/news",
        "/api/items?all",
        "/api/feed.atom",
        "/api/search?q=text",
        "/api/search?withdrawn",
        "/api/stories/a?display",
        "/api/stories/a/deliveries",
        "/api/me",
        "/api/accounts",
        "/api/archive",
        "/api/status",
        "/metrics",
        "/healthz",
        "/api/openapi.json",
        "/desk",
    ] {
        check("GET", &editor.authorization, target, "", 200);
    }
    check("GET", &paper.authorization, "/api/search?q=(", "", 400);
    check("GET", &paper.authorization, "/api/status", "", 403);
    check("GET", &paper.authorization, "/api/stories/z", "", 404);
    check("GET", &stranger.authorization, "/api/items", "", 401);
    check(
        "POST",
        &editor.authorization,
        "/api/news",
        &story("c", "sport").to_string(),
        200,
    );
    check(
        "POST",
        &editor.authorization,
        "/api/news",
        &story("b", "other").to_string(),
        422,
    );
    assert_eq!(unseen, BTreeSet::new());

    // Every parameter that it names is one that the route knows.
    for (path, item) in document["paths"].as_object().unwrap() {
        for parameter in item["get"]["parameters"].as_array().into_iter().flatten() {
            let parameter = parameter["$ref"]
                .as_str()
                .map_or(parameter, |target| document.pointer(&target[1..]).unwrap());
            if parameter["in"] == "query" {
                let target = format!(
                    "{}?{}=&last-one=",
                    path.replace("{id}", "a"),
                    parameter["name"].as_str().unwrap()
                );
                let (status, answer) = editor.get(&target);
                assert!(
                    status == 400
                        && (answer.contains("last-one") || !answer.contains("no such parameter")),
                    "{target}: {answer}"
                );
            }
        }
    }
}
