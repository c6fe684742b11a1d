//! Publishing any input twice adds no version, however the second is arranged.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Cluster, Process, eventually, samples};

const SEEDS: u64 = 80;

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn gap(rng: &mut Rng) -> &'static str {
    pick(rng, &["", " ", "\n", "\r\n\t"])
}

/// The same value, with its keys and topics shuffled, and other escapes and white space.
fn rearranged(value: &Value, name: &str, rng: &mut Rng) -> String {
    let (mut parts, [open, close]): (Vec<_>, _) = match value {
        Value::Object(fields) => {
            let field = |(name, value): (&String, _)| {
                format!(
                    "{}:{}{}",
                    json!(name),
                    gap(rng),
                    rearranged(value, name, rng)
                )
            };
            (fields.iter().map(field).collect(), ["{", "}"])
        }
        Value::Array(list) => (
            list.iter()
                .map(|value| rearranged(value, "", rng))
                .collect(),
            ["[", "]"],
        ),
        text if rng.bool() => return text.to_string().replace('é', r"\u00e9"),
        text => return text.to_string(),
    };
    if value.is_object() || ["topics", "tags", "subject", "subjects"].contains(&name) {
        rng.shuffle(&mut parts);
    }
    format!(
        "{open}{}{}{close}",
        gap(rng),
        parts.join(&format!(",{}", gap(rng)))
    )
}

/// Few stories and few texts, so that versions return. What `content` yields is the same for each
/// `layout`.
fn input(seed: u64, layout: &mut Rng) -> String {
    let content = &mut Rng::with_seed(seed);
    let (format, mut entries, mut statuses) = (seed % 5, Vec::new(), [None; 3]);

    for _ in 0..content.usize(1..12) {
        let story = content.usize(..3);
        let id = format!("{}{seed}-{story}", pick(content, &["urn:x:", "urn:x:", ""]));
        let (text, link) = (
            pick(content, &["Café", "B", "C"]),
            format!("http://a.example/{seed}/{story}"),
        );
        let date = content
            .bool()
            .then(|| pick(content, &["2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"]));
        let topics = &["a", "b/c", "é"][..content.usize(..=3)];
        let id = if format < 2 {
            format!("urn:x:{seed}-{story}")
        } else {
            id
        };
        // A hold that opens a story or repeats another is an editor's act each time.
        let status = match statuses[story] {
            Some("canceled") => continue,
            Some("usable") => pick(
                content,
                &["usable", "usable", "usable", "withheld", "canceled"],
            ),
            _ => "usable",
        };
        let has_id = format == 1 || status != "usable" || content.u8(..4) > 0;
        if has_id && format < 2 {
            statuses[story] = Some(status);
        }
        let id = has_id.then_some(id);
        let subjects: Value = topics
            .iter()
            .map(|name| json!({"name": name, "code": format!("x:{name}")}))
            .collect();
        let entry = match format {
            0 => {
                json!({"id": id, "status": status, "headline": text, "body": link, "topics": topics,
                "priority": pick(content, &["basic", "gold"]), "extras": {"a": "1", "b": "2"}})
            }
            1 => json!({"uri": id, "pubstatus": status, "headline_a": text, "headline_b": "Other",
                "subject": subjects, "versioncreated": date, "version": content.bool().then(|| pick(content, &["1", "2"])),
                "renditions": {"a": {"href": "http://a.example/a"}, "b": {"href": "http://a.example/b"}}}),
            2 => {
                json!({"id": id, "title": text, "url": link, "tags": topics, "date_modified": date})
            }
            _ => {
                let is_rss = format == 3;
                let element = |name, text: Option<&str>| {
                    text.map_or(String::new(), |text| format!("<{name}>{text}</{name}>"))
                };
                let mut fields = vec![
                    element(if is_rss { "guid" } else { "id" }, id.as_deref()),
                    element(if is_rss { "pubDate" } else { "updated" }, date),
                    element(
                        "title",
                        Some(&text.replace('é', pick(layout, &["é", "&#233;"]))),
                    ),
                    format!("<link href='{link}'>{link}</link>"),
                ];
                fields.extend(
                    topics
                        .iter()
                        .map(|name| format!("<category term='{name}'>{name}</category>")),
                );
                layout.shuffle(&mut fields);
                json!(element(
                    if is_rss { "item" } else { "entry" },
                    Some(&fields.join(gap(layout)))
                ))
            }
        };
        entries.push(entry);
    }
    let xml = entries
        .iter()
        .filter_map(Value::as_str)
        .collect::<Vec<_>>()
        .join(gap(layout));
    match format {
        0 | 1 if layout.bool() => entries.iter().map(|entry| format!("{entry}\n\n")).collect(),
        0 | 1 => rearranged(&entries.into(), "", layout),
        2 => rearranged(
            &json!({"version": "https://jsonfeed.org/version/1.1", "title": seed, "items": entries}),
            "",
            layout,
        ),
        3 => format!("<rss><channel><title>{seed}</title>{xml}</channel></rss>"),
        _ => format!("<feed><title>{seed}</title>{xml}</feed>"),
    }
}

#[test]
fn any_input_adds_nothing_the_second_time() {
    let cluster = Cluster::start(1, &[]);
    for round in 0..4 {
        let layout = &mut Rng::with_seed(round);
        let write = |seed| {
            let file = cluster.path(&format!("seed-{seed}"));
            std::fs::write(&file, input(seed, layout)).unwrap();
            file
        };
        let mut command = cluster.command(&["pub", "--json"]);
        command.args((0..5 * SEEDS).map(write));
        let mut source = Process::spawn(command);
        eventually("its end", || {
            (!source.is_running()).then_some(()).ok_or("it runs")
        });
        source.kill();
        // An entry that was too old to be stored may be refused once its story is canceled.
        let is_expected = |line: &str| line.contains("acked") || line.contains("canceled for good");
        assert!(
            source.errors().lines().all(is_expected),
            "{}",
            source.errors()
        );
        let acks = source.json();
        let added: Vec<_> = acks
            .iter()
            .filter(|ack| ack["duplicate"] == false)
            .collect();
        assert!(acks.len() as u64 > 5 * SEEDS);
        assert_eq!(added.is_empty(), round > 0, "round {round}: {added:?}");
    }
}

#[test]
fn real_documents_add_nothing_when_they_are_written_anew() {
    let cluster = Cluster::start(1, &[]);
    let (copy, layout) = (cluster.path("copy"), &mut Rng::with_seed(1));
    let files = samples("ninjs").into_iter().chain(samples("feeds"));
    for file in files.filter(|file| file.extension().is_some_and(|end| end == "json")) {
        cluster.run(&["pub", file.to_str().unwrap()]);
        let document = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        std::fs::write(&copy, rearranged(&document, "", layout)).unwrap();
        let acks = cluster.run(&["pub", "--json", &copy]).json();
        assert!(
            !acks.is_empty() && acks.iter().all(|ack| ack["duplicate"] == true),
            "{file:?}"
        );
    }
}
