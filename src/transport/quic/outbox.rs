//! What waits to cross a link, and what is crossing it.
//!
//! The protocol repeats what is not answered, but QUIC loses nothing. So a repeat replaces what is
//! queued, and is dropped while its original is crossing.

use std::collections::VecDeque;
use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use tokio::time::Instant;

use super::frame::{Frame, NodeId};
use crate::protocol::message::{MAX_MESSAGE_BYTES, Message};

/// Lanes 0 to 2 are for basic, silver and gold news.
const SMALL: usize = 3;
const MAX_LANE_BYTES: usize = 2 * MAX_MESSAGE_BYTES;
const MAX_LANE_FRAMES: usize = 4096;
/// Of each lane. Together they stay below the limit on streams.
const MAX_CROSSING: usize = 48;
const MAX_CROSSING_SMALL_BYTES: usize = 1 << 20;
/// A priority that has waited this long sends one message out of turn.
const STARVED: Duration = Duration::from_secs(3);

/// Of messages with one subject, only the latest is worth sending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Subject {
    node: NodeId,
    kind: Option<Discriminant<Message>>,
    about: (u64, u64),
}

/// Equal labels mark a repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Label {
    subject: Subject,
    edition: (u64, u64),
}

impl Label {
    fn of(frame: &Frame) -> Self {
        let replica = u64::from(frame.replica);
        let request = |number: u32| ((0, 0), (replica, number.into()));
        let (about, edition) = match frame.message.as_deref() {
            Some(Message::Submit(submit)) => ((submit.session, submit.first), (replica, 0)),
            Some(Message::Acked(ack)) => ((ack.session, ack.first), (replica, 0)),
            Some(Message::Orphaned(session)) => ((*session, 0), (replica, 0)),
            Some(Message::Pull(pull) | Message::PullEmbargoed(pull)) => request(pull.request),
            Some(Message::Offer(offer)) => request(offer.request),
            Some(Message::PullStories(pull)) => request(pull.request),
            Some(Message::OfferStories(page)) => request(page.request),
            // A late reply of one replica must not displace that of the next.
            Some(Message::Pulled(reply)) => ((replica, 0), (reply.request.into(), 0)),
            Some(Message::PulledStories(page)) => ((replica, 0), (page.request.into(), 0)),
            Some(Message::Took(took)) => ((replica, 0), (took.request.into(), 0)),
            // A node fetches one item, from any replica.
            Some(Message::Fetched(_)) => ((0, 0), (0, 0)),
            Some(Message::Beacon(beacon)) => {
                ((replica, 0), (beacon.uptime_ms, beacon.serving.into()))
            }
            Some(Message::RelayBeacon(beacon)) => ((beacon.id, 0), (0, 0)),
            _ => ((replica, 0), (0, 0)),
        };
        let subject = Subject {
            node: frame.node,
            kind: frame.message.as_deref().map(discriminant),
            about,
        };
        Self { subject, edition }
    }
}

/// Stands for a frame until the other end has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ticket {
    label: Label,
    lane: usize,
    pub(super) weight: usize,
}

impl Ticket {
    pub(super) fn is_news(&self) -> bool {
        self.lane != SMALL
    }
}

#[derive(Default)]
struct Lane {
    queue: VecDeque<(Ticket, Frame)>,
    queued_bytes: usize,
    crossing: Vec<Ticket>,
    /// Since when it has had something queued and sent nothing.
    waiting_since: Option<Instant>,
}

impl Lane {
    fn crossing_bytes(&self) -> usize {
        self.crossing.iter().map(|ticket| ticket.weight).sum()
    }

    fn is_ready(&self) -> bool {
        !self.queue.is_empty() && self.crossing.len() < MAX_CROSSING
    }
}

#[derive(Default)]
pub(super) struct Outbox {
    lanes: [Lane; 4],
}

impl Outbox {
    /// Drops the frame if its lane is full.
    pub(super) fn push(&mut self, frame: Frame) {
        let priority = frame.message.as_ref().and_then(|m| m.priority());
        let ticket = Ticket {
            label: Label::of(&frame),
            lane: priority.map_or(SMALL, |priority| priority.lane()),
            weight: frame.weight(),
        };
        let mut crossing = self.lanes.iter().flat_map(|lane| &lane.crossing);
        if crossing.any(|other| other.label == ticket.label) {
            return;
        }
        for lane in &mut self.lanes {
            let is_outdated = |(old, _): &(Ticket, _)| old.label.subject == ticket.label.subject;
            let Some(at) = lane.queue.iter().position(is_outdated) else {
                continue;
            };
            let old = lane.queue[at].0;
            if old.lane == ticket.lane {
                lane.queued_bytes = lane.queued_bytes - old.weight + ticket.weight;
                lane.queue[at] = (ticket, frame);
                return;
            }
            // A relay repeats an offer without its news.
            if old.label == ticket.label && !ticket.is_news() {
                return;
            }
            lane.queued_bytes -= old.weight;
            lane.queue.remove(at);
        }
        let lane = &mut self.lanes[ticket.lane];
        if lane.queued_bytes < MAX_LANE_BYTES && lane.queue.len() < MAX_LANE_FRAMES {
            lane.queued_bytes += ticket.weight;
            lane.queue.push_back((ticket, frame));
        }
    }

    /// The next frame to send. `window` is how much news should be crossing, and `None` holds all
    /// news back.
    pub(super) fn pop(&mut self, now: Instant, window: Option<usize>) -> Option<(Ticket, Frame)> {
        for lane in &mut self.lanes {
            let since = lane.waiting_since.unwrap_or(now);
            lane.waiting_since = (!lane.queue.is_empty()).then_some(since);
        }
        let small = &self.lanes[SMALL];
        let chosen = match small.is_ready() && small.crossing_bytes() < MAX_CROSSING_SMALL_BYTES {
            true => SMALL,
            false => self.choose_news(now, window?)?,
        };
        let lane = &mut self.lanes[chosen];
        let (ticket, frame) = lane.queue.pop_front()?;
        lane.queued_bytes -= ticket.weight;
        lane.waiting_since = None;
        lane.crossing.push(ticket);
        Some((ticket, frame))
    }

    fn choose_news(&self, now: Instant, window: usize) -> Option<usize> {
        let news = &self.lanes[..SMALL];
        let is_starved = |lane: &Lane| {
            let waited = |since| now.duration_since(since) >= STARVED;
            lane.crossing.is_empty() && lane.waiting_since.is_some_and(waited)
        };
        news.iter().position(is_starved).or_else(|| {
            let highest = news.iter().rposition(|lane| !lane.queue.is_empty())?;
            // What is crossing in lower priorities takes no room from a higher one.
            let ahead: usize = news[highest..].iter().map(Lane::crossing_bytes).sum();
            (news[highest].is_ready() && ahead < window).then_some(highest)
        })
    }

    pub(super) fn arrived(&mut self, ticket: Ticket) {
        let crossing = &mut self.lanes[ticket.lane].crossing;
        crossing.retain(|other| *other != ticket);
    }

    pub(super) fn is_idle(&self) -> bool {
        let is_idle = |lane: &Lane| lane.queue.is_empty() && lane.crossing.is_empty();
        self.lanes.iter().all(is_idle)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::item::Priority::{self, Basic, Gold, Silver};
    use crate::protocol::batch::Batch;
    use crate::protocol::journal::{Heads, JournalId};
    use crate::protocol::message::{Pull, Pulled, Submit};

    pub(in crate::transport::quic) fn submit(priority: Priority, first: u64, size: u32) -> Message {
        Message::Submit(Submit {
            session: priority.lane() as u64,
            first,
            settled: 0,
            priority,
            reliable: true,
            resent: false,
            after: Heads::default(),
            sizes: vec![size],
            records: vec![0; size as usize].into(),
            plain_writer: 0,
            seal: None,
            grant: None,
        })
    }

    pub(in crate::transport::quic) fn pull(request: u32) -> Message {
        Message::Pull(Pull {
            request,
            budget: 1000,
            lanes: [true; 3],
            wait: true,
            committed: false,
            cursor: Heads::default(),
            selection: None,
        })
    }

    pub(in crate::transport::quic) fn reply(request: u32, last: u64) -> Pulled {
        Pulled {
            request,
            more: false,
            batches: vec![Arc::new(Batch::empty(JournalId::new(1, Basic), 1, last))],
        }
    }

    fn frame(message: Message) -> Frame {
        Frame::new(1, 1, Arc::new(message))
    }

    fn drain(outbox: &mut Outbox, now: Instant, window: usize) -> Vec<Frame> {
        let popped = std::iter::from_fn(|| outbox.pop(now, Some(window)));
        popped.map(|(_, frame)| frame).collect()
    }

    #[test]
    fn small_messages_and_higher_priorities_pass_a_full_window() {
        let (mut outbox, now) = (Outbox::default(), Instant::now());
        (1..=3).for_each(|first| outbox.push(frame(submit(Basic, first, 5000))));
        assert_eq!(drain(&mut outbox, now, 4000).len(), 1);
        let later = [submit(Silver, 1, 5000), submit(Gold, 1, 100), pull(1)].map(frame);
        later.iter().for_each(|frame| outbox.push(frame.clone()));
        assert!(drain(&mut outbox, now, 4000).iter().eq(later.iter().rev()));
    }

    #[test]
    fn no_priority_starves() {
        let (mut outbox, now) = (Outbox::default(), Instant::now());
        (1..=3).for_each(|first| outbox.push(frame(submit(Gold, first, 5000))));
        (1..=3).for_each(|first| outbox.push(frame(submit(Basic, first, 5000))));
        let first = |priority| [frame(submit(priority, 1, 5000))];
        assert_eq!(drain(&mut outbox, now, 4000), first(Gold));
        assert_eq!(drain(&mut outbox, now + STARVED, 4000), first(Basic));
    }

    #[test]
    fn repeats_do_not_pile_up() {
        let (mut outbox, now) = (Outbox::default(), Instant::now());
        (1..=5).for_each(|request| outbox.push(frame(Message::Pulled(reply(request, 9)))));
        let latest = frame(Message::Pulled(reply(5, 9)));
        let (ticket, sent) = outbox.pop(now, Some(1 << 20)).unwrap();
        assert_eq!(sent, latest);
        outbox.push(latest.clone());
        outbox.arrived(ticket);
        assert!(outbox.is_idle());
        // It arrived and went unanswered, so this repeat is needed.
        outbox.push(latest.clone());
        assert_eq!(drain(&mut outbox, now, 1 << 20), [latest]);
    }
}
