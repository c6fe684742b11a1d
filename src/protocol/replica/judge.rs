//! Decides how a submitted item joins its story.

use super::log::Log;
use super::storage::Corruption;
use super::stories::Known;
use crate::item::Status;
use crate::protocol::batch::FINAL_VERSION;
use crate::protocol::publish_options::{FORCE, IF_VERSION, NEEDS_STORY, TOMBSTONE, UNKNOWN_STORY};
use crate::protocol::record::Record;
use crate::protocol::story::{Numbered, Story, Upstream, Version};

const CHECK_ID: &str = "check the id, or force it if the story is elsewhere or has aged out";
const NO_AGENCY: &str = "this guid counts only within an agency, and the item names none; add the story's \"source\", or force it";

#[derive(Debug)]
pub(super) enum Verdict {
    New {
        number: u32,
        serial: u32,
    },
    /// `own` says that this very item was sent before, to another replica or run.
    Held {
        version: Version,
        own: bool,
    },
    Refused(String),
}

/// An item as it was submitted.
pub(super) struct Submitted<'a> {
    pub(super) record: &'a Record,
    pub(super) digest: u64,
    pub(super) origin: u32,
}

impl Submitted<'_> {
    pub(super) fn judge(&self, log: &Log, known: Option<&Known>) -> Result<Verdict, Corruption> {
        let Some(known) = known else {
            return Ok(self.judge_first());
        };
        let (record, story) = (self.record, &*known.story);
        let alike = log.versions(known, Some(self.digest))?;
        if let Some(&version) = alike.iter().find(|version| version.origin == self.origin) {
            return Ok(Verdict::Held { version, own: true });
        }
        if let Some(&Numbered { serial, number, .. }) = story
            .numbered
            .iter()
            .find(|earlier| earlier.origin == self.origin)
        {
            return Ok(Verdict::New { number, serial });
        }
        if let Some(wanted) = record.number(IF_VERSION).filter(|&n| n != story.highest()) {
            return Ok(self.refuse(format!(
                "is at version {}, not {wanted}; look at it again",
                story.highest()
            )));
        }
        if let Some(version) = self
            .repeated(story, &alike)
            .map_or_else(|| self.stored_as_version_1(log, known), |v| Ok(Some(v)))?
        {
            return Ok(Verdict::Held {
                version,
                own: false,
            });
        }
        if let Some(reason) = self.obstacle(log, known)? {
            return Ok(Verdict::Refused(reason));
        }
        let serial = match record.version {
            0 => next_serial(log, known)?,
            stated => stated,
        };
        Ok(self.number(story, serial))
    }

    fn judge_first(&self) -> Verdict {
        let record = self.record;
        let needs_story =
            record.revises || record.status != Status::Usable || record.has(IF_VERSION);
        let first = |number| Verdict::New {
            number,
            serial: number,
        };
        match record.version {
            FINAL_VERSION => self.out_of_versions(),
            0 if record.has(NEEDS_STORY) && !record.has(FORCE) => {
                self.refuse(format!("{UNKNOWN_STORY}: {NO_AGENCY}"))
            }
            0 if needs_story && !record.has(FORCE) && !record.is_from_feed() => {
                self.refuse(format!("{UNKNOWN_STORY}; {CHECK_ID}"))
            }
            // The version that it corrects may yet come, and sinks may have had it.
            0 if record.revises && record.status == Status::Usable => first(2),
            0 => first(1),
            stated => first(stated),
        }
    }

    /// The version that makes this one needless: one with its content, or a later word from upstream.
    fn repeated(&self, story: &Story, alike: &[Version]) -> Option<Version> {
        let record = self.record;
        if record.version != 0 {
            return alike
                .iter()
                .find(|version| version.is_known_as(record.version))
                .copied();
        }
        // An editor's hold outlasts a feed's, though they look alike.
        if record.status == Status::Withheld
            && !record.is_from_feed()
            && story.is_from_feed
            && story.latest.status == Status::Withheld
        {
            return None;
        }
        if self.digest == story.latest.digest {
            return Some(story.latest);
        }
        // RFC 6721. An agency's kill counts whatever its date.
        if record.has(TOMBSTONE)
            && let Some((own, last)) =
                Upstream::of(record, self.digest).zip(story.upstream.as_ref())
            && own.compare(last).is_lt()
        {
            return Some(story.latest);
        }
        let mut is_deliberate = record.revises;
        if let Some((own, last)) = Upstream::of(record, self.digest).zip(story.upstream.as_ref())
            && record.status != Status::Canceled
        {
            // The revision that a desk corrected, whatever else the agency's copy now says.
            let is_corrected = !story.is_from_feed
                && record.is_from_feed()
                && record.status == Status::Usable
                && own.revision.is_some()
                && own.revision == last.revision
                && own.compare(last).is_eq();
            if own.compare(last).is_lt() || own.digest == last.digest || is_corrected {
                return Some(story.latest);
            }
            is_deliberate |= own.compare(last).is_gt();
        }
        // Else a feed could take over an editor's hold, and then lift it.
        if record.is_from_feed() && record.status == Status::Withheld && is_held_by_editor(story) {
            return Some(story.latest);
        }
        alike.first().filter(|_| !is_deliberate).copied()
    }

    /// A store of version 1 knows an item by another digest.
    fn stored_as_version_1(&self, log: &Log, known: &Known) -> Result<Option<Version>, Corruption> {
        if self.record.revises {
            return Ok(None);
        }
        let mut alike = log.versions(known, Some(self.record.digest_of_version_1()))?;
        // The release that wrote it took no guid for the link.
        if self.record.is_from_feed() && self.record.link.as_ref() == Some(&self.record.id) {
            let unlinked = Record {
                link: None,
                ..self.record.clone()
            };
            alike.extend(log.versions(known, Some(unlinked.digest_of_version_1()))?);
        }
        let is_it = |version: &Version| {
            version.predates_fields && [0, version.number].contains(&self.record.version)
        };
        Ok(alike.into_iter().find(is_it))
    }

    fn obstacle(&self, log: &Log, known: &Known) -> Result<Option<String>, Corruption> {
        let (record, story) = (self.record, &*known.story);
        let is_late = (1..=story.highest_serial).contains(&record.version);
        let has_version =
            |test: &dyn Fn(&Version) -> bool| Ok(log.versions(known, None)?.iter().any(test));
        // A withdrawal may name the very version that it withdraws.
        let reason = if is_late
            && record.status == Status::Usable
            && has_version(&|version| version.is_known_as(record.version))?
        {
            let (id, version) = (&record.id, record.version);
            return Ok(Some(format!(
                "version {version} of {id:?} is already published with other content; raise the version, or state none"
            )));
        } else if is_late || record.status == Status::Canceled {
            return Ok(None);
        } else if story.is_canceled() {
            "is canceled for good; use a new id"
        } else if record.is_from_feed() && is_held_by_editor(story) {
            "is held by an editor; only a correction lifts that"
        } else if story.latest.status == Status::Withheld
            && record.status == Status::Usable
            && !(record.revises || record.version != 0 || record.is_from_feed())
            && !has_version(&|version| version.status == Status::Usable)?
        {
            // The held text is forgotten, so this may well be it, sent again.
            "was withheld; publish a correction to lift that"
        } else {
            return Ok(None);
        };
        Ok(Some(format!("{:?} {reason}", record.id)))
    }

    fn number(&self, story: &Story, serial: u32) -> Verdict {
        let (stated, highest) = (self.record.version, story.highest());
        let number = match self.record.status {
            _ if stated == 0 => highest.saturating_add(1),
            // Its source cannot know which numbers the wire's own reissues have taken.
            Status::Usable if stated > story.highest_serial => {
                stated.max(highest.saturating_add(1))
            }
            Status::Withheld | Status::Canceled if stated >= story.highest_serial => {
                stated.max(highest)
            }
            _ => stated,
        };

        match number {
            FINAL_VERSION => self.out_of_versions(),
            _ => Verdict::New { number, serial },
        }
    }

    fn out_of_versions(&self) -> Verdict {
        self.refuse("has no version numbers left; use a new id")
    }

    fn refuse(&self, reason: impl AsRef<str>) -> Verdict {
        Verdict::Refused(format!("{:?} {}", self.record.id, reason.as_ref()))
    }
}

/// A withdrawn version may have come without its text, which holds its serial. It counts all the
/// same, or a resent hold would get another serial here, and pass for a rival of its first copy.
fn next_serial(log: &Log, known: &Known) -> Result<u32, Corruption> {
    let story = &known.story;
    let mut unread = 0;
    if story.highest() > story.latest.number || story.latest.serial == 0 {
        let versions = log.versions(known, None)?;
        let highest = |is_read| {
            versions
                .iter()
                .filter(|version| (version.serial > 0) == is_read)
                .map(|version| version.number)
                .max()
                .unwrap_or(0)
        };
        unread = highest(false).saturating_sub(highest(true));
    }
    Ok(story
        .highest_serial
        .saturating_add(unread)
        .saturating_add(1))
}

fn is_held_by_editor(story: &Story) -> bool {
    story.latest.status == Status::Withheld && !story.is_from_feed
}
