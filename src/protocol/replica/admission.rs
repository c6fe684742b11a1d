//! Makes an entry of one submitted record: checks it, judges it, and adds what it inherits from its story.

use std::borrow::Cow;

use super::judge::{Submitted, Verdict};
use super::log::Log;
use super::rights::{self, Latest};
use super::storage::Corruption;
use super::stories::Known;
use super::trust::Standing;
use crate::item::{Priority, Status};
use crate::protocol::batch::{Entry, FINAL_VERSION, Fate};
use crate::protocol::fields::{Field, is_item_field};
use crate::protocol::grant::Grant;

use crate::protocol::publish_options::LIFT_EMBARGO;
use crate::protocol::record::{HOLD, Record, SERIAL, UNDER_EMBARGO, WIRE};
use crate::protocol::story::{Story, Version, origin};
use crate::protocol::time::WallTime;

/// Each keeps a copy of its text outside retention. An agency has hundreds.
const MAX_EMBARGOES: usize = 16_384;

pub(super) enum Admitted<'a> {
    /// The entry lacks its index and `left_out`.
    New(Entry, Cow<'a, [u8]>),
    Held {
        version: Version,
        own: bool,
    },
    Refused(String),
}

/// What is the same for all the records of a submission.
pub(super) struct Admission<'a> {
    /// `None` without a list of sources.
    pub(super) standing: Option<Standing<'a>>,
    pub(super) grant: Option<&'a Grant>,
    pub(super) session: u64,
    pub(super) is_resent: bool,
    pub(super) now: WallTime,
    /// A majority's clocks have reached this.
    pub(super) agreed_time: WallTime,
}

impl Admission<'_> {
    pub(super) fn admit<'a>(
        &self,
        log: &Log,
        mut record: Record,
        key: u64,
        bytes: &'a [u8],
        number: u64,
    ) -> Result<Admitted<'a>, Corruption> {
        if let Some(grant) = self.grant {
            rights::name_source(grant, &mut record);
        }
        let mut is_changed = self.grant.is_some();
        is_changed |= self
            .standing
            .is_some_and(|standing| standing.restrain(&mut record));
        is_changed |= match check(&mut record) {
            Ok(is_changed) => is_changed,
            Err(reason) => return Ok(Admitted::Refused(reason)),
        };
        let digest = record.digest();
        let known = log.story(self.now, key)?;
        let story = known.as_ref().map(|known| &*known.story);
        let latest = match story {
            Some(story) => Record::decode(&log.latest_record(story)?)
                .map_or(Latest::Forgotten, |record| Latest::Known(record.into())),
            None => Latest::Unknown,
        };
        let allowed = rights::check_route(log, &latest, &record)
            .and_then(|()| rights::assign_account(self.grant, &latest, &mut record));
        if let Err(reason) = allowed {
            return Ok(Admitted::Refused(reason));
        }
        let submitted = Submitted {
            record: &record,
            digest,
            origin: origin(self.session, number, digest),
        };
        let verdict = match submitted.judge(log, known.as_ref())? {
            // A relay brought word of it and not yet its row, so no disk here has the text.
            Verdict::Held { version, .. }
                if version.digest == digest && !log.heads.holds(version.position) =>
            {
                Verdict::New {
                    number: version.number,
                    serial: if version.serial == 0 {
                        version.number
                    } else {
                        version.serial
                    },
                }
            }
            Verdict::New { .. }
                if let Some(known) = known.as_ref()
                    && record.version == 0
                    && self.is_overtaken(log, known, (number, submitted.origin))? =>
            {
                Verdict::Refused(format!(
                    "{:?} has a later version from the same source",
                    record.id
                ))
            }
            verdict => verdict,
        };
        let (version, serial, signer) = match self.authorize(&record, story, verdict) {
            (Verdict::New { number, serial }, signer) => (number, serial, signer),
            (Verdict::Held { version, own }, _) => return Ok(Admitted::Held { version, own }),
            (Verdict::Refused(reason), _) => return Ok(Admitted::Refused(reason)),
        };
        if let Some(story) = story {
            inherit(log, &mut record, story, serial)?;
        }
        let hold = match record.status {
            Status::Withheld if record.version == 0 && !record.is_from_feed() => serial,
            _ => story.map_or(0, |story| story.hold),
        };
        record
            .fields
            .extend((hold > 0).then(|| Field::new(HOLD, hold)));
        record
            .fields
            .extend((serial != version).then(|| Field::new(SERIAL, serial)));
        if record.embargoed.is_some_and(|end| end > self.agreed_time) {
            if log.stories.due.len() >= MAX_EMBARGOES && story.and_then(Story::due).is_none() {
                return Ok(Admitted::Refused(format!(
                    "{MAX_EMBARGOES} stories are under embargo, which is the limit"
                )));
            }
            record.fields.push(Field::new(UNDER_EMBARGO, true));
        }
        let bytes = match is_changed || story.is_some() || hold > 0 || record.embargoed.is_some() {
            true => Cow::Owned(record.encode()),
            false => Cow::Borrowed(bytes),
        };
        let entry = Entry {
            index: 0,
            number,
            story: key,
            digest,
            signer,
            version,
            size: bytes.len() as u32,
            status: record.status,
            fate: Fate::Whole,
            left_out: 0,
        };
        Ok(Admitted::New(entry, bytes))
    }

    /// An item that was refused may be sent again, and find that its successor has cleared the way.
    /// One that was numbered elsewhere keeps that number, and so does no harm.
    fn is_overtaken(
        &self,
        log: &Log,
        known: &Known,
        (number, own_origin): (u64, u32),
    ) -> Result<bool, Corruption> {
        if !self.is_resent
            || known
                .story
                .numbered
                .iter()
                .any(|earlier| earlier.origin == own_origin)
        {
            return Ok(false);
        }
        let position = known.story.latest.position;
        if log.floors.holds(position) || !log.heads.holds(position) {
            return Ok(false);
        }
        let batch = log.load(&log.find(position)?)?;
        let is_later = |entry: &Entry| entry.index == position.index && entry.number > number;
        Ok(batch.session == self.session && batch.entries.iter().any(is_later))
    }

    /// The verdict once it is known whose story it is, and the `signer` of a new version.
    fn authorize(
        &self,
        record: &Record,
        story: Option<&Story>,
        verdict: Verdict,
    ) -> (Verdict, u64) {
        let Some(standing) = self.standing else {
            return (verdict, 0);
        };
        let owner = story.map_or(0, |story| story.owner);
        match (verdict, standing.claim(&record.id, owner)) {
            // A duplicate changes nothing, so two sources may carry the same feed. But an unsigned
            // copy that came first must not keep a story from being verified.
            (Verdict::Held { version, .. }, Ok(signer @ 1..))
                if let Some(story) = story
                    && (owner == 0 && record.version == 0 && record.status == Status::Usable)
                    && (version == story.latest && version.digest == record.digest())
                    && story.highest() < FINAL_VERSION - 1 =>
            {
                (
                    Verdict::New {
                        number: story.highest() + 1,
                        serial: story.highest_serial.saturating_add(1),
                    },
                    signer,
                )
            }
            (held @ Verdict::Held { .. }, _) => (held, 0),
            (_, Err(reason)) => (Verdict::Refused(reason), 0),
            (_, Ok(0)) if story.is_none() && record.status != Status::Usable => {
                let reason = format!(
                    "{:?} is unknown here, so only a signed source may withdraw it",
                    record.id
                );
                (Verdict::Refused(reason), 0)
            }
            (verdict, Ok(signer)) => (verdict, signer),
        }
    }
}

/// Holds the record to the rules, which a source of another make may not have done. True if that changed it.
fn check(record: &mut Record) -> Result<bool, String> {
    // Only the body is large, and it is lent to the item.
    let body = std::mem::take(&mut record.body);
    let item = Record {
        body,
        ..record.clone()
    }
    .into_item(Priority::Basic);
    let item = item
        .and_then(|item| item.validate().map(|()| item))
        .map_err(|invalid| invalid.to_string())?;
    if item.id.is_empty() {
        return Err("it has no id".to_owned());
    }
    let (fields, is_withdrawal) = (record.fields.len(), item.status != Status::Usable);
    record.fields.retain(|field| !field.name.starts_with(WIRE));
    if is_withdrawal {
        let stripped = Record::new(item, record.published);
        record.fields.retain(|field| !is_item_field(&field.name));
        record.fields.extend(stripped.fields);
        record.content_type = stripped.content_type;
    } else {
        record.body = item.body;
    }
    Ok(is_withdrawal || record.fields.len() != fields)
}

fn inherit(log: &Log, record: &mut Record, story: &Story, serial: u32) -> Result<(), Corruption> {
    story.name_former_topics(record);
    record
        .fields
        .extend(story.numbered.iter().map(|earlier| earlier.field()));
    // A late copy of the first version had none to keep.
    let is_late_first = serial == 1 && story.latest.serial > 1 && record.status == Status::Usable;
    if !record.has(LIFT_EMBARGO) && !is_late_first {
        record.embargoed = record.embargoed.or(story.embargo);
    }
    // An agency's kill often repeats the headline that is to be erased.
    if record.status == Status::Canceled {
        let may_repeat = match story.latest.status {
            Status::Usable => Record::decode(&log.latest_record(story)?)
                .is_ok_and(|last| last.headline == record.headline),
            _ => record.is_from_feed(),
        };
        if may_repeat {
            record.headline.clear();
        }
    }
    Ok(())
}
