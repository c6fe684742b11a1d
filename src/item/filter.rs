//! A sink's content filter, and how items are matched against it.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::partition::Partitions;
use super::{Item, Priority};

/// A filter cannot grow on the wire, so its partitions travel as words that begin with this.
pub(crate) const PARTITION_MARK: char = '\u{1f}';

/// A content filter. An item must pass every part; an empty part passes everything.
/// Text is compared without regard to case, except in partitions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Encoded", into = "Encoded")]
#[non_exhaustive]
pub struct Filter {
    /// Any of these topics, or one below it: `sport` includes `sport/tennis`.
    pub topics: Vec<String>,
    /// Any of these sources.
    pub sources: Vec<String>,
    /// All of these words, in the headline.
    pub words: Vec<String>,
    /// This priority or a higher one.
    pub min_priority: Priority,
    /// This much trust or more.
    pub min_trust: u8,
    /// Published in any of these DDS partitions. A name may hold `*`, `?` and `[a-z]`.
    pub partitions: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Filter")]
struct Encoded {
    topics: Vec<String>,
    sources: Vec<String>,
    words: Vec<String>,
    min_priority: Priority,
    min_trust: u8,
}

impl From<Filter> for Encoded {
    fn from(filter: Filter) -> Self {
        let marked = filter
            .partitions
            .iter()
            .map(|name| format!("{PARTITION_MARK}{name}"));
        Self {
            topics: filter.topics,
            sources: filter.sources,
            words: filter.words.into_iter().chain(marked).collect(),
            min_priority: filter.min_priority,
            min_trust: filter.min_trust,
        }
    }
}

impl From<Encoded> for Filter {
    fn from(mut encoded: Encoded) -> Self {
        let marked = encoded
            .words
            .extract_if(.., |word| word.starts_with(PARTITION_MARK));
        Self {
            partitions: marked.map(|word| word[1..].to_owned()).collect(),
            topics: encoded.topics,
            sources: encoded.sources,
            words: encoded.words,
            min_priority: encoded.min_priority,
            min_trust: encoded.min_trust,
        }
    }
}

/// A further test of items, which a sink makes itself.
#[derive(Clone)]
pub(crate) struct Condition(pub(crate) Arc<dyn Fn(&Item) -> bool + Send + Sync + RefUnwindSafe>);

impl Condition {
    pub(crate) fn holds(&self, item: &Item) -> bool {
        (self.0)(item)
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Condition")
    }
}

/// Some topics, and all that lie below them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Topics(Vec<String>);

impl Topics {
    /// An empty one includes every topic.
    pub(crate) fn new(topics: &[String]) -> Self {
        Self(topics.iter().map(|topic| fold_path(topic)).collect())
    }

    pub(crate) fn all() -> Self {
        Self(vec![String::new()])
    }

    pub(crate) fn folded(&self) -> &[String] {
        &self.0
    }

    pub(crate) fn is_all(&self) -> bool {
        self.0.iter().any(String::is_empty)
    }

    pub(crate) fn includes(&self, topic: &str) -> bool {
        self.is_all() || {
            let topic = fold_path(topic);
            self.0.iter().any(|parent| is_within(&topic, parent))
        }
    }

    /// Where all are included, an item needs none.
    pub(crate) fn admit<'a>(&self, topics: impl IntoIterator<Item = &'a String>) -> bool {
        self.is_all() || topics.into_iter().any(|topic| self.includes(topic))
    }
}

/// Hands over every folded topic that includes this one, and itself.
pub(crate) fn each_enclosing_topic(topic: &str, mut take: impl FnMut(&str)) {
    let topic = fold_path(topic);
    let ends = topic.match_indices('/').map(|(at, _)| at);
    ends.chain([topic.len()])
        .for_each(|end| take(&topic[..end]));
}

/// A [`Filter`] with its text folded to lower case once.
#[derive(Clone, Debug)]
pub(crate) struct Matcher(Filter, Partitions, Topics);

impl Matcher {
    pub(crate) fn new(filter: &Filter) -> Self {
        let fold = |terms: &[String]| terms.iter().map(|t| t.trim().to_lowercase()).collect();
        let folded = Filter {
            topics: filter.topics.clone(),
            sources: fold(&filter.sources),
            words: fold(&filter.words),
            partitions: filter.partitions.clone(),
            ..*filter
        };
        Self(
            folded,
            Partitions::new(&filter.partitions),
            Topics::new(&filter.topics),
        )
    }

    /// `None` if an item of any topic may pass.
    pub(crate) fn topics(&self) -> Option<&Topics> {
        Some(&self.2).filter(|topics| !topics.0.is_empty() && !topics.is_all())
    }

    pub(crate) fn passes_everything(&self) -> bool {
        self.0 == Filter::default()
    }

    /// A correction follows its story, so the topics of earlier versions count too.
    pub(crate) fn passes(&self, item: &Item, former_topics: &[String]) -> bool {
        item.priority >= self.0.min_priority
            && item.trust >= self.0.min_trust
            && self
                .topics()
                .is_none_or(|topics| topics.admit(item.topics.iter().chain(former_topics)))
            && self.1.admit(&item.partitions)
            && self.passes_source(&item.source)
            && self.passes_headline(&item.headline)
    }

    fn passes_source(&self, source: &str) -> bool {
        self.0.sources.is_empty() || self.0.sources.contains(&source.trim().to_lowercase())
    }

    fn passes_headline(&self, headline: &str) -> bool {
        self.0.words.is_empty() || {
            let headline = headline.to_lowercase();
            self.0.words.iter().all(|word| has_word(&headline, word))
        }
    }
}

fn fold_path(topic: &str) -> String {
    topic.trim().trim_matches('/').to_lowercase()
}

fn is_within(topic: &str, parent: &str) -> bool {
    topic
        .strip_prefix(parent)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Scripts without letter case often write no spaces, so there any occurrence counts.
fn has_word(text: &str, word: &str) -> bool {
    let joins = |c: Option<char>| c.is_some_and(|c| c.is_lowercase() || c.is_numeric());
    text.match_indices(word).any(|(at, _)| {
        let glued_before = joins(text[..at].chars().next_back()) && joins(word.chars().next());
        let glued_after =
            joins(text[at + word.len()..].chars().next()) && joins(word.chars().next_back());
        !glued_before && !glued_after
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::item::Priority;

    fn passes(change: impl FnOnce(&mut Filter), item: &Item) -> bool {
        let mut filter = Filter::default();
        change(&mut filter);
        Matcher::new(&filter).passes(item, &[])
    }

    #[test]
    fn a_topic_includes_those_below_it() {
        let item = Item::new("x").with_topic("Sport/Tennis");
        for (topic, wanted) in [
            ("sport", true),
            ("SPORT/tennis/", true),
            ("/", true),
            ("spo", false),
            ("tennis", false),
            ("sport/tennis/men", false),
        ] {
            let got = passes(|f| f.topics = vec![topic.into()], &item);
            assert_eq!(got, wanted, "{topic}");
        }
    }

    #[test]
    fn words_match_whole_and_all() {
        let item = Item::new("Öl price rises; 東京で地震");
        for (words, wanted) in [
            (&["öl", "PRICE"][..], true),
            (&["price rises"], true),
            (&["地震"], true),
            (&["rice"], false),
            (&["price", "falls"], false),
        ] {
            let words = words.iter().map(|w| w.to_string()).collect();
            assert_eq!(passes(|f| f.words = words, &item), wanted);
        }
    }

    #[test]
    fn source_priority_and_trust_must_all_fit() {
        let mut item = Item::new("x");
        item.source = "Desk".into();
        assert!(passes(|f| f.sources = vec!["desk".into()], &item));
        assert!(passes(|f| f.min_trust = 50, &item));
        assert!(!passes(|f| f.sources = vec!["other".into()], &item));
        assert!(!passes(|f| f.min_trust = 51, &item));
        assert!(!passes(|f| f.min_priority = Priority::Gold, &item));
    }

    #[test]
    fn partitions_cross_the_wire_apart_from_the_words() {
        let filter = Filter {
            words: vec!["rain".into()],
            partitions: vec!["blue".into(), String::new()],
            ..Filter::default()
        };
        let bytes = crate::protocol::codec::encode(&filter, 0);
        assert_eq!(
            crate::protocol::codec::decode::<Filter>(&bytes).unwrap(),
            filter
        );
    }

    proptest! {
        #[test]
        fn an_item_passes_its_own_topic_and_word(text in "\\PC{0,20}", child in "[a-z]{1,5}") {
            let item = Item::new(format!("a {text} b")).with_topic(format!("x{text}x/{child}"));
            let own = |f: &mut Filter| {
                f.topics = vec![format!("x{text}x")];
                f.words = vec![text.clone()];
            };
            prop_assert!(passes(own, &item));
        }
    }
}
