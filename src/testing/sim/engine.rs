//! Moves the world on: delivers messages, syncs disks and wakes machines, in the order of time.

use std::sync::Arc;
use std::time::Duration;

use super::ms;
use super::node::{NodeId, Role, Running};
use super::trace;
use super::world::World;
use crate::interop::model::Ack;
use crate::protocol::address::{Address, Channel};
use crate::protocol::machine::{Action, Side};
use crate::protocol::message::Message;

use crate::protocol::replica::Halt;
use crate::protocol::time::Moment;

pub(super) enum Scheduled {
    Deliver(Side, Address, Arc<Message>),
    /// Another replica has acked interop news.
    Overhear(Ack),
    Wake,
    /// This many writes have reached the disk.
    Synced(usize),
}

impl World {
    pub(super) fn run_for(&mut self, span: Duration) {
        let end = self.time + span;
        while let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= end) {
            let ((time, _), (id, run, scheduled)) = next.remove_entry();
            self.time = time;
            self.happen(id, run, scheduled);
        }
        self.time = end;
    }

    pub(super) fn schedule(&mut self, at: Moment, id: NodeId, scheduled: Scheduled) {
        self.scheduled += 1;
        self.agenda
            .insert((at, self.scheduled), (id, self.nodes[id].run, scheduled));
    }

    pub(super) fn wake(&mut self, id: NodeId, at: Moment) {
        if self.nodes[id].wake_at.is_none_or(|planned| at < planned) {
            self.nodes[id].wake_at = Some(at);
            self.schedule(at, id, Scheduled::Wake);
        }
    }

    fn happen(&mut self, id: NodeId, run: u64, scheduled: Scheduled) {
        let (time, node) = (self.time, &mut self.nodes[id]);
        // A replica keeps its address, and so gets what was sent to its last run.
        let inherits = matches!(
            (&node.role, &scheduled),
            (Role::Replica(_), Scheduled::Deliver(..))
        );
        if node.running.is_none() || (node.run != run && !inherits) {
            return;
        }
        if time < node.paused_until {
            let until = node.paused_until;
            return self.schedule(until, id, scheduled);
        }
        let now = node.now(time);
        match (scheduled, &mut node.running) {
            (Scheduled::Wake, _) if node.wake_at.take_if(|at| *at <= time).is_none() => return,
            (Scheduled::Deliver(side, from, message), _) => {
                if let Message::Beacon(beacon) = &*message {
                    self.history.acks.heard(id, beacon);
                }
                node.handle(now, side, from, &message);
            }
            (Scheduled::Overhear(ack), _) => node.interop.intake.overhear(now, ack),
            (Scheduled::Synced(count), Some(Running::Replica(replica))) => {
                node.syncing = false;
                match node.disk.full {
                    true => replica.write_failed("the disk is full".into()),
                    false => replica.synced(node.disk.sync(count)),
                }
            }
            (Scheduled::Synced(count), Some(Running::Source(source))) => {
                let synced = &mut node.outbox.as_mut().unwrap().synced;
                source.saved(count.saturating_sub(*synced));
                *synced = count.max(*synced);
            }
            _ => {}
        }
        self.step(id);
    }

    fn step(&mut self, id: NodeId) {
        self.feed_intake(id);
        let node = &mut self.nodes[id];
        let now = node.now(self.time);
        let (mut next, effects) = node.advance(now);
        let (mut settled, mut writes, mut has_ended) = (Vec::new(), Vec::new(), false);
        let mut to_save = None;
        match node.running.as_mut().unwrap() {
            Running::Replica(replica) => {
                let is_out = !replica.members().involves(replica.beacon.id)
                    && !matches!(replica.halt, Some(Halt::Damaged(_)));
                assert!(
                    replica.halt.is_none() || node.stray || is_out,
                    "node {id}: {:?}",
                    replica.halt
                );
                has_ended = replica.halt.is_some() && !node.stray;
                writes = replica.take_writes();
                node.disk.unsynced.extend(writes.iter().cloned());
                self.history.written(&writes);
                trace::writes(self.time, id, &writes);
                self.history.clocks.note(id, now.wall);
                self.history
                    .acks
                    .announced(&replica.beacon, node.disk.wiped.len());
            }
            Running::Source(source) => {
                settled = std::mem::take(&mut source.settled);
                if let Some(outbox) = &mut node.outbox {
                    let taken = source.take_checkpoints();
                    // The others are left unsynced for as long as can be, for a crash to lose.
                    let is_awaited = taken.iter().any(|taken| !taken.unstored.is_empty());
                    outbox.checkpoints.extend(taken);
                    to_save = is_awaited.then_some(outbox.checkpoints.len());
                    // An ack that a crash kept from the disk comes again.
                    settled.retain(|&(ticket, _)| self.history.outcome(ticket).is_none());
                }
            }
            Running::Sink(sink) => {
                self.history.watch(id, sink);
                while let before = sink.inbox.cursor.heads.clone()
                    && let Some(event) = node.reads.then(|| sink.inbox.next(now)).flatten()
                {
                    trace::event(self.time, id, &event);
                    self.history
                        .handed_over(id, self.time, event, &before, sink);
                    self.history
                        .readers
                        .get_mut(&id)
                        .unwrap()
                        .tokens
                        .iter_mut()
                        .for_each(|tokens| tokens.push(sink.token()));
                }
                next = next.min(sink.inbox.wake_at().filter(|_| node.reads).unwrap_or(next));
                next = if sink.wants_to_pull(now) {
                    self.time
                } else {
                    next
                };
            }
            Running::Operator(operator) if operator.is_done() => {
                (node.role, has_ended) = (Role::Operator(None), true)
            }
            Running::Relay(_) | Running::Operator(_) => {}
        }
        let unsynced = node.disk.unsynced.len();
        if unsynced > 0 && !std::mem::replace(&mut node.syncing, true) {
            let slow = node.disk.full || self.rng.f64() < self.network.straggling;
            let took = ms(self.rng.u64(1..if slow { 300 } else { 8 }));
            self.schedule(self.time + took, id, Scheduled::Synced(unsynced));
        }
        if let Some(count) = to_save {
            self.schedule(self.time + ms(20), id, Scheduled::Synced(count));
        }
        self.check_trims(id, &writes);
        self.check_members(id, &writes);

        for effect in &effects {
            if let Action::Send(message) = &effect.action
                && let Message::Acked(ack) = &**message
            {
                self.check_ack(id, ack);
            }
        }
        for (ticket, how) in settled {
            self.history.settled(ticket, how);
        }
        self.answer_intake(id, &effects);
        for effect in effects {
            let key = (effect.side, effect.channel);
            match effect.action {
                Action::Send(message) => self.send(id, effect.side, effect.channel, &message),
                Action::Listen => drop(self.nodes[id].listening.insert(key)),
                Action::Ignore => drop(self.nodes[id].listening.remove(&key)),
                Action::Prepare => {}
            }
        }
        self.wake(id, next.max(self.time + Duration::from_micros(50)));
        if has_ended {
            self.stop(id);
        }
    }

    pub(super) fn passes(&mut self, from: NodeId, to: NodeId) -> bool {
        !self.network.cuts.contains(&(from, to)) && self.rng.f64() >= self.network.loss
    }

    pub(super) fn delay(&mut self) -> Duration {
        let straggles = self.rng.f64() < self.network.straggling;
        let factor = if straggles { self.rng.u64(1..100) } else { 1 };
        Duration::from_micros(self.rng.u64(self.network.delay_micros.clone()) * factor)
    }

    fn send(&mut self, from: NodeId, side: Side, channel: Channel, message: &Message) {
        let (domain, address) = (self.nodes[from].domains[side], self.nodes[from].address);
        let message =
            Arc::new(Message::decode(&message.encode()).expect("we send only what is sound"));
        if let Message::Submit(submit) = &*message {
            self.history.acks.submitted(submit);
        }
        self.news_sent += u64::from(message.priority().is_some());
        for to in (0..self.nodes.len()).filter(|&to| to != from) {
            let Some(side) = self.nodes[to].hears(domain, channel) else {
                continue;
            };
            if matches!(*message, Message::Orphaned(_)) {
                self.history.orphaned.insert(to);
            }
            if self.history.readers.contains_key(&to) || !matches!(*message, Message::Pulled(_)) {
                trace::news(self.time, from, to, &message);
            }
            let contents = &self.nodes[from].disk.contents;
            self.history.sent(to, &message, |start| {
                contents.lock().unwrap().heads.covers(start)
            });
            let passes = self.passes(from, to)
                && self.tap.as_mut().is_none_or(|tap| tap(from, to, &message));
            let copies = u8::from(passes) << u8::from(self.rng.f64() < self.network.duplication);
            for _ in 0..copies {
                let delay = self.delay();
                self.schedule(
                    self.time + delay,
                    to,
                    Scheduled::Deliver(side, address, Arc::clone(&message)),
                );
            }
        }
    }
}
