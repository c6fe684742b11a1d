use std::time::Duration;

use super::{assert_refused, secs};
use crate::qos::error::QosError;
use crate::qos::policy::{Reliability, SinkQos, SourceQos, Start};

fn source(change: impl FnOnce(&mut SourceQos)) -> Result<(), QosError> {
    let mut qos = SourceQos::default();
    change(&mut qos);
    qos.validate()
}

fn sink(change: impl FnOnce(&mut SinkQos)) -> Result<(), QosError> {
    let mut qos = SinkQos::default();
    change(&mut qos);
    qos.validate()
}

#[test]
fn values_at_their_limits_are_accepted() {
    let century = secs(3_155_760_000);
    source(|q| (q.trust, q.batch_item_bytes) = (Some(100), Some(64_000))).unwrap();
    source(|q| (q.deadline, q.lifespan, q.batch_wait) = (century, century, century)).unwrap();
    source(|q| (q.batch_bytes, q.batch_wait) = (Some(0), secs(0))).unwrap();
    sink(|q| (q.min_separation, q.deadline, q.paced) = (secs(2), secs(2), true)).unwrap();
    sink(|q| q.filter.words = vec!["x".repeat(1024); 256]).unwrap();
    sink(|q| q.reliability = Reliability::BestEffort).unwrap();
}

#[test]
fn an_impossible_source_is_refused_with_both_values() {
    assert_refused(source(|q| q.trust = Some(101)), &["101", "100"]);
    assert_refused(source(|q| q.deadline = secs(0)), &["deadline 0s"]);
    assert_refused(source(|q| q.lifespan = secs(0)), &["lifespan 0s"]);
    assert_refused(source(|q| q.lifespan = Some(Duration::MAX)), &["100 years"]);
    assert_refused(source(|q| q.batch_wait = secs(1 << 40)), &["100 years"]);
    assert_refused(
        source(|q| q.batch_bytes = Some(64_001)),
        &["64001", "64000"],
    );
    assert_refused(
        source(|q| (q.batch_item_bytes, q.batch_bytes) = (Some(501), Some(500))),
        &["item size 501", "batch size 500"],
    );
    assert_refused(
        source(|q| (q.batch_wait, q.deadline) = (secs(3), secs(2))),
        &["wait 3s", "deadline 2s"],
    );
    assert_refused(
        source(|q| (q.batch_wait, q.lifespan) = (secs(3), secs(2))),
        &["wait 3s", "lifespan 2s"],
    );
    assert_refused(
        source(|q| (q.batch_wait, q.batch_bytes) = (secs(3), Some(0))),
        &["wait 3s", "batch size 0"],
    );
}

#[test]
fn an_impossible_sink_is_refused_with_both_values() {
    assert_refused(
        sink(|q| (q.min_separation, q.deadline) = (secs(3), secs(2))),
        &["separation 3s", "deadline 2s"],
    );
    assert_refused(sink(|q| q.paced = true), &["paced", "separation"]);
    assert_refused(
        sink(|q| (q.paced, q.min_separation) = (true, secs(0))),
        &["paced"],
    );
    assert_refused(sink(|q| q.deadline = secs(0)), &["deadline 0s"]);
    assert_refused(sink(|q| q.min_separation = secs(1 << 40)), &["100 years"]);
    assert_refused(sink(|q| q.start = Start::Last(0)), &["last 0"]);
    assert_refused(
        sink(|q| q.start = Start::Since(Duration::MAX)),
        &["100 years"],
    );
    assert_refused(
        sink(|q| (q.reliability, q.start) = (Reliability::BestEffort, Start::Last(5))),
        &["best-effort", "last 5"],
    );
    assert_refused(sink(|q| q.filter.min_trust = 101), &["101", "100"]);
    assert_refused(
        sink(|q| q.filter.topics = vec!["x".into(); 257]),
        &["257", "256"],
    );
    assert_refused(
        sink(|q| q.filter.sources = vec!["x".repeat(1025)]),
        &["1025", "1024"],
    );
}
