//! Turns a source's submission into a batch of one of this run's journals.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::log::Log;
use super::stories::{Refusal, Verdict};
use super::trust::{SourceList, Standing};
use crate::protocol::batch::{Batch, Entry, FINAL_VERSION, Fate};
use crate::protocol::journal::{Heads, JournalId};
use crate::protocol::message::{Outcome, Submit};
use crate::protocol::recent::Recent;
use crate::protocol::record::Record;
use crate::protocol::time::{Now, WallTime};
use crate::{Priority, Status};

/// A session that has been through more journals than this starts its list afresh.
const MAX_REPEATED: usize = 16;
/// A clock that steps back by less is waited for.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Author {
    /// One for each priority. A journal exists from its first item on.
    journals: [JournalId; 3],
    /// Those that this run has written and left.
    retired: BTreeSet<JournalId>,
    rng: fastrand::Rng,
    stored_at: WallTime,
    pub(super) sources: Option<Arc<SourceList>>,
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
        Self {
            journals: fresh_journals(rng),
            retired: BTreeSet::new(),
            rng: rng.fork(),
            stored_at: WallTime::default(),
            sources: None,
            left_out: Recent::default(),
        }
    }

    pub(super) fn owns(&self, journal: JournalId) -> bool {
        self.journals.contains(&journal) || self.retired.contains(&journal)
    }

    /// Times never fall within a journal. So once a clock that was ahead is set right, new journals
    /// are needed, or all later items would bear its time and `--since` would always find them.
    fn follow_clock(&mut self, now: Now, log: &Log) {
        if now.wall.plus(CLOCK_TOLERANCE) < self.stored_at {
            let old = std::mem::replace(&mut self.journals, fresh_journals(&mut self.rng));
            self.retired.extend(
                old.into_iter()
                    .filter(|&journal| log.heads.get(journal) > 0),
            );
            self.stored_at = now.wall;
        }
    }

    /// The priority that the sender's items get. `Err` says why they are refused.
    pub(super) fn admit(&self, submit: &Submit) -> Result<Priority, String> {
        Ok(capped(submit, standing(self.sources.as_deref(), submit)?))
    }

    /// `after` is what the session's next item must follow, and is moved on. With a list of
    /// sources, the caller has verified the seal.
    pub(super) fn write(
        &mut self,
        now: Now,
        log: &mut Log,
        submit: &Submit,
        after: &mut Heads,
    ) -> Authored {
        self.follow_clock(now, log);
        // The list may have changed while the submission waited.
        let standing = standing(self.sources.as_deref(), submit);
        let priority = (standing.as_ref()).map_or(submit.priority, |&s| capped(submit, s));
        let session = submit.numbering();
        let journal = self.journals[priority.lane()];
        let first = log.heads.get(journal) + 1;
        let (mut entries, mut outcomes) = (Vec::new(), Vec::new());
        let mut kept: Vec<Cow<'_, [u8]>> = Vec::new();
        let mut rests_on = Heads::default();
        let mut rest = &submit.records[..];
        for (number, &size) in (submit.first..).zip(&submit.sizes) {
            let bytes;
            (bytes, rest) = rest.split_at(size as usize);
            let index = first + entries.len() as u64;
            let mut bytes = Cow::Borrowed(bytes);
            let judged = (standing.clone())
                .and_then(|standing| judge(log, standing, session, &mut bytes, index, number));
            outcomes.push(match judged {
                Ok((_, Verdict::Held { known, own })) => {
                    rests_on.raise(known.position.journal, known.position.index);
                    // Else the items that follow could overtake the one that we skip.
                    if known.position.journal.priority() == priority {
                        after.raise(known.position.journal, known.position.index);
                    } else {
                        *self.left_out.touch(session, || 0) = number;
                    }
                    [Outcome::Duplicate, Outcome::Stored][usize::from(own)](known.version)
                }
                Ok((entry, Verdict::New { version })) => {
                    let back = self
                        .left_out
                        .get(session)
                        .map(|&n| number.saturating_sub(n));
                    let left_out = back.and_then(|back| back.try_into().ok()).unwrap_or(0);
                    let entry = Entry {
                        version,
                        left_out,
                        ..entry
                    };
                    log.stories.note(journal, session, &entry);
                    entries.push(entry);
                    kept.push(bytes);
                    Outcome::Stored(version)
                }
                Err(reason) => {
                    *self.left_out.touch(session, || 0) = number;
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
            // A cap has changed since. No priority may wait for another.
            if earlier.iter().any(|p| p.journal.priority() != priority) {
                let same = earlier.iter().filter(|p| p.journal.priority() == priority);
                earlier = same.collect();
            }
            after.raise(journal, last);
            rests_on.raise(journal, last);
            self.stored_at = self.stored_at.max(now.wall);
            let untouched = kept.iter().all(|bytes| matches!(bytes, Cow::Borrowed(_)));
            let records = match untouched && kept.len() == submit.sizes.len() {
                true => submit.records.clone(),
                false => kept.concat().into(),
            };
            let batch = Batch {
                session,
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

fn fresh_journals(rng: &mut fastrand::Rng) -> [JournalId; 3] {
    [Priority::Basic, Priority::Silver, Priority::Gold]
        .map(|priority| JournalId::new(rng.u64(..), priority))
}

/// `None` without a list of sources.
fn standing<'a>(
    list: Option<&'a SourceList>,
    submit: &Submit,
) -> Result<Option<Standing<'a>>, String> {
    let key = submit.seal.as_ref().map(|seal| seal.key);
    list.map(|list| list.standing(key)).transpose()
}

fn capped(submit: &Submit, standing: Option<Standing<'_>>) -> Priority {
    standing.map_or(submit.priority, |s| s.caps.priority.min(submit.priority))
}

/// Also holds the record to the limits, which a source of another make may not have done.
fn judge(
    log: &Log,
    standing: Option<Standing<'_>>,
    session: u64,
    bytes: &mut Cow<'_, [u8]>,
    index: u64,
    number: u64,
) -> Result<(Entry, Verdict), String> {
    let mut record = Record::decode(bytes).map_err(|error| format!("it is unreadable: {error}"))?;
    if standing.is_some_and(|standing| standing.restrain(&mut record)) {
        *bytes = record.encode().into();
    }
    let mut entry = Entry {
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
    let item = record
        .into_item(Priority::Basic)
        .map_err(|invalid| invalid.to_string())?;
    item.validate().map_err(|invalid| invalid.to_string())?;
    if item.id.is_empty() {
        return Err("it has no id".to_owned());
    }
    let mut verdict = log.stories.judge(&entry, session, revises);
    if let Some(standing) = standing {
        let (owner, latest) = (
            log.stories.signer(entry.story),
            log.stories.latest_version(entry.story),
        );
        let claim = standing.claim(&item.id, owner);
        if let Ok(Verdict::Held { known, .. }) = verdict {
            // A duplicate changes nothing, so two sources may carry the same feed. But an unsigned
            // copy that came first must not keep a story from being verified.
            let is_current = entry.version == 0 && latest == Some(known.version);
            if let Ok(signer @ 1..) = claim
                && let Some(version) = known.version.checked_add(1).filter(|&v| v < FINAL_VERSION)
                && (owner == 0 && is_current && entry.status == Status::Usable)
            {
                (entry.signer, verdict) = (signer, Ok(Verdict::New { version }));
            }
        } else {
            entry.signer = claim?;
            if entry.signer == 0 && latest.is_none() && entry.status != Status::Usable {
                return Err(format!(
                    "{:?} is unknown here, so only a signed source may withdraw it",
                    item.id
                ));
            }
        }
    }
    match verdict {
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
        Refusal::Withheld => format!("{id:?} was withheld; publish a correction to lift that"),
        Refusal::OutOfVersions => format!("{id:?} has no version numbers left; use a new id"),
    }
}
