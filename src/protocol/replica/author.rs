//! Turns a source's submission into a batch of one of this run's journals.

use std::sync::Arc;

use super::log::Log;
use super::stories::{Refusal, Verdict};
use crate::Priority;
use crate::protocol::batch::{Batch, Entry, Fate};
use crate::protocol::journal::{Heads, JournalId};
use crate::protocol::message::{Outcome, Submit};
use crate::protocol::recent::Recent;
use crate::protocol::record::Record;
use crate::protocol::time::{Now, WallTime};

/// A session that has been through more journals than this starts its list afresh.
const MAX_REPEATED: usize = 16;

#[derive(Debug)]
pub(super) struct Author {
    /// One for each priority. A journal exists from its first item on.
    journals: [JournalId; 3],
    stored_at: WallTime,
    /// By session, the last number that was refused, or held in another priority.
    left_out: Recent<u64, 4096>,
}

#[derive(Debug)]
pub(super) struct Authored {
    pub(super) batch: Option<Arc<Batch>>,
    pub(super) outcomes: Vec<Outcome>,
    /// What a majority must hold before the outcomes are true.
    pub(super) rests_on: Heads,
}

impl Author {
    pub(super) fn new(rng: &mut fastrand::Rng) -> Self {
        let lanes = [Priority::Basic, Priority::Silver, Priority::Gold];
        Self {
            journals: lanes.map(|priority| JournalId::new(rng.u64(..), priority)),
            stored_at: WallTime::default(),
            left_out: Recent::default(),
        }
    }

    pub(super) fn owns(&self, journal: JournalId) -> bool {
        self.journals.contains(&journal)
    }

    /// `after` is what the session's next item must follow, and is moved on.
    pub(super) fn write(
        &mut self,
        now: Now,
        log: &mut Log,
        submit: &Submit,
        after: &mut Heads,
    ) -> Authored {
        let journal = self.journals[submit.priority.lane()];
        let first = log.heads.get(journal) + 1;
        let (mut entries, mut outcomes) = (Vec::new(), Vec::new());
        let mut kept: Vec<&[u8]> = Vec::new();
        let mut rests_on = Heads::default();
        let mut rest = &submit.records[..];
        for (number, &size) in (submit.first..).zip(&submit.sizes) {
            let bytes;
            (bytes, rest) = rest.split_at(size as usize);
            let index = first + entries.len() as u64;
            outcomes.push(match judge(log, submit.session, bytes, index, number) {
                Ok((_, Verdict::Held { known, own })) => {
                    rests_on.raise(known.position.journal, known.position.index);
                    // Else the items that follow could overtake the one that we skip.
                    if known.position.journal.priority() == submit.priority {
                        after.raise(known.position.journal, known.position.index);
                    } else {
                        *self.left_out.touch(submit.session, || 0) = number;
                    }
                    [Outcome::Duplicate, Outcome::Stored][usize::from(own)](known.version)
                }
                Ok((entry, Verdict::New { version })) => {
                    let back = self
                        .left_out
                        .get(submit.session)
                        .map(|&n| number.saturating_sub(n));
                    let left_out = back.and_then(|back| back.try_into().ok()).unwrap_or(0);
                    let entry = Entry {
                        version,
                        left_out,
                        ..entry
                    };
                    log.stories.note(journal, submit.session, &entry);
                    entries.push(entry);
                    kept.push(bytes);
                    Outcome::Stored(version)
                }
                Err(reason) => {
                    *self.left_out.touch(submit.session, || 0) = number;
                    Outcome::Refused(reason)
                }
            });
        }
        let batch = entries.last().map(|entry| entry.index).map(|last| {
            // Every batch repeats it, since retention may replace the first by a gap, which has none.
            let mut earlier = after.clone();
            if after.len() > MAX_REPEATED {
                *after = Heads::default();
            }
            earlier.remove(journal);
            after.raise(journal, last);
            rests_on.raise(journal, last);
            self.stored_at = self.stored_at.max(now.wall);
            let records = match kept.len() == submit.sizes.len() {
                true => submit.records.clone(),
                false => kept.concat().into(),
            };
            let batch = Batch {
                session: submit.session,
                stored_at: self.stored_at,
                resent: submit.resent,
                after: earlier,
                entries,
                records,
                ..Batch::empty(journal, first, last)
            };
            log.append(now, &Arc::new(batch))
        });
        Authored {
            batch,
            outcomes,
            rests_on,
        }
    }
}

/// Also holds the record to the limits, which a source of another make may not have done.
fn judge(
    log: &Log,
    session: u64,
    bytes: &[u8],
    index: u64,
    number: u64,
) -> Result<(Entry, Verdict), String> {
    let record = Record::decode(bytes).map_err(|error| format!("it is unreadable: {error}"))?;
    let entry = Entry {
        index,
        number,
        story: record.story(),
        digest: record.digest(),
        signer: 0,
        version: record.version,
        size: bytes.len() as u32,
        status: record.status,
        fate: Fate::Whole,
        left_out: 0,
    };
    let revises = record.revises;
    let item = record.into_item(Priority::Basic);
    item.validate().map_err(|invalid| invalid.to_string())?;
    if item.id.is_empty() {
        return Err("it has no id".to_owned());
    }
    match log.stories.judge(&entry, session, revises) {
        Ok(verdict) => Ok((entry, verdict)),
        Err(refusal) => Err(explain(refusal, &item.id, item.version)),
    }
}

fn explain(refusal: Refusal, id: &str, version: u32) -> String {
    match refusal {
        Refusal::Conflict => format!(
            "version {version} of {id:?} is already published with other content; \
             raise the version, or state none"
        ),
        Refusal::Canceled => format!("{id:?} is canceled for good; use a new id"),
        Refusal::OutOfVersions => format!("{id:?} has no version numbers left; use a new id"),
    }
}
