//! UDP for dust_dds that keeps to the chosen interfaces. Its own multicasts on every one.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::sync::Arc;

use dust_dds::runtime::Spawner;
use dust_dds::transport::interface::{
    RtpsTransportParticipant, TransportDataReceiver, TransportParticipantFactory, WriteMessage,
};
use dust_dds::transport::types::{LOCATOR_KIND_UDP_V4, Locator};
use ipnet::Ipv4Net;
use socket2::{Domain, Socket, Type};

use super::runtime::Tasks;
use crate::transport::dds::confine::confine;
use crate::transport::dds::interface::{self, Attachment, Interface};

/// The group and the ports are those of the RTPS specification's default mapping.
const DISCOVERY_GROUP: Ipv4Addr = Ipv4Addr::new(239, 255, 0, 1);
/// Loopback has no multicast, so announcements go to the ports of this many participants.
const ANNOUNCED_ON_LOOPBACK: u16 = 32;
const MAX_DATAGRAM_BYTES: usize = 65_507;
/// With their headers, fragments fit an Ethernet frame, or a datagram on loopback.
const LAN_FRAGMENT_BYTES: usize = 1344;
const LOOPBACK_FRAGMENT_BYTES: usize = 16_384;

/// A socket for one address, which sends only into that address's network.
struct Link {
    network: Ipv4Net,
    socket: UdpSocket,
    locator: Locator,
}

pub(super) struct Transport {
    links: Arc<[Link]>,
    listeners: Vec<Arc<tokio::net::UdpSocket>>,
    discovery_port: u16,
    tasks: Tasks,
}

impl Transport {
    pub(super) fn bind(domain: u16, interfaces: &[Interface], tasks: Tasks) -> io::Result<Self> {
        let discovery_port = 7400 + 250 * domain;
        let (mut links, mut listeners) = (Vec::new(), Vec::new());
        let attachments = interface::resolve(interfaces).map_err(io::Error::other)?;
        for attachment in &attachments {
            let ip = attachment.ip;
            let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
            confine(&socket, &attachments)?;
            socket.set_multicast_if_v4(&ip)?;
            // Fast DDS answers over loopback when it finds that we share its host.
            let bound = if ip.is_loopback() {
                ip
            } else {
                Ipv4Addr::UNSPECIFIED
            };
            socket.bind(&SocketAddrV4::new(bound, 0).into())?;
            let socket = UdpSocket::from(socket);
            listeners.push(listen(socket.try_clone()?)?);
            if !ip.is_loopback() {
                listeners.push(listen(join_discovery(attachment, discovery_port)?)?);
            }
            links.push(Link {
                network: attachment.network,
                locator: locator(ip, socket.local_addr()?.port()),
                socket,
            });
        }
        Ok(Self {
            links: links.into(),
            listeners,
            discovery_port,
            tasks,
        })
    }
}

fn join_discovery(attachment: &Attachment, port: u16) -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    confine(&socket, &[*attachment])?;
    socket.set_reuse_address(true)?;
    socket.bind(&SocketAddrV4::new(DISCOVERY_GROUP, port).into())?;
    socket.join_multicast_v4(&DISCOVERY_GROUP, &attachment.ip)?;
    Ok(socket.into())
}

fn listen(socket: UdpSocket) -> io::Result<Arc<tokio::net::UdpSocket>> {
    socket.set_nonblocking(true)?;
    tokio::net::UdpSocket::from_std(socket).map(Arc::new)
}

fn locator(ip: Ipv4Addr, port: u16) -> Locator {
    let address = u128::from(ip.to_bits()).to_be_bytes();
    Locator::new(LOCATOR_KIND_UDP_V4, port.into(), address)
}

impl TransportParticipantFactory for Transport {
    fn create_participant(&self, _: i32, inbox: TransportDataReceiver) -> RtpsTransportParticipant {
        for socket in &self.listeners {
            let (socket, inbox) = (Arc::clone(socket), inbox.clone());
            self.tasks.spawn(async move {
                let mut buffer = vec![0; MAX_DATAGRAM_BYTES];
                loop {
                    if let Ok(size) = socket.recv(&mut buffer).await {
                        inbox.receive_message(buffer[..size].to_vec()).await;
                    }
                }
            });
        }
        let unicast: Vec<_> = self.links.iter().map(|link| link.locator).collect();
        RtpsTransportParticipant {
            message_writer: Box::new(Sender {
                links: Arc::clone(&self.links),
                discovery_port: self.discovery_port,
                buffer: vec![0; MAX_DATAGRAM_BYTES],
            }),
            default_unicast_locator_list: unicast.clone(),
            metatraffic_unicast_locator_list: unicast,
            metatraffic_multicast_locator_list: vec![locator(DISCOVERY_GROUP, self.discovery_port)],
            default_multicast_locator_list: Vec::new(),
            fragment_size: match self.links.iter().all(Link::is_loopback) {
                true => LOOPBACK_FRAGMENT_BYTES,
                false => LAN_FRAGMENT_BYTES,
            },
        }
    }
}

impl Link {
    fn is_loopback(&self) -> bool {
        self.network.addr().is_loopback()
    }

    /// A datagram that cannot leave is lost like any other.
    fn send(&self, datagram: &[u8], ip: Ipv4Addr, port: u16) {
        let to = SocketAddr::from((ip, port));
        if let Err(error) = self.socket.send_to(datagram, to) {
            log::debug!("the partition edge cannot send to {to}: {error}");
        }
    }

    fn announce(&self, datagram: &[u8], discovery_port: u16) {
        if !self.is_loopback() {
            return self.send(datagram, DISCOVERY_GROUP, discovery_port);
        }
        let ports = (0..ANNOUNCED_ON_LOOPBACK).map(|n| discovery_port.checked_add(10 + 2 * n));
        for port in ports.flatten() {
            self.send(datagram, self.network.addr(), port);
        }
    }
}

struct Sender {
    links: Arc<[Link]>,
    discovery_port: u16,
    buffer: Vec<u8>,
}

impl WriteMessage for Sender {
    fn write_buffer_mut(&mut self) -> &mut [u8] {
        &mut self.buffer
    }

    fn write_message(&mut self, len: usize, locators: &[Locator]) {
        let datagram = &self.buffer[..len];
        for locator in locators.iter().filter(|l| l.kind() == LOCATOR_KIND_UDP_V4) {
            let [.., a, b, c, d] = locator.address();
            let (ip, port) = (Ipv4Addr::new(a, b, c, d), locator.port());
            if ip == DISCOVERY_GROUP {
                for link in self.links.iter() {
                    link.announce(datagram, self.discovery_port);
                }
            } else if let Some(link) = self.links.iter().find(|link| link.network.contains(&ip))
                && let Ok(port) = u16::try_from(port)
            {
                link.send(datagram, ip, port);
            }
        }
    }
}
