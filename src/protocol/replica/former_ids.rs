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
    let digest = record.digest_of_version_1();
    let mut is_same = versions.iter().any(|version| version.digest == digest);
    versions.truncate(if is_same { 0 } else { MAX_READS });
    let mut has_text = false;
    for version in versions {
        if let Ok(stored) = Record::decode(&log.record_at(version.position)?) {
            has_text |= stored.status == Status::Usable && stored.version == 0 && !stored.revises;
            is_same |= (stored.predates_fields || stored.has(FORMER_ID))
                && (stored.source == record.source
                    || (stored.link.is_some() && stored.link == record.link));
        }
    }
    // With no text left to tell by, a withdrawal stands for every feed, as it did before.
    if is_same || (is_old && !has_text && known.story.latest.status != Status::Usable) {
        record.id = former;
    }
    Ok(())
}
