//! What every state machine looks like to its driver, and to the simulator.

use std::sync::Arc;

use super::address::{Address, Channel, ReplicaId};
use super::message::Message;
use super::reach::LinkState;
use super::time::{Moment, Now};

/// Which of a node's domains is meant: an index into the list that it was given.
pub(crate) type Side = usize;

pub(crate) trait Machine {
    fn handle(&mut self, now: Now, side: Side, from: Address, message: &Message);

    /// This side is a link. Drivers call it before any message from there, and at each change.
    fn hear_link(&mut self, _: Side, _: LinkState) {}

    /// Does all that is due. Drivers call it after each burst of input, and at the moment that it
    /// last returned.
    fn advance(&mut self, now: Now) -> Moment;

    fn take_effects(&mut self) -> Vec<Effect>;
}

#[derive(Debug)]
pub(crate) struct Effect {
    pub(crate) side: Side,
    pub(crate) channel: Channel,
    pub(crate) action: Action,
}

#[derive(Debug)]
pub(crate) enum Action {
    Send(Arc<Message>),
    Listen,
    Ignore,
    /// Something will be sent here: let discovery begin.
    Prepare,
}

/// Collects the effects on one side.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    side: Side,
    pub(crate) effects: Vec<Effect>,
}

impl Outbox {
    pub(crate) fn new(side: Side) -> Self {
        Self {
            side,
            effects: Vec::new(),
        }
    }

    pub(crate) fn act(&mut self, channel: Channel, action: Action) {
        self.effects.push(Effect {
            side: self.side,
            channel,
            action,
        });
    }

    pub(crate) fn send(&mut self, channel: Channel, message: Message) {
        self.act(channel, Action::Send(Arc::new(message)));
    }

    pub(crate) fn reply(&mut self, to: Address, message: Message) {
        self.send(Channel::Direct(to), message);
    }

    pub(crate) fn ask(&mut self, replica: ReplicaId, message: Message) {
        self.reply(Address::replica(replica), message);
    }

    pub(crate) fn take(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }
}
