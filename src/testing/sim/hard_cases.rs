//! Each of these breaks a naive version of the design. `docs/architecture.md` gives the rules.

use std::cell::Cell;
use std::rc::Rc;

use super::ms;
use super::node::{NodeId, Role};
use super::world::{KEEP_ALL, World};
use crate::item::{Item, Priority, Status};
use crate::protocol::election::Algorithm;
use crate::protocol::message::{Message, Outcome};
use crate::protocol::replica::Config;
use crate::protocol::replica::log::Retention;
use crate::protocol::source::Settled;
use crate::qos::policy::Start;

const BRIEF: Retention = Retention {
    age: ms(1000),
    ..KEEP_ALL
};

fn headlines(world: &World, sink: NodeId) -> Vec<&str> {
    world.history.readers[&sink].headlines()
}

fn items_on_disk(world: &World, replica: NodeId) -> u64 {
    let contents = world.nodes[replica].disk.contents.lock().unwrap();
    contents.floors.lacks(&contents.heads)
}

/// Has replica 3 store the item alone and die, with no ack.
fn strand(world: &mut World, source: NodeId, item: Item) -> usize {
    let author = world.domains[0][2];
    let held = items_on_disk(world, author);
    world
        .network
        .cuts
        .extend((0..world.nodes.len()).map(|other| (author, other)));
    let ticket = world.publish(source, item);
    world.run_until("the item to be stored", |world| {
        items_on_disk(world, author) > held
    });
    world.stop(author);
    world.network.cuts.clear();
    ticket
}

/// Three replicas, and a source that writes to the highest.
fn warmed_up(seed: u64, retention: Retention) -> (World, [NodeId; 3], NodeId) {
    let mut world = World::new(seed);
    world.add_domain(3, Algorithm::Bully, retention);
    world.run_for(ms(1000));
    let source = world.add_source(0);
    world.run_for(ms(300));
    let replicas = world.domains[0].clone().try_into().unwrap();
    (world, replicas, source)
}

#[test]
fn a_journal_absent_from_a_cursor_has_aged_out() {
    let (mut world, replicas, source) = warmed_up(1, BRIEF);
    world.history.allows_gaps = true;
    let sink = world.listen(&[0], Start::Now);
    world.stop(sink);
    world.publish_and_wait(source, Item::new("aged out"));
    world.run_until("retention", |world| {
        replicas.iter().all(|&r| items_on_disk(world, r) == 0)
    });
    // The floor must outlive a restart, and reach a store that never had the item.
    world.wipe(replicas[0]);
    replicas.iter().for_each(|&replica| world.stop(replica));
    world.finish();
    assert_eq!(world.history.readers[&sink].excused(), (1, 0));
}

#[test]
fn after_names_a_position_that_no_one_holds() {
    let (mut world, replicas, source) = warmed_up(2, KEEP_ALL);
    world.history.allows_orphans = true;
    world.publish_and_wait(source, Item::new("lost with every store"));
    for replica in replicas {
        world.wipe(replica);
        world.start(replica);
    }
    let sink = world.listen(&[0], Start::Now);
    world.publish_and_wait(source, Item::new("under a new session"));
    world.finish();
    assert!(world.history.orphaned.contains(&source));
    assert_eq!(headlines(&world, sink), ["under a new session"]);
}

#[test]
fn a_pause_does_not_count_towards_orphaning_a_source() {
    let (mut world, [_, second, third], source) = warmed_up(18, KEEP_ALL);
    let is_asked = Rc::new(Cell::new(false));
    let asked = Rc::clone(&is_asked);
    // Replica 2 has only old beacons, by which no one holds the first item.
    world.tap = Some(Box::new(move |from, to, message| {
        asked.set(asked.get() || to == second && matches!(message, Message::Submit(_)));
        to != second || from == source
    }));
    world.publish_and_wait(source, Item::new("first"));
    world.stop(third);
    world.publish(source, Item::new("second"));
    world.run_until("the failover", |_| is_asked.get());
    world.run_for(ms(20));
    world.pause(second, ms(2500));
    world.run_for(ms(2700));
    world.tap = None;
    world.finish();
    assert!(world.history.orphaned.is_empty());
}

/// Retention may replace the first by a gap, and the rest would then overtake the old journal.
#[test]
fn every_batch_after_a_failover_names_the_old_journal() {
    let (mut world, [.., third], source) = warmed_up(19, KEEP_ALL);
    world.publish_and_wait(source, Item::new("first"));
    world.stop(third);
    let copies = Rc::new(Cell::new(0));
    let counter = Rc::clone(&copies);
    world.tap = Some(Box::new(move |from, _, message| {
        if let Message::Copy(batch) = message {
            assert!(from == third || !batch.after.is_empty());
            counter.set(counter.get() + 1);
        }
        true
    }));
    world.publish_and_wait(source, Item::new("second"));
    world.publish_and_wait(source, Item::new("third"));
    assert!(copies.get() >= 2);
}

#[test]
fn after_names_a_position_below_the_floor() {
    let (mut world, replicas, source) = warmed_up(3, BRIEF);
    world.publish_and_wait(source, Item::new("old"));
    world.run_until("retention", |world| {
        replicas.iter().all(|&r| items_on_disk(world, r) == 0)
    });
    world.wipe(replicas[1]);
    world.start(replicas[1]);
    world.stop(replicas[2]);
    world.publish_and_wait(source, Item::new("new"));
    world.finish();
    assert!(world.history.orphaned.is_empty());
}

#[test]
fn a_dead_author_returns_with_a_resent_copy() {
    let (mut world, replicas, source) = warmed_up(4, KEEP_ALL);
    let sink = world.listen(&[0], Start::Now);
    let ticket = strand(&mut world, source, Item::new("twin"));
    world.await_ack(ticket);
    // More sessions and items than the sink remembers in the ordinary way, and a restart.
    let sources: Vec<_> = (0..50).map(|_| world.add_source(0)).collect();
    for round in 0..30 {
        let mut last = 0;
        for &source in &sources {
            world.start(source);
            for priority in Priority::DESCENDING {
                let item = Item::new(format!("{round} {source} {priority}"));
                last = world.publish(source, item.with_priority(priority));
            }
        }
        world.await_ack(last);
        world.run_until("every ack", |world| world.history.acked() > last);
    }
    world.run_for(ms(500));
    world.stop(sink);
    world.finish();
    assert_eq!(
        items_on_disk(&world, replicas[0]),
        world.history.acked() as u64 + 1
    );
    assert_eq!(
        headlines(&world, sink)
            .iter()
            .filter(|&&h| h == "twin")
            .count(),
        1
    );
}

#[test]
fn a_skipped_duplicate_is_not_overtaken_by_its_successor() {
    let (mut world, [_, second, third], source) = warmed_up(5, KEEP_ALL);
    let sink = world.listen(&[0], Start::Now);
    // The first item reaches the peers, but no ack its source, and nothing the sink.
    let first_journal = Rc::new(Cell::new(None));
    world.tap = Some(Box::new(move |from, to, message| match message {
        Message::Copy(batch) if from == third => {
            first_journal.set(Some(batch.journal));
            true
        }
        Message::Acked(_) => from != third,
        Message::Live(batch) => from != third && Some(batch.journal) != first_journal.get(),
        Message::Pulled(_) => to != sink,
        _ => true,
    }));
    let ticket = world.publish(source, Item::new("first"));
    world.run_until("a copy", |world| items_on_disk(world, second) == 1);
    world.stop(third);
    world.await_ack(ticket);
    world.run_for(ms(1000));
    world.publish_and_wait(source, Item::new("second"));
    world.run_for(ms(200));
    world.finish();
    assert_eq!(items_on_disk(&world, second), 2);
    assert_eq!(headlines(&world, sink), ["first", "second"]);
}

#[test]
fn one_replica_refuses_what_another_then_accepts() {
    let (mut world, [.., third], source) = warmed_up(16, KEEP_ALL);
    let sink = world.listen(&[0], Start::Now);
    world.history.orphaned.insert(source);
    world.history.allows_orphans = true;
    // Only replica 3 and its sink know the rival, and no ack of replica 3 arrives.
    world.tap = Some(Box::new(move |from, to, message| {
        from != third
            || to == sink
            || (message.priority().is_none() && !matches!(message, Message::Acked(_)))
    }));
    assert_eq!(world.sink(sink).attachment.unwrap().replica, 3);
    let version_1 = |headline| Item {
        version: 1,
        ..Item::new(headline).with_id("id")
    };
    let rival = world.add_source(0);
    world.run_for(ms(300));
    world.publish(rival, version_1("rival"));
    world.run_until("the rival", |world| headlines(world, sink) == ["rival"]);
    world.stop(rival);
    let ticket = world.publish(source, version_1("refused, then accepted"));
    world.publish(source, Item::new("successor"));
    world.run_until("the successor", |world| headlines(world, sink).len() == 2);
    world.stop(third);
    world.await_ack(ticket);
    world.finish();
    assert_eq!(
        headlines(&world, sink)[..3],
        ["rival", "successor", "refused, then accepted"]
    );
}

#[test]
fn retention_does_not_trim_what_was_never_acked() {
    let (mut world, [.., third], source) = warmed_up(6, BRIEF);
    // Gaps would pass, and items do not.
    world.tap = Some(Box::new(|_, _, message| match message {
        Message::Copy(_) => false,
        Message::Pulled(reply) => reply.batches.iter().all(|batch| batch.lost),
        _ => true,
    }));
    let ticket = world.publish(source, Item::new("on one disk"));
    world.network.cuts.extend([(source, 0), (source, 1)]);
    world.run_for(ms(5000));
    assert_eq!(world.history.outcome(ticket), None);
    assert_eq!(items_on_disk(&world, third), 1);
    world.finish();
    assert_eq!(world.history.acked(), 1);
}

#[test]
fn a_gold_cancellation_overtakes_its_basic_story() {
    let mut world = World::new(7);
    let [(near, _), (far, _)] = [world.add_three(), world.add_three()];
    let source = world.add_source(near);
    let sinks = [
        world.listen(&[near], Start::Now),
        world.listen(&[far], Start::Now),
    ];
    world.stop(sinks[0]);
    world.publish_and_wait(source, Item::new("story").with_id("id"));
    let mut cancellation = Item::new("cancellation")
        .with_id("id")
        .with_priority(Priority::Gold);
    cancellation.status = Status::Canceled;
    world.publish_and_wait(source, cancellation);
    world.add(Role::Relay, &[near, far]);
    world.finish();
    for sink in sinks {
        assert_eq!(headlines(&world, sink), ["cancellation"]);
        assert_eq!(
            world.history.readers[&sink].told(),
            ["skipped: 1 item withdrawn"]
        );
    }
}

#[test]
fn a_sink_stops_mid_batch_or_before_its_first_item() {
    let (mut world, _, source) = warmed_up(8, KEEP_ALL);
    let early = world.listen(&[0], Start::Now);
    world.stop(early);
    let paced = crate::qos::policy::SinkQos {
        min_separation: Some(ms(100)),
        paced: true,
        ..Default::default()
    };
    let midway = world.listen_with(&[0], paced);
    for n in 0..10 {
        world.publish(source, Item::new(n.to_string()));
    }
    world.run_until("four items", |world| headlines(world, midway).len() == 4);
    assert_eq!(
        world
            .sink(midway)
            .inbox
            .cursor
            .heads
            .iter()
            .next()
            .unwrap()
            .index,
        4
    );
    world.stop(midway);
    world.finish();
    assert_eq!(
        [early, midway].map(|sink| headlines(&world, sink).len()),
        [10, 10]
    );
}

#[test]
fn an_empty_or_cut_off_replica_looks_least_loaded() {
    for cut_off in [false, true] {
        let (mut world, [first, second, third], source) = warmed_up(9, KEEP_ALL);
        let sinks = [(); 6].map(|()| world.listen(&[0], Start::Now));
        world.run_until("an even spread", |world| {
            world.replica(first).beacon.sinks == 2
        });
        match cut_off {
            true => world.network.cuts.extend([(second, first), (third, first)]),
            false => {
                world.tap = Some(Box::new(move |_, to, m| {
                    to != first || m.priority().is_none()
                }))
            }
        }
        for n in 0..60 {
            world.publish(source, Item::new(n.to_string()));
            world.run_for(ms(100));
        }
        for sink in sinks {
            assert_ne!(world.sink(sink).attachment.unwrap().replica, 1);
            assert_eq!(headlines(&world, sink).len(), 60);
        }
        world.finish();
        world.run_until("an even spread", |world| {
            world.replica(first).beacon.sinks == 2
        });
    }
}

#[test]
fn two_coordinators_lose_and_repeat_nothing() {
    let (mut world, [_, second, third], source) = warmed_up(10, KEEP_ALL);
    let sinks = [(); 4].map(|()| world.listen(&[0], Start::Now));
    world
        .network
        .cuts
        .extend([(second, third), (third, second)]);
    for n in 0..100 {
        world.publish(source, Item::new(n.to_string()));
        world.run_for(ms(60));
    }
    assert_eq!(
        [second, third].map(|r| world.replica(r).beacon.coordinator),
        [2, 3]
    );
    world.finish();
    assert!(
        sinks
            .iter()
            .all(|&sink| headlines(&world, sink).len() == 100)
    );
}

#[test]
fn an_older_stray_replica_gives_way_to_a_working_domain() {
    let mut world = World::new(17);
    let alone = Config {
        id: 9,
        members: vec![9],
        algorithm: Algorithm::Bully,
        retention: KEEP_ALL,
        clock_step_wait: std::time::Duration::ZERO,
    };
    let stray = world.add(Role::Replica(alone), &[0]);
    world.nodes[stray].stray = true;
    world.run_for(ms(1000));
    world.add_three();
    world.split(&[stray]);
    world.run_for(ms(6000));
    world.network.cuts.clear();
    world.run_until("the stray to go", |world| {
        world.replica(stray).halt.is_some()
    });
    world.run_for(ms(2000));
    assert_eq!(world.coordinator(0), Some(3));
}

#[test]
fn a_replica_restored_from_an_old_backup_rejoins() {
    let (mut world, [.., third], source) = warmed_up(11, KEEP_ALL);
    let sink = world.listen(&[0], Start::Now);
    world.publish_and_wait(source, Item::new("before the backup"));
    world.run_for(ms(100));
    let backup = world.nodes[third].disk.contents.lock().unwrap().clone();
    world.publish_and_wait(source, Item::new("after it"));
    world.stop(third);
    *world.nodes[third].disk.contents.lock().unwrap() = backup;
    world.start(third);
    world.publish_and_wait(source, Item::new("after the restore"));
    world.finish();
    assert_eq!(
        headlines(&world, sink),
        ["before the backup", "after it", "after the restore"]
    );
}

#[test]
fn two_sources_hand_the_same_news_to_two_domains() {
    let mut world = World::new(12);
    let domains = [world.add_three().0, world.add_three().0];
    let sink = world.listen(&[0], Start::Now);
    for domain in domains {
        let source = world.add_source(domain);
        let ticket = world.publish_and_wait(source, Item::new("from one feed"));
        assert_eq!(
            world.history.outcome(ticket),
            Some(&Settled::Answered(Outcome::Stored(1)))
        );
    }
    world.add(Role::Relay, &domains);
    world.finish();
    assert_eq!(headlines(&world, sink), ["from one feed"]);
}

#[test]
fn more_journals_than_a_beacon_can_name() {
    let (mut world, [first, _, third], source) = warmed_up(13, KEEP_ALL);
    let sink = world.listen(&[0], Start::Now);
    world.stop(first);
    for round in 0..30 {
        for priority in Priority::DESCENDING {
            world.publish_and_wait(
                source,
                Item::new(format!("{round} {priority}")).with_priority(priority),
            );
        }
        for replica in [third - 1, third] {
            world.stop(replica);
            world.start(replica);
        }
    }
    world.finish();
    assert!(world.replica(third).beacon.journals >= 90);
    assert!(world.replica(third).beacon.heads.len() <= 64);
    assert_eq!(headlines(&world, sink).len(), 90);
}

#[test]
fn relays_in_a_ring_fall_quiet_and_a_pair_does_not_double_the_traffic() {
    let traffic = |relays: &[[usize; 2]]| {
        let mut world = World::new(14);
        for _ in 0..=relays.iter().flatten().copied().max().unwrap() {
            world.add_domain(1, Algorithm::Bully, KEEP_ALL);
        }
        for sides in relays {
            world.add(Role::Relay, sides);
        }
        let source = world.add_source(0);
        world.run_for(ms(2000));
        for n in 0..50 {
            world.publish(source, Item::new(n.to_string()));
            world.run_for(ms(100));
        }
        world.finish();
        world.run_for(ms(1000));
        let sent = world.news_sent;
        world.run_for(ms(5000));
        assert_eq!(world.news_sent, sent);
        sent
    };
    // For each item: a submission, a reply, an offer and a copy.
    assert_eq!(traffic(&[[0, 1]]), 200);
    assert_eq!(traffic(&[[0, 1], [1, 0]]), 200);
    traffic(&[[0, 1], [1, 2], [2, 0]]);
}

#[test]
fn a_standby_relay_steps_in_for_one_that_is_heard_but_copies_nothing() {
    for broken in 0..2 {
        let mut world = World::new(15);
        let domains = [(); 2].map(|()| world.add_domain(1, Algorithm::Bully, KEEP_ALL));
        let broken = [(); 2].map(|()| world.add(Role::Relay, &domains))[broken];
        world.tap = Some(Box::new(move |from, _, m| {
            from != broken || m.priority().is_none()
        }));
        let (source, sink) = (world.add_source(0), world.listen(&[1], Start::Now));
        world.publish(source, Item::new("across"));
        world.run_until("the item to cross", |world| {
            headlines(world, sink) == ["across"]
        });
    }
}
