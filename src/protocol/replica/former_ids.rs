//! Keeps a feed's story under the id that a store of version 1 gave it.
//!
//! That was the bare guid. Under a new id, the story would escape its hold or kill, and its next
//! version would miss the sinks that have it.

use super::log::Log;
use super::storage::Corruption;
use crate::item::Status;
use crate::protocol::publish_options::FORMER_ID;
use crate::protocol::record::{Record, story_key};
use crate::protocol::time::WallTime;

/// Of a story's versions, this many are read to see whose it is.
const MAX_READS: usize = 8;

pub(super) fn restore_id(now: WallTime, log: &Log, record: &mut Record) -> Result<(), Corruption> {
    let Some(former) = record.field(FORMER_ID).map(str::to_owned) else {
        return Ok(());
    };
    let Some(known) = log.story(now, story_key(&former))? else {
        return Ok(());
    };
    let mut versions = log.versions(&known, None)?;
    let is_old = versions.iter().any(|version| version.predates_fields);
    if !(is_old || known.story.upstream.is_some()) || log.story(now, record.story())?.is_some() {
        return Ok(());
    }
    // A withdrawn story has no text left to tell by.
    let mut is_same = is_old && known.story.latest.status != Status::Usable;
    let digest = record.digest_of_version_1();
    is_same |= versions.iter().any(|version| version.digest == digest);
    versions.truncate(if is_same { 0 } else { MAX_READS });
    for version in versions {
        is_same |= Record::decode(&log.record_at(version.position)?).is_ok_and(|stored| {
            (stored.predates_fields || stored.has(FORMER_ID))
                && (stored.source == record.source
                    || (stored.link.is_some() && stored.link == record.link))
        });
    }
    if is_same {
        record.id = former;
    }
    Ok(())
}
