//! Forged, replayed and borrowed submissions, which no sound source would send.

use std::sync::Arc;
use std::time::Duration;

use ring::signature::Ed25519KeyPair;

use crate::item::{Item, Priority, Status};
use crate::keys::source_list;
use crate::protocol::address::Address;
use crate::protocol::batch::Batch;
use crate::protocol::election::Algorithm;
use crate::protocol::journal::{Heads, JournalId};
use crate::protocol::machine::{Action, Machine};
use crate::protocol::message::{Message, Outcome, Submit};
use crate::protocol::publish_options::PublishOptions;
use crate::protocol::record::Record;
use crate::protocol::replica::log::Retention;
use crate::protocol::replica::storage::Write;
use crate::protocol::replica::{Config, Replica};
use crate::protocol::seal::Signer;
use crate::protocol::time::{Now, WallTime};
use crate::testing::sim::disk::Disk;

fn signer(seed: u8) -> Signer {
    Signer::new(Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap())
}

/// A lone replica that lists the signers 1 and 2, and demotes unsigned items.
struct Bench {
    replica: Replica,
    disk: Disk,
    now: Now,
    stored: Vec<Arc<Batch>>,
}

impl Bench {
    fn new() -> Self {
        let now = Now {
            steady: Duration::ZERO,
            wall: WallTime(1 << 40),
        };
        let config = Config {
            id: 1,
            members: vec![1],
            algorithm: Algorithm::default(),
            clock_step_wait: std::time::Duration::ZERO,
            retention: Retention {
                age: Duration::from_secs(86_400),
                bytes: u64::MAX,
            },
        };
        let mut disk = Disk::default();
        let log = disk.open();
        let mut replica = Replica::new(now, config, log, fastrand::Rng::with_seed(1));
        let [desk, rival] = [1, 2].map(|seed| signer(seed).public_key());
        let list = format!("unsigned = demote\n[desk]\nkey = {desk}\n[rival]\nkey = {rival}");
        replica.set_sources(Arc::new(source_list::parse(&list).unwrap()));
        let stored = Vec::new();
        let mut bench = Self {
            replica,
            disk,
            now,
            stored,
        };
        bench.wait(1);
        bench
    }

    fn wait(&mut self, seconds: u64) {
        let span = Duration::from_secs(seconds);
        self.now.steady += span;
        self.now.wall = self.now.wall.plus(span);
        self.replica.advance(self.now);
    }

    /// One item of the session 7.
    fn submit(&self, seed: Option<u8>, number: u64, id: &str, status: Status) -> Submit {
        let mut item = Item::new(format!("News {number}")).with_id(id);
        item.status = status;
        self.submit_item(seed, number, item)
    }

    fn submit_item(&self, seed: Option<u8>, number: u64, item: Item) -> Submit {
        let record = Record::new(item, self.now.wall)
            .with_options(&PublishOptions::new().force())
            .encode();
        let mut submit = Submit {
            session: 7,
            first: number,
            settled: number - 1,
            priority: Priority::Basic,
            reliable: true,
            resent: false,
            after: Heads::default(),
            sizes: vec![record.len() as u32],
            records: record.into(),
            plain_writer: 0,
            seal: None,
            grant: None,
        };
        submit.seal = seed.map(|seed| Box::new(signer(seed).seal(&submit, self.now.wall)));
        submit
    }

    fn send(&mut self, submit: &Submit) -> Outcome {
        let message = Message::decode(&Message::Submit(submit.clone()).encode()).unwrap();
        self.replica.handle(self.now, 0, Address(1 << 40), &message);
        self.replica.advance(self.now);
        for write in self.replica.take_writes() {
            if let Write::Row(_, batch, _) = &write {
                self.stored.push(Arc::clone(batch));
            }
            self.disk.unsynced.push(write);
            self.replica.synced(self.disk.sync(1));
        }
        self.replica.advance(self.now);
        let mut effects = self.replica.take_effects().into_iter();
        let outcome = effects.find_map(|effect| match &effect.action {
            Action::Send(message) => match &**message {
                Message::Acked(ack) => ack.outcomes.first().cloned(),
                _ => None,
            },
            _ => None,
        });
        outcome.unwrap()
    }

    #[track_caller]
    fn refuses(&mut self, submit: &Submit, why: &str) {
        let outcome = self.send(submit);
        assert!(
            matches!(&outcome, Outcome::Refused(r) if r.contains(why)),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_change_to_any_field_is_refused_and_leaves_no_trace() {
    let mut bench = Bench::new();
    let genuine = bench.submit(Some(1), 5, "a", Status::Usable);
    let changes: [fn(&mut Submit); 11] = [
        |s| s.session += 1,
        |s| s.first += 1,
        |s| s.settled -= 1,
        |s| s.priority = Priority::Gold,
        |s| s.reliable = false,
        |s| s.resent = true,
        |s| s.after.raise(JournalId::new(9, Priority::Basic), 1),
        |s| s.sizes.push(0),
        |s| s.records = s.records.iter().map(u8::to_ascii_uppercase).collect(),
        |s| s.seal.as_mut().unwrap().signed_at.0 += 1,
        |s| s.seal.as_mut().unwrap().key = signer(2).public_key(),
    ];
    for change in changes {
        let mut forged = genuine.clone();
        change(&mut forged);
        bench.refuses(&forged, "changed on its way");
    }
    assert!(bench.stored.is_empty());
    assert_eq!(bench.send(&genuine), Outcome::Stored(1));
}

#[test]
fn a_replay_stores_nothing_soon_or_late() {
    let mut bench = Bench::new();
    bench.send(&bench.submit(Some(1), 1, "a", Status::Usable));
    let hold = bench.submit(Some(1), 2, "a", Status::Withheld);
    let lift = bench.submit(Some(1), 3, "a", Status::Usable);
    assert_eq!(bench.send(&hold), Outcome::Stored(2));
    assert_eq!(bench.send(&lift), Outcome::Stored(3));
    // By now the session is forgotten.
    bench.wait(60);
    assert_eq!(bench.send(&hold), Outcome::Stored(2));
    bench.wait(300);
    bench.refuses(&hold, "it is a replay");
    assert_eq!(bench.stored.len(), 3);
}

#[test]
fn no_other_sender_can_enter_a_signed_session() {
    let mut bench = Bench::new();
    let first = bench.submit(Some(1), 1, "a", Status::Usable);
    bench.send(&first);
    let mut unsigned = bench.submit(None, 900, "b", Status::Usable);
    unsigned.session = first.own_session();
    let rival = bench.submit(Some(2), 900, "c", Status::Usable);
    let second = bench.submit(Some(1), 2, "d", Status::Usable);
    for submit in [unsigned, rival, second] {
        assert_eq!(bench.send(&submit), Outcome::Stored(1));
    }
    let sessions = bench
        .stored
        .iter()
        .map(|b| b.session == first.own_session());
    assert!(sessions.eq([true, false, false, true]));
}

#[test]
fn an_unsigned_sender_that_comes_first_gains_no_hold_on_a_signed_story() {
    let mut bench = Bench::new();
    let mut early = Item::new("Early").with_id("outbid");
    early.version = 9;
    bench.send(&bench.submit_item(None, 1, early.clone()));
    early.version = 1;
    assert_eq!(
        bench.send(&bench.submit_item(Some(1), 1, early)),
        Outcome::Stored(1)
    );
    bench.refuses(
        &bench.submit(None, 2, "outbid", Status::Canceled),
        "belongs to desk",
    );

    let copied = Item::new("The same").with_id("copied");
    bench.send(&bench.submit_item(None, 3, copied.clone()));
    assert_eq!(
        bench.send(&bench.submit_item(Some(1), 2, copied.clone())),
        Outcome::Stored(2)
    );
    assert_eq!(
        bench.send(&bench.submit_item(Some(2), 1, copied)),
        Outcome::Duplicate(2)
    );
    bench.refuses(
        &bench.submit(None, 4, "copied", Status::Usable),
        "belongs to desk",
    );

    bench.refuses(
        &bench.submit(None, 5, "unused", Status::Canceled),
        "only a signed source",
    );
}
