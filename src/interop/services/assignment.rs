//! Seats plain sinks. The coordinator gives each a port, and speaks for it as our own sinks do.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

use super::store::Store;
use super::{Failed, Post};
use crate::interop::dds::{Domain, Topic};
use crate::interop::model::{Assign, Join, Leave};
use crate::protocol::address::{Channel, ReplicaId, partition_name};
use crate::protocol::message::{self, JoinCause, Message, Renew};
use crate::transport::dds::Port;
use crate::transport::mailbox::{Mailbox, Packet};

const MAX_NAME_BYTES: usize = 128;
/// Each is a participant, of which a domain suits tens.
const MAX_SINKS: usize = 1024;
/// Longer than the replicas' own lease, which is what unseats a silent sink.
const FORGET_AFTER: Duration = Duration::from_secs(5);
const MAILBOX_BYTES: usize = 1 << 20;

pub(super) fn is_name(sink: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&sink.len()) && !sink.contains('\0')
}

struct Seat {
    port: Port,
    /// The coordinator's last word, which the sink may not have had yet.
    assigned: Option<ReplicaId>,
    heard_at: Instant,
}

struct Seating<'a> {
    post: &'a Post,
    seats: HashMap<String, Seat>,
    mailbox: Mailbox,
}

/// Answers wait for their readers, and a dead one must not keep JOINs from being read.
pub(super) async fn run(post: &Post, domain: &Domain) -> Failed {
    let mut outlet = domain.outlet::<Assign>(Topic::Assign).await?;
    let (queue, mut queued) = mpsc::channel::<(String, ReplicaId)>(MAX_SINKS);
    let store = Store::new(post);
    let answering = async {
        while let Some((sink, replica)) = outlet.meanwhile(queued.recv()).await? {
            let Some(heads) = store.heads().await else {
                continue;
            };
            let weight = sink.len() + heads.len() * 16;
            let assign = Assign {
                sink,
                replica,
                partition: partition_name(replica),
                heads,
            };
            outlet.write(assign, weight).await?;
        }
        std::future::pending().await
    };
    tokio::select! {
        failed = answering => failed,
        failed = listen(post, domain, queue) => failed,
    }
}

async fn listen(
    post: &Post,
    domain: &Domain,
    answers: mpsc::Sender<(String, ReplicaId)>,
) -> Failed {
    let mut joins = domain.reader::<Join>(Topic::Join, false)?;
    let mut leaves = domain.reader::<Leave>(Topic::Leave, false)?;
    let mut seating = Seating {
        post,
        seats: HashMap::new(),
        mailbox: Mailbox::new(MAILBOX_BYTES),
    };
    loop {
        let answer = tokio::select! {
            // A sink's last JOIN must not be read after its LEAVE.
            biased;
            packet = seating.mailbox.recv() => seating.hear(&packet),
            sample = joins.recv() => sample.value.ok().and_then(|join| seating.join(join)),
            sample = leaves.recv() => {
                if let Ok(leave) = sample.value {
                    seating.leave(&leave.sink);
                }
                None
            }
        };
        if let Some(answer) = answer {
            // The sink asks again within a second.
            answers.try_send(answer).ok();
        }
    }
}

impl Seating<'_> {
    /// Answers at once if the sink has a live replica. Else the answer comes by the mailbox.
    fn join(&mut self, join: Join) -> Option<(String, ReplicaId)> {
        let (coordinates, beacon) = (self.post.coordinates(), self.post.beacon());
        self.seats
            .retain(|_, seat| coordinates && seat.heard_at.elapsed() < FORGET_AFTER);
        let is_full = self.seats.len() >= MAX_SINKS && !self.seats.contains_key(&join.sink);
        if !coordinates || is_full || !is_name(&join.sink) {
            return None;
        }
        let seat = self.seats.entry(join.sink.clone()).or_insert_with(|| Seat {
            port: self.post.hub.port(self.mailbox.clone()),
            assigned: None,
            heard_at: Instant::now(),
        });
        seat.heard_at = Instant::now();
        let replica = seat.assigned.unwrap_or(join.replica);
        let state = Renew {
            replica,
            live: false,
            delivered: 0,
            behind: 0,
            missed_deadlines: 0,
            mismatches: 0,
            name: join.sink.clone(),
        };
        if replica == beacon.id || beacon.hears.contains(&replica) {
            let renew = Message::Renew(state);
            seat.port.send(Channel::Renewals, Arc::new(renew));
            return Some((join.sink, replica));
        }
        let cause = match replica {
            0 => JoinCause::Started,
            _ => JoinCause::FailedOver,
        };
        let request = Message::Join(message::Join { cause, state });
        seat.port.send(Channel::Signalling, Arc::new(request));
        None
    }

    fn leave(&mut self, sink: &str) {
        if let Some(seat) = self.seats.remove(sink) {
            log::info!("the plain sink {sink:?} has left");
            seat.port
                .send(Channel::Signalling, Arc::new(Message::Leave));
        }
    }

    fn hear(&mut self, packet: &Packet) -> Option<(String, ReplicaId)> {
        let Message::Assign(replica) = *packet.message else {
            return None;
        };
        let mut seats = self.seats.iter_mut();
        let (sink, seat) =
            seats.find(|(_, seat)| packet.channel == Channel::Direct(seat.port.address()))?;
        seat.assigned = Some(replica);
        Some((sink.clone(), replica))
    }
}
