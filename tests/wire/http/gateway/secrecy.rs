//! Random accounts and stories. On no route does an account get a word that is not for it, and
//! each ends with the true state of what it was given.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Agency, Customer};
use crate::http::Events;
use crate::links::{self, Keys};
use crate::support::{Process, eventually};

const TOPICS: [&str; 5] = ["sport", "sport/tennis", "sportswear", "world", "world/asia"];
const STORIES: usize = 16;

#[derive(Debug)]
struct Rights {
    read: Vec<&'static str>,
    embargoed: bool,
    editor: bool,
}

/// Its text has the words `mark{place}x` and `note{place}x`, by its place in the history.
#[derive(Debug)]
struct Version {
    id: String,
    number: u64,
    status: &'static str,
    topic: &'static str,
    is_embargoed: bool,
}

impl Rights {
    fn reads(&self, version: &Version) -> bool {
        let includes = |own: &&str| {
            *own == "*" || format!("{}/", version.topic).starts_with(&format!("{own}/"))
        };
        version.status == "usable"
            && self.read.iter().any(includes)
            && (self.embargoed || !version.is_embargoed)
    }

    /// The reason for a withdrawal is for those who could read some version.
    #[track_caller]
    fn check_words(&self, history: &[Version], route: &str, text: &str) {
        for (place, version) in history.iter().enumerate() {
            let knows_story = || {
                history[..place]
                    .iter()
                    .any(|earlier| earlier.id == version.id && self.reads(earlier))
            };
            let may_read = self.reads(version) || (version.status != "usable" && knows_story());
            for (word, is_allowed) in [("mark", may_read), ("note", may_read && self.editor)] {
                assert!(
                    is_allowed || !text.contains(&format!("{word}{place}x")),
                    "{route} gave the {word} of {place}, {version:?}, to {self:?}"
                );
            }
        }
    }

    /// `events` are items, and notices of change.
    fn check_state(&self, history: &[Version], events: &[Value]) -> Result<(), String> {
        for (id, latest) in latest(history) {
            let own = Vec::from_iter(events.iter().filter(|event| event["id"] == id));
            let is_usable = |event: &&Value| event["status"] == "usable";
            let is_true = match own.last() {
                last if self.reads(latest) => {
                    last.is_some_and(|last| is_usable(last) && last["version"] == latest.number)
                }
                Some(last) if own.iter().any(is_usable) => {
                    !is_usable(last)
                        && last["version"] == latest.number
                        && (latest.status != "canceled" || last["status"] == "canceled")
                }
                _ => true,
            };
            if !is_true {
                return Err(format!("{self:?} has {own:?} of {latest:?}"));
            }
        }
        Ok(())
    }
}

fn latest(history: &[Version]) -> BTreeMap<&str, &Version> {
    history
        .iter()
        .map(|version| (version.id.as_str(), version))
        .collect()
}

fn publish_one(rng: &mut Rng, editor: &Customer, history: &mut Vec<Version>) {
    let (id, place) = (format!("s{}", rng.usize(..STORIES)), history.len());
    let before = latest(history)
        .get(id.as_str())
        .map(|version| (version.status, version.number));
    let status = match (before, rng.u8(..10)) {
        (Some(("canceled", _)), _) => return,
        (Some(_), 0) => "canceled",
        (Some(("usable", _)), 1) => "withheld",
        _ => "usable",
    };
    let version = Version {
        number: before.map_or(1, |(_, number)| number + 1),
        id,
        status,
        topic: rng.choice(TOPICS).unwrap(),
        is_embargoed: rng.u8(..4) == 0,
    };
    let mark = format!("mark{place}x");
    let mut item = json!({"id": version.id, "status": status, "headline": format!("news {mark}"), "note": format!("note{place}x")});
    if status == "usable" {
        let later =
            humantime::format_rfc3339(SystemTime::now() + Duration::from_secs(3600)).to_string();
        item["embargoed"] = if version.is_embargoed {
            later.into()
        } else {
            "none".into()
        };
        (item["topics"], item["priority"]) = (
            json!([version.topic]),
            rng.choice(["basic", "basic", "gold"]).into(),
        );
        (item["body"], item["summary"], item["extras"]) = (
            mark.clone().into(),
            mark.clone().into(),
            json!({"extra": mark}),
        );
    }
    editor.publish(item);
    history.push(version);
}

fn collect(mut stream: Events) -> Arc<Mutex<Vec<Value>>> {
    let events = Arc::<Mutex<Vec<Value>>>::default();
    let collected = Arc::clone(&events);
    std::thread::spawn(move || {
        while let Some((_, event)) = stream.try_read() {
            collected.lock().unwrap().push(event);
        }
    });
    events
}

struct Account {
    rights: Rights,
    customer: Customer,
    /// The parameter that gets it all that it may have.
    query: &'static str,
    streams: Vec<Arc<Mutex<Vec<Value>>>>,
    link: Process,
    cursor: String,
    polled: Vec<Value>,
}

impl Account {
    fn poll(&mut self) {
        let page = self
            .customer
            .json(&format!("/api/items?{}&after={}", self.query, self.cursor));
        self.cursor = page["cursor"].as_str().unwrap().to_owned();
        let mut events = [&page["items"], &page["notices"]]
            .map(|list| list.as_array().unwrap().clone())
            .concat();
        events.sort_by_key(|event| event["version"].as_u64());
        self.polled.extend(events);
    }

    fn read_archive(&self, history: &[Version], ids: impl IntoIterator<Item = usize>) {
        let stories = ids
            .into_iter()
            .map(|id| format!("/api/stories/s{id}?display"));
        for path in [
            "/api/feed.atom",
            "/api/search?q=news",
            "/api/search?withdrawn",
        ]
        .map(str::to_owned)
        .into_iter()
        .chain(stories)
        {
            self.rights
                .check_words(history, &path, &self.customer.get(&path).1);
        }
    }

    fn check(&mut self, history: &[Version]) {
        eventually("the true state by polling", || {
            self.poll();
            self.rights.check_state(history, &self.polled)
        });
        let rights = &self.rights;
        rights.check_words(history, "polling", &json!(self.polled).to_string());
        eventually("the true state on a link", || {
            rights.check_state(history, &self.link.json())
        });
        rights.check_words(
            history,
            "a link",
            &(self.link.lines().concat() + &self.link.errors()),
        );
        self.streams.push(collect(
            self.customer.stream(&format!("all&{}", self.query), ""),
        ));
        for stream in &self.streams {
            eventually("the true state on a stream", || {
                rights.check_state(history, &stream.lock().unwrap())
            });
            rights.check_words(
                history,
                "a stream",
                &json!(*stream.lock().unwrap()).to_string(),
            );
        }
        let latest = latest(history);
        let visible = BTreeSet::from_iter(
            latest
                .values()
                .filter(|version| rights.reads(version))
                .map(|version| (version.id.clone(), version.number)),
        );
        crate::support::await_value((visible.len() as u64, visible), || {
            let found = self.customer.json("/api/search?q=news");
            let items = found["items"].as_array().unwrap().iter();
            (
                found["total"].as_u64().unwrap(),
                items
                    .map(|item| {
                        (
                            item["id"].as_str().unwrap().to_owned(),
                            item["version"].as_u64().unwrap(),
                        )
                    })
                    .collect(),
            )
        });
        self.read_archive(history, 0..STORIES);
    }
}

fn run(seed: u64) {
    let (agency, keys, rng) = (Agency::start(&[]), Keys::new(), &mut Rng::with_seed(seed));
    let editor = agency.add("editor", &["--editor", "--rate=1000"]);
    let enrol = |number| {
        let read = if rng.u8(..5) == 0 {
            vec!["*"]
        } else {
            (0..rng.usize(1..3))
                .map(|_| rng.choice(TOPICS).unwrap())
                .collect()
        };
        let (name, rights) = (
            format!("a{number}"),
            Rights {
                read,
                embargoed: rng.bool(),
                editor: rng.u8(..4) == 0,
            },
        );
        let mut flags = Vec::from_iter(rights.read.iter().flat_map(|topic| ["--read", topic]));
        flags.extend(
            rights
                .embargoed
                .then_some("--embargoed")
                .into_iter()
                .chain(rights.editor.then_some("--editor")),
        );
        (
            agency.add(&name, &flags),
            keys.issue(&name, &["--role=subscribe"]),
            rights,
        )
    };
    let enrolled = Vec::from_iter((0..5).map(enrol));
    let (_gateway, web) = agency.gateway("gateway", &[]);
    let relay = links::Gateway::start(
        &agency.cluster,
        &keys.host("127.0.0.1"),
        &["--accounts", &agency.accounts],
    );
    let connect = |(token, credential, rights): (String, String, Rights)| {
        let (customer, query) = (
            web.with(&token),
            if rights.embargoed { "embargoed" } else { "" },
        );
        // With a name, a stream keeps a sink of its own.
        let streams = ["", "name=own", "q=news", "word=news&name=own"]
            .map(|more| collect(customer.stream(&format!("{query}&{more}"), "")));
        // A link gets no more for asking.
        let link = links::linked_sink(relay.address, &credential, &["--embargoed"]);
        let mut account = Account {
            rights,
            customer,
            query,
            streams: streams.into(),
            link,
            cursor: String::new(),
            polled: Vec::new(),
        };
        account.poll();
        account
    };
    let (mut accounts, mut history) = (
        Vec::from_iter(enrolled.into_iter().map(connect)),
        Vec::new(),
    );
    for _ in 0..20 {
        (0..5).for_each(|_| publish_one(rng, &web.with(&editor), &mut history));
        let account = rng.choice(&mut accounts).unwrap();
        account.poll();
        account.read_archive(&history, [rng.usize(..STORIES)]);
    }
    accounts
        .iter_mut()
        .for_each(|account| account.check(&history));
}

/// `REVENGE_SEEDS=0..100` runs more.
#[test]
fn no_word_reaches_an_account_that_may_not_see_it_and_each_ends_with_the_true_state() {
    let seeds = std::env::var("REVENGE_SEEDS").unwrap_or("0..2".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        eprintln!("seed {seed}");
        run(seed);
    }
}
