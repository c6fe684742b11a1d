//! Changes of members, under the faults that break a simpler design.

use std::cell::Cell;
use std::rc::Rc;

use super::ms;
use super::node::NodeId;
use super::world::{KEEP_ALL, World};
use crate::item::Item;
use crate::protocol::election::Algorithm;
use crate::protocol::members::MemberState;
use crate::protocol::message::Message;
use crate::qos::policy::Start;

/// The members have met, and one item is acked.
fn founded(seed: u64, size: u32) -> (World, NodeId) {
    let mut world = World::new(seed);
    world.add_domain(size, Algorithm::Bully, KEEP_ALL);
    let source = world.add_source(0);
    world.publish_and_wait(source, Item::new("First"));
    world.run_for(ms(2000));
    (world, source)
}

#[test]
fn two_members_are_replaced_and_the_third_dies_while_acks_flow() {
    let (mut world, source) = founded(1, 3);
    let sink = world.listen(&[0], Start::All);
    let [fourth, fifth] = [(); 2].map(|()| world.add_newcomer(0));
    let mut sent = 1;
    for (replica, adds) in [
        (fourth, true),
        (0, false),
        (fifth, true),
        (1, false),
        (2, false),
    ] {
        if replica == 2 {
            world.stop(replica);
        }
        let operator = world.change_members(replica, adds);
        while !world.has_returned(operator) {
            let started = world.time;
            world.publish_and_wait(source, Item::new(sent.to_string()));
            assert!(world.time - started < ms(if replica == 2 { 600 } else { 200 }));
            sent += 1;
        }
    }
    world.finish();
    assert_eq!(world.members(0), [fourth, fifth]);
    assert_eq!(world.history.readers[&sink].items.len(), sent);
    assert!((0..3).all(|removed| world.nodes[removed].running.is_none()));
}

#[test]
fn a_lone_replica_grows_to_three_and_hands_over_to_one() {
    let (mut world, _) = founded(1, 1);
    let [second, third] = [(); 2].map(|()| world.add_newcomer(0));
    for (replica, adds) in [(second, true), (third, true), (0, false), (second, false)] {
        world.change_and_wait(replica, adds);
    }
    let sink = world.listen(&[0], Start::All);
    world.finish();
    assert_eq!(world.members(0), [third]);
    assert_eq!(world.history.readers[&sink].headlines(), ["First"]);
}

#[test]
fn a_dead_member_is_replaced() {
    let (mut world, source) = founded(1, 3);
    world.stop(2);
    let newcomer = world.add_newcomer(0);
    world.change_and_wait(newcomer, true);
    world.change_and_wait(2, false);
    world.stop(0);
    world.publish_and_wait(source, Item::new("Second"));
    world.finish();
}

#[test]
fn a_crash_of_anyone_at_any_step_leaves_no_change_stuck() {
    for (adds, step) in [true, false]
        .into_iter()
        .flat_map(|adds| (0..12).map(move |step| (adds, step)))
    {
        for victims in [&[0][..], &[2], &[4], &[5], &[0, 1, 2, 4, 5]] {
            let (mut world, source) = founded(step, 3);
            let newcomer = world.add_newcomer(0);
            world.run_for(ms(1000));
            world.change_members(if adds { newcomer } else { 2 }, adds);
            let votes = Rc::new(Cell::new(0));
            let counted = Rc::clone(&votes);
            world.tap = Some(Box::new(move |_, to, message| {
                let is_vote = matches!(message, Message::MemberState(state) if state.acceptor.promised.round > 0 || state.members.generation > 0);
                counted.set(counted.get() + u64::from(is_vote && to == source));
                true
            }));
            world.publish(source, Item::new("Meanwhile"));
            world.run_until("the step", |_| votes.get() > step);
            victims.iter().for_each(|&victim| world.stop(victim));
            world.run_for(ms(500));
            world.finish();
            assert_eq!(world.members(0).len(), if adds { 4 } else { 2 });
        }
    }
}

#[test]
fn rival_changes_are_made_one_after_the_other() {
    for seed in 0..10 {
        let (mut world, _) = founded(seed, 5);
        world.network.loss = 0.1;
        // Each operator reaches one member.
        for (replica, reached) in [(0, 3), (1, 4)] {
            let operator = world.change_members(replica, false);
            let others = (0..5).filter(|&other| other != reached);
            world
                .network
                .cuts
                .extend(others.map(|other| (other, operator)));
        }
        // Neither learns in time that the other has begun.
        world.tap = Some(Box::new(|from, _, message| {
            ![3, 4].contains(&from) || !matches!(message, Message::MemberState(_))
        }));
        world.run_for(ms(1000));
        world.tap = None;
        world.run_until("both changes", |world| world.members(0).len() == 3);
        world.finish();
        assert_eq!(world.members(0), [2, 3, 4]);
    }
}

#[test]
fn a_removal_waits_until_the_others_hold_what_the_leaver_acked() {
    let (mut world, source) = founded(1, 3);
    let is_starved = Rc::new(Cell::new(true));
    let starves = Rc::clone(&is_starved);
    world.tap = Some(Box::new(move |_, to, message| {
        to != 1 || !starves.get() || !matches!(message, Message::Copy(_) | Message::Pulled(_))
    }));
    world.publish_and_wait(source, Item::new("On two disks"));
    let operator = world.change_members(0, false);
    world.run_for(ms(5000));
    assert!(!world.has_returned(operator) && world.nodes[0].running.is_some());
    // The leaver now has the only copy.
    world.history.allows_orphans = true;
    world.wipe(2);
    let sink = world.add_sink(
        &[0],
        crate::qos::policy::SinkQos {
            start: Start::All,
            ..Default::default()
        },
    );
    is_starved.set(false);
    world.finish();
    assert_eq!(
        world.history.readers[&sink].headlines(),
        ["First", "On two disks"]
    );
}

#[test]
fn removed_members_that_return_ack_nothing_even_with_a_wiped_one() {
    let (mut world, _) = founded(1, 3);
    world.history.allows_orphans = true;
    world.stop(0);
    for _ in 0..2 {
        let newcomer = world.add_newcomer(0);
        world.change_and_wait(newcomer, true);
    }
    world.change_and_wait(0, false);
    world.wipe(2);
    let source = world.add_source(0);
    world.split(&[0, 2, source]);
    [0, 2].into_iter().for_each(|replica| world.start(replica));
    let ticket = world.publish(source, Item::new("To the old list"));
    world.run_for(ms(5000));
    assert_eq!(world.history.outcome(ticket), None);
    world.finish();
    assert!(world.nodes[0].running.is_none());
}

#[test]
fn a_wiped_member_abstains_until_it_has_heard_from_all() {
    let (mut world, _) = founded(1, 3);
    world.history.allows_orphans = true;
    world.stop(0);
    world.wipe(1);
    world.start(1);
    let operator = world.change_members(0, false);
    world.run_for(ms(5000));
    assert_eq!(world.members(0).len(), 3);
    world.start(0);
    world.run_until("the change", |world| world.has_returned(operator));
    world.finish();
}

#[test]
fn a_member_that_hears_of_a_new_list_only_in_beacons_waits_to_be_told_why() {
    let (mut world, _) = founded(1, 3);
    let newcomer = world.add_newcomer(0);
    world.change_members(newcomer, true);
    world.tap = Some(Box::new(|_, to, message| {
        let explains =
            |state: &MemberState| state.members.generation > 0 || state.acceptor.accepted.is_some();
        to != 0 || !matches!(message, Message::MemberState(state) if explains(state))
    }));
    world.run_until("the change", |world| {
        world.replica(2).members().generation > 0
    });
    world.run_for(ms(1500));
    world.tap = None;
    world.finish();
    assert_eq!(world.replica(0).members().ids.len(), 4);
}

#[test]
fn acks_pause_for_less_than_a_second_while_members_change() {
    for (seed, adds) in (0..10).zip([true, false].into_iter().cycle()) {
        let (mut world, source) = founded(seed, 3);
        // The source writes to replica 2.
        let changed = if adds { world.add_newcomer(0) } else { 2 };
        let operator = world.change_members(changed, adds);
        let mut acks_after = 0;
        while acks_after < 100 {
            let sent_at = world.time;
            world.publish_and_wait(source, Item::new(format!("At {sent_at:?}")));
            assert!(world.time - sent_at < ms(1000), "seed {seed}");
            world.run_for(ms(10));
            acks_after += u32::from(world.has_returned(operator));
        }
    }
}
