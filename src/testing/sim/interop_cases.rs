//! The hard cases of writers that know of no replica. The checker holds them to their order too.

use std::ops::Range;

use super::interop::WriterId;
use super::ms;
use super::node::NodeId;
use super::world::{KEEP_ALL, World};
use crate::item::Item;
use crate::protocol::election::Algorithm;
use crate::qos::policy::Start;

struct Stage {
    world: World,
    replicas: [NodeId; 3],
    host: NodeId,
    writer: WriterId,
    sinks: Vec<NodeId>,
}

impl Stage {
    /// Replica 3 coordinates, and each replica has a sink.
    fn new(is_reliable: bool) -> Self {
        let mut world = World::new(1);
        world.add_domain(3, Algorithm::Bully, KEEP_ALL);
        world.run_until("a coordinator", |world| world.coordinator(0) == Some(3));
        let sinks = (0..3).map(|_| world.listen(&[0], Start::Now)).collect();
        world.run_for(ms(5000));
        let host = world.add_source(0);
        Self {
            replicas: world.domains[0].clone().try_into().unwrap(),
            writer: world.add_interop_writer(host, is_reliable),
            world,
            host,
            sinks,
        }
    }

    fn write(&mut self, numbers: Range<usize>) {
        for number in numbers {
            (self.world).write_interop(self.writer, Item::new(number.to_string()));
            self.world.run_for(ms(10));
        }
    }

    fn assert_all_arrive(mut self, count: usize) {
        self.world.finish();
        assert_eq!(self.world.history.acked(), count);
        for sink in self.sinks {
            assert_eq!(self.world.history.readers[&sink].items.len(), count);
        }
    }
}

#[test]
fn an_interop_writer_meets_two_coordinators() {
    let mut stage = Stage::new(true);
    let [first, second, old] = stage.replicas;
    stage.write(0..50);
    let cuts = [first, second].map(|peer| [(old, peer), (peer, old)]);
    stage.world.network.cuts.extend(cuts.as_flattened());
    stage.write(50..400);
    for (replica, coordinator) in [(old, 3), (second, 2)] {
        assert_eq!(stage.world.replica(replica).beacon.coordinator, coordinator);
    }
    stage.world.network.cuts.clear();
    stage.write(400..500);
    stage.assert_all_arrive(500);
}

#[test]
fn an_interop_writer_meets_no_coordinator() {
    let mut stage = Stage::new(true);
    stage.write(0..50);
    stage.world.stop(stage.replicas[2]);
    stage.write(50..100);
    assert_eq!(stage.world.coordinator(0), None);
    stage.write(100..300);
    stage.assert_all_arrive(300);
}

#[test]
fn an_interop_item_that_one_replica_stored_and_the_next_never_heard_is_no_resent_copy() {
    let mut stage = Stage::new(false);
    let [first, second, old] = stage.replicas;
    stage.world.history.allows_late_interop_news = true;
    stage.write(0..5);
    // Only the coordinator hears the next item, and it can tell no one.
    let cuts = &mut stage.world.network.cuts;
    cuts.extend([(stage.host, first), (stage.host, second)]);
    cuts.extend((0..stage.host).map(|other| (old, other)));
    stage.write(5..6);
    stage.world.network.cuts.retain(|&(from, _)| from == old);
    stage.write(6..400);
    stage.assert_all_arrive(400);
}
