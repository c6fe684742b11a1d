//! Stories under the faults that random seeds seldom line up.

use super::ms;
use super::node::{NodeId, Role};
use super::world::{KEEP_ALL, World};
use crate::item::{Item, Priority, Status};
use crate::protocol::election::Algorithm;
use crate::protocol::message::{Message, Outcome};
use crate::protocol::publish_options::PublishOptions;
use crate::protocol::replica::log::Retention;
use crate::protocol::source::Settled;
use crate::qos::policy::{SinkQos, Start};

fn story(headline: &str) -> Item {
    Item::new(headline).with_id("id")
}

fn hold() -> Item {
    Item {
        status: Status::Withheld,
        ..story("hold")
    }
}

fn outcome(world: &mut World, source: NodeId, item: Item, options: PublishOptions) -> Outcome {
    let ticket = world.publish_with(source, item, &options);
    world.await_ack(ticket);
    match world.history.outcome(ticket) {
        Some(Settled::Answered(outcome)) => outcome.clone(),
        other => panic!("{other:?}"),
    }
}

/// Two domains with a source and a sink each, once both have version 1. The relay is then stopped.
fn cut_after_version_1(options: PublishOptions) -> (World, [NodeId; 2], [NodeId; 2]) {
    let mut world = World::new(1);
    let domains = [world.add_three().0, world.add_three().0];
    let relay = world.add(Role::Relay, &domains);
    let sinks = domains.map(|domain| world.listen(&[domain], Start::Now));
    let sources = domains.map(|domain| world.add_source(domain));
    outcome(&mut world, sources[0], story("first"), options);
    world.run_until("the story to cross", |world| {
        world.history.readers[&sinks[1]].items.len() == 1
    });
    world.stop(relay);
    (world, sources, sinks)
}

fn last_of(world: &World, sink: NodeId) -> (&str, u32) {
    let (_, item) = world.history.readers[&sink].items.last().unwrap();
    (&item.headline, item.version)
}

#[test]
fn an_urgent_correction_waits_for_its_story() {
    for is_interop in [false, true] {
        let mut world = World::new(1);
        world.add_three();
        let (sink, source) = (world.listen(&[0], Start::Now), world.add_source(0));
        let writer = world.add_interop_writer(source, true);
        for item in [story("at 9"), story("at 10").with_priority(Priority::Gold)] {
            match is_interop {
                true => world.write_interop(writer, item),
                false => world.publish(source, item),
            };
        }
        world.finish();
        assert_eq!(last_of(&world, sink), ("at 10", 2));
    }
}

#[test]
fn two_domains_give_one_number_to_two_corrections() {
    let (mut world, sources, sinks) = cut_after_version_1(PublishOptions::new());
    for (source, headline) in sources.into_iter().zip(["near", "far"]) {
        assert_eq!(
            outcome(&mut world, source, story(headline), PublishOptions::new()),
            Outcome::Stored(2)
        );
    }
    world.finish();
    assert_eq!(last_of(&world, sinks[0]), last_of(&world, sinks[1]));
}

#[test]
fn a_feed_that_has_not_heard_of_a_hold_does_not_lift_it() {
    let feed = PublishOptions::new().automatic();
    let (mut world, [agency, desk], sinks) = cut_after_version_1(feed.clone());
    outcome(&mut world, desk, hold(), PublishOptions::new());
    for headline in ["second", "third"] {
        outcome(&mut world, agency, story(headline), feed.clone());
    }
    world.finish();
    assert_eq!(sinks.map(|sink| last_of(&world, sink)), [("hold", 4); 2]);
    assert_eq!(
        world.history.readers[&sinks[1]].headlines(),
        ["first", "hold", "hold"]
    );
    assert!(matches!(
        outcome(&mut world, agency, story("fourth"), feed),
        Outcome::Refused(_)
    ));
}

#[test]
fn an_embargo_ends_once_by_the_clocks_of_a_majority_and_outlasts_retention() {
    let mut world = World::new(1);
    world.history.allows_gaps = true;
    let domains = [(); 2].map(|()| {
        world.add_domain(
            3,
            Algorithm::Bully,
            Retention {
                age: ms(1000),
                ..KEEP_ALL
            },
        )
    });
    world.add(Role::Relay, &domains);
    let sinks = domains.map(|domain| world.listen(&[domain], Start::Now));
    let early = world.listen_with(
        &[0],
        SinkQos {
            embargoed: true,
            ..SinkQos::default()
        },
    );
    let source = world.add_source(0);
    let ends_at = world.time + ms(10_000);
    let embargoed = Some(world.nodes[0].now(ends_at).wall.into());
    world.nodes[2].skew_ms = 3_600_000;
    world.publish_and_wait(
        source,
        Item {
            embargoed,
            ..story("draft")
        },
    );
    world.publish_and_wait(source, story("final"));
    world.run_for(ms(3000));
    for replica in world.domains.concat() {
        world.stop(replica);
        world.start(replica);
    }
    world.run_for(ends_at - world.time - ms(10));
    world.stop(2);
    world.run_for(ms(2000));
    let headlines = |world: &World, sink| world.history.readers[&sink].headlines().join(" ");
    assert_eq!(sinks.map(|sink| headlines(&world, sink)), ["final"; 2]);
    world.finish();
    assert_eq!(sinks.map(|sink| headlines(&world, sink)), ["final"; 2]);
    assert_eq!(headlines(&world, early), "draft final final");
}

#[test]
fn a_new_member_learns_of_stories_that_retention_has_removed() {
    let mut world = World::new(1);
    world.history.allows_orphans = true;
    world.add_domain(
        3,
        Algorithm::Bully,
        Retention {
            age: ms(500),
            ..KEEP_ALL
        },
    );
    let source = world.add_source(0);
    for item in [story("first"), story("second"), hold()] {
        world.publish_and_wait(source, item);
    }
    world.run_for(ms(2000));
    for replica in 0..3 {
        world.wipe(replica);
        world.finish();
    }
    let feed = PublishOptions::new().automatic();
    assert!(matches!(
        outcome(&mut world, source, story("feed"), feed),
        Outcome::Refused(_)
    ));
    let correction = PublishOptions::new().correction();
    assert_eq!(
        outcome(&mut world, source, story("checked"), correction),
        Outcome::Stored(4)
    );
}

#[test]
fn a_hold_that_aged_out_during_a_cut_still_reaches_the_other_domain() {
    let mut world = World::new(1);
    world.history.allows_gaps = true;
    let brief = Retention {
        age: ms(500),
        ..KEEP_ALL
    };
    world.add_domain(1, Algorithm::Bully, brief);
    world.add_three();
    let relay = world.add(Role::Relay, &[0, 1]);
    let (sink, source) = (world.listen(&[1], Start::Now), world.add_source(0));
    world.publish_and_wait(source, story("first"));
    world.run_until("the story to cross", |world| {
        world.history.readers[&sink].items.len() == 1
    });
    world.stop(relay);
    world.publish_and_wait(source, hold());
    world.run_for(ms(2000));
    world.finish();
    let (source, feed) = (world.add_source(1), PublishOptions::new().automatic());
    assert!(matches!(
        outcome(&mut world, source, story("feed"), feed),
        Outcome::Refused(_)
    ));
}

#[test]
fn a_rival_stands_if_the_text_that_won_the_tie_has_aged_out() {
    // The digests favour the older text in one of the two runs.
    for [older, newer] in [["one", "other"], ["other", "one"]] {
        let mut world = World::new(1);
        world.history.allows_gaps = true;
        let brief = Retention {
            age: ms(2000),
            ..KEEP_ALL
        };
        let domains = [
            world.add_domain(1, Algorithm::Bully, brief),
            world.add_three().0,
        ];
        let relay = world.add(Role::Relay, &domains);
        let sinks = domains.map(|domain| world.listen(&[domain], Start::Now));
        let sources = domains.map(|domain| world.add_source(domain));
        world.publish_and_wait(sources[0], story("first"));
        world.run_until("the story to cross", |world| {
            world.history.readers[&sinks[1]].items.len() == 1
        });
        world.stop(relay);
        world.publish_and_wait(sources[0], story(older));
        world.run_for(ms(5000));
        world.publish_and_wait(sources[1], story(newer));
        world.finish();
        assert_eq!(sinks.map(|sink| last_of(&world, sink).0), [newer; 2]);
    }
}

#[test]
fn a_story_is_found_behind_many_segments_of_the_index() {
    let mut world = World::new(1);
    world.add_domain(1, Algorithm::Bully, KEEP_ALL);
    let source = world.add_source(0);
    world.publish(source, story("first"));
    for round in 0..20 {
        let tickets: Vec<_> = (0..100)
            .map(|n| world.publish(source, Item::new(format!("{round} {n}"))))
            .collect();
        world.await_ack(tickets[99]);
    }
    world.stop(0);
    world.start(0);
    assert_eq!(
        outcome(&mut world, source, story("first"), PublishOptions::new()),
        Outcome::Duplicate(1)
    );
    assert_eq!(
        outcome(&mut world, source, hold(), PublishOptions::new()),
        Outcome::Stored(2)
    );
}

#[test]
fn a_change_that_vanishes_unacked_costs_no_sink_the_story() {
    for status in [Status::Usable, Status::Withheld, Status::Canceled] {
        let mut world = World::new(1);
        world.history.allows_orphans = true;
        let (_, [first, second, author]) = world.add_three();
        let source = world.add_source(0);
        world.publish_and_wait(source, story("first"));
        // The sinks can read only from the author, and no one else gets the change.
        let live = world.listen(&[0], Start::All);
        let late = live + 1;
        world.tap = Some(Box::new(move |from, to, message| match message {
            Message::Copy(_) | Message::Pulled(_) => ![first, second].contains(&to),
            _ => ![first, second].contains(&from) || ![live, late].contains(&to),
        }));
        world.run_until("the sink to move", |world| {
            world
                .sink(live)
                .attachment
                .is_some_and(|attachment| attachment.replica == 3)
        });
        let change = Item {
            status,
            ..story("change").with_priority(Priority::Gold)
        };
        world.publish(source, change);
        world.run_for(ms(20));
        world.stop(source);
        assert_eq!(world.listen(&[0], Start::All), late);
        world.run_for(ms(500));
        world.wipe(author);
        world.finish();
        assert_eq!(
            [live, late].map(|sink| last_of(&world, sink)),
            [("first", 1); 2]
        );
    }
}

#[test]
fn a_correction_reaches_the_sinks_of_every_replica_without_waiting_for_a_beacon() {
    let mut world = World::new(1);
    world.add_three();
    let sinks = [(); 3].map(|()| world.listen(&[0], Start::Now));
    let source = world.add_source(0);
    world.run_for(ms(5000));
    for version in 1..20 {
        world.publish_and_wait(source, story(&version.to_string()));
        world.run_for(ms(15));
        assert_eq!(sinks.map(|sink| last_of(&world, sink).1), [version; 3]);
    }
}

#[test]
fn a_live_sink_gets_every_version_of_a_burst() {
    let mut world = World::new(1);
    world.add_three();
    let (sink, source) = (world.listen(&[0], Start::Now), world.add_source(0));
    world.run_for(ms(2000));
    for version in 1..=20 {
        world.publish(source, story(&version.to_string()));
    }
    world.finish();
    assert_eq!(world.history.readers[&sink].items.len(), 20);
}

#[test]
fn a_replica_that_copies_many_stories_sends_its_sinks_elsewhere() {
    let mut world = World::new(1);
    (world.history.allows_gaps, world.history.allows_orphans) = (true, true);
    world.add_domain(
        3,
        Algorithm::Bully,
        Retention {
            age: ms(500),
            ..KEEP_ALL
        },
    );
    let source = world.add_source(0);
    let kill = |number: u32| Item {
        status: Status::Canceled,
        ..Item::new(number.to_string())
    };
    let tickets = Vec::from_iter(
        (0..1500).map(|n| world.publish_with(source, kill(n), &PublishOptions::new().force())),
    );
    world.await_ack(tickets[1499]);
    world.run_for(ms(2000));
    world.wipe(0);
    world.start(0);
    let mut beacons = 0;
    // About a page a second gets through.
    world.tap = Some(Box::new(move |from, to, message| {
        beacons += u32::from((from, to) == (1, 0) && matches!(message, Message::Beacon(_)));
        !matches!(message, Message::PulledStories(_))
            || (beacons >= 10 && std::mem::take(&mut beacons) > 0)
    }));
    world.run_until("it to serve", |world| world.replica(0).beacon.serving);
    world.run_until("it to turn sinks away", |world| {
        !world.replica(0).beacon.serving
    });
    world.finish();
}

#[test]
fn news_that_waits_for_a_majority_is_a_trouble() {
    let mut world = World::new(1);
    world.add_domain(2, Algorithm::Bully, KEEP_ALL);
    let source = world.add_source(0);
    world.publish_and_wait(source, story("first"));
    world.stop(0);
    world.publish(source, hold());
    world.run_until("the trouble", |world| {
        !world.replica(1).beacon.troubles.is_empty()
    });
    world.finish();
    assert!(world.replica(1).beacon.troubles.is_empty());
}

#[test]
fn an_item_that_was_refused_is_not_taken_when_it_is_sent_again() {
    let mut world = World::new(1);
    world.add_domain(1, Algorithm::Bully, KEEP_ALL);
    let sink = world.listen(&[0], Start::Now);
    let [desk, late] = [(); 2].map(|()| world.add_source(0));
    world.add_outbox(late);
    outcome(&mut world, desk, hold(), PublishOptions::new().force());
    world.tap = Some(Box::new(move |_, to, message| {
        to != late || !matches!(message, Message::Acked(_))
    }));
    let refused = world.publish(late, story("the held text"));
    world.publish(late, Item::new("next").with_id("other"));
    world.run_until("the next item", |world| {
        world.history.readers[&sink].headlines().contains(&"next")
    });
    outcome(
        &mut world,
        desk,
        story("corrected"),
        PublishOptions::new().correction(),
    );
    world.stop(late);
    world.tap = None;
    world.finish();
    assert!(!world.history.published[refused].is_acked());
    assert_eq!(last_of(&world, sink), ("corrected", 2));
}
