//! The policies whose effect is a matter of time or of messages, which a simulated clock shows exactly.

use std::cell::RefCell;
use std::rc::Rc;

use super::ms;
use super::node::{NodeId, Role};
use super::world::World;
use crate::item::{Item, Priority, Status};
use crate::protocol::message::Message;
use crate::protocol::sink::event::Notice;
use crate::qos::policy::{Reliability, SinkQos, SourceQos, Start};

fn world() -> World {
    let mut world = World::new(1);
    world.add_three();
    world.run_for(ms(1000));
    world
}

fn sized(headline: impl ToString, bytes: usize) -> Item {
    Item::new(headline.to_string()).with_body("x".repeat(bytes))
}

/// Collects what `measure` makes of each message that is sent from now on.
fn record<T: 'static>(
    world: &mut World,
    measure: impl Fn(NodeId, &Message) -> Option<T> + 'static,
) -> Rc<RefCell<Vec<T>>> {
    let seen = Rc::new(RefCell::new(Vec::new()));
    let log = Rc::clone(&seen);
    world.tap = Some(Box::new(move |_, to, message| {
        log.borrow_mut().extend(measure(to, message));
        true
    }));
    seen
}

/// The number of items in each batch, when items of these sizes are published at these times.
fn batches(qos: SourceQos, items: &[(u64, usize)]) -> Vec<usize> {
    let mut world = world();
    let source = world.add(Role::Source(qos), &[0]);
    world.run_for(ms(300));
    let seen = record(&mut world, |_, message| match message {
        Message::Submit(submit) => Some(submit.sizes.len()),
        _ => None,
    });
    for (n, &(pause, bytes)) in items.iter().enumerate() {
        if pause > 0 {
            world.run_for(ms(pause));
        }
        world.publish(source, sized(n, bytes));
    }
    world.run_until("acks", |world| world.history.acked() == items.len());
    seen.take()
}

#[test]
fn batches_follow_their_size_item_size_and_wait() {
    let default = SourceQos::default;
    assert_eq!(batches(default(), &[(0, 10_000); 8]), [6, 2]);
    assert_eq!(batches(default(), &[(1, 10); 3]), [1, 1, 1]);
    assert_eq!(
        batches(
            SourceQos {
                batch_bytes: Some(0),
                ..default()
            },
            &[(0, 10); 3]
        ),
        [1, 1, 1]
    );
    assert_eq!(
        batches(
            SourceQos {
                batch_bytes: Some(25_000),
                ..default()
            },
            &[(0, 10_000); 4]
        ),
        [2, 2]
    );
    let small_only = SourceQos {
        batch_item_bytes: Some(1000),
        ..default()
    };
    assert_eq!(
        batches(small_only, &[(0, 10), (0, 10), (0, 2000), (0, 10)]),
        [2, 1, 1]
    );
    let patient = SourceQos {
        batch_wait: Some(ms(100)),
        ..default()
    };
    assert_eq!(batches(patient, &[(30, 10); 6]), [4, 2]);
}

#[test]
fn gold_overtakes_at_the_source_the_relay_and_in_catch_up_and_basic_is_not_starved() {
    let mut world = world();
    let far = world.add_three().0;
    let source = world.add_source(0);
    let (live, distant) = (
        world.listen(&[0], Start::Now),
        world.listen(&[far], Start::Now),
    );
    let mut last = 0;
    for (priority, count) in [(Priority::Basic, 300), (Priority::Gold, 300)] {
        for n in 0..count {
            last = world.publish(
                source,
                sized(format!("{priority} {n}"), 10_000).with_priority(priority),
            );
        }
    }
    world.run_until("acks", |world| world.history.acked() > last);
    let late = world.listen(&[0], Start::All);
    world.add(Role::Relay, &[0, far]);
    world.finish();
    for sink in [live, distant, late] {
        let order = world.history.readers[&sink].headlines();
        let place = |headline: &str| order.iter().position(|&h| h == headline).unwrap();
        assert!(place("gold 0") < place("basic 100"), "sink {sink}");
        assert!(place("basic 0") < place("gold 299"), "sink {sink}");
        assert!(
            sink == live || place("gold 299") < place("basic 200"),
            "sink {sink}"
        );
    }
    assert_eq!(world.history.readers[&late].headlines()[0], "gold 0");
}

#[test]
fn a_deadline_is_told_each_time_that_it_passes() {
    let mut world = world();
    let source = world.add_source(0);
    let sink = world.listen_with(
        &[0],
        SinkQos {
            deadline: Some(ms(500)),
            ..SinkQos::default()
        },
    );
    for n in 0..5 {
        world.run_for(ms(300));
        world.publish(source, sized(n, 0));
    }
    world.run_for(ms(1700));
    let reader = &world.history.readers[&sink];
    let missed = |n: u32| {
        (
            reader.items[4].0 + ms(500) * n,
            Notice::DeadlineMissed { deadline: ms(500) },
        )
    };
    assert_eq!(reader.notices, [1, 2, 3].map(missed));
}

#[test]
fn a_rate_limit_drops_or_paces_and_lets_a_withdrawal_through() {
    let mut world = world();
    let source = world.add_source(0);
    let limited = |paced| SinkQos {
        min_separation: Some(ms(1000)),
        paced,
        ..SinkQos::default()
    };
    let [dropping, paced] = [false, true].map(|paced| world.listen_with(&[0], limited(paced)));
    for n in 0..4 {
        world.publish(source, sized(n, 0));
        world.run_for(ms(if n == 2 { 1000 } else { 100 }));
        if n == 1 {
            let mut hold = Item::new("hold").with_id("0").with_priority(Priority::Gold);
            hold.status = Status::Withheld;
            world.publish(source, hold);
        }
    }
    world.finish();
    let readers = &world.history.readers;
    assert_eq!(readers[&dropping].headlines(), ["0", "hold", "3"]);
    assert_eq!(readers[&dropping].excused(), (0, 2));
    assert_eq!(readers[&paced].headlines(), ["0", "hold", "1", "2", "3"]);
    let times = [0, 2, 3, 4].map(|at| readers[&paced].items[at].0);
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] == ms(1000)));
}

#[test]
fn a_sink_hears_its_own_partition_and_history_goes_to_the_requester_alone() {
    let mut world = world();
    let source = world.add_source(0);
    let sinks = [(); 3].map(|()| world.listen(&[0], Start::Now));
    world.run_for(ms(3000));
    let news = record(&mut world, |to, message| message.priority().map(|_| to));
    world.publish_and_wait(source, sized("one", 0));
    world.run_for(ms(500));
    let late = world.listen(&[0], Start::All);
    world.run_for(ms(500));
    for sink in sinks.into_iter().chain([late]) {
        let got = news.borrow().iter().filter(|&&to| to == sink).count();
        assert!(
            got == 1 || (sink == late && got == 2),
            "sink {sink} got {got} messages"
        );
    }
}

#[test]
fn filtering_at_the_replica_saves_the_bytes() {
    let mut world = world();
    let source = world.add_source(0);
    let sinks = [false, true].map(|filter_at_replica| {
        let mut qos = SinkQos {
            filter_at_replica,
            ..SinkQos::default()
        };
        qos.filter.topics.push("0".into());
        world.listen_with(&[0], qos)
    });
    world.run_for(ms(2000));
    let bytes = record(&mut world, |to, m| {
        m.priority().map(|_| (to, m.encode().len()))
    });
    for n in 0..200 {
        world.publish(source, sized(n, 1000).with_topic((n % 10).to_string()));
        world.run_for(ms(10));
    }
    world.run_for(ms(1000));
    let [all, filtered] = sinks.map(|sink| {
        bytes
            .borrow()
            .iter()
            .filter(|b| b.0 == sink)
            .map(|b| b.1)
            .sum::<usize>()
    });
    assert!(filtered * 8 < all, "{filtered} of {all} bytes");
    world.finish();
}

#[test]
fn best_effort_sends_nothing_twice_and_a_best_effort_sink_is_told_what_it_missed() {
    let mut world = world();
    world.history.allows_gaps = true;
    let reliability = Reliability::BestEffort;
    let source = world.add(
        Role::Source(SourceQos {
            reliability,
            ..SourceQos::default()
        }),
        &[0],
    );
    let reliable = world.listen(&[0], Start::Now);
    let careless = world.listen_with(
        &[0],
        SinkQos {
            reliability,
            ..SinkQos::default()
        },
    );
    world.run_for(ms(4000));
    world.tap = Some(Box::new(move |_, _, message| match message {
        Message::Submit(submit) => submit.first != 2,
        Message::Live(batch) => batch.first != 2,
        _ => true,
    }));
    for n in 1..=4 {
        world.publish(source, sized(n, 0));
        world.run_for(ms(500));
    }
    let readers = &world.history.readers;
    assert_eq!(readers[&reliable].headlines(), ["1", "3", "4"]);
    assert_eq!(readers[&careless].headlines(), ["1", "4"]);
    assert_eq!(readers[&careless].excused(), (1, 0));
}

#[test]
fn a_stuck_sink_holds_little_and_later_gets_all() {
    let mut world = world();
    let source = world.add_source(0);
    let [stuck, healthy] = [(); 2].map(|()| world.listen(&[0], Start::Now));
    world.nodes[stuck].reads = false;
    for n in 0..150 {
        world.publish(source, sized(n, 100_000));
    }
    world.run_until("the healthy sink", |world| {
        world.history.readers[&healthy].items.len() == 150
    });
    assert!(world.sink(stuck).inbox.bytes() < 4 << 20);
    world.nodes[stuck].reads = true;
    world.finish();
}

#[test]
fn a_sink_roams_when_its_domain_falls_silent_and_returns_when_it_is_steady() {
    let mut world = world();
    let far = world.add_three().0;
    let sink = world.listen(&[0, far], Start::Now);
    let cut = |world: &mut World| {
        world
            .network
            .cuts
            .extend((0..3).map(|replica| (replica, sink)))
    };
    let side = |world: &World| world.sink(sink).attachment.unwrap().side;
    world.run_for(ms(1000));
    for _ in 0..3 {
        cut(&mut world);
        world.run_for(ms(600));
        world.network.cuts.clear();
        world.run_for(ms(1500));
        assert_eq!(side(&world), 1);
    }
    world.run_for(ms(1000));
    let told = [
        "roamed from domain 0 to domain 1",
        "roamed from domain 1 to domain 0",
    ];
    assert_eq!(world.history.readers[&sink].told(), told);
}
