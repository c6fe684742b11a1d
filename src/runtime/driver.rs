//! Feeds a state machine from its mailbox, and carries out its effects.

use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;
use tokio::time::Sleep;

use super::site::Site;
use crate::clock;
use crate::protocol::journal::packer::Packer;
use crate::protocol::machine::Machine;
use crate::protocol::time::{Moment, Now};
use crate::sys::lock;
use crate::transport::Port;
use crate::transport::mailbox::{Mailbox, Packet};

/// For each priority: two windows of a source, or four replies.
const CLIENT_MAILBOX_BYTES: usize = 2 << 20;
/// A burst ends here, so that what it causes leaves before more is read.
const BURST_BYTES: usize = 256 << 10;

/// A node's ports, one for each side, and the mailbox that they fill.
pub(crate) struct Wiring {
    ports: Vec<Arc<dyn Port>>,
    mailbox: Mailbox,
    /// What ended the last wait.
    first: Option<Packet>,
    timer: Pin<Box<Sleep>>,
    packer: Packer,
}

impl Wiring {
    pub(crate) fn new(ports: Vec<Arc<dyn Port>>, mailbox: Mailbox) -> Self {
        Self {
            ports,
            mailbox,
            first: None,
            packer: Packer::default(),
            timer: Box::pin(tokio::time::sleep(Moment::ZERO)),
        }
    }

    pub(crate) fn to_sites(sites: &[Site]) -> Self {
        let mailbox = Mailbox::new(CLIENT_MAILBOX_BYTES);
        let ports = sites.iter().enumerate();
        let ports = ports.map(|(side, site)| site.port(mailbox.for_side(side)));
        Self::new(ports.collect(), mailbox)
    }

    pub(crate) fn with_packer(self, packer: Packer) -> Self {
        Self { packer, ..self }
    }

    /// One round: a burst of input, what is due, and the effects. Returns when the next is due.
    pub(crate) fn turn(&mut self, machine: &mut impl Machine, now: Now) -> Moment {
        for (side, port) in self.ports.iter().enumerate() {
            if let Some(state) = port.take_link_state() {
                self.packer.hear_link(machine, side, state);
            }
        }
        let mut read = 0;
        while read < BURST_BYTES
            && let Some(packet) = self.first.take().or_else(|| self.mailbox.try_recv())
        {
            read += packet.message.weight();
            self.packer
                .handle(machine, now, packet.side, packet.from, &packet.message);
        }
        let next = machine.advance(now);
        self.flush(machine);
        next
    }

    pub(crate) fn flush(&mut self, machine: &mut impl Machine) {
        for effect in self.packer.take_effects(machine) {
            self.ports[effect.side].act(effect.channel, effect.action);
        }
    }

    /// Waits for input, or until `next`. Cancel-safe.
    pub(crate) async fn wait(&mut self, next: Moment) {
        // The transport runs on these threads too, and must get its turn even if we are never idle.
        if next <= clock::now().steady || !self.mailbox.is_empty() {
            return tokio::task::yield_now().await;
        }
        if self.timer.deadline() != clock::instant(next) {
            self.timer.as_mut().reset(clock::instant(next));
        }
        tokio::select! {
            packet = self.mailbox.recv() => self.first = Some(packet),
            () = &mut self.timer => {}
        }
    }
}

/// State that a task drives and handles reach into.
#[derive(Debug)]
pub(crate) struct Shared<S> {
    state: Mutex<S>,
    poke: Notify,
}

impl<S> Shared<S> {
    pub(crate) fn new(state: S) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::new(state),
            poke: Notify::new(),
        })
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, S> {
        lock(&self.state)
    }

    /// Has the task take a turn soon.
    pub(crate) fn poke(&self) {
        self.poke.notify_one();
    }

    /// Calls `turn` after each input or poke, and at the moment that it returns, until it breaks.
    pub(crate) async fn drive<R>(
        &self,
        mut wiring: Wiring,
        mut turn: impl FnMut(&mut S, &mut Wiring, Now) -> ControlFlow<R, Moment>,
    ) -> R {
        loop {
            let next = match turn(&mut self.lock(), &mut wiring, clock::now()) {
                ControlFlow::Continue(next) => next,
                ControlFlow::Break(result) => return result,
            };
            tokio::select! {
                () = wiring.wait(next) => {}
                () = self.poke.notified() => {}
            }
        }
    }
}
