//! What is encoded comes back, and no bytes harm the decoders.

use std::time::SystemTime;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::messages::Inventor;
use super::{fuzz, rounds, seed};
use crate::item::{Item, Priority};
use crate::protocol::codec;
use crate::protocol::journal::{JournalId, MAX_INDEX, Position};
use crate::protocol::message::{Join, Message};
use crate::protocol::record::Record;
use crate::protocol::sink::event::Receipt;
use crate::protocol::time::WallTime;

fn item() -> impl Strategy<Value = Item> {
    let time = || (-1 << 45..1_i64 << 47).prop_map(|millis| SystemTime::from(WallTime(millis)));
    let text = || "(?s).{0,12}";
    let texts = (
        text(),
        text(),
        prop::option::of(text()),
        prop::collection::vec(text(), 0..3),
    );
    let rest = (any::<(u32, u8)>(), time(), prop::option::of(time()));
    (texts, rest).prop_map(
        |((id, body, link, topics), ((version, trust), published, expires))| Item {
            id,
            version,
            trust,
            body,
            link,
            topics,
            published: Some(published),
            expires,
            ..Item::new("News")
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: rounds(256) as u32,
        rng_seed: RngSeed::Fixed(seed()),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_message_comes_back_and_none_of_its_beginnings_does(seed: u64) {
        let message = Inventor::new(seed).message();
        let bytes = message.encode();
        prop_assert_eq!(codec::decode::<Message>(&bytes).unwrap(), message);
        for length in 0..bytes.len() {
            // But for the fields that the first release did not send.
            if let Ok(mut shorter) = Message::decode(&bytes[..length]) {
                if let Message::Submit(submit) = &shorter {
                    // It ends with the four bytes that say there is no grant.
                    prop_assert!(submit.grant.is_none() && length + 4 >= bytes.len());
                    continue;
                }
                let (Message::Join(Join { state, .. }) | Message::Renew(state)) = &mut shorter else {
                    return Err(TestCaseError::fail(format!("{shorter:?} is a beginning")));
                };
                prop_assert_eq!(state.passed, None);
                let shorter = shorter.encode();
                prop_assert!(bytes.starts_with(&shorter[..shorter.len() - 4]));
            }
        }
    }

    #[test]
    fn fields_that_a_later_release_appends_are_ignored(seed: u64, appended: Vec<u8>) {
        let message = Inventor::new(seed).sound_message();
        prop_assert_eq!(Message::decode(&[message.encode(), appended].concat()).unwrap(), message);
    }

    #[test]
    fn an_item_comes_back_from_its_record(item in item()) {
        let bytes = Record::new(item.clone(), WallTime(0)).encode();
        prop_assert_eq!(Record::decode(&bytes).unwrap().into_item(Priority::Basic), Ok(item));
    }

    #[test]
    fn a_receipt_comes_back_from_its_text(journal: u64, index in 1..=MAX_INDEX) {
        let receipt = Receipt(Position { journal: JournalId(journal), index });
        prop_assert_eq!(receipt.to_string().parse(), Ok(receipt));
    }
}

#[test]
fn fuzz_messages() {
    let mut inventor = Inventor::new(0);
    let samples: Vec<_> = (0..200)
        .map(|_| inventor.sound_message().encode())
        .collect();
    fuzz(&samples, 30_000, |bytes| {
        let Ok(message) = Message::decode(bytes) else {
            return false;
        };
        assert_eq!(Message::decode(&message.encode()).unwrap(), message);
        true
    });
}

#[test]
fn fuzz_records() {
    let mut item = Item::new("Rain");
    (item.id, item.topics) = ("urn:example:1".into(), vec!["weather".into(); 3]);
    (item.link, item.expires) = (
        Some("https://example.org/".into()),
        Some(SystemTime::UNIX_EPOCH),
    );
    fuzz(
        &[Record::new(item, WallTime(1)).encode()],
        10_000,
        |bytes| {
            let Ok(record) = Record::decode(bytes) else {
                Record::names_embargo(bytes);
                return false;
            };
            assert_eq!(Record::names_embargo(bytes), record.embargoed.is_some());
            record.digest();
            record
                .into_item(Priority::Basic)
                .inspect(super::news::write_in_every_format)
                .is_ok()
        },
    );
}
