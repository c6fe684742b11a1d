//! Holds a customer's item to what its account may publish.

use super::log::Log;
use super::storage::Corruption;
use crate::item::Status;
use crate::protocol::fields::Field;
use crate::protocol::grant::Grant;
use crate::protocol::record::{ACCOUNT, Record};
use crate::protocol::story::Story;

/// Names the story's account in the record, if it has one. The inner error is a refusal.
///
/// Each version inherits the name, so it is forgotten with the text of the latest.
pub(super) fn assign_account(
    log: &Log,
    grant: Option<&Grant>,
    story: Option<&Story>,
    record: &mut Record,
) -> Result<Result<(), String>, Corruption> {
    let owner = match story {
        Some(story) => Record::decode(&log.latest_record(story)?)
            .ok()
            .and_then(|latest| latest.field(ACCOUNT).map(str::to_owned)),
        None => grant.map(|grant| grant.account.clone()),
    };
    if let Some(grant) = grant {
        let is_usable = record.status == Status::Usable;
        let is_own = owner.as_ref() == Some(&grant.account)
            && (story.is_some() || (is_usable && !record.revises));
        if !grant.editor && !is_own {
            return Ok(Err(format!(
                "{:?} is no story of the account {}; only its own account or an editor can correct or withdraw a story",
                record.id, grant.account
            )));
        }
        if (is_usable || !record.topics.is_empty())
            && let Err(reason) = grant.check_topics(&record.topics)
        {
            return Ok(Err(reason));
        }
    }
    record
        .fields
        .extend(owner.map(|owner| Field::new(ACCOUNT, owner)));
    Ok(Ok(()))
}

/// Only an editor may speak for another source.
pub(super) fn name_source(grant: &Grant, record: &mut Record) {
    if !grant.editor || record.source.is_empty() {
        record.source.clone_from(&grant.account);
    }
}
