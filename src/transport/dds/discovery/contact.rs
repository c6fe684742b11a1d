//! The socket through which a process meets other hosts.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use socket2::SockRef;
use tokio::net::UdpSocket;

use super::directory::{Directory, Output};
use super::greeting::Greeting;
use super::tap::Tapped;
use super::{Names, Peers};
use crate::sys::lock;
use crate::transport::dds::confine::confine;
use crate::transport::dds::interface::Attachment;
use crate::transport::dds::ports::{Ids, Ports};

const UPKEEP_PERIOD: Duration = Duration::from_millis(500);
/// Keeps a burst of hellos from reading the host's table of sockets for each.
const IDS_LIFETIME: Duration = Duration::from_millis(50);
const MAX_GREETING_BYTES: usize = 2048;

pub(super) struct Contact {
    socket: UdpSocket,
    /// Without one it can ask, and cannot be asked.
    has_contact_port: bool,
    ports: Ports,
    attachments: Vec<Attachment>,
    names: Names,
    directory: Arc<Mutex<Directory>>,
}

impl Contact {
    pub(super) fn open(
        peers: &Peers,
        ports: Ports,
        attachments: &[Attachment],
    ) -> io::Result<Self> {
        Ok(Self {
            socket: bind(0, attachments)?,
            has_contact_port: false,
            ports,
            attachments: attachments.to_vec(),
            names: peers.names.clone(),
            directory: peers.directory.clone(),
        })
    }

    pub(super) async fn run(mut self, mut tapped: Tapped) {
        let mut buffer = vec![0; MAX_GREETING_BYTES];
        let (mut announcement, mut ids) = (None::<Vec<u8>>, None);
        let mut upkeep_at = Instant::now();
        loop {
            let now = Instant::now();
            if now >= upkeep_at {
                upkeep_at = now + UPKEEP_PERIOD;
                self.upkeep(now);
            }
            let outputs = self.directory().poll(now);
            for output in outputs {
                match (output, &announcement) {
                    (Output::Greet(to, greeting), _) => send(&self.socket, &greeting.encode(), to),
                    (Output::Announce(to), Some(message)) => send(&self.socket, message, to),
                    (Output::Announce(_), None) => {}
                }
            }
            let deadline = self.directory().deadline().unwrap_or(upkeep_at);
            tokio::select! {
                message = tapped.next() => {
                    let is_first = announcement.replace(message).is_none();
                    self.directory().handle_announcement(is_first, Instant::now());
                }
                Ok((size, SocketAddr::V4(from))) = self.socket.recv_from(&mut buffer) => {
                    self.handle_datagram(from, &buffer[..size], &mut ids);
                }
                () = tokio::time::sleep_until(deadline.min(upkeep_at).into()) => {}
            }
        }
    }

    /// `ids` is the last reading of this host's participants.
    fn handle_datagram(&self, from: SocketAddrV4, bytes: &[u8], ids: &mut Option<(Ids, Instant)>) {
        let now = Instant::now();
        ids.take_if(|(_, read)| now >= *read + IDS_LIFETIME);
        let read = || (self.ports.ids_in_use().unwrap_or_default(), now);
        if let Some(greeting) = Greeting::decode(bytes) {
            let ids = || ids.get_or_insert_with(read).0;
            self.directory().handle_greeting(from, greeting, ids, now);
        }
    }

    fn upkeep(&mut self, now: Instant) {
        let own = self.attachments.iter().map(|each| each.ip).collect();
        self.directory()
            .set_addresses(self.names.addresses(), own, now);
        let bind = |port| bind(port, &self.attachments).ok();
        if !self.has_contact_port
            && let Some(socket) = self.ports.contacts().into_iter().find_map(bind)
        {
            (self.socket, self.has_contact_port) = (socket, true);
        }
    }

    fn directory(&self) -> MutexGuard<'_, Directory> {
        lock(&self.directory)
    }
}

fn bind(port: u16, attachments: &[Attachment]) -> io::Result<UdpSocket> {
    let socket = std::net::UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port))?;
    confine(&socket, attachments)?;
    socket.set_nonblocking(true)?;
    UdpSocket::from_std(socket)
}

/// Never waits, so that a dead host holds up no other.
pub(super) fn send(socket: &UdpSocket, datagram: &[u8], to: SocketAddrV4) {
    if let Err(error) = SockRef::from(socket).send_to(datagram, &to.into()) {
        log::trace!("dropped a datagram to {to}: {error}");
    }
}
