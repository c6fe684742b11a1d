//! Transports talking over real DDS on loopback. Each test has a domain of its own.

mod deadlock;
mod lan;
mod threads;

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::time::{sleep, timeout};

use super::framing::frame::{Frame, Kind, Piece};
use super::participant::Participant;
use super::topic::Topic;
use super::*;
use crate::protocol::address::{Address, Channel};
use crate::protocol::message::{MAX_MESSAGE_BYTES, Message};
use crate::transport::mailbox::{Mailbox, Packet};

const TIMEOUT: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(150);

struct Node {
    port: Port,
    mailbox: Mailbox,
}

impl Node {
    fn client(transport: &DdsTransport) -> Self {
        let mailbox = Mailbox::new(64 << 20);
        Self {
            port: transport.port(mailbox.clone()),
            mailbox,
        }
    }

    fn replica(transport: &DdsTransport, id: u32) -> Self {
        let mailbox = Mailbox::new(64 << 20);
        Self {
            port: transport.replica_port(id, mailbox.clone()),
            mailbox,
        }
    }

    fn direct(&self) -> Channel {
        Channel::Direct(self.port.address())
    }

    async fn expect(&self, message: &Arc<Message>) -> Packet {
        loop {
            let packet = self.mailbox.recv().await;
            if packet.message == *message {
                return packet;
            }
        }
    }

    /// Sends a new message until `to` has it, as the protocol does.
    async fn reach(&self, to: &Node, channel: Channel, size: usize) {
        let (message, start) = (ping(size), Instant::now());
        while start.elapsed() < TIMEOUT {
            self.port.send(channel, message.clone());
            if let Ok(packet) = timeout(RETRY, to.expect(&message)).await {
                assert_eq!(
                    (packet.from, packet.channel),
                    (self.port.address(), channel)
                );
                return;
            }
        }
        panic!("{size} bytes never arrived on {channel:?}");
    }
}

fn ping(size: usize) -> Arc<Message> {
    let mut bytes = vec![0; size];
    fastrand::fill(&mut bytes);
    Arc::new(Message::Ping(bytes.into()))
}

fn on(interface: &str) -> Networks {
    Networks::new(vec![interface.parse().unwrap()], Vec::new()).unwrap()
}

async fn transport(domain: u16) -> DdsTransport {
    DdsTransport::open(domain, &Networks::default(), None)
        .await
        .unwrap()
}

async fn until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TIMEOUT, "the condition never held");
        sleep(Duration::from_millis(10)).await;
    }
}

/// A participant that is no transport.
fn stranger(domain: u16) -> Participant {
    let loopback = interface::resolve(&["127.0.0.1".parse().unwrap()]).unwrap();
    Participant::join(domain, &loopback, false, None, Arc::default()).unwrap()
}

#[tokio::test]
async fn every_channel_carries_messages() {
    let (replica, client) = (
        Node::replica(&transport(200).await, 1),
        Node::client(&transport(200).await),
    );
    for channel in [
        Channel::Beacons,
        Channel::Control,
        Channel::Signalling,
        Channel::Renewals,
        Channel::Copies(1),
        Channel::Live(1),
    ] {
        client.port.listen(channel);
        replica.port.prepare(channel);
        replica.reach(&client, channel, 16).await;
    }
    replica.reach(&client, client.direct(), 16).await;
    client.reach(&replica, replica.direct(), 16).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn other_partitions_and_inboxes_stay_off_a_transport() {
    let (sink_transport, other_transport) = (transport(201).await, transport(201).await);
    let replica = Node::replica(&transport(201).await, 1);
    let (sink, neighbour) = (Node::client(&sink_transport), Node::client(&sink_transport));
    let other = Node::client(&other_transport);
    sink.port.listen(Channel::Live(1));
    other.port.listen(Channel::Live(2));
    replica.reach(&sink, Channel::Live(1), 16).await;
    replica.reach(&sink, sink.direct(), 16).await;
    // Even transports that share a slot are told apart once they have spoken.
    other.reach(&replica, replica.direct(), 16).await;

    replica.reach(&other, Channel::Live(2), 50_000).await;
    replica.reach(&other, other.direct(), 50_000).await;
    replica.reach(&sink, sink.direct(), 16).await;
    assert!(sink_transport.bytes_received() < 50_000);
    assert!(other_transport.bytes_received() > 100_000);
    assert!(neighbour.mailbox.try_recv().is_none());
}

#[tokio::test]
async fn a_reader_goes_with_its_last_port() {
    let (transport, observer) = (transport(202).await, stranger(202));
    let (first, second) = (Node::client(&transport), Node::client(&transport));
    let readers = |count| {
        let observer = &observer;
        until(move || {
            observer
                .poll_readers()
                .is_some_and(|known| known.get(&Topic::Live(1)).map_or(0, Vec::len) == count)
        })
    };
    first.port.listen(Channel::Live(1));
    second.port.listen(Channel::Live(1));
    readers(1).await;
    first.port.ignore(Channel::Live(1));
    drop(second);
    readers(0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn large_messages_arrive_whole() {
    let (replica, client) = (
        Node::replica(&transport(203).await, 1),
        Node::client(&transport(203).await),
    );
    client.port.listen(Channel::Live(1));
    for size in [64_000, 64_992, 64_993, 512 << 10, MAX_MESSAGE_BYTES - 8] {
        client.reach(&replica, replica.direct(), size).await;
        replica.reach(&client, Channel::Live(1), size).await;
    }
}

#[tokio::test]
async fn ports_of_one_transport_hear_each_other_once_and_never_themselves() {
    let shared = transport(204).await;
    let (sender, local) = (Node::replica(&shared, 1), Node::client(&shared));
    let remote = Node::client(&transport(204).await);
    for node in [&sender, &local, &local, &remote] {
        node.port.listen(Channel::Control);
    }
    sender.reach(&remote, Channel::Control, 16).await;
    while local.mailbox.try_recv().is_some() {}

    let message = ping(16);
    sender.port.send(Channel::Control, message.clone());
    assert!(Arc::ptr_eq(
        &local.mailbox.try_recv().unwrap().message,
        &message
    ));
    timeout(TIMEOUT, remote.expect(&message)).await.unwrap();
    // An echo of ours would have come before this.
    remote.reach(&local, local.direct(), 16).await;
    assert!(sender.mailbox.try_recv().is_none());
    assert!(
        std::iter::from_fn(|| local.mailbox.try_recv()).all(|packet| packet.message != message)
    );
}

#[tokio::test]
async fn a_thousand_ports_share_one_decoded_message() {
    let (replica, crowd_transport) = (
        Node::replica(&transport(205).await, 1),
        transport(205).await,
    );
    let crowd: Vec<_> = (0..1000).map(|_| Node::client(&crowd_transport)).collect();
    crowd
        .iter()
        .for_each(|node| node.port.listen(Channel::Live(1)));
    replica.reach(&crowd[0], Channel::Live(1), 1000).await;
    let first = timeout(TIMEOUT, crowd[1].mailbox.recv())
        .await
        .unwrap()
        .message;
    for node in &crowd[2..] {
        assert!(Arc::ptr_eq(
            &timeout(TIMEOUT, node.mailbox.recv()).await.unwrap().message,
            &first
        ));
    }
}

#[tokio::test]
async fn undecodable_samples_are_counted_and_dropped() {
    let (transport, stranger) = (transport(206).await, stranger(206));
    let node = Node::client(&transport);
    node.port.listen(Channel::Control);
    let writer = stranger.writer(Topic::Control).unwrap();
    let frame = |payload: Bytes| {
        let piece = Piece {
            from: Address(1),
            to: Address(0),
            number: 1,
            kind: Kind::Data,
            index: 0,
            count: 1,
            payload,
        };
        Frame {
            transport: 1,
            pieces: vec![piece],
        }
        .encode()
    };
    until(|| {
        writer.write(frame(ping(8).encode().into()), None).unwrap();
        node.mailbox.try_recv().is_some()
    })
    .await;

    let last = ping(8);
    let good = frame(last.encode().into());
    let other_version = [&[0xff, 0xff], &good[2..]].concat().into();
    for sample in [
        "junk".into(),
        other_version,
        frame("not a message".into()),
        good,
    ] {
        writer.write(sample, None).unwrap();
    }
    timeout(TIMEOUT, node.expect(&last)).await.unwrap();
    assert_eq!(transport.undecodable(), 3);
}

#[tokio::test]
async fn close_delivers_what_was_queued() {
    let (replica, leaving) = (
        Node::replica(&transport(207).await, 1),
        transport(207).await,
    );
    let sink = Node::client(&leaving);
    replica.port.listen(Channel::Signalling);
    sink.reach(&replica, Channel::Signalling, 16).await;
    let farewell = ping(16);
    sink.port.send(Channel::Signalling, farewell.clone());
    leaving.close().await;
    assert!(leaving.participant().borrow().is_none());
    timeout(TIMEOUT, replica.expect(&farewell)).await.unwrap();
}

#[tokio::test]
async fn a_dropped_transport_delivers_what_was_queued_and_ends() {
    let (replica, leaving) = (
        Node::replica(&transport(218).await, 1),
        transport(218).await,
    );
    let (sink, mut participant) = (Node::client(&leaving), leaving.participant());
    replica.port.listen(Channel::Signalling);
    sink.reach(&replica, Channel::Signalling, 16).await;
    let last = ping(16);
    sink.port.send(Channel::Signalling, last.clone());
    drop((sink, leaving));
    timeout(TIMEOUT, replica.expect(&last)).await.unwrap();
    let ended = async { while participant.changed().await.is_ok() {} };
    timeout(TIMEOUT, ended).await.unwrap();
}

#[tokio::test]
async fn replicas_of_one_id_hear_each_other_and_the_newer_is_reachable() {
    let (old, client) = (
        Node::replica(&transport(208).await, 1),
        Node::client(&transport(208).await),
    );
    old.reach(&client, client.direct(), 16).await;
    let new = Node::replica(&transport(208).await, 1);
    client.reach(&new, new.direct(), 16).await;
    old.port.listen(Channel::Beacons);
    new.reach(&old, Channel::Beacons, 16).await;
}

#[tokio::test]
async fn transports_beyond_the_first_twelve_ids_find_each_other() {
    let _first = transport(211).await;
    let _crowd: Vec<_> = (0..12).map(|_| stranger(211)).collect();
    let (replica, client) = (
        Node::replica(&transport(211).await, 1),
        Node::client(&transport(211).await),
    );
    client.reach(&replica, replica.direct(), 16).await;
    replica.reach(&client, client.direct(), 16).await;
}

#[tokio::test]
async fn bad_domains_and_interfaces_are_refused() {
    assert!(matches!(
        DdsTransport::open(233, &Networks::default(), None).await,
        Err(DdsError::Domain(233))
    ));
    let absent = on("absent0");
    let error = DdsTransport::open(209, &absent, None)
        .await
        .err()
        .unwrap()
        .to_string();
    assert!(
        error.contains("absent0") && error.contains("127.0.0.1"),
        "{error}"
    );

    let waiting = DdsTransport::open_lenient(209, &absent, None)
        .await
        .unwrap();
    assert!(waiting.participant().borrow().is_none());
    waiting.close().await;
}
