//! Publishes again the stories that are due: at the end of an embargo, and where two replicas gave
//! rival versions one number.

use std::sync::Arc;
use std::time::Duration;

use super::author::Author;
use super::log::Log;
use super::peers::Peers;
use super::storage::Corruption;
use crate::protocol::batch::{Batch, Entry, Fate};
use crate::protocol::fields::Field;
use crate::protocol::journal::Heads;
use crate::protocol::record::{
    FORMER_TOPIC, HOLD, REISSUE, REPLACES_RIVAL, Record, SERIAL, UNDER_EMBARGO,
};
use crate::protocol::session::of_reissue;
use crate::protocol::story::{Story, Version};
use crate::protocol::time::{Moment, Now, WallTime};

/// The others leave a story to the coordinator for this long.
const GRACE: Duration = Duration::from_millis(700);
/// In one tick, so that beacons are not held up.
const MAX_STORIES: usize = 1024;
const MAX_UNSYNCED_BYTES: u64 = 8 << 20;

#[derive(Debug, Default)]
pub(super) struct Reissues(Option<Round>);

/// The stories that were due at one moment.
#[derive(Debug)]
struct Round {
    due_by: WallTime,
    since: Moment,
    /// It may hold a kill, or a longer embargo.
    backlog: Heads,
}

impl Reissues {
    /// Returns what the peers must be sent.
    pub(super) fn advance(
        &mut self,
        now: Now,
        log: &mut Log,
        peers: &Peers,
        author: &mut Author,
        coordinates: bool,
    ) -> Result<Vec<Arc<Batch>>, Corruption> {
        let agreed_time = peers.agreed_time(now);
        let first_due = |log: &Log, by| {
            log.stories
                .due
                .first()
                .copied()
                .filter(|&(due, _)| due <= by)
        };
        self.0
            .take_if(|round| first_due(log, round.due_by.min(agreed_time)).is_none());
        if first_due(log, agreed_time).is_none() {
            return Ok(Vec::new());
        }
        let round = self.0.get_or_insert_with(|| Round {
            due_by: agreed_time,
            since: now.steady,
            backlog: peers.backlog(now, &log.heads),
        });
        let is_our_turn = coordinates || now.since(round.since) >= GRACE;
        let mut batches = Vec::new();
        while is_our_turn
            && peers.has_copied(now, &log.heads, &round.backlog)
            && (batches.len() < MAX_STORIES && log.has_room(MAX_UNSYNCED_BYTES))
            && let Some((_, key)) = first_due(log, round.due_by.min(agreed_time))
        {
            log.stories.due.pop_first();
            if let Some(story) = log.listed(key)?
                && !awaits_withdrawal(now, log, &story)?
                && let Some((version, record)) = last_word(now, log, &story)?
            {
                let (entry, record) = reissue(&story, version, record, agreed_time);
                let priority = version.position.journal.priority();
                let mut batch = author.next_batch(now, log, priority, vec![entry], record.into());
                batch.session = of_reissue(&entry);
                batches.push(log.append(now, &Arc::new(batch))?);
            }
        }
        Ok(batches)
    }

    /// A replica that takes no writes must look afresh at what its peers hold.
    pub(super) fn pause(&mut self) {
        self.0 = None;
    }
}

/// A later version came without its text, and the withdrawal that took that has not. It makes the
/// story due again, if need be.
fn awaits_withdrawal(now: Now, log: &Log, story: &Story) -> Result<bool, Corruption> {
    let Some(known) = log.story(now.wall, story.key)? else {
        return Ok(false);
    };
    let is_unexplained = |version: &Version| {
        version.serial == 0
            && version.number >= story.latest.number
            && version.number > story.hidden_through
    };
    Ok(log.versions(&known, None)?.iter().any(is_unexplained))
}

/// The latest version or, if retention has removed that, a rival that lost to it by its digest alone.
fn last_word(now: Now, log: &Log, story: &Story) -> Result<Option<(Version, Record)>, Corruption> {
    let latest = story.latest;
    if let Ok(record) = Record::decode(&story.record) {
        return Ok(Some((latest, record)));
    }
    let is_replaceable = log.floors.holds(latest.position) && !story.replaces_rival;
    let Some(known) = log.story(now.wall, story.key)?.filter(|_| is_replaceable) else {
        return Ok(None);
    };
    for rival in log.versions(&known, None)? {
        if (rival.serial, rival.status) == (latest.serial, latest.status)
            && rival.digest != latest.digest
            && let Ok(mut record) = Record::decode(&log.record_at(rival.position)?)
            && record.number(HOLD).unwrap_or(0) == story.hold
        {
            record.fields.push(Field::new(REPLACES_RIVAL, true));
            return Ok(Some((rival, record)));
        }
    }
    Ok(None)
}

fn reissue(
    story: &Story,
    latest: Version,
    mut record: Record,
    agreed_time: WallTime,
) -> (Entry, Vec<u8>) {
    let embargo = record.embargo(agreed_time);
    let replaced = [FORMER_TOPIC, REISSUE, SERIAL, UNDER_EMBARGO];
    record
        .fields
        .retain(|field| !replaced.contains(&field.name.as_str()));
    story.name_former_topics(&mut record);
    record
        .fields
        .extend([Field::new(REISSUE, true), Field::new(SERIAL, latest.serial)]);
    if embargo.is_some_and(|end| end > agreed_time) {
        record.fields.push(Field::new(UNDER_EMBARGO, true));
    }
    let bytes = record.encode();
    let entry = Entry {
        index: 0,
        number: 1 + u64::from(!record.has(UNDER_EMBARGO)),
        story: story.key,
        digest: latest.digest,
        signer: latest.signer,
        version: story.highest() + 1,
        size: bytes.len() as u32,
        status: latest.status,
        fate: Fate::Whole,
        left_out: 0,
    };
    (entry, bytes)
}
