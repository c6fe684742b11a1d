//! One admitted connection at a listener: a port on the transport for each of its nodes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use quinn::Connection;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::admission::Allowance;
use super::beacon_throttle::Round;
use super::ending::Ending;
use super::frame::{Frame, NodeId};
use super::streams::{self, Sender};
use super::{restriction, rules};
use crate::accounts::{Account, Accounts};
use crate::keys::credential::{Holder, Role};
use crate::keys::watched::Watch;
use crate::protocol::address::{Address, Channel};
use crate::protocol::message::Message;
use crate::protocol::reach::LINK_TIMEOUT;
use crate::protocol::time::BEACON_PERIOD;
use crate::sys::lock;
use crate::transport::dds::{self, DdsTransport};
use crate::transport::mailbox::{Mailbox, Packet};

const MAX_NODES: usize = 1024;
/// A silent node loses its port, and gets another with its next message.
const NODE_IDLE: Duration = Duration::from_secs(60);
const MAILBOX_BYTES: usize = 4 << 20;

struct Node {
    port: dds::Port,
    heard_at: Instant,
    /// A remote relay's beacon crosses seldom, and is repeated here at the domain's pace.
    beacon: Option<Arc<Message>>,
}

struct Session<'a> {
    holder: &'a Holder,
    accounts: Option<&'a Watch<Accounts>>,
    dds: &'a DdsTransport,
    rounds: watch::Receiver<Round>,
    mailbox: Mailbox,
    nodes: HashMap<NodeId, Node>,
    by_address: HashMap<Address, NodeId>,
}

pub(super) async fn run(
    connection: &Connection,
    (holder, accounts): (&Holder, Option<&Watch<Accounts>>),
    allowance: &Allowance,
    dds: &DdsTransport,
    mut rounds: watch::Receiver<Round>,
) -> Ending {
    let (sender, mailbox) = (Sender::default(), Mailbox::new(MAILBOX_BYTES));
    let session = Mutex::new(Session {
        holder,
        accounts,
        dds,
        rounds: rounds.clone(),
        mailbox: mailbox.clone(),
        nodes: HashMap::new(),
        by_address: HashMap::new(),
    });
    let inward = streams::receive(connection, |frame, size| {
        lock(&session).forward(frame).map_err(Ending::Refusing)?;
        allowance.bytes_in.spend(size);
        allowance.messages_in.spend(1);
        let pause = allowance.bytes_in.overdrawn_until();
        Ok(pause.max(allowance.messages_in.overdrawn_until()))
    });
    let outward = async {
        loop {
            let packet = mailbox.recv().await;
            if let Some(frame) = lock(&session).frame_for(packet) {
                sender.push(frame);
            }
        }
    };
    let each_round = async {
        while SystemTime::now() < holder.expires {
            let round = rounds.borrow_and_update().clone();
            let account = match account_of(holder, accounts) {
                Ok(account) => account,
                Err(cause) => return Ending::Refusing(cause),
            };
            for beacon in round
                .into_iter()
                .filter_map(|beacon| shown_to(account.as_deref(), beacon))
            {
                sender.push(beacon);
            }
            lock(&session).drop_idle_nodes();
            if rounds.changed().await.is_err() {
                return Ending::Closed;
            }
        }
        Ending::Refusing(format!("the credential of {} has expired", holder.name))
    };
    let repeating = async {
        while holder.roles.contains(&Role::Relay) {
            sleep(BEACON_PERIOD).await;
            lock(&session).repeat_beacons();
        }
        std::future::pending().await
    };
    tokio::select! {
        ending = inward => ending,
        ending = outward => ending,
        ending = each_round => ending,
        ending = repeating => ending,
        ending = sender.run(connection, &allowance.bytes_out) => ending,
    }
}

/// `None` if the listener has no accounts. It is looked up each time, so a change holds at once.
pub(super) fn account_of(
    holder: &Holder,
    accounts: Option<&Watch<Accounts>>,
) -> Result<Option<Arc<Account>>, String> {
    let find = |accounts: &Watch<Accounts>| {
        let account = accounts.borrow().value.in_force(&holder.name).cloned();
        account.ok_or_else(|| {
            format!(
                "{} has no account here, or it has expired or been revoked",
                holder.name
            )
        })
    };
    accounts.map(find).transpose()
}

fn shown_to(account: Option<&Account>, mut frame: Frame) -> Option<Frame> {
    if let Some(account) = account {
        frame.message = Some(restriction::outward(account, frame.message?)?);
    }
    Some(frame)
}

impl Session<'_> {
    fn forward(&mut self, frame: Frame) -> Result<(), String> {
        let Some(message) = frame.message else {
            if let Some(node) = self.nodes.remove(&frame.node) {
                self.by_address.remove(&node.port.address());
            }
            return Ok(());
        };
        let channel = rules::route(self.holder, frame.replica, &message)?;
        let message = match account_of(self.holder, self.accounts)? {
            Some(account) => restriction::inward(&account, message)?,
            None => message,
        };
        // Each replica that is written to costs a DDS topic, which is never freed.
        let is_heard = |beacon: &Frame| beacon.replica != 0 && beacon.replica == frame.replica;
        if matches!(channel, Channel::Direct(_)) && !self.rounds.borrow().iter().any(is_heard) {
            return Ok(());
        }
        if self.nodes.len() >= MAX_NODES && !self.nodes.contains_key(&frame.node) {
            return Err(format!(
                "one connection carries at most {MAX_NODES} sources and sinks"
            ));
        }
        let node = self.nodes.entry(frame.node).or_insert_with(|| {
            let port = self.dds.port(self.mailbox.clone());
            self.by_address.insert(port.address(), frame.node);
            Node {
                port,
                heard_at: Instant::now(),
                beacon: None,
            }
        });
        node.heard_at = Instant::now();
        match channel {
            Channel::Beacons => node.beacon = Some(message),
            _ => node.port.send(channel, message),
        }
        Ok(())
    }

    fn frame_for(&self, packet: Packet) -> Option<Frame> {
        let Channel::Direct(to) = packet.channel else {
            return None;
        };
        let (node, replica) = (*self.by_address.get(&to)?, packet.from.as_replica()?);
        let account = account_of(self.holder, self.accounts).ok()?;
        shown_to(
            account.as_deref(),
            Frame::new(node, replica, packet.message),
        )
    }

    fn drop_idle_nodes(&mut self) {
        self.nodes
            .retain(|_, node| node.heard_at.elapsed() < NODE_IDLE);
        self.by_address.retain(|_, id| self.nodes.contains_key(id));
    }

    /// One relay for each connection, so that repeating multiplies nothing.
    fn repeat_beacons(&self) {
        let nodes = self.nodes.values();
        let mut fresh = nodes.filter(|node| node.heard_at.elapsed() < LINK_TIMEOUT);
        if let Some((node, beacon)) = fresh.find_map(|node| Some((node, node.beacon.clone()?))) {
            node.port.send(Channel::Beacons, beacon);
        }
    }
}
