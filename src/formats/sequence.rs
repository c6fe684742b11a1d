//! Sets the options of each entry from what its input has said of the story so far, so that the
//! story ends as the input does, and publishing the input again adds nothing.

use super::recent::RecentMap;
use crate::item::{Item, Status};
use crate::protocol::publish_options::PublishOptions;
use crate::protocol::record::{Record, story_key};
use crate::protocol::time::WallTime;

#[derive(Clone, Copy, Default)]
struct Mention {
    content: u64,
    occurrence: u32,
    /// A hold that may be a new version at every reading has come, so what follows must be one too.
    after_deliberate_hold: bool,
}

#[derive(Default)]
pub(super) struct Sequence {
    last: RecentMap<u64, Mention>,
    /// By story and content, for content that a later version has replaced.
    occurrences: RecentMap<(u64, u64), u32>,
}

impl Sequence {
    pub(super) fn set_options(&mut self, item: &Item, options: &mut PublishOptions) {
        if item.id.is_empty() {
            return;
        }
        let (story, content) = (story_key(&item.id), digest(item, options));
        let last = self.last.get(&story);
        let occurrence = match last {
            None => 0,
            Some(last) if last.content == content => last.occurrence,
            Some(last) => {
                let earlier = self.occurrences.get(&(story, content));
                self.occurrences
                    .insert((story, last.content), last.occurrence);
                earlier.map_or(0, |count| count.saturating_add(1))
            }
        };
        // A stated version tells it apart already, and must match the copy that it was printed from.
        if item.version == 0 {
            options.occurrence = occurrence;
        }
        let by_person = !options.is_from_feed;
        let is_deliberate_hold = by_person
            && item.status == Status::Withheld
            && last.is_none_or(|last| last.content == content);
        let after_deliberate_hold = last.is_some_and(|last| last.after_deliberate_hold);
        options.revises = match item.status {
            _ if is_deliberate_hold => None,
            Status::Withheld if by_person && after_deliberate_hold => None,
            Status::Usable if by_person && after_deliberate_hold => {
                // The hold is refused if the story is unknown. Its text is then simply news.
                options.is_forced = true;
                Some(true)
            }
            Status::Usable => None,
            Status::Withheld | Status::Canceled => Some(false),
        };
        let mention = Mention {
            content,
            occurrence,
            after_deliberate_hold: after_deliberate_hold || is_deliberate_hold,
        };
        self.last.insert(story, mention);
    }
}

/// What a replica will take for the content of the item.
pub(crate) fn digest(item: &Item, options: &PublishOptions) -> u64 {
    let record = Record::new(item.clone(), WallTime::default());
    record.with_options(options).digest()
}
