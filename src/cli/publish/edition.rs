//! Tells what has changed in an input between two readings.

use std::collections::HashSet;

use crate::Item;
use crate::news::input::Entry;
use crate::protocol::record::Record;
use crate::protocol::time::WallTime;

/// Of a longer input the rest is sent again at each change, and acked as duplicates.
const MAX_ITEMS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    New,
    Same,
    /// The story was there, with other content. It may have changed back to what it once was,
    /// which a replica alone would take for a duplicate.
    Revised,
}

/// What one reading held.
#[derive(Debug, Default)]
pub(super) struct Edition {
    stories: HashSet<u64>,
    contents: HashSet<(u64, u64, u32)>,
}

impl Edition {
    /// Also notes the item in the edition that is being read.
    pub(super) fn compare(&self, item: &Item, next: &mut Self) -> Change {
        let record = Record::new(item.clone(), WallTime::default());
        let (story, content) = (
            record.story(),
            (record.story(), record.digest(), item.version),
        );
        if next.contents.len() < MAX_ITEMS {
            next.stories.insert(story);
            next.contents.insert(content);
        }
        match (
            self.contents.contains(&content),
            self.stories.contains(&story),
        ) {
            (true, _) => Change::Same,
            (false, true) => Change::Revised,
            (false, false) => Change::New,
        }
    }
}

/// For a line with no id: the same whenever that line of its file says the same.
pub(super) fn stable_id(entry: &Entry) -> String {
    let Entry { item, place, .. } = entry;
    let mut hasher = blake3::Hasher::new();
    for text in [&place.to_string(), &item.source, &item.headline, &item.body] {
        hasher.update(text.as_bytes()).update(&[0]);
    }
    format!("urn:revenge:line:{}", &hasher.finalize().to_hex()[..32])
}
