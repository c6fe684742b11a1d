//! Holds a link to its account: what it asks of the replicas, and what they answer.

use std::convert::Infallible;
use std::sync::Arc;

use crate::accounts::Account;
use crate::accounts::notes::body_without_notes;
use crate::accounts::sight::{self, Sight};
use crate::item::Status;
use crate::item::filter::Filter;
use crate::protocol::batch::{Batch, Entry, Fate, Sifted};
use crate::protocol::fields::NOTE;
use crate::protocol::message::{Beacon, Find, Found, Message, Pulled};
use crate::protocol::record::{ACCOUNT, FORMER_TOPIC, Record};

/// A store needs every item whole, and what a relay offers is not checked.
pub(super) fn check_relay(account: &Account) -> Result<(), String> {
    match account.sees_all() && account.publish.is_all() {
        true => Ok(()),
        false => Err(format!(
            "the account {} is restricted, so it cannot be a relay; `revenge sub --to` feeds a partner's site",
            account.name
        )),
    }
}

pub(super) fn inward(account: &Account, message: Arc<Message>) -> Result<Arc<Message>, String> {
    let mut message = Arc::unwrap_or_clone(message);
    if let Message::PullEmbargoed(pull) = &message
        && !account.embargoed
    {
        message = Message::Pull(pull.clone());
    }
    match &mut message {
        Message::Submit(submit) => {
            // Otherwise it could take the numbers of another vendor's writer.
            if submit.plain_writer != 0 {
                return Err("an account publishes only under its own numbers".to_owned());
            }
            submit.grant = Some(Box::new(account.grant()));
        }
        Message::Pull(pull) | Message::PullEmbargoed(pull) => {
            pull.selection
                .iter_mut()
                .for_each(|selection| narrow(account, &mut selection.filter));
        }
        Message::Locate(locate) => narrow(account, &mut locate.filter),
        Message::Find(Find { embargoed, .. }) => *embargoed &= account.embargoed,
        Message::Offer(_)
        | Message::OfferStories(_)
        | Message::PullStories(_)
        | Message::PulledBaselines(_)
        | Message::RelayBeacon(_) => check_relay(account)?,
        _ => {}
    }
    Ok(Arc::new(message))
}

/// What a replica made of any other part would tell of text that is not for the account. The sink
/// applies the whole filter itself.
fn narrow(account: &Account, filter: &mut Filter) {
    if !account.read.is_all() {
        let topics = account
            .narrow(&filter.topics)
            .unwrap_or_else(|| account.read.folded().to_vec());
        let narrowed = Filter {
            topics,
            min_priority: filter.min_priority,
            ..Filter::default()
        };
        *filter = if narrowed.validate().is_ok() {
            narrowed
        } else {
            Filter::default()
        };
    }
}

/// `None` if nothing of it may cross.
pub(super) fn outward(account: &Account, message: Arc<Message>) -> Option<Arc<Message>> {
    if account.sees_all() {
        return Some(message);
    }
    let shown = match &*message {
        Message::Pulled(reply) => Message::Pulled(Pulled {
            batches: reply
                .batches
                .iter()
                .map(|batch| show(account, batch))
                .collect(),
            ..*reply
        }),
        Message::Fetched(batch) => Message::Fetched(show(account, batch)),
        Message::Found(Found { story, latest }) => {
            let is_told = |batch: &Arc<Batch>| {
                batch
                    .entries
                    .iter()
                    .any(|entry| !entry.is_under_embargo() || account.read.is_all())
            };
            let latest = latest
                .as_ref()
                .map(|batch| show(account, batch))
                .filter(is_told);
            Message::Found(Found {
                story: *story,
                latest,
            })
        }
        Message::Beacon(beacon) if !account.may_monitor() && !beacon.troubles.is_empty() => {
            Message::Beacon(Arc::new(Beacon {
                troubles: Vec::new(),
                ..Beacon::clone(beacon)
            }))
        }
        Message::RelayBeacon(_) if account.may_monitor() => return Some(message),
        Message::Beacon(_)
        | Message::Pong(_)
        | Message::Acked(_)
        | Message::Orphaned(_)
        | Message::Assign(_)
        | Message::Located(_)
        | Message::PulledBaselines(_)
        | Message::PullBaselines(_) => return Some(message),
        _ => return None,
    };
    Some(Arc::new(shown))
}

fn show(account: &Account, batch: &Arc<Batch>) -> Arc<Batch> {
    let mut textless = Vec::new();
    let Ok(shown) = batch.sift(|entry, record| {
        let (sifted, status) = show_entry(account, batch, entry, record);
        textless.extend(status.map(|status| (entry.index, status)));
        Ok::<_, Infallible>(sifted)
    });
    if textless.is_empty() {
        return shown;
    }
    let mut shown = Arc::unwrap_or_clone(shown);
    for entry in &mut shown.entries {
        if let Ok(at) = textless.binary_search_by_key(&entry.index, |&(index, _)| index) {
            // A digest would confirm a guess at the text.
            (entry.status, entry.digest, entry.signer) = (textless[at].1, 0, 0);
        }
    }
    Arc::new(shown)
}

/// If the account does not get the text, this also gives the status that the entry is to have.
fn show_entry(
    account: &Account,
    batch: &Batch,
    entry: &Entry,
    record: &[u8],
) -> (Sifted, Option<Status>) {
    let Some(opened) = batch.open(entry, record) else {
        return (Sifted::Replaced(entry.fate, Vec::new()), Some(entry.status));
    };
    let (item, lineage) = (&opened.item, &opened.lineage);
    let stand_in = |fate, item| Sifted::Replaced(fate, opened.stand_in(item, &[], batch.stored_at));
    // Its story comes again at the embargo's end.
    if entry.is_under_embargo() {
        if !account.embargoed
            && account.sight(item, &lineage.former_topics, true) == Sight::Withdrawal
        {
            return (
                stand_in(Fate::Whole, sight::withdrawal(item)),
                Some(Status::Withheld),
            );
        }
        let mut bare = item.without_text();
        bare.embargoed = item
            .embargoed
            .filter(|_| account.read.admit(&lineage.former_topics));
        return (stand_in(Fate::Superseded, bare), Some(entry.status));
    }
    match account.sight(item, &lineage.former_topics, lineage.is_under_embargo) {
        Sight::Whole => (whole(account, entry, record), None),
        Sight::Withdrawal => {
            let withdrawal = sight::withdrawal(item);
            let status = withdrawal.status;
            (stand_in(Fate::Whole, withdrawal), Some(status))
        }
        Sight::Hidden if entry.version == 1 => (Sifted::LeftOut, None),
        // A story remembers only its last few topics, and an account's may have changed.
        Sight::Hidden => (
            stand_in(Fate::Superseded, item.without_text()),
            Some(entry.status),
        ),
    }
}

fn whole(account: &Account, entry: &Entry, bytes: &[u8]) -> Sifted {
    let Ok(mut record) = Record::decode(bytes) else {
        return Sifted::LeftOut;
    };
    let count = record.fields.len();
    record.fields.retain(|field| match field.name.as_str() {
        NOTE | ACCOUNT => account.editor,
        FORMER_TOPIC => account.read.includes(&field.text),
        _ => true,
    });
    match (!account.editor)
        .then(|| body_without_notes(&record.content_type, &record.body))
        .flatten()
    {
        Some(body) => record.body = body,
        None if record.fields.len() == count => return Sifted::Kept,
        None => {}
    }
    Sifted::Replaced(entry.fate, record.encode())
}
