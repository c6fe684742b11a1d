//! The connecting end: a site that is reached through a listener, for as long as it has a handle.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use log::{info, warn};
use quinn::{ClientConfig, Connecting, Connection, ConnectionError, Endpoint};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::ending::Ending;
use super::endpoint::{self, SETUP_TIME};
use super::nodes::{Nodes, Port};
use super::streams::{self, Sender};
use super::target::Target;
use crate::keys::KeyError;
use crate::keys::credential::{Credential, Role};
use crate::keys::expiry::Expiry;
use crate::sys::lock;
use crate::sys::rate_limiter::RateLimiter;
use crate::transport::mailbox::Mailbox;

const MIN_PAUSE: Duration = Duration::from_millis(100);
/// For a relay that turns us away, and for one that cannot be reached.
const MAX_PAUSE: Duration = Duration::from_secs(4);
const MAX_LOST_PAUSE: Duration = Duration::from_millis(300);
/// QUIC repeats itself ever more slowly, so a call that has no answer is made afresh this often.
const CALL_PERIOD: Duration = Duration::from_millis(500);
/// A relay sends beacons each second. After this and a round trip, a new connection is tried too.
const SILENCE: Duration = Duration::from_millis(1200);
const SILENCE_CHECK: Duration = Duration::from_millis(200);
/// On closing, how long what is queued may take to cross,
const FLUSH_TIME: Duration = Duration::from_secs(2);
/// and then our goodbye to leave.
const FAREWELL_TIME: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, PartialEq)]
enum State {
    Connecting,
    /// With the number of the far domain.
    Up(u16),
    Down(Ending),
}

/// With the number of the far domain.
type Connected = (Endpoint, Connection, u16);

/// Clones share one connection, which a task of the runtime that opened it keeps up.
#[derive(Clone)]
pub(crate) struct Link(Arc<Handle>);

struct Handle {
    target: Target,
    compresses: bool,
    credential: Arc<Mutex<(ClientConfig, Expiry)>>,
    nodes: Arc<Mutex<Nodes>>,
    /// Its sender goes when the task has finished.
    state: watch::Receiver<State>,
    closing: watch::Sender<bool>,
}

impl Link {
    /// It does not wait for the connection. A relay refuses at once a credential that does not
    /// allow the `purpose`.
    pub(crate) fn open(
        target: Target,
        credential: &Credential,
        purpose: Option<Role>,
        compresses: bool,
    ) -> Result<Self, KeyError> {
        let nodes = Nodes::new(format!("the link to {target} has had no answer yet"));
        let nodes = Arc::new(Mutex::new(nodes));
        let (announce, state) = watch::channel(State::Connecting);
        let (closing, closed) = watch::channel(false);
        let credential = Arc::new(Mutex::new((
            endpoint::client(credential, compresses)?,
            credential.expiry(),
        )));
        let dialer = Dialer {
            target: target.clone(),
            credential: Arc::clone(&credential),
            purpose,
            nodes: Arc::clone(&nodes),
            state: announce,
            closing: closed,
        };
        tokio::spawn(dialer.run());
        Ok(Self(Arc::new(Handle {
            target,
            compresses,
            credential,
            nodes,
            state,
            closing,
        })))
    }

    /// The next connection presents this credential. The present one goes on.
    pub(crate) fn renew(&self, credential: &Credential) -> Result<(), KeyError> {
        *lock(&self.0.credential) = (
            endpoint::client(credential, self.0.compresses)?,
            credential.expiry(),
        );
        Ok(())
    }

    pub(crate) fn expiry(&self) -> Expiry {
        lock(&self.0.credential).1.clone()
    }

    pub(crate) fn target(&self) -> &Target {
        &self.0.target
    }

    pub(crate) fn port(&self, mailbox: Mailbox) -> Port {
        Port::open(self.clone(), mailbox)
    }

    pub(super) fn nodes(&self) -> &Mutex<Nodes> {
        &self.0.nodes
    }

    /// The far domain, while the link is up.
    pub(crate) fn domain(&self) -> Option<u16> {
        match *self.0.state.borrow() {
            State::Up(domain) => Some(domain),
            _ => None,
        }
    }

    /// Waits for the first attempt, and returns whether one end refused the other.
    pub(crate) async fn is_refused(&self) -> bool {
        let mut state = self.0.state.clone();
        let state = state.wait_for(|state| *state != State::Connecting).await;
        state.is_ok_and(|state| matches!(&*state, State::Down(ending) if ending.is_refusal()))
    }

    /// Sends what is queued and disconnects, for every clone and port.
    pub(crate) async fn close(&self) {
        self.0.closing.send_replace(true);
        let mut state = self.0.state.clone();
        while state.changed().await.is_ok() {}
    }
}

struct Dialer {
    target: Target,
    credential: Arc<Mutex<(ClientConfig, Expiry)>>,
    purpose: Option<Role>,
    nodes: Arc<Mutex<Nodes>>,
    state: watch::Sender<State>,
    closing: watch::Receiver<bool>,
}

impl Dialer {
    async fn run(self) {
        let (mut pause, mut successor) = (MIN_PAUSE, None);
        loop {
            let connected = match successor.take() {
                Some(connected) => Ok(connected),
                None => tokio::select! {
                    connected = self.connect() => connected,
                    () = self.closed() => break,
                },
            };
            let ending = match connected {
                Ok((endpoint, connection, domain)) => {
                    pause = MIN_PAUSE;
                    let ending = tokio::select! {
                        ending = self.carry(&connection, domain) => ending,
                        connected = self.replace_if_silent(&connection) => {
                            successor = Some(connected);
                            Some(ConnectionError::TimedOut.into())
                        }
                    };
                    ending
                        .as_ref()
                        .unwrap_or(&Ending::Closed)
                        .close(&connection);
                    timeout(FAREWELL_TIME, endpoint.wait_idle()).await.ok();
                    let Some(ending) = ending else { break };
                    ending
                }
                Err(ending) => ending,
            };
            pause = match ending {
                Ending::Refusing(_) | Ending::Refused(_) => MAX_PAUSE,
                Ending::Busy(_) => pause,
                Ending::Lost(_) | Ending::Closed => pause.min(MAX_LOST_PAUSE),
            };
            self.went_down(ending);
            if successor.is_some() {
                continue;
            }
            // At random, so that the peers of a relay that restarts do not all return at once.
            tokio::select! {
                () = sleep(pause.mul_f64(0.5 + fastrand::f64())) => {}
                () = self.closed() => break,
            }
            pause = (pause * 2).min(MAX_PAUSE);
        }
        lock(&self.nodes).disconnect(format!("the link to {} was closed", self.target));
    }

    /// Returns a new connection, if one can be made while this one hears nothing.
    async fn replace_if_silent(&self, connection: &Connection) -> Connected {
        let heard = || connection.stats().udp_rx.datagrams;
        loop {
            let count = heard();
            let redial = async {
                sleep(SILENCE + connection.rtt()).await;
                loop {
                    match self.connect().await {
                        Ok(connected) => return connected,
                        Err(Ending::Lost(_)) => sleep(MAX_LOST_PAUSE).await,
                        Err(_) => sleep(MAX_PAUSE).await,
                    }
                }
            };
            let revived = async {
                while heard() == count {
                    sleep(SILENCE_CHECK).await;
                }
            };
            tokio::select! {
                connected = redial => return connected,
                () = revived => {}
            }
        }
    }

    async fn closed(&self) {
        self.closing.clone().wait_for(|&closing| closing).await.ok();
    }

    fn went_down(&self, ending: Ending) {
        let trouble = format!("the link to {} is down: {ending}", self.target);
        // The details of a refusal may hold the time of day.
        let is_news = match &*self.state.borrow() {
            State::Down(old) => std::mem::discriminant(old) != std::mem::discriminant(&ending),
            _ => true,
        };
        if is_news {
            warn!("{trouble}");
        }
        lock(&self.nodes).disconnect(trouble);
        self.state.send_replace(State::Down(ending));
    }

    /// Each attempt looks the name up afresh, and tries its addresses side by side.
    async fn connect(&self) -> Result<Connected, Ending> {
        let attempt = async {
            let Target { host, port } = &self.target;
            let found = tokio::net::lookup_host((host.as_str(), *port)).await;
            let found = found.map_err(|e| Ending::Lost(format!("cannot look up {host}: {e}")))?;
            let mut dials: FuturesUnordered<_> = found.map(|to| self.dial(to)).collect();
            let mut ending = Ending::Lost(format!("{host} has no address"));
            while let Some(dialled) = dials.next().await {
                match dialled {
                    Err(lost @ Ending::Lost(_)) => ending = lost,
                    answered => return answered,
                }
            }
            Err(ending)
        };
        let silence =
            "no answer; check that `revenge relay --listen` runs there, and that UDP passes";
        let attempted = timeout(SETUP_TIME, attempt).await;
        attempted.unwrap_or_else(|_| Err(Ending::Lost(silence.to_owned())))
    }

    /// Returns at the relay's first answer.
    async fn call(&self, to: SocketAddr) -> Result<(Endpoint, Connecting), Ending> {
        // With no address of its own, the socket follows the host's, and QUIC follows the socket.
        let from: IpAddr = match to.ip() {
            IpAddr::V4(ip) if ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(ip) if ip.is_loopback() => ip.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let endpoint = Endpoint::client((from, 0).into());
        let endpoint = endpoint.map_err(|e| Ending::Lost(format!("cannot open a socket: {e}")))?;
        let config = lock(&self.credential).0.clone();
        let connecting = endpoint.connect_with(config, to, &self.target.host);
        let mut connecting = connecting.map_err(|e| Ending::Lost(e.to_string()))?;
        // The rest of the handshake reports a failure.
        connecting.handshake_data().await.ok();
        Ok((endpoint, connecting))
    }

    async fn dial(&self, to: SocketAddr) -> Result<Connected, Ending> {
        let again = async {
            sleep(CALL_PERIOD).await;
            loop {
                if let Ok(answered) = timeout(CALL_PERIOD, self.call(to)).await {
                    return answered;
                }
            }
        };
        // The first call stays open, for a path that is only slow.
        let (endpoint, connecting) = tokio::select! {
            answered = self.call(to) => answered,
            answered = again => answered,
        }?;
        let connection = match connecting.await {
            Ok(connection) => connection,
            Err(error) => {
                // The relay should hear why, even if this process now exits.
                timeout(FAREWELL_TIME, endpoint.wait_idle()).await.ok();
                return Err(error.into());
            }
        };
        // In TLS 1.3 our handshake ends before the relay has judged us. Its answer is the verdict.
        let Some(domain) = self.greet(&connection).await else {
            let malformed = || Ending::Lost("the relay's greeting is malformed".to_owned());
            return Err(connection
                .close_reason()
                .map_or_else(malformed, Ending::from));
        };
        Ok((endpoint, connection, domain))
    }

    async fn greet(&self, connection: &Connection) -> Option<u16> {
        let (mut greeting, mut answer) = connection.open_bi().await.ok()?;
        let purpose = self
            .purpose
            .map(|role| role.to_string())
            .unwrap_or_default();
        greeting.write_all(purpose.as_bytes()).await.ok()?;
        greeting.finish().ok()?;
        let mut domain = [0; 2];
        answer.read_exact(&mut domain).await.ok()?;
        Some(u16::from_le_bytes(domain))
    }

    /// Returns how the connection ended, or `None` if we are closing.
    async fn carry(&self, connection: &Connection, domain: u16) -> Option<Ending> {
        let (sender, unlimited) = (Arc::new(Sender::default()), RateLimiter::unlimited());
        lock(&self.nodes).connect(Arc::clone(&sender));
        if self.state.send_replace(State::Up(domain)) != State::Connecting {
            info!("the link to {} is up", self.target);
        }
        let inward = streams::receive(connection, |frame, _| {
            lock(&self.nodes).deliver(frame);
            Ok(None)
        });
        let flushed = async {
            while !sender.is_idle() {
                sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::select! {
            ending = inward => Some(ending),
            ending = sender.run(connection, &unlimited) => Some(ending),
            _ = async { self.closed().await; timeout(FLUSH_TIME, flushed).await } => None,
        }
    }
}
