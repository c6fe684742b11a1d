use std::collections::VecDeque;
use std::sync::Arc;

use super::lane::{BRIDGING_BATCHES, EAGER_BATCHES};
use super::*;
use crate::protocol::machine::Action;
use crate::protocol::message::{Beacon, Submit};
use crate::protocol::time::WallTime;

fn at(steady: Duration) -> Now {
    let wall = WallTime(0);
    Now { steady, wall }
}

fn source() -> Source<()> {
    let (now, rng) = (at(Duration::ZERO), fastrand::Rng::with_seed(1));
    Source::new(now, 1, SourceQos::default(), Duration::MAX, rng)
}

fn hear(source: &mut Source<()>, now: Now, replicas: std::ops::RangeInclusive<u32>) {
    for id in replicas {
        let beacon = Beacon {
            id,
            serving: true,
            quorum: true,
            writable: true,
            ..Beacon::default()
        };
        let pong = Message::Pong(bytes::Bytes::new());
        for message in [Message::Beacon(Arc::new(beacon)), pong] {
            source.handle(now, 0, Address::replica(id), &message);
        }
    }
}

/// Lets it hear three sound replicas, and returns what it then submits.
fn turn(source: &mut Source<()>, now: Now) -> Vec<Submit> {
    hear(source, now, 1..=3);
    source.advance(now);
    let mut submits = Vec::new();
    for effect in source.take_effects() {
        if let Action::Send(message) = effect.action
            && let Message::Submit(submit) = &*message
        {
            submits.push(submit.clone());
        }
    }
    submits
}

#[test]
fn replicas_that_are_slow_to_ack_are_not_buried_in_repeats() {
    let mut source = source();
    for _ in 0..10 {
        source.publish(at(Duration::ZERO), Priority::Basic, 1, vec![0; 100_000], ());
    }
    let turns = (0..100).map(|tick| turn(&mut source, at(BEACON_PERIOD * tick)).len());
    let submitted: usize = turns.sum();
    // In 10 s: the ten batches to each of four replicas in turn, and the first of them again and again.
    assert!((40..80).contains(&submitted), "{submitted}");
}

#[test]
fn items_leave_one_by_one_through_a_slow_sync_but_gather_under_overload() {
    const SYNC_MS: u64 = 40;
    let (mut source, mut unacked) = (source(), VecDeque::<(u64, Submit)>::new());
    let mut batch_sizes = Vec::new();
    for ms in 1000..2000 {
        let now = at(Duration::from_millis(ms));
        while let Some((_, submit)) = unacked.pop_front_if(|(sent, _)| *sent + SYNC_MS <= ms) {
            let ack = Acked {
                session: submit.session,
                first: submit.first,
                outcomes: vec![Outcome::Stored(1); submit.sizes.len()],
                after: Heads::default(),
            };
            source.handle(now, 0, Address::replica(3), &Message::Acked(ack));
        }
        source.publish(now, Priority::Basic, 1, vec![0; 100], ());
        for submit in turn(&mut source, now) {
            batch_sizes.push(submit.sizes.len());
            unacked.push_back((ms, submit));
        }
    }
    let (early, late) = batch_sizes.split_at(BRIDGING_BATCHES + SYNC_MS as usize);
    assert_eq!(early[1..BRIDGING_BATCHES], [1; BRIDGING_BATCHES - 1]);
    assert!(
        late.len() <= EAGER_BATCHES * 1000 / SYNC_MS as usize,
        "{late:?}"
    );
}

#[test]
fn a_later_version_waits_until_the_outbox_knows_of_a_refusal() {
    let (mut source, now) = (source(), at(Duration::from_secs(1)));
    source.resume(now, &[1, 2, 3].map(saved::SavedLane::new), []);
    turn(&mut source, now);
    source.publish(now, Priority::Basic, 7, vec![0; 100], ());
    let [first] = &turn(&mut source, now)[..] else {
        panic!("one batch")
    };
    let refusal = Acked {
        session: first.session,
        first: 1,
        outcomes: vec![Outcome::Refused("held".into())],
        after: Heads::default(),
    };
    source.handle(now, 0, Address::replica(3), &Message::Acked(refusal));
    source.publish(now, Priority::Gold, 7, vec![0; 100], ());
    assert_eq!(turn(&mut source, now), []);
    let count = source.take_checkpoints().len();
    source.saved(count);
    assert_eq!(turn(&mut source, now).len(), 1);
}

/// When the source leaves replica 3, which sends no more beacons and may still answer pings.
fn leaves_after(answers_pings: bool) -> Option<u64> {
    let mut source = source();
    turn(&mut source, at(Duration::ZERO));
    source.publish(at(Duration::ZERO), Priority::Basic, 1, vec![0; 100], ());
    (1..400).find(|&ms| {
        let now = at(Duration::from_millis(ms));
        hear(&mut source, now, 1..=2);
        source.advance(now);
        let is_ping = |effect: &Effect| matches!(&effect.action, Action::Send(sent) if matches!(**sent, Message::Ping(_)));
        if source.take_effects().iter().any(is_ping) && answers_pings {
            source.handle(now, 0, Address::replica(3), &Message::Pong(bytes::Bytes::new()));
        }
        source.replica != Some(3)
    })
}

#[test]
fn a_dead_replica_is_left_in_a_quarter_of_a_second_but_lost_beacons_are_no_cause() {
    assert!(matches!(leaves_after(false), Some(200..=250)));
    assert_eq!(leaves_after(true), None);
}

/// How many items of 64 KiB leave before any is acked.
fn items_in_flight(mut source: Source<()>, priority: Priority) -> usize {
    let now = at(Duration::from_secs(1));
    source.publish(now, priority, 0, vec![0; 64 << 10], ());
    for story in 1..100 {
        source.publish(now, Priority::Basic, story, vec![0; 64 << 10], ());
    }
    turn(&mut source, now).len()
}

#[test]
fn a_flood_keeps_less_in_flight_beside_gold_or_into_a_small_socket() {
    assert_eq!(items_in_flight(source(), Priority::Basic), 16);
    assert_eq!(items_in_flight(source(), Priority::Gold), 1 + 6);
    let mut on_stock_linux = source();
    on_stock_linux.socket_bytes = 208 << 10;
    assert_eq!(items_in_flight(on_stock_linux, Priority::Basic), 4);
}
