//! Both elections in whole replicas: what they cost, and what they do in a split.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::ms;
use super::world::{KEEP_ALL, World};
use crate::protocol::election::{Algorithm, EVERYONE};
use crate::protocol::message::Message;

fn settled(seed: u64, size: u32, algorithm: Algorithm) -> World {
    let mut world = World::new(seed);
    world.add_domain(size, algorithm, KEEP_ALL);
    world.run_until("a coordinator", |world| world.coordinator(0).is_some());
    world.run_for(ms(300));
    world
}

/// From the coordinator's death until all follow another: the messages that members got, and the time.
fn cost(seed: u64, size: u32, algorithm: Algorithm) -> (u32, Duration) {
    let mut world = settled(seed, size, algorithm);
    let messages = Rc::new(Cell::new(0));
    let counter = Rc::clone(&messages);
    world.tap = Some(Box::new(move |_, to, message| {
        if matches!(message, Message::Vote(vote) if [EVERYONE, to as u32 + 1].contains(&vote.to)) {
            counter.set(counter.get() + 1);
        }
        true
    }));
    world.stop(world.coordinator(0).unwrap() as usize - 1);
    let died_at = world.time;
    world.run_until("a new coordinator", |world| world.coordinator(0).is_some());
    (messages.get(), world.time - died_at)
}

/// With `--nocapture` this prints the table of `docs/performance.md`.
#[test]
fn bully_costs_the_square_and_invitation_the_number_of_members() {
    for size in [3, 7, 15, 31] {
        let median = |algorithm| {
            let seeds = if size < 31 { 3 } else { 1 };
            let mut costs: Vec<_> = (0..seeds).map(|seed| cost(seed, size, algorithm)).collect();
            costs.sort();
            costs[costs.len() / 2]
        };
        let ((bully, bully_time), (invitation, invitation_time)) =
            (median(Algorithm::Bully), median(Algorithm::Invitation));
        println!("| {size} | {bully} | {bully_time:.1?} | {invitation} | {invitation_time:.1?} |");
        assert!(bully <= 2 * size * size && invitation <= 3 * size);
        assert!(size < 15 || bully > 2 * invitation);
        assert!(bully_time.max(invitation_time) < ms(2500));
    }
}

#[test]
fn each_side_of_a_split_elects_and_the_sides_merge() {
    for algorithm in [Algorithm::Bully, Algorithm::Invitation] {
        let mut world = settled(1, 7, algorithm);
        world.split(&[0, 1, 2]);
        let follows = |world: &World| {
            (0..7)
                .map(|r| world.replica(r).beacon.coordinator)
                .collect::<Vec<_>>()
        };
        world.run_until("a coordinator on each side", |world| {
            follows(world) == [3, 3, 3, 7, 7, 7, 7]
        });
        world.network.cuts.clear();
        world.run_until("one coordinator", |world| follows(world) == [7; 7]);
    }
}

#[test]
fn a_member_that_was_paused_calls_no_election() {
    for algorithm in [Algorithm::Bully, Algorithm::Invitation] {
        let mut world = settled(2, 3, algorithm);
        let epoch = world.replica(2).beacon.epoch;
        world.tap = Some(Box::new(|_, _, message| {
            assert!(!matches!(message, Message::Vote(_)));
            true
        }));
        world.pause(0, ms(5000));
        world.run_for(ms(8000));
        assert_eq!(
            (world.coordinator(0), world.replica(0).beacon.epoch),
            (Some(3), epoch)
        );
    }
}

/// The lecture's example: 7 dies, 4 and 6 each gather a group, and the groups meet.
fn leader_after_the_merge(beacons_of_4_that_6_misses: u32) -> u32 {
    let mut world = settled(1, 7, Algorithm::Invitation);
    let follows = |world: &World| {
        let coordinators = (0..6).map(|r| world.replica(r).beacon.coordinator);
        coordinators.collect::<Vec<_>>()
    };
    world.stop(6);
    world.split(&[0, 1, 3]);
    world.run_until("two groups", |world| follows(world) == [4, 4, 6, 4, 6, 6]);
    let mut sent = 0;
    world.tap = Some(Box::new(move |from, to, message| {
        let is_sign_of_4 = (from, to) == (3, 5) && matches!(message, Message::Beacon(_));
        sent += u32::from(is_sign_of_4);
        !is_sign_of_4 || sent > beacons_of_4_that_6_misses
    }));
    world.network.cuts.clear();
    world.run_until("one group", |world| {
        follows(world) == [4; 6] || follows(world) == [6; 6]
    });
    follows(&world)[0]
}

/// `protocol/election/tests.rs` has the same example message by message.
#[test]
fn groups_that_meet_follow_whoever_invites_first() {
    assert_eq!(leader_after_the_merge(0), 6);
    assert!((1..8).any(|missed| leader_after_the_merge(missed) == 4));
}
