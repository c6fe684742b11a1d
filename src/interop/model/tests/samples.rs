//! One value of every type of `idl/`. No two numbers are alike, so no slip of a field goes unseen.

use std::sync::Arc;

use bytes::Bytes;

use crate::interop::model;
use crate::item::filter::Filter;
use crate::item::{Item, Priority, Status};
use crate::protocol::batch::{Batch, Entry, Fate};
use crate::protocol::codec::{decode, encode};
use crate::protocol::election::{Algorithm, Vote, VoteKind};
use crate::protocol::journal::baseline::{BaselineStep, Extent};
use crate::protocol::journal::{Heads, JournalId, Position};
use crate::protocol::members::*;
use crate::protocol::message::*;
use crate::protocol::record::Record;
use crate::protocol::story::{Numbered, Story, Upstream, Version};
use crate::protocol::time::WallTime;

fn members() -> Members {
    Members {
        generation: 1,
        ids: vec![2, 3],
        previous: vec![4],
        founders: vec![5],
        newcomer: 6,
    }
}

fn position(n: u64) -> Position {
    Position {
        journal: JournalId(u64::MAX / n),
        index: n + 40,
    }
}

fn heads() -> Heads {
    [3, 5].map(position).into_iter().collect()
}

fn item() -> Item {
    let time = |ms| Some(WallTime(ms).into());
    Item {
        version: 4,
        status: Status::Canceled,
        source: "desk".to_owned(),
        link: Some("https://example.com/a".to_owned()),
        published: time(-5),
        expires: time(1 << 41),
        verified: true,
        ..Item::new("Σεισμός 地震")
            .with_id("urn:a")
            .with_topic("sport/tennis")
            .with_topic("")
            .with_priority(Priority::Gold)
    }
}

fn batch() -> Arc<Batch> {
    let entry = |index, fate| Entry {
        index,
        number: 11,
        story: 12,
        digest: 13,
        signer: 14,
        left_out: 19,
        version: 15,
        size: 16,
        status: Status::Withheld,
        fate,
    };
    Arc::new(Batch {
        session: 17,
        stored_at: WallTime(18),
        resent: true,
        after: heads(),
        entries: vec![entry(2, Fate::Whole), entry(3, Fate::Expired)],
        records: Bytes::from_static(b"odd"),
        ..Batch::empty(JournalId(1), 2, 3)
    })
}

fn story() -> Story {
    Story {
        key: 1,
        latest: Version {
            position: position(7),
            digest: 2,
            signer: 3,
            number: 4,
            serial: 5,
            origin: 6,
            status: Status::Withheld,
            predates_fields: true,
        },

        hold: 8,
        is_from_feed: true,
        embargo: Some(WallTime(9)),
        other_rank: 10,
        highest_serial: 11,
        hidden_through: 12,
        replaces_rival: false,
        owner: 13,
        topics: vec!["a".to_owned()],
        upstream: Some(Upstream {
            serial: 14,
            digest: 15,
            updated: Some(WallTime(16)),
            revision: Some("1.7".to_owned()),
        }),
        numbered: vec![Numbered {
            serial: 17,
            number: 18,
            origin: 19,
        }],
        record: Bytes::from_static(b"odd"),
    }
}

pub(super) fn messages() -> Vec<Message> {
    let filter = Filter {
        topics: vec!["a".to_owned()],
        sources: vec!["bc".to_owned(), "def".to_owned()],
        words: Vec::new(),
        min_priority: Priority::Silver,
        min_trust: 9,
        partitions: Vec::new(),
    };
    let renew = Renew {
        passed: Some(6),
        replica: 1,
        live: true,
        delivered: 2,
        behind: 3,
        missed_deadlines: 4,
        mismatches: 5,
        name: "sink".to_owned(),
    };
    let pulled = Pulled {
        request: 5,
        more: true,
        batches: vec![batch(), batch()],
    };
    let pull = Pull {
        request: 1,
        budget: 2,
        lanes: [true, false, true],
        wait: false,
        committed: true,
        cursor: heads(),
        selection: Some(Selection {
            filter: filter.clone(),
            latest_only: true,
        }),
    };
    vec![
        Message::Ping(Bytes::from_static(b"hello")),
        Message::Pong(Bytes::new()),
        Message::Beacon(Arc::new(Beacon {
            id: 1,
            incarnation: 2,
            uptime_ms: 3,
            members: vec![1, 4, 5],
            hears: vec![6],
            algorithm: Algorithm::Invitation,
            coordinator: 7,
            epoch: 8,
            serving: true,
            quorum: false,
            writable: true,
            sinks: 9,
            items: 10,
            bytes: 11,
            journals: 12,
            heads: heads(),
            undecodable: 13,
            troubles: vec!["disk".to_owned()],
        })),
        Message::RelayBeacon(Arc::new(RelayBeacon {
            id: 1,
            far: "domain 2".to_owned(),
            connected: true,
            standby: false,
            behind_in: 3,
            behind_out: 4,
            copied_in: 5,
            copied_out: 6,
        })),
        Message::Vote(Vote {
            kind: VoteKind::Accept,
            to: 1,
            leader: 2,
            epoch: 3,
        }),
        Message::Submit(Submit {
            session: 1,
            first: 3,
            settled: 2,
            priority: Priority::Gold,
            reliable: true,
            resent: false,
            after: heads(),
            sizes: vec![4, 5],
            records: Bytes::from_static(b"ninebytes"),
            plain_writer: 77,
            seal: Some(decode(&Vec::from_iter(1..=104)).unwrap()),
            grant: Some(Box::new(crate::protocol::grant::Grant {
                account: "herald".into(),
                editor: true,
                topics: vec!["sport".into()],
            })),
        }),
        Message::Acked(Acked {
            session: 1,
            first: 2,
            after: heads(),
            outcomes: vec![
                Outcome::Stored(3),
                Outcome::Refused("no".to_owned()),
                Outcome::Duplicate(4),
            ],
        }),
        Message::Orphaned(u64::MAX),
        Message::Copy(batch()),
        Message::Stored(Stored {
            incarnation: 1,
            heads: heads(),
        }),
        Message::Live(batch()),
        Message::Pull(pull.clone()),
        Message::Pulled(pulled.clone()),
        Message::Join(Join {
            cause: JoinCause::Roamed,
            state: renew.clone(),
        }),
        Message::Assign(3),
        Message::Renew(renew),
        Message::Leave,
        Message::Locate(Locate {
            since: WallTime(-1),
            last: 2,
            filter,
        }),
        Message::Located(Located {
            known: 1,
            cursor: heads(),
        }),
        Message::Fetch(position(7)),
        Message::Fetched(batch()),
        Message::Offer(pulled),
        Message::Took(Took {
            request: 1,
            heads: heads(),
        }),
        Message::PullEmbargoed(pull),
        Message::Find(Find {
            story: 1,
            embargoed: true,
        }),
        Message::Found(Found {
            story: 1,
            latest: Some(batch()),
        }),
        Message::Clock(WallTime(-2)),
        Message::PullStories(PullStories {
            request: 1,
            after: 2,
        }),
        Message::PulledStories(PulledStories {
            request: 1,
            through: 2,
            more: true,
            stories: vec![story()],
        }),
        Message::OfferStories(PulledStories {
            request: 1,
            through: 2,
            more: false,
            stories: Vec::new(),
        }),
        Message::MemberState(Box::new(MemberState {
            members: members(),
            acceptor: Acceptor {
                store: 11,
                votes: true,
                promised: Ballot {
                    round: 13,
                    store: 12,
                },
                accepted: Some(Proposal {
                    ballot: Ballot { round: 9, store: 8 },
                    ids: vec![2],
                    newcomer: 14,
                }),
            },
            answers: vec![15],
            held: heads(),
            lacks: 16,
        })),
        Message::ChangeMembers(ChangeMembers {
            generation: 1,
            id: 2,
            adds: true,
        }),
        Message::MembersAnswer(Box::new(MembersAnswer {
            members: members(),
            is_in_force: true,
            newcomers: vec![Newcomer { id: 8, lacks: 9 }],
            obstacle: "busy".to_owned(),
        })),
        Message::PullBaselines(PullBaselines {
            own: Extent {
                count: 1,
                digest: 2,
            },
            copied: Extent {
                count: 3,
                digest: 4,
            },
            spreads: true,
        }),
        Message::PulledBaselines(PulledBaselines {
            through: Extent {
                count: 1,
                digest: 2,
            },
            whole: Extent {
                count: 3,
                digest: 4,
            },
            steps: vec![BaselineStep {
                parent: 5,
                positions: vec![position(6)],
            }],
        }),
        Message::Describe,
        Message::Description(Description {
            incarnation: 1,
            version: "2.3.4".to_owned(),
            sinks: vec![DurableSink {
                name: "archive".to_owned(),
                passed: 5,
                silent_ms: 6,
            }],
        }),
        Message::Trouble("late".to_owned()),
    ]
}

/// Each with the name by which the echo programs know its type.
pub(super) fn encoded() -> Vec<(&'static str, Vec<u8>)> {
    let (sink, replica) = (|| "sink".to_owned(), 2);
    let delivery = model::Delivery {
        replica,
        place: position(7),
        item: item().into(),
    };
    let ack = model::Ack {
        writer: std::array::from_fn(|n| n as u8),
        number: 20,
        id: "urn:a".to_owned(),
        version: 21,
        priority: Priority::Silver,
        outcome: model::AckOutcome::Unknown,
        reason: "busy".to_owned(),
        after: heads(),
    };
    let join = model::Join {
        sink: sink(),
        replica,
    };
    let assign = model::Assign {
        sink: sink(),
        replica,
        partition: "replica-2".to_owned(),
        heads: heads(),
    };
    let pull = model::Pull {
        sink: sink(),
        replica,
        cursor: heads(),
    };
    let pulled = model::Pulled {
        sink: sink(),
        deliveries: vec![delivery.clone(); 2],
        cursor: heads(),
        lost: 3,
        more: true,
    };
    let mut samples = vec![
        ("Record", Record::new(item(), WallTime(1)).encode()),
        (
            "Record",
            Record::new(
                Item {
                    language: Some("el".to_owned()),
                    ..item()
                },
                WallTime(1),
            )
            .encode(),
        ),
        ("Frame", crate::transport::dds::sample_frame()),
        ("News", encode(&delivery.item, 0)),
        ("News", encode(&model::News::default(), 0)),
        ("Ack", encode(&ack, 0)),
        ("Join", encode(&join, 0)),
        ("Assign", encode(&assign, 0)),
        ("Delivery", encode(&delivery, 0)),
        ("Pull", encode(&pull, 0)),
        ("Pulled", encode(&pulled, 0)),
        ("Leave", encode(&model::Leave { sink: sink() }, 0)),
    ];
    samples.extend(
        messages()
            .iter()
            .map(|message| ("Message", message.encode())),
    );
    samples
}
