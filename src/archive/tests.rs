use std::collections::{BTreeMap, BTreeSet};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use fastrand::Rng;
use tempfile::TempDir;

use super::reading::{Order, Search, Version};
use super::version::Arrival;
use super::writer::Batch;
use super::*;
use crate::accounts::Account;
use crate::item::filter::Topics;
use crate::item::{Item, Priority, Status};
use crate::protocol::record::story_key;
use crate::protocol::time::WallTime;
use crate::query::Query;
use crate::query::document::Terms;

struct Fixture {
    archive: Arc<Archive>,
    writer: Writer,
}

fn arrival(item: Item, stored: WallTime) -> Arrival {
    let (rank, digest) = (u64::from(item.version) * 2, story_key(&item.headline));
    let version = Version {
        is_under_embargo: item.embargoed.is_some(),
        former_topics: Vec::new(),
        stored,
        item,
    };
    Arrival {
        version,
        rank,
        digest,
    }
}

fn story(id: &str, version: u32, headline: &str) -> Item {
    Item {
        version,
        published: Some(UNIX_EPOCH),
        ..Item::new(headline).with_id(id).with_topic("world")
    }
}

fn withdrawal(id: &str, version: u32, status: Status) -> Item {
    Item {
        status,
        ..story(id, version, "")
    }
}

impl Fixture {
    fn open(folder: &TempDir, keep: Option<Duration>) -> Self {
        let (archive, Follower { writer, .. }) = Archive::open(folder.path(), keep).unwrap();
        Self { archive, writer }
    }

    /// They are stored, and the index may not have them yet.
    fn store(&mut self, items: impl IntoIterator<Item = Item>) {
        let arrivals = items
            .into_iter()
            .map(|item| arrival(item, SystemTime::now().into()))
            .collect();
        self.writer
            .step(&mut Batch {
                arrivals,
                is_full: true,
                ..Batch::default()
            })
            .unwrap();
    }

    fn add(&mut self, items: impl IntoIterator<Item = Item>) {
        self.store(items);
        self.writer.commit().unwrap();
    }

    fn step_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        let start = Instant::now();
        while !is_done(self) {
            assert!(start.elapsed() < Duration::from_secs(60));
            self.writer.step(&mut Batch::default()).unwrap();
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn search(&self, account: &Account, query: &str, order: Order) -> (usize, Vec<String>) {
        let search = Search {
            query: query.parse().unwrap(),
            order,
            page: 0..1000,
            includes_withdrawn: false,
        };
        let (total, hits) = self.archive.search(account, &search).unwrap();
        (total, hits.into_iter().map(|hit| hit.item.id).collect())
    }

    fn ids(&self, query: &str) -> Vec<String> {
        self.search(&Account::operator(), query, Order::Newest).1
    }

    fn headlines(&self, account: &Account, id: &str) -> Vec<String> {
        let versions = self
            .archive
            .story(account, id)
            .unwrap()
            .map(|story| story.versions);
        versions
            .into_iter()
            .flatten()
            .map(|version| version.item.headline)
            .collect()
    }
}

const WORDS: [&str; 14] = [
    "storm",
    "Storm",
    "port",
    "café",
    "CAFE",
    "straße",
    "東京",
    "京都",
    "地震",
    "new",
    "york",
    "b",
    "42",
    "عاصفة",
];
const TOPICS: [&str; 4] = ["sport", "sport/tennis", "Sportswear", "world"];

fn text(rng: &mut Rng, most: usize) -> String {
    String::from_iter((0..rng.usize(1..=most)).flat_map(|_| {
        [
            rng.choice(WORDS).unwrap(),
            rng.choice([" ", " ", "", ", ", "-"]).unwrap(),
        ]
    }))
}

fn random_story(rng: &mut Rng, id: &str, version: u32) -> Item {
    let mut item = Item {
        topics: vec![rng.choice(TOPICS).unwrap().to_owned()],
        ..story(id, version, &text(rng, 3))
    };
    item.body = format!("<p>{}</p><b>{}</b>", text(rng, 6), text(rng, 2));
    item.content_type = rng.choice(["text/html", "text/plain"]).unwrap().to_owned();
    (item.summary, item.source) = (rng.bool().then(|| text(rng, 2)), text(rng, 1));
    item.authors = (0..rng.usize(..3)).map(|_| text(rng, 2)).collect();
    item.priority = rng.choice(Priority::DESCENDING).unwrap();
    item.published = Some(UNIX_EPOCH + Duration::from_secs(rng.u64(..12) * 43_200));
    item
}

fn random_query(rng: &mut Rng, depth: u32) -> String {
    let part = |rng: &mut Rng| random_query(rng, depth + 1);
    match rng.u32(..if depth < 3 { 11 } else { 7 }) {
        0 | 1 => rng.choice(WORDS).unwrap().to_owned(),
        2 => format!("\"{}\"", text(rng, 3)),
        3 => format!(
            "{}:\"{}\"",
            rng.choice(["headline", "body", "author", "source", "summary"])
                .unwrap(),
            text(rng, 2)
        ),
        4 => format!("topic:{}", rng.choice(TOPICS).unwrap()),
        5 => format!(
            "{}:1970-01-0{}",
            rng.choice(["date", "from", "until"]).unwrap(),
            rng.u32(1..8)
        ),
        6 => format!("priority:{}", rng.choice(Priority::DESCENDING).unwrap()),
        7 => format!("NOT ({})", part(rng)),
        8 => format!("({} OR {})", part(rng), part(rng)),
        9 => format!("({} AND {})", part(rng), part(rng)),
        _ => format!("({} NOT ({}))", part(rng), part(rng)),
    }
}

#[test]
fn the_index_and_a_live_subscription_agree() {
    let mut telling = 0;
    let seeds = std::env::var("REVENGE_SEEDS").unwrap_or("0..4".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let (folder, rng, mut latest) = (
            TempDir::new().unwrap(),
            &mut Rng::with_seed(seed),
            BTreeMap::new(),
        );
        let mut fixture = Fixture::open(&folder, None);
        for version in 1..=3 {
            let ids = Vec::from_iter(
                (0..100)
                    .filter(|_| rng.bool())
                    .map(|number| number.to_string()),
            );
            let items = Vec::from_iter(ids.iter().map(|id| random_story(rng, id, version)));
            latest.extend(items.iter().map(|item| (item.id.clone(), Terms::of(item))));
            fixture.add(items);
        }
        for _ in 0..400 {
            let text = random_query(rng, 0);
            let query: Query = text.parse().unwrap();
            let live = BTreeSet::from_iter(
                latest
                    .iter()
                    .filter(|(_, terms)| query.matches(terms))
                    .map(|(id, _)| id.clone()),
            );
            let (total, found) = fixture.search(
                &Account::operator(),
                &text,
                rng.choice([Order::Newest, Order::Best]).unwrap(),
            );
            assert_eq!(
                (total, &BTreeSet::from_iter(found)),
                (live.len(), &live),
                "seed {seed}: {text}"
            );
            let newest = |page| {
                let search = Search {
                    query: query.clone(),
                    order: Order::Newest,
                    page,
                    includes_withdrawn: false,
                };
                Vec::from_iter(
                    fixture
                        .archive
                        .search(&Account::operator(), &search)
                        .unwrap()
                        .1
                        .into_iter()
                        .map(|hit| (hit.item.published, hit.item.id)),
                )
            };
            let all = newest(0..1000);
            assert!(
                all.is_sorted_by(|one, other| one.0 >= other.0)
                    && newest(3..8).iter().eq(all.iter().take(8).skip(3))
            );
            telling += usize::from((1..latest.len()).contains(&live.len()));
        }
    }
    assert!(telling > 1000, "only {telling} queries told stories apart");
}

#[test]
fn a_version_comes_back_as_it_was_stored() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..50 {
        let item = Item {
            verified: rng.bool(),
            note: Some(text(rng, 2)),
            embargoed: rng.bool().then_some(UNIX_EPOCH),
            ..random_story(rng, "a", 7)
        };
        let version = Version {
            former_topics: vec![text(rng, 1)],
            ..arrival(item, WallTime(5)).version
        };
        let packed = version.pack().unwrap();
        assert_eq!(Version::unpack(&packed, WallTime(5)), Some(version));
        assert_eq!(
            Version::unpack(&packed[..rng.usize(..packed.len())], WallTime(5)),
            None
        );
    }
}

#[test]
fn a_kill_counts_at_once_and_then_leaves_the_files_of_the_index() {
    let folder = TempDir::new().unwrap();
    let mut fixture = Fixture::open(&folder, None);
    let others =
        |first: u32| (first..first + 9).map(|number| story(&number.to_string(), 1, "other"));
    fixture.add(others(0).chain([story("a", 1, "libel")]));
    fixture.add(others(10).chain([story("a", 2, "slander")]));
    let indexed_words = || {
        let index = tantivy::Index::open_in_dir(folder.path().join("index")).unwrap();
        let (searcher, field) = (
            index.reader().unwrap().searcher(),
            index.schema().get_field("headline").unwrap(),
        );
        let names = Vec::from_iter(
            searcher
                .segment_readers()
                .iter()
                .map(|segment| segment.segment_id().uuid_string()),
        );
        let files = std::fs::read_dir(folder.path().join("index"))
            .unwrap()
            .map(|file| file.unwrap().file_name().into_string().unwrap());
        let strays = files
            .filter(|file| {
                file.ends_with(".term") && !names.iter().any(|name| file.starts_with(name))
            })
            .count();
        (
            ["libel", "slander"].map(|word| {
                searcher
                    .doc_freq(&tantivy::Term::from_field_text(field, word))
                    .unwrap()
            }),
            strays,
        )
    };
    assert_eq!(indexed_words(), ([1, 1], 0));

    fixture.store([withdrawal("a", 3, Status::Canceled)]);
    assert_eq!(
        fixture.search(&Account::operator(), "slander", Order::Best),
        (0, vec![])
    );
    assert_eq!(fixture.headlines(&Account::operator(), "a"), [""]);
    // The rest is done even if the gateway dies now.
    drop(fixture);
    let mut fixture = Fixture::open(&folder, None);
    fixture.step_until(|fixture| fixture.archive.summary().unwrap().erasing == 0);
    assert_eq!(indexed_words(), ([0, 0], 0));
    assert_eq!(fixture.ids("other").len(), 18);
}

#[test]
fn held_embargoed_and_expired_text_is_only_for_those_who_may_have_it() {
    let folder = TempDir::new().unwrap();
    let mut fixture = Fixture::open(&folder, None);
    let customer = Account {
        editor: false,
        embargoed: false,
        read: Topics::new(&["world".to_owned()]),
        ..Account::operator()
    };
    let later = SystemTime::now() + Duration::from_secs(3600);
    fixture.add([
        story("held", 1, "news wrong"),
        withdrawal("held", 2, Status::Withheld),
        story("lifted", 1, "news wrong"),
        withdrawal("lifted", 2, Status::Withheld),
        story("lifted", 3, "news right"),
        Item {
            embargoed: Some(later),
            ..story("embargoed", 1, "news early")
        },
        Item {
            expires: Some(UNIX_EPOCH + Duration::from_secs(9)),
            ..story("expired", 1, "news old")
        },
        Item {
            topics: vec!["sport".to_owned()],
            ..story("foreign", 1, "news of sport")
        },
    ]);
    assert_eq!(
        fixture.search(&customer, "news", Order::Newest),
        (1, vec!["lifted".to_owned()])
    );
    let seen = ["held", "lifted", "embargoed", "expired", "foreign"]
        .map(|id| fixture.headlines(&customer, id));
    assert_eq!(seen, [&[""][..], &["", "news right"], &[], &[], &[]]);

    assert_eq!(
        fixture.headlines(&Account::operator(), "held"),
        ["news wrong", ""]
    );
    let search = Search {
        query: "news".parse().unwrap(),
        order: Order::Changed,
        page: 0..10,
        includes_withdrawn: true,
    };
    let totals = [&customer, &Account::operator()]
        .map(|account| fixture.archive.search(account, &search).unwrap().0);
    assert_eq!(totals, [1, 5]);
}

#[test]
fn a_copy_and_a_late_version_are_left_out() {
    let folder = TempDir::new().unwrap();
    let mut fixture = Fixture::open(&folder, None);
    fixture.add([
        story("a", 1, "one"),
        story("a", 1, "one"),
        story("a", 3, "three"),
        story("a", 2, "two"),
    ]);
    assert_eq!(
        fixture.headlines(&Account::operator(), "a"),
        ["one", "three"]
    );
}

#[test]
fn old_versions_go_only_when_the_date_and_the_time_run_agree() {
    let folder = TempDir::new().unwrap();
    let mut fixture = Fixture::open(&folder, Some(Duration::from_secs(3600)));
    // It looks as if the clock had jumped by decades.
    let arrivals = Vec::from_iter(
        (0..3000).map(|number| arrival(story(&number.to_string(), 1, "old"), WallTime(1))),
    );
    fixture
        .writer
        .step(&mut Batch {
            arrivals,
            missed: 7,
            is_full: true,
            ..Batch::default()
        })
        .unwrap();
    fixture.add([]);
    assert_eq!(
        (
            fixture.archive.summary().unwrap().versions,
            fixture.archive.gaps().unwrap().len()
        ),
        (3000, 1)
    );
    drop(fixture);

    let mut fixture = Fixture::open(&folder, Some(Duration::from_millis(1)));
    let arrivals = vec![arrival(story("new", 1, "new"), WallTime::LATEST)];
    fixture
        .writer
        .step(&mut Batch {
            arrivals,
            ..Batch::default()
        })
        .unwrap();
    fixture.step_until(|fixture| fixture.archive.summary().unwrap().stories == 1);
    assert_eq!(fixture.ids(""), ["new"]);
    assert!(fixture.headlines(&Account::operator(), "2999").is_empty());
}

#[test]
fn a_damaged_index_is_made_anew_and_a_newer_format_is_refused() {
    let folder = TempDir::new().unwrap();
    let mut fixture = Fixture::open(&folder, None);
    fixture.add([story("a", 1, "storm")]);
    assert!(matches!(
        Archive::open(folder.path(), None),
        Err(ArchiveError::InUse)
    ));
    drop(fixture);
    std::fs::write(folder.path().join("index/meta.json"), "{").unwrap();
    assert_eq!(Fixture::open(&folder, None).ids("storm"), ["a"]);

    Connection::open(folder.path().join(database::FILE))
        .unwrap()
        .pragma_update(None, "user_version", 2)
        .unwrap();
    assert!(matches!(
        Archive::open(folder.path(), None),
        Err(ArchiveError::Newer(2))
    ));
    assert!(matches!(
        rebuild(folder.path()),
        Err(ArchiveError::Newer(2))
    ));
}
