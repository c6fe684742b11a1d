//! Wrong clocks, and members that have removed what others still hold.

use std::time::Duration;

use super::ms;
use super::node::{NodeId, Role};
use super::world::{KEEP_ALL, World};
use crate::item::Item;
use crate::protocol::election::Algorithm;
use crate::protocol::replica::log::Retention;
use crate::qos::policy::Start;

const DAY_MS: i64 = 86_400_000;
const ITEMS: u64 = 10;

fn publish_all(world: &mut World, source: NodeId) {
    for number in 0..ITEMS {
        world.publish_and_wait(source, Item::new(number.to_string()));
    }
}

fn held(world: &World, replicas: &[NodeId]) -> Vec<u64> {
    replicas
        .iter()
        .map(|&id| world.replica(id).beacon.items)
        .collect()
}

/// Of three replicas only `keeper` still holds the items. The sink was stopped before they came.
fn with_one_keeper(keeper: NodeId) -> (World, NodeId) {
    let mut world = World::new(keeper as u64);
    let (_, replicas) = world.add_three();
    for id in replicas.into_iter().filter(|&id| id != keeper) {
        set_age(&mut world, id, ms(500));
    }
    let (source, sink) = (world.add_source(0), world.listen(&[0], Start::Now));
    world.stop(sink);
    publish_all(&mut world, source);
    let wanted = replicas.map(|id| if id == keeper { ITEMS } else { 0 });
    world.run_until("retention", |world| held(world, &replicas) == wanted);
    (world, sink)
}

fn set_age(world: &mut World, replica: NodeId, age: Duration) {
    if let Role::Replica(config) = &mut world.nodes[replica].role {
        config.retention.age = age;
    }
    world.stop(replica);
    world.start(replica);
}

#[test]
fn a_step_of_the_clock_ages_nothing() {
    for (before, during, after) in [(0, 40, 0), (-40, -40, 0), (0, 40, 40)] {
        let mut world = World::new(1);
        let (_, replicas) = world.add_three();
        let source = world.add_source(0);
        let set_clocks = |world: &mut World, days: i64| {
            replicas
                .iter()
                .for_each(|&id| world.nodes[id].skew_ms = days * DAY_MS);
            world.run_for(ms(3000));
        };
        set_clocks(&mut world, before);
        publish_all(&mut world, source);
        set_clocks(&mut world, during);
        world.stop(replicas[0]);
        world.start(replicas[0]);
        set_clocks(&mut world, after);
        assert_eq!(held(&world, &replicas), [ITEMS; 3]);
    }
}

#[test]
fn items_bear_the_right_time_again_once_a_clock_is_set_right() {
    let mut world = World::new(1);
    world.add_domain(1, Algorithm::Bully, KEEP_ALL);
    let source = world.add_source(0);
    for (days, headline) in [(8, "misdated"), (0, "old"), (0, "recent")] {
        world.run_for(ms(5000));
        world.nodes[0].skew_ms = days * DAY_MS;
        world.publish_and_wait(source, Item::new(headline));
    }
    let sink = world.listen(&[0], Start::Since(ms(2000)));
    world.finish();
    assert!(!world.history.readers[&sink].headlines().contains(&"old"));
    assert_eq!(
        world.history.readers[&sink].headlines().last(),
        Some(&"recent")
    );
}

#[test]
fn news_ages_across_restarts_and_under_a_clock_that_went_back() {
    let mut world = World::new(1);
    world.add_domain(
        1,
        Algorithm::Bully,
        Retention {
            age: ms(10_000),
            ..KEEP_ALL
        },
    );
    let source = world.add_source(0);
    publish_all(&mut world, source);
    world.nodes[0].skew_ms = -DAY_MS;
    for left in [ITEMS, ITEMS, ITEMS, 0] {
        world.stop(0);
        world.start(0);
        world.run_for(ms(3200));
        assert_eq!(held(&world, &[0]), [left]);
    }
}

#[test]
fn a_sink_finds_the_one_member_that_holds_the_items() {
    for keeper in 0..3 {
        let (mut world, resumed) = with_one_keeper(keeper);
        let starts = [
            Start::All,
            Start::Since(ms(60_000)),
            Start::Last(20),
            Start::Last(4),
        ];
        let sinks = starts.map(|start| world.listen(&[0], start));
        world.finish();
        let count = |sink| world.history.readers[&sink].items.len();
        assert_eq!((count(resumed), sinks.map(count)), (10, [10, 10, 10, 4]));
    }
}

#[test]
fn an_empty_replica_refills_from_the_one_member_that_holds_the_items() {
    for (keeper, wiped) in [(0, 1), (0, 2), (1, 0), (2, 0)] {
        let (mut world, _) = with_one_keeper(keeper);
        world.stop(keeper);
        world.wipe(wiped);
        set_age(&mut world, wiped, KEEP_ALL.age);
        world.run_for(ms(2000));
        world.finish();
        world.run_for(ms(200));
        assert_eq!(held(&world, &[wiped]), [ITEMS]);
    }
}

#[test]
fn a_relay_reads_from_the_one_member_that_holds_the_items() {
    for keeper in 0..3 {
        let (mut world, _) = with_one_keeper(keeper);
        let (far, replicas) = world.add_three();
        world.add(Role::Relay, &[0, far]);
        world.finish();
        world.run_for(ms(200));
        assert_eq!(held(&world, &replicas), [ITEMS; 3]);
    }
}

#[test]
fn a_gap_is_told_in_the_end_if_the_only_holder_stays_away() {
    for is_heard in [false, true] {
        let (mut world, sink) = with_one_keeper(0);
        world.history.allows_gaps = true;
        match is_heard {
            true => drop(world.network.cuts.insert((sink, 0))),
            false => world.stop(0),
        }
        world.start(sink);
        world.run_until("the gap", |world| {
            world.history.readers[&sink].excused() == (ITEMS, 0)
        });
    }
}
