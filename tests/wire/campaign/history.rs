//! What sources were promised and what sinks got, and the judge of the two.

use std::collections::{BTreeMap, BTreeSet};

/// Names an item. Those of one source and priority are published in the order of their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub source: usize,
    pub number: usize,
}

impl Key {
    pub fn id(self) -> String {
        format!("{}/{}", self.source, self.number)
    }

    pub fn parse(id: &str) -> Option<Self> {
        let (source, number) = id.split_once('/')?;
        Some(Self {
            source: source.parse().ok()?,
            number: number.parse().ok()?,
        })
    }

    pub fn priority(self) -> &'static str {
        ["basic", "basic", "gold", "basic", "silver"][self.number % 5]
    }
}

/// What one sink printed. A new life begins after each `kill -9`, and may repeat the end of the last.
#[derive(Clone, Default)]
pub struct Reading {
    pub lives: Vec<Vec<Key>>,
}

#[derive(Clone, Default)]
pub struct History {
    /// How many items each source was given.
    pub sent: Vec<usize>,
    pub acked: BTreeSet<Key>,
    /// Items that were sent while no majority existed, and acked before one did.
    pub acked_by_minority: Vec<Key>,
    pub sinks: BTreeMap<String, Reading>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Breach {
    Lost(Key),
    Repeated(Key),
    Overtaken(Key),
    Invented(Key),
    AckedByMinority(Key),
}

impl History {
    /// Each breach, with the sink that saw it.
    pub fn breaches(&self) -> Vec<(&str, Breach)> {
        let unsafe_acks = self.acked_by_minority.iter();
        let mut breaches: Vec<_> = unsafe_acks
            .map(|&key| ("", Breach::AckedByMinority(key)))
            .collect();
        for (name, reading) in &self.sinks {
            breaches.extend(self.judge(reading).into_iter().map(|b| (&name[..], b)));
        }
        breaches
    }

    fn judge(&self, reading: &Reading) -> Vec<Breach> {
        let (mut breaches, mut ever, mut latest) = (Vec::new(), BTreeSet::new(), BTreeMap::new());
        for life in &reading.lives {
            let mut in_this_life = BTreeSet::new();
            for &key in life {
                let stream = (key.source, key.priority());
                if self.sent.get(key.source).is_none_or(|&n| key.number >= n) {
                    breaches.push(Breach::Invented(key));
                } else if !in_this_life.insert(key) {
                    breaches.push(Breach::Repeated(key));
                } else if ever.insert(key) && latest.insert(stream, key) > Some(key) {
                    breaches.push(Breach::Overtaken(key));
                }
            }
        }
        breaches.extend(self.acked.difference(&ever).copied().map(Breach::Lost));
        breaches
    }
}

#[test]
fn the_checker_names_each_kind_of_breach_and_allows_the_rest() {
    let key = |number| Key { source: 0, number };
    let judge = |lives: &[&[usize]]| {
        let history = History {
            sent: vec![4],
            acked: [0, 1, 2].map(key).into(),
            ..History::default()
        };
        let keys = |life: &&[usize]| life.iter().copied().map(key).collect();
        let lives = lives.iter().map(keys).collect();
        history.judge(&Reading { lives })
    };
    // Number 2 is gold and may overtake. Number 3 was never acked, and may come or not.
    assert_eq!(judge(&[&[2, 0, 1]]), []);
    assert_eq!(judge(&[&[0, 1], &[1, 2, 3]]), []);
    assert_eq!(judge(&[&[0, 2]]), [Breach::Lost(key(1))]);
    assert_eq!(judge(&[&[0, 1, 2, 1]]), [Breach::Repeated(key(1))]);
    assert_eq!(judge(&[&[1, 0, 2]]), [Breach::Overtaken(key(0))]);
    assert_eq!(judge(&[&[1], &[0, 1, 2]]), [Breach::Overtaken(key(0))]);
    assert_eq!(judge(&[&[0, 1, 2, 4]]), [Breach::Invented(key(4))]);

    let history = History {
        acked_by_minority: vec![key(0)],
        ..History::default()
    };
    assert_eq!(history.breaches(), [("", Breach::AckedByMinority(key(0)))]);
}
