//! Accepts connections on threads of its own, and bounds their number and their idleness.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use log::{error, warn};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Builder;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tower_service::Service as _;

use super::guard::Guard;
use super::routes::{self, Service};
use super::tls::Tls;
use super::{Role, Subject};
use crate::ingest::health::Health;

const MAX_CONNECTIONS: u64 = 2560;
/// A gateway's streams share a sink, and so cost less.
const MAX_GATEWAY_CONNECTIONS: u64 = 16_384;
const MAX_GATEWAY_THREADS: usize = 8;
/// Beyond the limit, for one short answer each. They come out of the reserved files.
const EXTRA_CONNECTIONS: usize = 128;
/// The kernel would queue megabytes for each client that does not read. What is in flight is extra.
#[cfg(target_os = "linux")]
const UNSENT_BYTES: u32 = 32 << 10;
/// File descriptors that are left to the store and to DDS.
const RESERVED_FILES: u64 = 512;
/// An event id grows with the journals of the wire. This holds one of 8,000.
const MAX_HEAD_BYTES: usize = 128 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(20);
/// Four heartbeats of an event stream.
const STALL: Duration = Duration::from_secs(60);

/// Says that a connection is making progress. One that makes none is closed.
#[derive(Clone, Default)]
pub(super) struct Progress(Arc<(Notify, AtomicBool)>);

impl Progress {
    pub(super) fn beat(&self) {
        self.0.0.notify_one();
    }

    /// Closes the connection now.
    pub(super) fn end(&self) {
        self.0.1.store(true, Ordering::Relaxed);
        self.beat();
    }

    async fn stopped(&self) {
        let (beats, ended) = &*self.0;
        while timeout(STALL, beats.notified()).await.is_ok() && !ended.load(Ordering::Relaxed) {}
    }
}

/// Given the limit on connections, makes the routes for those within it and for those beyond.
trait Routers: FnOnce(Guard, usize) -> [Router; 2] + Send + 'static {}
impl<F: FnOnce(Guard, usize) -> [Router; 2] + Send + 'static> Routers for F {}

/// Has its address, and does not answer yet.
pub(crate) struct Server {
    listener: std::net::TcpListener,
    guard: Guard,
    pub(crate) tls: Option<Arc<Tls>>,
}

impl Server {
    pub(crate) fn bind(address: SocketAddr, guard: Guard) -> io::Result<Self> {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4(),
            SocketAddr::V6(_) => TcpSocket::new_v6(),
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        // When a replica dies, all its streams come here at once.
        let listener = socket.listen(MAX_CONNECTIONS as u32)?.into_std()?;
        Ok(Self {
            listener,
            guard,
            tls: None,
        })
    }

    /// Serves until the process ends. Returns where.
    pub(crate) fn start(self, subject: Subject) -> io::Result<SocketAddr> {
        let (most, threads) = match subject.role {
            Role::Gateway => (
                MAX_GATEWAY_CONNECTIONS,
                std::thread::available_parallelism()?
                    .get()
                    .min(MAX_GATEWAY_THREADS),
            ),
            _ => (MAX_CONNECTIONS, 1),
        };
        let tls = self.tls.clone();
        self.spawn(most, threads, move |guard, limit| {
            // The rest are for health checks, metrics and publishing.
            let service = Arc::new(Service::new(subject, guard, tls, limit * 4 / 5));
            [
                routes::router(&service),
                routes::overflow_router(&service, limit),
            ]
        })
    }

    /// Like [`start`](Self::start), for a publisher's inputs.
    pub(crate) fn start_for_inputs(self, health: Arc<Health>) -> io::Result<SocketAddr> {
        self.spawn(MAX_CONNECTIONS, 1, move |guard, _| {
            let router = super::inputs::router(guard, health);
            [router.clone(), router]
        })
    }

    fn spawn(self, most: u64, threads: usize, routers: impl Routers) -> io::Result<SocketAddr> {
        let address = self.listener.local_addr()?;
        let mut runtime = match threads {
            1 => Builder::new_current_thread(),
            _ => Builder::new_multi_thread(),
        };
        let runtime = runtime
            .worker_threads(threads)
            .thread_name("http")
            .enable_all()
            .build()?;
        let serving = move || {
            let Err(cause) = runtime.block_on(self.serve(most, routers));
            error!("HTTP has stopped: {cause}");
        };
        std::thread::Builder::new()
            .name("http".to_owned())
            .spawn(serving)?;
        Ok(address)
    }

    async fn serve(self, most: u64, routers: impl Routers) -> io::Result<Infallible> {
        let listener = TcpListener::from_std(self.listener)?;
        let limit = connection_limit(most);
        let [router, overflow] = routers(self.guard, limit);
        let places = Arc::new(Semaphore::new(limit));
        let mut extras = VecDeque::<JoinHandle<()>>::new();
        let mut troubled = false;
        loop {
            let cause = match listener.accept().await {
                Ok((socket, _)) => {
                    let socket = open(socket, self.tls.as_deref().map(Tls::acceptor));
                    if let Ok(place) = Arc::clone(&places).try_acquire_owned() {
                        troubled &= places.available_permits() < limit / 10;
                        let router = router.clone();
                        tokio::spawn(async move {
                            converse(socket, router).await;
                            drop(place);
                        });
                        continue;
                    }
                    // The oldest goes, so that silent clients cannot keep a probe out.
                    extras.retain(|extra| !extra.is_finished());
                    if extras.len() >= EXTRA_CONNECTIONS.min(limit)
                        && let Some(oldest) = extras.pop_front()
                    {
                        oldest.abort();
                    }
                    extras.push_back(tokio::spawn(answer_once(socket, overflow.clone())));
                    format!("{limit} are open, which is the limit")
                }
                Err(cause) => cause.to_string(),
            };
            if !std::mem::replace(&mut troubled, true) {
                warn!("HTTP connections are being refused: {cause}");
            }
            sleep(Duration::from_millis(1)).await;
        }
    }
}

/// The usual soft limit of 1,024 files is raised, and whatever results is respected.
fn connection_limit(connections: u64) -> usize {
    let (files, wanted) = (getrlimit(Resource::Nofile), connections + RESERVED_FILES);
    let mut allowed = files.current.unwrap_or(wanted).min(wanted);
    let most = files.maximum.unwrap_or(wanted).min(wanted);
    let raised = Rlimit {
        current: Some(most),
        ..files
    };
    if allowed < most && setrlimit(Resource::Nofile, raised).is_ok() {
        allowed = most;
    }
    allowed.saturating_sub(RESERVED_FILES).max(allowed / 8) as usize
}

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

trait Opening: Future<Output = Option<Box<dyn Socket>>> {}

impl<T: Future<Output = Option<Box<dyn Socket>>>> Opening for T {}

/// `None` if the handshake fails.
async fn open(socket: TcpStream, tls: Option<TlsAcceptor>) -> Option<Box<dyn Socket>> {
    socket.set_nodelay(true).ok();
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&socket)
        .set_tcp_notsent_lowat(UNSENT_BYTES)
        .ok();
    match tls {
        Some(tls) => Some(Box::new(
            Box::pin(timeout(HEAD_TIMEOUT, tls.accept(socket)))
                .await
                .ok()?
                .ok()?,
        )),
        None => Some(Box::new(socket)),
    }
}

async fn converse(socket: impl Opening, router: Router) {
    let Some(socket) = socket.await else { return };
    let progress = Progress::default();
    let answer = service_fn(|mut request: Request<Incoming>| {
        progress.beat();
        request.extensions_mut().insert(progress.clone());
        router.clone().call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        // Hyper then keeps a stream's piece until it is written, and makes no copy.
        .writev(true)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(socket), answer);
    tokio::select! {
        // A client that breaks off is no trouble of ours.
        _ = connection => {}
        () = progress.stopped() => {}
    }
}

async fn answer_once(socket: impl Opening, router: Router) {
    let Some(socket) = socket.await else { return };
    let answer = service_fn(|request: Request<Incoming>| router.clone().call(request));
    let connection = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(socket), answer);
    timeout(HEAD_TIMEOUT, connection).await.ok();
}
