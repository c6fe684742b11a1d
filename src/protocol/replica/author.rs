//! Turns a source's submission into a batch of one of this run's journals.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::admission::{Admission, Admitted};
use super::former_ids::restore_id;
use super::log::Log;
use super::storage::Corruption;
use super::trust::{SourceList, Standing};
use crate::item::Priority;
use crate::protocol::batch::{Batch, Entry};
use crate::protocol::journal::{Heads, JournalId, Position};
use crate::protocol::message::{Outcome, Submit};
use crate::protocol::recent::Recent;
use crate::protocol::record::Record;
use crate::protocol::time::{Now, WallTime};
use bytes::Bytes;

/// A batch follows no more of its session's earlier journals than this.
const MAX_FOLLOWED: usize = 16;
/// Of another priority, a session follows only items that it repeated.
const MAX_FOLLOWED_OTHERS: usize = 4;
/// A reason may quote its item.
const MAX_KEPT_REASON_BYTES: usize = 1024;
/// A clock that steps back by less is waited for.
pub(super) const CLOCK_TOLERANCE: Duration = Duration::from_secs(10);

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
    /// The reasons of the latest refusals.
    refusals: Recent<String, 1024>,
}

#[derive(Debug, Default)]
pub(super) struct Authored {
    pub(super) batches: Vec<Arc<Batch>>,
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
            refusals: Recent::default(),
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

    /// For a session that has been at another replica. If that refused its last item, another site
    /// may still have taken it, and sinks must keep its number open.
    pub(super) fn resume(
        &mut self,
        log: &Log,
        submit: &Submit,
        after: &Heads,
    ) -> Result<(), Corruption> {
        let (session, last) = (submit.numbering(), submit.first - 1);
        if last == 0 || submit.plain_writer != 0 {
            return Ok(());
        }
        for position in after
            .iter()
            .filter(|p| p.journal.priority() == submit.priority)
        {
            if log.floors.holds(position) {
                continue;
            }
            let batch = log.load(&log.find(position)?)?;
            if batch.session == session && batch.entries.iter().any(|entry| entry.number == last) {
                return Ok(());
            }
        }
        *self.left_out.touch(session, || 0) = last;
        Ok(())
    }

    /// `after` is what the session's next item must follow, and is moved on. With a list of
    /// sources, the caller has verified the seal.
    pub(super) fn write(
        &mut self,
        now: Now,
        agreed_time: WallTime,
        log: &mut Log,
        submit: &Submit,
        after: &mut Heads,
    ) -> Result<Authored, Corruption> {
        // The list may have changed while the submission waited.
        let sources = self.sources.clone();
        let standing = standing(sources.as_deref(), submit);
        let priority = (standing.as_ref()).map_or(submit.priority, |&s| capped(submit, s));
        let session = submit.numbering();
        let admission = standing.map(|standing| Admission {
            standing,
            grant: submit.grant.as_deref(),
            session,
            is_resent: submit.resent && submit.plain_writer == 0,
            now: now.wall,
            agreed_time,
        });
        let (mut authored, mut draft) = (Authored::default(), Vec::<(Entry, Cow<'_, [u8]>)>::new());
        let mut rest = &submit.records[..];
        for (number, &size) in (submit.first..).zip(&submit.sizes) {
            let bytes;
            (bytes, rest) = rest.split_at(size as usize);
            let admitted = match (&admission, Record::decode(bytes)) {
                (Err(reason), _) => Admitted::Refused(reason.clone()),
                (_, Err(error)) => Admitted::Refused(format!("it is unreadable: {error}")),
                (Ok(admission), Ok(mut record)) => {
                    restore_id(now.wall, log, &mut record)?;
                    // An item is judged by the log, which must hold the version before it.
                    let story = record.story();
                    if draft.iter().any(|(entry, _)| entry.story == story) {
                        authored.add(self.write_draft(
                            now,
                            log,
                            (submit, priority),
                            std::mem::take(&mut draft),
                            after,
                        )?);
                    }
                    let admitted = admission.admit(log, record, story, bytes, number)?;
                    self.keep_to_refusal(submit, (number, bytes), admitted)
                }
            };
            authored.outcomes.push(match admitted {
                Admitted::New(mut entry, bytes) => {
                    let back = self
                        .left_out
                        .get(session)
                        .map(|&n| number.saturating_sub(n));
                    entry.left_out = back.and_then(|back| back.try_into().ok()).unwrap_or(0);
                    draft.push((entry, bytes));
                    Outcome::Stored(entry.version)
                }
                Admitted::Held { version, own } => {
                    let Position { journal, index } = version.position;
                    if log.heads.holds(version.position) {
                        authored.rests_on.raise(journal, index);
                        // Else the items that follow could overtake the one that we skip.
                        after.raise(journal, index);
                    }
                    if journal.priority() != priority {
                        *self.left_out.touch(session, || 0) = number;
                    }
                    [Outcome::Duplicate, Outcome::Stored][usize::from(own)](version.number)
                }
                Admitted::Refused(reason) => {
                    *self.left_out.touch(session, || 0) = number;
                    Outcome::Refused(reason)
                }
            });
        }
        if !draft.is_empty() {
            authored.add(self.write_draft(now, log, (submit, priority), draft, after)?);
        }
        // The ack names these, and with no new batch nothing else shows that they are committed.
        if authored.batches.is_empty() {
            authored.rests_on.merge(after);
        }
        Ok(authored)
    }

    /// An item that is sent again must not be taken after its successors, or in place of a
    /// correction that has come since.
    fn keep_to_refusal<'a>(
        &mut self,
        submit: &Submit,
        (number, record): (u64, &[u8]),
        admitted: Admitted<'a>,
    ) -> Admitted<'a> {
        // One that another site has acked comes with other bytes, and is judged anew.
        let key =
            || submit.numbering().wrapping_add(number) ^ (u64::from(crc32fast::hash(record)) << 32);
        match &admitted {
            Admitted::New(..)
                if submit.resent
                    && let Some(reason) = self.refusals.get(key()) =>
            {
                return Admitted::Refused(reason.clone());
            }
            Admitted::Refused(reason) if submit.plain_writer == 0 => {
                let start = &reason[..reason.floor_char_boundary(MAX_KEPT_REASON_BYTES)];
                self.refusals.touch(key(), || start.to_owned());
            }
            _ => {}
        }
        admitted
    }

    fn write_draft(
        &mut self,
        now: Now,
        log: &mut Log,
        (submit, priority): (&Submit, Priority),
        draft: Vec<(Entry, Cow<'_, [u8]>)>,
        after: &mut Heads,
    ) -> Result<Arc<Batch>, Corruption> {
        let (entries, records): (Vec<_>, Vec<_>) = draft.into_iter().unzip();
        let is_untouched = records.len() == submit.sizes.len()
            && records
                .iter()
                .all(|bytes| matches!(bytes, Cow::Borrowed(_)));
        let records = if is_untouched {
            submit.records.clone()
        } else {
            records.concat().into()
        };
        let mut batch = self.next_batch(now, log, priority, entries, records);
        (batch.session, batch.resent) = (submit.numbering(), submit.resent);
        // Every batch repeats it, since retention may replace the first by a gap, which has none.
        // No priority may wait for another.
        let waits_for =
            |p: &Position| p.journal != batch.journal && p.journal.priority() == priority;
        batch.after = after.iter().filter(waits_for).collect();
        after.raise(batch.journal, batch.last);
        let sent = log.append(now, &Arc::new(batch))?;
        forget_oldest(log, after, priority)?;
        Ok(sent)
    }

    /// Gives the entries, of which there is at least one, the next indexes of our journal.
    pub(super) fn next_batch(
        &mut self,
        now: Now,
        log: &Log,
        priority: Priority,
        mut entries: Vec<Entry>,
        records: Bytes,
    ) -> Batch {
        self.follow_clock(now, log);
        self.stored_at = self.stored_at.max(now.wall);
        let journal = self.journals[priority.lane()];
        let head = log.heads.get(journal);
        for (index, entry) in (head + 1..).zip(&mut entries) {
            entry.index = index;
        }
        let last = head + entries.len() as u64;
        Batch {
            stored_at: self.stored_at,
            entries,
            records,
            ..Batch::empty(journal, head + 1, last)
        }
    }
}

impl Authored {
    fn add(&mut self, batch: Arc<Batch>) {
        self.rests_on.raise(batch.journal, batch.last);
        self.batches.push(batch);
    }
}

/// The later journals were written after the ones that are dropped, and name them.
fn forget_oldest(log: &Log, after: &mut Heads, own: Priority) -> Result<(), Corruption> {
    for priority in Priority::DESCENDING {
        let limit = if priority == own {
            MAX_FOLLOWED
        } else {
            MAX_FOLLOWED_OTHERS
        };
        let lane = after.iter().filter(|p| p.journal.priority() == priority);
        let excess = lane.clone().count().saturating_sub(limit);
        if excess > 0 {
            for position in log.oldest_first(lane.collect())?.into_iter().take(excess) {
                after.remove(position.journal);
            }
        }
    }
    Ok(())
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
