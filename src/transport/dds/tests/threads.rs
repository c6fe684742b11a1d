//! A transport outlives either thread of rustdds.

use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{SignalKind, signal};

use super::*;
use crate::testing::isolation::isolate;
use crate::transport::dds::recovery::guarded::Guarded;

/// Linux cuts names to 15 bytes.
fn thread_named(name: &str) -> Option<Pid> {
    let mut tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    let task = tasks.find(|task| {
        std::fs::read_to_string(task.path().join("comm")).is_ok_and(|comm| comm.trim() == name)
    })?;
    Pid::from_raw(task.file_name().to_str()?.parse().ok()?)
}

fn has_probe(participant: &Guarded) -> bool {
    let topics = participant.call(|dds| Ok(dds.discovered_topics())).unwrap();
    topics
        .iter()
        .any(|topic| topic.topic_name() == crate::transport::dds::recovery::liveness_probe::TOPIC)
}

#[tokio::test]
async fn a_participant_that_loses_a_thread_is_replaced() {
    // In a process of its own, so that the threads are this transport's.
    if !isolate("true") {
        return;
    }
    let _handler = signal(SignalKind::window_change()).unwrap();
    let transport = transport(216).await;
    let participant = transport.participant();
    let own = || participant.borrow().as_ref().map(|guarded| guarded.own);
    for name in ["RustDDS discove", "RustDDS Partici"] {
        // Until then, the failure to make this writer would give the loss away.
        until(|| participant.borrow().as_ref().is_some_and(has_probe)).await;
        let (old, thread) = (own(), thread_named(name).unwrap());
        // Linux prefers the thread that a signal names, and the interrupted wait ends it.
        until(|| kill_process(thread, Signal::WINCH).is_err()).await;
        until(|| own().is_some() && own() != old).await;
    }
}
