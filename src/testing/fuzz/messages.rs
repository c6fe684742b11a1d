//! Makes messages of every kind, with values at and beyond the edges.

use std::sync::Arc;

use bytes::Bytes;
use fastrand::Rng;

use crate::item::filter::Filter;
use crate::item::{Priority, Status};
use crate::protocol::batch::{Batch, Entry, Fate};
use crate::protocol::election::{Algorithm, Vote, VoteKind};
use crate::protocol::journal::baseline::{BaselineStep, Extent};
use crate::protocol::journal::{Heads, JournalId, MAX_INDEX, Position};
use crate::protocol::members::*;
use crate::protocol::message::{
    Acked, Beacon, Description, DurableSink, Find, Found, Join, JoinCause, Locate, Located,
    Message, Outcome, Pull, PullBaselines, PullStories, Pulled, PulledBaselines, PulledStories,
    RelayBeacon, Renew, Selection, Stored, Submit, Took,
};
use crate::protocol::story::Story;
use crate::protocol::time::WallTime;

pub(crate) struct Inventor {
    pub(crate) rng: Rng,
    /// The journals that messages name.
    pub(crate) journals: Vec<JournalId>,
    /// The replicas that they name.
    pub(crate) replicas: Vec<u32>,
}

impl Inventor {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            journals: [0, 1, 2, u64::MAX].map(JournalId).into(),
            replicas: vec![4, 99, u32::MAX],
        }
    }

    /// One that passes `Message::decode`.
    pub(crate) fn sound_message(&mut self) -> Message {
        loop {
            if let Ok(message) = Message::decode(&self.message().encode()) {
                return message;
            }
        }
    }

    pub(crate) fn message(&mut self) -> Message {
        match self.rng.u8(..37) {
            0 => Message::Ping(self.junk()),
            1 => Message::Pong(self.junk()),
            2 => Message::Beacon(Arc::new(self.beacon())),
            3 => Message::RelayBeacon(Arc::new(RelayBeacon {
                id: self.number(),
                far: self.text(),
                connected: self.rng.bool(),
                standby: self.rng.bool(),
                behind_in: self.number(),
                behind_out: self.number(),
                copied_in: self.number(),
                copied_out: self.number(),
            })),
            4 => Message::Vote(self.vote()),
            5 => Message::Submit(self.submit()),
            6 => Message::Acked(Acked {
                session: self.number(),
                first: self.number(),
                after: self.heads(),
                outcomes: self.few(|own| {
                    let outcomes = [Outcome::Stored(own.small()), Outcome::Refused(own.text())];
                    own.one_of(&outcomes)
                }),
            }),
            7 => Message::Orphaned(self.number()),
            8 => Message::Copy(self.batch()),
            9 => Message::Stored(Stored {
                incarnation: self.number(),
                heads: self.heads(),
            }),
            10 => Message::Live(self.batch()),
            11 => Message::Pull(self.pull()),
            12 => Message::Pulled(self.pulled()),
            13 => Message::Join(Join {
                cause: self.one_of(&[JoinCause::Started, JoinCause::FailedOver, JoinCause::Roamed]),
                state: self.renew(),
            }),
            14 => Message::Assign(self.replica()),
            15 => Message::Renew(self.renew()),
            16 => Message::Leave,
            17 => Message::Locate(Locate {
                since: self.time(),
                last: self.small(),
                filter: self.filter(),
            }),
            18 => Message::Located(Located {
                known: self.number(),
                cursor: self.heads(),
            }),
            19 => Message::Fetch(self.position()),
            20 => Message::Fetched(self.batch()),
            21 => Message::Offer(self.pulled()),
            22 => Message::PullEmbargoed(self.pull()),
            23 => Message::Find(Find {
                story: self.number(),
                embargoed: self.rng.bool(),
            }),
            24 => Message::Found(Found {
                story: self.number(),
                latest: self.rng.bool().then(|| self.batch()),
            }),
            25 => Message::Clock(self.time()),
            26 => Message::PullStories(PullStories {
                request: self.small(),
                after: self.number(),
            }),
            27 => {
                let kind = self.one_of(&[Message::PulledStories, Message::OfferStories]);
                kind(PulledStories {
                    request: self.small(),
                    through: self.number(),
                    more: self.rng.bool(),
                    stories: self.few(Self::story),
                })
            }
            28 => Message::MemberState(Box::new(MemberState {
                members: self.members(),
                acceptor: self.acceptor(),
                answers: self.few(Self::number),
                held: self.heads(),
                lacks: self.number(),
            })),
            // Anyone in the domain may change the members, so this only asks, or names a stranger.
            29 => Message::ChangeMembers(ChangeMembers {
                generation: self.number(),
                id: self.one_of(&[0, 77, u32::MAX]),
                adds: self.rng.bool(),
            }),
            30 => Message::MembersAnswer(Box::new(MembersAnswer {
                members: self.members(),
                is_in_force: self.rng.bool(),
                newcomers: Vec::new(),
                obstacle: self.text(),
            })),
            31 => Message::PullBaselines(PullBaselines {
                own: self.extent(),
                copied: self.extent(),
                spreads: self.rng.bool(),
            }),
            32 => Message::PulledBaselines(PulledBaselines {
                through: self.extent(),
                whole: self.extent(),
                steps: self.few(|own| BaselineStep {
                    parent: own.number(),
                    positions: own.few(Self::position),
                }),
            }),
            33 => Message::Describe,
            34 => Message::Description(Description {
                incarnation: self.number(),
                version: self.text(),
                sinks: self.few(|own| DurableSink {
                    name: own.text(),
                    passed: own.number(),
                    silent_ms: own.number(),
                }),
            }),
            35 => Message::Trouble(self.text()),
            _ => Message::Took(Took {
                request: self.small(),
                heads: self.heads(),
            }),
        }
    }

    fn extent(&mut self) -> Extent {
        Extent {
            count: self.number(),
            digest: self.number(),
        }
    }

    fn ids(&mut self) -> Vec<u32> {
        Vec::from_iter(std::collections::BTreeSet::from_iter(
            self.few(Self::replica),
        ))
    }

    fn members(&mut self) -> Members {
        Members {
            generation: self.number(),
            ids: self.ids(),
            previous: self.ids(),
            founders: self.ids(),
            newcomer: self.number(),
        }
    }

    fn acceptor(&mut self) -> Acceptor {
        let ballot = Ballot {
            round: self.number(),
            store: self.number(),
        };
        let accepted = self.rng.bool().then(|| Proposal {
            ballot,
            ids: self.ids(),
            newcomer: self.number(),
        });
        Acceptor {
            store: self.number(),
            votes: self.rng.bool(),
            promised: ballot,
            accepted,
        }
    }

    fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn few<T>(&mut self, make: impl Fn(&mut Self) -> T) -> Vec<T> {
        (0..self.rng.u8(..4)).map(|_| make(self)).collect()
    }

    fn number(&mut self) -> u64 {
        let (low, any) = (self.rng.u64(..40), self.rng.u64(..));
        self.one_of(&[
            0,
            1,
            1,
            low,
            low,
            MAX_INDEX / 2 - 1,
            MAX_INDEX,
            u64::MAX,
            any,
        ])
    }

    fn small(&mut self) -> u32 {
        self.number() as u32
    }

    fn time(&mut self) -> WallTime {
        WallTime(self.one_of(&[i64::MIN, -1, 0, 1, 1_800_000_000_000, i64::MAX]))
    }

    fn text(&mut self) -> String {
        self.one_of(&["", "sport", "/", "\u{1b}[2J", "İß"])
            .to_owned()
    }

    fn junk(&mut self) -> Bytes {
        self.few(|own| own.number().to_le_bytes()).concat().into()
    }

    fn replica(&mut self) -> u32 {
        self.replicas[self.rng.usize(..self.replicas.len())]
    }

    fn position(&mut self) -> Position {
        Position {
            journal: self.journals[self.rng.usize(..self.journals.len())],
            index: self.number(),
        }
    }

    fn heads(&mut self) -> Heads {
        self.few(Self::position).into_iter().collect()
    }

    fn filter(&mut self) -> Filter {
        Filter {
            topics: self.few(Self::text),
            min_priority: self.one_of(&Priority::DESCENDING),
            min_trust: self.number() as u8,
            ..Filter::default()
        }
    }

    fn beacon(&mut self) -> Beacon {
        let id = self.replica();
        let members = [vec![id], self.few(Self::replica)].concat();
        Beacon {
            id,
            incarnation: self.number(),
            uptime_ms: self.number(),
            members: self.one_of(&[members, vec![1, 2, 3]]),
            hears: self.few(Self::replica),
            algorithm: self.one_of(&[Algorithm::Bully, Algorithm::Invitation]),
            coordinator: self.replica(),
            epoch: self.number(),
            serving: self.rng.bool(),
            quorum: self.rng.bool(),
            writable: self.rng.bool(),
            sinks: self.small(),
            items: self.number(),
            bytes: self.number(),
            journals: self.small(),
            heads: self.heads(),
            troubles: self.few(Self::text),
            ..Beacon::default()
        }
    }

    fn vote(&mut self) -> Vote {
        use VoteKind::{Accept, Coordinator, Election, Invite, Ok};
        Vote {
            kind: self.one_of(&[Election, Ok, Coordinator, Invite, Accept]),
            to: self.rng.u32(..5),
            leader: self.replica(),
            epoch: self.number(),
        }
    }

    fn submit(&mut self) -> Submit {
        let (records, first) = (self.few(Self::junk), self.number());
        Submit {
            session: self.number(),
            first,
            settled: self.one_of(&[0, first.wrapping_sub(1)]),
            priority: self.one_of(&Priority::DESCENDING),
            reliable: self.rng.bool(),
            resent: self.rng.bool(),
            after: self.heads(),
            sizes: records.iter().map(|record| record.len() as u32).collect(),
            records: records.concat().into(),
            plain_writer: self.one_of(&[0, 0, 0, 1, u64::MAX]),
            seal: None,
            grant: None,
        }
    }

    fn batch(&mut self) -> Arc<Batch> {
        let (Position { journal, index }, records) = (self.position(), self.few(Self::junk));
        let entry = |(offset, record): (usize, &Bytes)| Entry {
            index: index.wrapping_add(offset as u64),
            number: self.number(),
            story: self.number(),
            digest: self.number(),
            signer: self.number(),
            left_out: self.small(),
            version: self.small(),
            size: record.len() as u32,
            status: self.one_of(&[Status::Usable, Status::Withheld, Status::Canceled]),
            fate: self.one_of(&[
                Fate::Whole,
                Fate::Withdrawn,
                Fate::Superseded,
                Fate::Expired,
            ]),
        };
        let entries: Vec<_> = records.iter().enumerate().map(entry).collect();
        let last = entries.last().map_or(self.number(), |entry| entry.index);
        Arc::new(Batch {
            session: self.number(),
            stored_at: self.time(),
            lost: entries.is_empty() && self.rng.bool(),
            resent: self.rng.bool(),
            after: self.heads(),
            entries,
            records: records.concat().into(),
            ..Batch::empty(journal, index, last)
        })
    }

    fn pull(&mut self) -> Pull {
        Pull {
            request: self.small(),
            budget: self.small(),
            lanes: [(); 3].map(|()| self.rng.bool()),
            wait: self.rng.bool(),
            committed: self.rng.bool(),
            cursor: self.heads(),
            selection: self.rng.bool().then(|| Selection {
                filter: self.filter(),
                latest_only: self.rng.bool(),
            }),
        }
    }

    pub(crate) fn pulled(&mut self) -> Pulled {
        Pulled {
            request: self.small(),
            more: self.rng.bool(),
            batches: self.few(Self::batch),
        }
    }

    fn story(&mut self) -> Story {
        let mut story = Story::withdrawn(self.number(), self.small());
        (story.latest.position, story.latest.digest) = (self.position(), self.number());
        Story {
            highest_serial: self.small(),
            other_rank: self.number(),
            embargo: Some(self.time()),
            topics: self.few(Self::text),
            record: self.junk(),
            ..story
        }
    }

    fn renew(&mut self) -> Renew {
        Renew {
            passed: self.rng.bool().then(|| self.number()),
            replica: self.replica(),
            live: self.rng.bool(),
            delivered: self.number(),
            behind: self.number(),
            missed_deadlines: self.number(),
            mismatches: self.number(),
            name: self.text(),
        }
    }
}
