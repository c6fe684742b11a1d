use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::{FULL, assert_refused, items, sample_files, samples};
use crate::formats::ninjs::{CONTENT_TYPE, write_item};
use crate::item::time::format_time;
use crate::item::{Item, Priority, Status};
use crate::sys::terminal::is_control;

fn written(item: &Item) -> Value {
    let mut out = Vec::new();
    write_item(&mut out, item).unwrap();
    let text = String::from_utf8(out).unwrap();
    assert!(!text.strip_suffix('\n').unwrap().contains(is_control));
    serde_json::from_str(&text).unwrap()
}

#[test]
fn every_generation_maps_to_the_same_fields() {
    let time = "2001-01-01T00:00:00Z";
    let old = json!({"uri": "urn:a", "version": "3", "pubstatus": "withheld", "urgency": 2,
        "headline": "H", "subject": [{"name": "s"}], "embargoed": time, "expires": time});
    let new = json!({"uri": "urn:a", "version": "3", "pubStatus": "withheld", "urgency": 1,
        "headlines": [{"value": "sub"}, {"role": "main", "value": "H"}],
        "subjects": [{"literal": "s"}], "embargoedUntil": time, "expires": time});
    for text in [
        format!("{old}\n{new}"),
        format!("[{old},{new}]"),
        format!("{old:#}{new:#}"),
    ] {
        let found = items(text);
        let carried = found.iter().map(|item| item.body.parse::<Value>().unwrap());
        assert_eq!(carried.collect::<Vec<_>>(), [old.clone(), new.clone()]);
        for item in found {
            assert_eq!(
                (&*item.id, item.revision.as_deref(), &*item.headline),
                ("urn:a", Some("3"), "H")
            );
            assert_eq!(
                (item.status, item.priority),
                (Status::Withheld, Priority::Gold)
            );
            assert_eq!(item.topics, ["s"]);
            assert_eq!(format_time(item.embargoed.unwrap()), time);
            assert_eq!(item.expires, item.embargoed);
        }
    }
}

#[test]
fn a_free_version_is_unstated_and_a_bad_embargo_is_refused() {
    let item = items(r#"{"uri":"urn:a","version":"final","title":"T","urgency":4}"#).remove(0);
    assert_eq!((item.version, item.priority), (0, Priority::Silver));
    assert_refused(
        &br#"{"uri":"urn:a","embargoed":"soon"}"#[..],
        0,
        "field \"embargoed\"",
    );
}

#[test]
fn the_further_fields_survive_ninjs() {
    let item = items(FULL).remove(0);
    let back = items(written(&item).to_string()).remove(0);
    let (body, content_type, topics) = (item.body.clone(), item.content_type.clone(), Vec::new());
    assert_eq!(
        Item {
            body,
            content_type,
            topics,
            published: None,
            ..back
        },
        item
    );
}

#[test]
fn a_carried_document_shows_what_has_changed_in_the_item() {
    let first = json!({"uri": "urn:a", "headline": "H", "byline": "A", "subject": [{"name": "s", "rel": "about"}],
        "pubstatus": "embargoed", "embargoed": "2099-01-01T00:00:00Z", "body_text": "Secret", "own": 1});
    let mut item = items(first.to_string()).remove(0).with_topic("t");
    (item.headline, item.embargoed, item.authors) = ("New".to_owned(), None, vec!["B".to_owned()]);
    let second = json!({"uri": "urn:a", "headline": "New", "byline": "B", "pubstatus": "usable",
        "subject": [{"name": "s", "rel": "about"}, {"name": "t"}], "body_text": "Secret", "own": 1});
    assert_eq!(written(&item), second);
    item.status = Status::Canceled;
    assert_eq!(written(&item)["pubStatus"], "canceled");
    assert!(!written(&item).to_string().contains("Secret"));

    for (path, bytes) in sample_files("ninjs") {
        let mut item = items(bytes).remove(0).with_topic("t");
        (item.headline, item.summary) = ("New".to_owned(), Some("Short".to_owned()));
        (item.embargoed, item.priority) = (Some(UNIX_EPOCH), Priority::Gold);
        let back = items(written(&item).to_string()).remove(0);
        assert_eq!(
            Item {
                body: item.body.clone(),
                ..back
            },
            item,
            "{path:?}"
        );
    }
}

#[test]
fn a_guid_is_the_id_of_ninjs_and_no_concern_of_a_json_line() {
    let id = |value: Value| items(value.to_string()).remove(0).id;
    assert_eq!(
        id(json!({"guid": "urn:a", "headline": "H", "source": "x"})),
        "urn:a"
    );
    assert_eq!(
        id(json!({"guid": "urn:a", "headline": "H", "body": "B"})),
        ""
    );
    let of = |agency| id(json!({"guid": "1", "headline": "H", "source": agency}));
    assert!(of("x") == of("x") && of("x") != of("y"));
    let untimed = br#"{"uri":"urn:a","headline":"H","pubstatus":"embargoed"}"#;
    assert_refused(&untimed[..], 0, "does not say until when");
}

#[test]
fn a_carried_document_keeps_its_strings() {
    let document = json!({"uri": "urn:a", "title": "T", "a": "\\", "b": "\" \u{9b}\x7f\n x"});
    assert_eq!(written(&items(format!("{document:#}"))[0]), document);
}

#[test]
fn every_sample_comes_out_as_it_went_in() {
    for (path, bytes) in sample_files("ninjs") {
        let [item] = &items(&bytes)[..] else {
            panic!("{path:?} holds one item")
        };
        assert!(
            !item.headline.is_empty() && item.published.is_some(),
            "{path:?}"
        );
        assert_eq!(item.content_type, CONTENT_TYPE);
        assert_eq!(
            written(item),
            serde_json::from_slice::<Value>(&bytes).unwrap()
        );
    }
}

#[test]
fn other_items_validate_against_the_schema() {
    let Some(folder) = samples() else { return };
    let schema = std::fs::read(folder.join("schemas/ninjs-schema_3.1.json")).unwrap();
    let url = "http://www.iptc.org/std/ninjs/ninjs-schema_3.1.json";
    let mut compiler = boon::Compiler::new();
    compiler.enable_format_assertions();
    compiler
        .add_resource(url, serde_json::from_slice(&schema).unwrap())
        .unwrap();
    // The schema refers to GeoJSON for places, which are never written.
    compiler
        .add_resource("https://geojson.org/schema/GeoJSON.json", json!({}))
        .unwrap();
    let mut schemas = boon::Schemas::new();
    let ninjs = compiler.compile(url, &mut schemas).unwrap();
    assert!(schemas.validate(&json!({"uri": "no uri"}), ninjs).is_err());

    let odd = [
        "",
        "42",
        "a b",
        "http://a/é",
        "http://a/%zz",
        "x:#a#b",
        "http://a@b@c/",
        "x:[",
        "\u{9b}",
    ];
    let odd = odd.map(|text| Item {
        link: Some(text.to_owned()),
        content_type: CONTENT_TYPE.to_owned(),
        expires: Some(UNIX_EPOCH),
        embargoed: Some(UNIX_EPOCH),
        version: 1,
        ..Item::new(text)
            .with_id(text)
            .with_body(text)
            .with_topic(text)
    });
    let real = sample_files("feeds")
        .into_iter()
        .flat_map(|(_, bytes)| items(bytes));
    for item in real.chain(odd).chain(items(FULL)) {
        let document = written(&item);
        if let Err(error) = schemas.validate(&document, ninjs) {
            panic!("{error:#} in {document}");
        }
        assert_eq!(document["headlines"][0]["value"], item.headline);
        assert_eq!(
            document["bodies"][0]["value"].as_str().unwrap_or_default(),
            item.body
        );
    }
}
