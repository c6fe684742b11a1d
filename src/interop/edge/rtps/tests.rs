//! Streams that are given what no sound peer would send.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::ANY_ENTITY;
use super::announcement::Endpoint;
use super::history::{Entry, FIRST_NUMBER, History};
use super::incoming::{Inbox, Incoming};
use super::message::{Body, Data, Fragments, INFO_SRC, LITTLE_ENDIAN, Submessage, parse};
use super::outgoing::{Outgoing, Terms};
use super::packer::{Ends, Packer};
use crate::item::partition::Partitions;
use crate::protocol::time::{Now, WallTime};
use crate::testing::fuzz::{rounds, seed};

const ENDS: Ends = Ends {
    reader: ANY_ENTITY,
    writer: ANY_ENTITY,
};

fn incoming(is_reliable: bool) -> Incoming {
    let policies = Endpoint {
        is_reliable,
        ..Endpoint::default()
    };
    Incoming::new([1; 16], Arc::new(policies), ANY_ENTITY)
}

fn submessage(body: Body) -> Submessage {
    let Ends { reader, writer } = ENDS;
    Submessage {
        reader,
        writer,
        body,
    }
}

fn data(number: u64, fragments: Option<Fragments>) -> Body<'static> {
    Body::Data(Data {
        number,
        written_at: None,
        key: None,
        is_farewell: false,
        fragments,
        payload: &[7; 64],
    })
}

/// Anything that the parser lets through.
fn any_body(rng: &mut Rng, near: u64) -> Body<'static> {
    let mut number = || match rng.u8(..100) {
        0 => i64::MAX.cast_unsigned() - rng.u64(..2),
        1 => rng.u64(..3),
        _ => near + rng.u64(..6),
    };
    let (a, b, c) = (number(), number(), number());
    let mut size = || [0, 1, 32, 64, 100, 128, 65_535][rng.usize(..7)];
    let fragments = Fragments {
        first: size() % 3,
        count: size(),
        size: size().max(1),
        sample_size: size() * [1, 64][a as usize % 2],
    };
    match rng.u8(..9) {
        0 => Body::Heartbeat {
            held: a..b + 1,
            is_final: rng.bool(),
        },
        1 => Body::Gap {
            range: a..b,
            more: vec![c],
        },
        2 => Body::AckNack {
            base: a,
            missing: vec![b, c],
        },
        3 => Body::NackFrag {
            number: a,
            missing: vec![b % 4, u32::MAX.into()],
        },
        4 | 5 => data(a, None),
        _ => data(a, Some(fragments)),
    }
}

#[test]
fn each_sender_in_a_shared_datagram_keeps_its_own_samples() {
    const HEADER_BYTES: usize = 20;
    let own = [9; 12];
    let [first, second] = [1, 2].map(|sender| {
        let mut out = Packer::new([sender; 12]);
        out.address("192.0.2.1:7000".parse().unwrap(), Some(own));
        out.data(ENDS, sender.into(), WallTime(0), &[sender; 8]);
        out.take().into_iter().next().unwrap().1
    });
    // The submessage is a header with an unused word in place of the protocol's name.
    let source = [INFO_SRC, LITTLE_ENDIAN, HEADER_BYTES as u8, 0, 0, 0, 0, 0];
    let shared = [&first[..], &source, &second[4..]].concat();
    let mut samples = Vec::new();
    for (sender, submessages) in parse(&shared, own).unwrap() {
        for submessage in submessages {
            if let Body::Data(data) = submessage.body {
                samples.push((sender, data.number));
            }
        }
    }
    assert_eq!(samples, [([1; 12], 1), ([2; 12], 2)]);
}

#[test]
fn any_submessages_keep_order_and_give_back_their_room() {
    let (mut rng, mut taken) = (Rng::with_seed(seed()), 0);
    for round in 0..rounds(300) {
        let (is_reliable, mut history) = (round % 2 == 0, History::new(FIRST_NUMBER));
        let terms = Terms {
            ends: ENDS,
            is_reliable,
            partitions: Partitions::default(),
            xcdr2: None,
            lease: Some(Duration::from_millis(100)),
        };
        let mut outgoing = Outgoing::new(Duration::ZERO, terms, FIRST_NUMBER..FIRST_NUMBER);
        let (mut incoming, mut inbox) = (incoming(is_reliable), Inbox::default());
        let mut out = Packer::new([1; 12]);
        for step in 0..80 {
            let now = Now {
                steady: Duration::from_millis(10 * step),
                wall: WallTime(1),
            };
            history.push(Entry {
                payload: vec![0; rng.usize(4..4000)].into(),
                ..Entry::default()
            });
            history.drop_oldest_while(|history| history.bytes() > 100_000);
            let body = any_body(&mut rng, step / 2);
            outgoing.handle(now.steady, &body, &history);
            outgoing.poll(now, &history, FIRST_NUMBER, &mut out);
            incoming.handle(&submessage(body), &mut inbox);
            incoming.poll(now.steady, &mut inbox, &[], &mut out);
        }
        for (_, datagram) in out.take() {
            assert!(parse(&datagram, [2; 12]).is_some() && datagram.len() <= 1472);
        }
        incoming.close(&mut inbox);
        let numbers = Vec::from_iter(std::iter::from_fn(|| Some(inbox.pop()?.number)));
        assert!(numbers.is_sorted_by(|a, b| a < b), "{numbers:?}");
        assert_eq!(inbox.bytes, 0);
        taken += numbers.len();
    }
    assert!(taken > 1000, "{taken}");
}

#[test]
fn a_best_effort_sample_that_lost_a_fragment_gives_back_its_room() {
    let (mut stream, mut inbox) = (incoming(false), Inbox::default());
    let fragments = Fragments {
        first: 0,
        count: 1,
        size: 64,
        sample_size: 1 << 20,
    };
    stream.handle(&submessage(data(1, Some(fragments))), &mut inbox);
    for (ms, is_held) in [(0, true), (900, true), (1000, false)] {
        let now = Duration::from_millis(ms);
        stream.poll(now, &mut inbox, &[], &mut Packer::new([1; 12]));
        assert_eq!(inbox.bytes > 0, is_held, "{ms}");
    }
}
