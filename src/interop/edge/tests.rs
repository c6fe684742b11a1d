//! Edges that talk to each other over a seeded, lossy network.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use super::mirror;
use super::participant::Participant;
use super::rtps::announcement::{Endpoint, XCDR1, XCDR2};
use super::rtps::cdr::XCDR1_HEADER;
use super::rtps::history::Entry;
use crate::interop::endpoints::entry;
use crate::interop::model::{Leave, News};
use crate::interop::topic::{Lead, Topic};
use crate::item::Item;
use crate::item::partition::Partitions;
use crate::protocol::codec;
use crate::protocol::time::{Now, WallTime};
use crate::testing::fuzz::{fuzz, seed};

/// The first writes acks, and the second reads them.
struct Pair {
    edges: [Participant; 2],
    now: Now,
    rng: fastrand::Rng,
    loss: f64,
    /// With the index of the receiver.
    delivered: Vec<(usize, Vec<u8>)>,
}

fn address(index: usize) -> SocketAddrV4 {
    SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, index as u8 + 1), 7000)
}

impl Pair {
    fn matched(loss: f64) -> Self {
        let now = Now {
            steady: Duration::from_secs(1),
            wall: WallTime(1),
        };
        let mut edges = [0, 1].map(|index| {
            let mut edge = Participant::new([index as u8 + 2; 12], 0, String::new());
            edge.set_addresses(vec![address(index)]);
            edge
        });
        let [first, second] = edges.each_ref().map(Participant::lead);
        edges[0].follow(now, vec![second]);
        edges[1].follow(now, vec![first]);
        edges[0].set_writing(now, Topic::Acks, true);
        edges[1].set_reading(now, Topic::Acks, true);
        let mut pair = Self {
            edges,
            now,
            rng: fastrand::Rng::with_seed(seed()),
            loss,
            delivered: Vec::new(),
        };
        let is_matched = |_| {
            pair.step();
            !pair.edges[0].reach(Topic::Acks).readers.is_empty()
        };
        assert!((0..1000).any(is_matched));
        pair
    }

    fn step(&mut self) {
        self.now.steady += Duration::from_millis(5);
        for (from, to) in [(0, 1), (1, 0)] {
            self.edges[from].poll(self.now);
            let mut datagrams = self.edges[from].out.take();
            if self.rng.f64() < self.loss {
                self.rng.shuffle(&mut datagrams);
            }
            for (_, datagram) in datagrams {
                assert!(datagram.len() <= 1472);
                if self.rng.f64() >= self.loss {
                    self.edges[to].handle(self.now, address(from), &datagram);
                    self.delivered.push((to, datagram));
                }
            }
        }
    }

    fn write(&mut self, entry: Entry) {
        self.edges[0].outlet(Topic::Acks).history.push(entry);
    }
}

fn numbered(number: usize, size: usize) -> Entry {
    entry(&Leave {
        sink: format!("{number:04}{}", "x".repeat(size)),
    })
}

#[test]
fn every_sample_arrives_once_and_in_order_through_loss() {
    let mut pair = Pair::matched(0.2);
    let sizes: Vec<_> = (0..400)
        .map(|n| pair.rng.usize(..if n % 40 == 0 { 200_000 } else { 3000 }))
        .collect();
    let mut got = Vec::new();
    for step in 0..20_000 {
        if let Some(&size) = sizes.get(step) {
            pair.write(numbered(step, size));
        }
        pair.step();
        got.extend(
            std::iter::from_fn(|| pair.edges[1].take(Topic::Acks)).map(|sample| sample.payload),
        );
        if got.len() >= sizes.len() {
            break;
        }
    }
    let wanted = sizes
        .iter()
        .enumerate()
        .map(|(number, &size)| numbered(number, size).payload);
    assert!(wanted.eq(got));
}

#[test]
fn a_reader_with_no_room_holds_its_writer_back_and_loses_nothing() {
    let mut pair = Pair::matched(0.0);
    let mut written = 0;
    for step in 0..400 {
        if !pair.edges[0].outlet(Topic::Acks).is_full() {
            pair.write(numbered(step, 100_000));
            written += 1;
        }
        pair.step();
    }
    // The reader's 8 MiB, and the writer's.
    assert!((160..175).contains(&written), "{written}");
    let mut numbers = Vec::new();
    for _ in 0..1000 {
        numbers.extend(
            std::iter::from_fn(|| pair.edges[1].take(Topic::Acks)).map(|sample| sample.number),
        );
        pair.step();
    }
    assert_eq!(numbers, Vec::from_iter(2..2 + written));
}

#[test]
fn a_program_is_called_for_if_it_fell_silent_and_not_if_it_left() {
    for has_left in [false, true] {
        let mut pair = Pair::matched(0.0);
        let lead = Lead {
            endpoint: Some((Topic::Acks, [3; 16])),
            ..pair.edges[1].lead()
        };
        pair.edges[0].leave(pair.now);
        pair.edges[0].follow(pair.now, vec![lead]);
        (0..100).for_each(|_| pair.step());
        let ([edge, program], mut now) = (&mut pair.edges, pair.now);
        if has_left {
            program.leave(now);
            for (_, datagram) in program.out.take() {
                edge.handle(now, address(1), &datagram);
            }
        }
        edge.poll(now);
        edge.follow(now, Vec::new());
        let mut calls = Vec::new();
        for _ in 0..3 {
            now.steady += Duration::from_secs(20);
            edge.poll(now);
            calls = edge.out.take();
        }
        assert_eq!(calls.is_empty(), has_left);
    }
}

#[test]
fn fuzz_announcements() {
    let endpoint = |names: &[&str], is_writer| Endpoint {
        is_writer,
        type_name: Topic::Out.names().1.to_owned(),
        lease: Some(Duration::from_secs(1)),
        representations: vec![XCDR2, XCDR1],
        partitions: names.iter().map(|&name| name.to_owned()).collect(),
        ..Endpoint::default()
    };
    let samples = [
        endpoint(&["é[!a-c]?*", "[]é]"], true),
        endpoint(&["", "eu/*"], false),
    ];
    let sibling = endpoint(&["eu/it"], false);
    fuzz(
        &samples.map(|sample| sample.announce([1; 16])),
        10_000,
        |payload| {
            let Some(theirs) = Endpoint::parse(payload, false) else {
                return false;
            };
            if mirror::fault(Topic::Out, [1; 16], &theirs).is_none()
                && let Ok(ours) =
                    mirror::writer(Topic::Out, [1; 16], &theirs, &[&theirs, &sibling], "")
            {
                let told = Endpoint::parse(&ours.policies.announce([2; 16]), true).unwrap();
                assert_eq!(told.partitions, ours.policies.partitions);
                let name = told.partitions.first().map_or("", String::as_str);
                let siblings = Partitions::new(&sibling.partitions);
                assert!(!siblings.meet(name) || !ours.carries.admit(&["eu/es".to_owned()]));
            }
            true
        },
    );
}

/// The datagram as the second part of one from a participant that no one knows.
fn behind_a_stranger(datagram: &[u8]) -> Vec<u8> {
    let info_source = [0x0c, 1, 20, 0, 0, 0, 0, 0];
    [&datagram[..8], &[0xee; 12], &info_source, &datagram[4..]].concat()
}

#[test]
fn a_sample_arrives_in_a_datagram_that_a_stranger_began() {
    let mut pair = Pair::matched(0.0);
    (0..10).for_each(|_| pair.step());
    pair.write(numbered(0, 10));
    pair.edges[0].poll(pair.now);
    for (_, datagram) in pair.edges[0].out.take() {
        pair.edges[1].handle(pair.now, address(0), &behind_a_stranger(&datagram));
    }
    let sample = pair.edges[1].take(Topic::Acks).unwrap();
    assert!(sample.payload.starts_with(&numbered(0, 10).payload));
}

#[test]
fn fuzz_datagrams() {
    let mut pair = Pair::matched(0.0);
    let handshake = pair.delivered.len();
    pair.write(numbered(0, 10));
    pair.write(numbered(1, 3000));
    (0..10).for_each(|_| pair.step());
    assert!(pair.delivered.len() > handshake);
    let samples: Vec<_> = pair
        .delivered
        .into_iter()
        .flat_map(|(_, datagram)| [behind_a_stranger(&datagram), datagram])
        .collect();
    fuzz(&samples, 600, |datagram| {
        let mut pair = Pair::matched(0.0);
        pair.write(numbered(0, 3000));
        let taken = [0, 1].map(|to| pair.edges[to].handle(pair.now, address(1 - to), datagram));
        (0..8).for_each(|_| pair.step());
        taken.contains(&Some(()))
    });
}

#[test]
fn fuzz_encodings() {
    let mut item = Item::new("Rain").with_topic("weather").with_topic("uk");
    item.extras.insert("mood".to_owned(), "calm".to_owned());
    let (shape, plain) = (Topic::Out.shape(), entry(&News::from(item)).payload);
    fuzz(
        &[plain.to_vec(), shape.to_xcdr2(&plain)],
        10_000,
        |payload| {
            let Ok(bytes) = shape.read(payload) else {
                return false;
            };
            let xcdr2 = shape.to_xcdr2(&[&XCDR1_HEADER[..], &bytes].concat());
            assert_eq!(shape.read(&xcdr2).as_ref(), Ok(&bytes));
            codec::decode::<News>(&bytes).is_ok()
        },
    );
}
