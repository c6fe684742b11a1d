//! A stretch of network for UDP: it delays, may be thin, and counts what it is given.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// A thin line drops what would queue for longer.
const MAX_QUEUE: Duration = Duration::from_millis(200);

/// Each way.
#[derive(Clone, Copy)]
pub struct Line {
    pub delay: Duration,
    pub bytes_per_second: u32,
}

impl Line {
    pub const CLEAR: Self = Self {
        delay: Duration::ZERO,
        bytes_per_second: u32::MAX,
    };
}

#[derive(Default)]
struct Shared {
    stopped: AtomicBool,
    bytes: AtomicUsize,
    /// Each caller has a socket of its own, so the server sees when one changes its address.
    callers: Mutex<HashMap<SocketAddr, Arc<UdpSocket>>>,
}

pub struct Forwarder {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

impl Forwarder {
    /// `server` is on loopback.
    pub fn start(address: &str, server: SocketAddr, line: Line) -> Self {
        let (front, shared) = (bind(address), Arc::<Shared>::default());
        let forwarder = Self {
            address: front.local_addr().unwrap(),
            shared: shared.clone(),
        };
        carry(front.clone(), line, shared.clone(), move |caller| {
            let mut callers = shared.callers.lock().unwrap();
            let back = callers.entry(caller).or_insert_with(|| {
                let (back, front) = (bind("127.0.0.1:0"), front.clone());
                let home = move |_| (front.clone(), caller);
                carry(back.clone(), line, shared.clone(), home);
                back
            });
            (back.clone(), server)
        });
        forwarder
    }

    /// Both ways together.
    pub fn bytes(&self) -> usize {
        self.shared.bytes.load(Ordering::Relaxed)
    }

    pub fn has_heard(&self, ip: &str) -> bool {
        let (ip, callers): (IpAddr, _) = (ip.parse().unwrap(), self.shared.callers.lock().unwrap());
        callers.keys().any(|caller| caller.ip() == ip)
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::Relaxed);
    }
}

fn bind(address: &str) -> Arc<UdpSocket> {
    let socket = UdpSocket::bind(address).unwrap();
    socket.set_read_timeout(Some(MAX_QUEUE)).unwrap();
    socket2::SockRef::from(&socket)
        .set_recv_buffer_size(4 << 20)
        .unwrap();
    Arc::new(socket)
}

/// `route` gives the socket and the address by which a sender's datagrams leave.
fn carry(
    socket: Arc<UdpSocket>,
    line: Line,
    shared: Arc<Shared>,
    route: impl Fn(SocketAddr) -> (Arc<UdpSocket>, SocketAddr) + Send + 'static,
) {
    let (enter, under_way) = mpsc::channel();
    thread::spawn(move || {
        let (mut buffer, mut free_at) = ([0; 2048], Instant::now());
        while !shared.stopped.load(Ordering::Relaxed) {
            let Ok((size, from)) = socket.recv_from(&mut buffer) else {
                continue;
            };
            shared.bytes.fetch_add(size, Ordering::Relaxed);
            let now = Instant::now();
            if free_at < now + MAX_QUEUE {
                let takes = Duration::from_secs(size as u64) / line.bytes_per_second;
                free_at = free_at.max(now) + takes;
                let datagram = buffer[..size].to_vec();
                enter.send((free_at + line.delay, from, datagram)).unwrap();
            }
        }
    });
    thread::spawn(move || {
        for (due, from, datagram) in under_way {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let (socket, to) = route(from);
            socket.send_to(&datagram, to).ok();
        }
    });
}
