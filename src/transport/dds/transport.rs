//! The handles through which nodes use a domain.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use futures::task::AtomicWaker;
use tokio::sync::{Notify, watch};

use super::error::DdsError;
use super::event_loop::{EventLoop, Placement};
use super::interface::Interface;
use super::networks::Networks;
use super::port_table::{PortId, PortTable};
use super::recovery::guarded::Guarded;
use super::security::Security;
use super::topic::{Topic, TransportId, host_of, transport_address};
use crate::keys::expiry::Expiry;
use crate::protocol::address::{Address, Channel, MAX_DOMAIN, ReplicaId};
use crate::protocol::machine::Action;
use crate::protocol::message::{MAX_MESSAGE_BYTES, Message};
use crate::sys::lock;
use crate::sys::socket;
use crate::transport;
use crate::transport::mailbox::{Mailbox, Packet};
use crate::transport::queue::Lanes;

const OUTBOX_LANE_BYTES: usize = 2 * MAX_MESSAGE_BYTES;

/// One participant of one domain, shared by all its ports. Its event loop runs
/// until it is closed or its last handle and port are dropped.
#[derive(Clone)]
pub(crate) struct DdsTransport(Arc<Handle>);

struct Handle {
    shared: Arc<Shared>,
    next_port: AtomicU64,
    networks: Networks,
    /// Its sender goes when the event loop has finished.
    participant: watch::Receiver<Option<Guarded>>,
}

/// What the handles and the event loop both touch.
pub(super) struct Shared {
    pub(super) domain: u16,
    pub(super) id: TransportId,
    pub(super) security: Option<Security>,
    port_table: Mutex<PortTable>,
    outbox: Mutex<Lanes<Packet>>,
    pub(super) event_loop: Arc<AtomicWaker>,
    pub(super) port_table_changed: AtomicBool,
    pub(super) discovered: Notify,
    pub(super) closing: AtomicBool,
    pub(super) undecodable: AtomicU64,
    pub(super) bytes_sent: AtomicU64,
    pub(super) bytes_received: AtomicU64,
}

/// One node's place on a transport.
pub(crate) struct Port {
    transport: DdsTransport,
    id: PortId,
    address: Address,
    mailbox: Mailbox,
}

impl DdsTransport {
    /// Joins `domain`, now or when an address appears. An interface that is named must exist.
    ///
    /// The event loop gets a thread of its own, so that rustdds never blocks the caller's runtime.
    pub(crate) async fn open(
        domain: u16,
        networks: &Networks,
        security: Option<Security>,
    ) -> Result<Self, DdsError> {
        networks.check_names()?;
        networks.check_multicast()?;
        Self::start(domain, networks, security, Placement::OwnThread).await
    }

    /// For a replica: it returns only once an interface has an address. The event loop is a task of
    /// the caller's runtime. That saves a hand-off for each message, and while rustdds is stuck a
    /// replica has nothing to do anyway.
    pub(crate) async fn open_on_this_runtime(
        domain: u16,
        networks: &Networks,
        security: Option<Security>,
    ) -> Result<Self, DdsError> {
        networks.check_multicast()?;
        let transport = Self::start(domain, networks, security, Placement::CallersRuntime).await?;
        drop(transport.participant().wait_for(Option::is_some).await);
        networks.check_multicast()?;
        Ok(transport)
    }

    /// Like `open`, but networks may come and go, so none is refused.
    pub(crate) async fn open_lenient(
        domain: u16,
        networks: &Networks,
        security: Option<Security>,
    ) -> Result<Self, DdsError> {
        Self::start(domain, networks, security, Placement::OwnThread).await
    }

    async fn start(
        domain: u16,
        networks: &Networks,
        security: Option<Security>,
        placement: Placement,
    ) -> Result<Self, DdsError> {
        if domain > MAX_DOMAIN {
            return Err(DdsError::Domain(domain));
        }

        let shared = Arc::new(Shared {
            domain,
            id: random_transport_id(),
            security,
            port_table: Mutex::default(),
            outbox: Mutex::new(Lanes::new(OUTBOX_LANE_BYTES)),
            event_loop: Arc::default(),
            port_table_changed: AtomicBool::new(false),
            discovered: Notify::new(),
            closing: AtomicBool::new(false),
            undecodable: AtomicU64::new(0),
            bytes_sent: AtomicU64::new(0),
            bytes_received: AtomicU64::new(0),
        });
        let (announce, participant) = watch::channel(None);
        let event_loop = EventLoop::new(shared.clone(), networks.clone(), announce).await?;
        // Made first, so that cancelling this call closes the event loop.
        let transport = Self(Arc::new(Handle {
            shared,
            next_port: AtomicU64::new(0),
            networks: networks.clone(),
            participant,
        }));
        event_loop.spawn(placement).await?;
        Ok(transport)
    }

    pub(crate) fn domain(&self) -> u16 {
        self.0.shared.domain
    }

    /// Whether DDS Security is on. It covers every topic of this transport's participant; nothing may
    /// then be served through another.
    pub(crate) fn is_secure(&self) -> bool {
        self.0.shared.security.is_some()
    }

    pub(crate) fn expiry(&self) -> Option<Expiry> {
        self.0.shared.security.as_ref().map(Security::expiry)
    }

    /// A port with a fresh client address.
    pub(crate) fn port(&self, mailbox: Mailbox) -> Port {
        let id = self.0.next_port.fetch_add(1, Ordering::Relaxed);
        let lower_half = id % u64::from(u32::MAX) + 1;
        self.attach(
            id,
            Address(transport_address(self.0.shared.id).0 | lower_half),
            mailbox,
        )
    }

    pub(crate) fn replica_port(&self, replica: ReplicaId, mailbox: Mailbox) -> Port {
        let id = self.0.next_port.fetch_add(1, Ordering::Relaxed);
        self.attach(id, Address::replica(replica), mailbox)
    }

    fn attach(&self, id: PortId, address: Address, mailbox: Mailbox) -> Port {
        let port = Port {
            transport: self.clone(),
            id,
            address,
            mailbox,
        };
        port.listen(Channel::Direct(address));
        port
    }

    /// How many samples and messages were malformed or of another version.
    pub(crate) fn undecodable(&self) -> u64 {
        self.0.shared.undecodable.load(Ordering::Relaxed)
    }

    /// The size of the frames written, each counted once however many readers it has.
    pub(crate) fn bytes_sent(&self) -> u64 {
        self.0.shared.bytes_sent.load(Ordering::Relaxed)
    }

    pub(crate) fn bytes_received(&self) -> u64 {
        self.0.shared.bytes_received.load(Ordering::Relaxed)
    }

    /// The current participant, `None` between two. On a change, drop whatever was made from the
    /// old one, off the async threads.
    pub(crate) fn participant(&self) -> watch::Receiver<Option<Guarded>> {
        self.0.participant.clone()
    }

    pub(crate) fn interfaces(&self) -> &[Interface] {
        self.0.networks.interfaces()
    }

    /// Waits until discovery has had news since the last call. Meant for one task.
    pub(crate) async fn discovery(&self) {
        self.0.shared.discovered.notified().await;
    }

    /// Sends what is queued and leaves the domain, for every clone and port. Takes under a second.
    pub(crate) async fn close(&self) {
        self.0.shared.begin_closing();
        let mut participant = self.participant();
        while participant.changed().await.is_ok() {}
    }
}

/// From the system's randomness: `fastrand` seeds itself from the clock alone.
fn random_transport_id() -> TransportId {
    use std::hash::{BuildHasher, RandomState};
    (RandomState::new().hash_one(()) as TransportId).max(1)
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.shared.begin_closing();
    }
}

impl Shared {
    pub(super) fn port_table(&self) -> MutexGuard<'_, PortTable> {
        lock(&self.port_table)
    }

    pub(super) fn outbox(&self) -> MutexGuard<'_, Lanes<Packet>> {
        lock(&self.outbox)
    }

    fn rewire(&self, change: impl FnOnce(&mut PortTable)) {
        change(&mut self.port_table());
        self.port_table_changed.store(true, Ordering::Release);
        self.event_loop.wake();
    }

    fn begin_closing(&self) {
        self.closing.store(true, Ordering::Release);
        self.event_loop.wake();
    }
}

impl Port {
    pub(crate) fn address(&self) -> Address {
        self.address
    }

    /// Never blocks. The message leaves when the transport's task next runs, or is dropped if its lane is full.
    pub(crate) fn send(&self, channel: Channel, message: Arc<Message>) {
        let shared = self.shared();
        let packet = Packet {
            side: 0,
            from: self.address,
            channel,
            message,
        };
        let delivered = shared.port_table().deliver(&packet, Some(self.id));
        if let Channel::Direct(to) = channel
            && (delivered || host_of(to) == transport_address(shared.id))
        {
            return;
        }
        let (priority, weight) = (packet.message.priority(), packet.message.weight());
        shared.outbox().push(priority, weight, packet);
        shared.event_loop.wake();
    }

    pub(crate) fn listen(&self, channel: Channel) {
        self.shared()
            .rewire(|board| board.listen(self.id, channel, &self.mailbox));
    }

    /// A port cannot ignore its own address.
    pub(crate) fn ignore(&self, channel: Channel) {
        if channel != Channel::Direct(self.address) {
            self.shared().rewire(|board| board.ignore(self.id, channel));
        }
    }

    /// Creates the writer of `channel` now, so that readers know it before its first message.
    pub(crate) fn prepare(&self, channel: Channel) {
        self.shared().rewire(|board| {
            board.to_prepare.insert(Topic::of(channel));
        });
    }

    fn shared(&self) -> &Shared {
        &self.transport.0.shared
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.shared().rewire(|board| board.remove(self.id));
    }
}

/// A reply that overflows our socket costs a round of repairs, so a pull asks for no more than fits.
fn fit_to_socket(mut message: Arc<Message>) -> Arc<Message> {
    let room = u32::try_from(socket::buffer_bytes()).unwrap_or(u32::MAX);
    if matches!(&*message, Message::Pull(pull) | Message::PullEmbargoed(pull) if pull.budget > room)
        && let Message::Pull(pull) | Message::PullEmbargoed(pull) = Arc::make_mut(&mut message)
    {
        pull.budget = room;
    }
    message
}

impl transport::Port for Port {
    fn act(&self, channel: Channel, action: Action) {
        match action {
            Action::Send(message) => self.send(channel, fit_to_socket(message)),
            Action::Listen => self.listen(channel),
            Action::Ignore => self.ignore(channel),
            Action::Prepare => self.prepare(channel),
        }
    }
}
