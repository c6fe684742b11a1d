use super::*;
use crate::protocol::batch::Batch;
use crate::protocol::fields::Field;
use crate::protocol::journal::JournalId;
use crate::protocol::record::{FORMER_TOPIC, Record};

/// Version 2 of a story, as item `number` of one session.
fn correction(journal: u64, index: u64, number: u64, record: &Record) -> Batch {
    let bytes = record.encode();
    let entry = Entry {
        index,
        number,
        story: record.story(),
        digest: record.digest(),
        signer: 0,
        version: 2,
        size: bytes.len() as u32,
        status: Status::Usable,
        fate: Fate::Whole,
        left_out: 0,
    };
    Batch {
        session: 4,
        entries: vec![entry],
        records: bytes.into(),
        ..Batch::empty(JournalId::new(journal, Priority::Basic), index, index)
    }
}

#[test]
fn a_copy_that_names_other_former_topics_does_not_come_out_of_order() {
    let now = crate::clock::now();
    let record = |id, topic| Record::new(Item::new(id).with_id(id).with_topic(topic), now.wall);
    let mut unwanted = record("earlier", "weather");
    let first = correction(16, 1, 1, &unwanted);
    // Its replica refused number 2, which keeps the numbers before it open.
    let mut later = correction(16, 2, 3, &record("later", "sport"));
    later.entries[0].left_out = 1;
    unwanted.fields.push(Field::new(FORMER_TOPIC, "sport"));
    let copy = correction(32, 1, 1, &unwanted);

    let mut qos = SinkQos::default();
    qos.filter.topics.push("sport".to_owned());
    let mut inbox = Inbox::new(&qos);
    for batch in [first, later, copy] {
        let read = batch.first - 1;
        inbox.push(&Arc::new(batch), read);
    }
    assert!(matches!(inbox.next(now), Some(Event::Item(item)) if item.id == "later"));
    assert!(inbox.next(now).is_none());
}

/// How many a sink hands over of two texts with one number, if the higher digest comes first.
fn rivals_handed_over(version: u32) -> usize {
    let now = crate::clock::now();
    let mut rivals =
        ["one", "other"].map(|text| Record::new(Item::new(text).with_id("id"), now.wall));
    rivals.sort_by_key(|record| std::cmp::Reverse(record.digest()));
    let mut inbox = Inbox::new(&SinkQos::default());
    for (index, record) in (1..).zip(&rivals) {
        let mut batch = correction(16, index, index, record);
        batch.entries[0].version = version;
        inbox.push(&Arc::new(batch), index - 1);
    }
    let events = std::iter::from_fn(|| inbox.next(now));
    events
        .filter(|event| matches!(event, Event::Item(_)))
        .count()
}

#[test]
fn the_digest_breaks_a_tie_of_corrections_but_an_id_may_be_used_again() {
    assert_eq!(rivals_handed_over(2), 1);
    assert_eq!(rivals_handed_over(1), 2);
}
