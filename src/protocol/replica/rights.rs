//! Holds an item to what its sender may publish: a customer's account, or a feed from another wire.

use super::log::Log;
use crate::item::Status;
use crate::protocol::fields::Field;
use crate::protocol::grant::Grant;
use crate::protocol::journal::JournalId;
use crate::protocol::publish_options::{
    CAME_ANOTHER_WAY, CAME_FROM_HERE, FORCE, IF_VIA, NEEDS_STORY, VIA,
};
use crate::protocol::record::{ACCOUNT, Record};

/// What the wire has of the item's story.
pub(super) enum Latest {
    Unknown,
    /// Retention has removed its record.
    Forgotten,
    Known(Box<Record>),
}

impl Latest {
    fn record(&self) -> Option<&Record> {
        match self {
            Self::Known(record) => Some(record),
            Self::Unknown | Self::Forgotten => None,
        }
    }
}

/// Ends a loop of wires.
pub(super) fn check_route(log: &Log, latest: &Latest, record: &Record) -> Result<(), String> {
    let is_ours = |via: &String| {
        via.parse()
            .is_ok_and(|journal| log.heads.get(JournalId(journal)) > 0)
    };
    let came_by = |mark| {
        latest
            .record()
            .is_some_and(|latest| latest.list(VIA).any(|via| via == mark))
    };
    if record.list(VIA).any(is_ours) {
        Err(format!("{:?} {CAME_FROM_HERE}", record.id))
    } else if !record.field(IF_VIA).is_none_or(came_by) {
        Err(format!("{:?} {CAME_ANOTHER_WAY}", record.id))
    } else {
        Ok(())
    }
}

/// Names the story's account in the record, if it has one. Each version inherits the name, so it
/// is forgotten with the record of the latest.
pub(super) fn assign_account(
    grant: Option<&Grant>,
    latest: &Latest,
    record: &mut Record,
) -> Result<(), String> {
    let (is_usable, is_new) = (
        record.status == Status::Usable,
        matches!(latest, Latest::Unknown),
    );
    let owner = match is_new {
        true => grant.map(|grant| grant.account.as_str()),
        false => latest.record().and_then(|latest| latest.field(ACCOUNT)),
    };
    if let Some(grant) = grant {
        let is_own = owner == Some(&grant.account) && (!is_new || (is_usable && !record.revises));
        // That is refused as unknown, which a feed can tell from a story that is not its own.
        if !grant.editor
            && !is_own
            && (!is_new || !record.has(NEEDS_STORY) || record.has(FORCE) || record.version != 0)
        {
            return Err(format!(
                "{:?} is no story of the account {}; only its own account or an editor can correct or withdraw a story",
                record.id, grant.account
            ));
        }
        if is_usable || !record.topics.is_empty() {
            grant.check_topics(&record.topics)?;
        }
    }
    record
        .fields
        .extend(owner.map(|owner| Field::new(ACCOUNT, owner)));
    Ok(())
}

/// Only an editor may speak for another source.
pub(super) fn name_source(grant: &Grant, record: &mut Record) {
    if !grant.editor || record.source.is_empty() {
        record.source.clone_from(&grant.account);
    }
}
