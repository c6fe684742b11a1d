//! The listening end: it lets in the peers whose credentials allow it.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use log::{Level, info, log};
use quinn::{Connection, Endpoint, Incoming, TokioRuntime};
use rustls::pki_types::CertificateDer;
use socket2::SockRef;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;

use super::admission::{Admission, Allowance, Limits};
use super::beacon_throttle::{self, Round};
use super::ending::Ending;
use super::endpoint::{self, SETUP_TIME};
use super::{restriction, rules, session};
use crate::accounts::Accounts;
use crate::keys::KeyError;
use crate::keys::credential::{Credential, Holder, Role};
use crate::keys::expiry::Expiry;
use crate::keys::watched::Watch;
use crate::sys::lock;
use crate::sys::rate_limiter::RateLimiter;
use crate::transport::dds::DdsTransport;

const MAX_HANDSHAKES: usize = 256;
/// Past this many, a peer must first prove that its address is its own.
const TRUSTING_HANDSHAKES: usize = 32;
const MAX_GREETING_BYTES: usize = 64;
/// Strangers must not fill the log.
const WARNINGS_PER_SECOND: u64 = 20;
/// Thousands of sinks answer one item at the same moment. The system may grant less.
const SOCKET_BUFFER_BYTES: usize = 4 << 20;
const FAREWELL_TIME: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) struct Listener {
    endpoint: Endpoint,
    shared: Arc<Shared>,
}

struct Shared {
    dds: DdsTransport,
    expiry: Mutex<Expiry>,
    admission: Admission,
    accounts: Option<Watch<Accounts>>,
    rounds: watch::Sender<Round>,
    warnings: RateLimiter,
}

impl Listener {
    pub(crate) fn bind(
        address: SocketAddr,
        credential: &Credential,
        limits: Limits,
        accounts: Option<Watch<Accounts>>,
        dds: DdsTransport,
    ) -> Result<Self, String> {
        let config = endpoint::server(credential).map_err(|error| error.to_string())?;
        if credential.holder.expires < SystemTime::now() {
            let file = credential.path.display();
            return Err(format!(
                "{file} has expired; `revenge keys link` issues a new one"
            ));
        }
        let bind = || {
            let socket = std::net::UdpSocket::bind(address)?;
            SockRef::from(&socket).set_recv_buffer_size(SOCKET_BUFFER_BYTES)?;
            SockRef::from(&socket).set_send_buffer_size(SOCKET_BUFFER_BYTES)?;
            info!("listening for links on {}", socket.local_addr()?);
            let keys = endpoint::listening(credential, socket.local_addr()?);
            Endpoint::new(keys, Some(config), socket, Arc::new(TokioRuntime))
        };
        let endpoint = bind().map_err(|error| format!("cannot listen on {address}: {error}"))?;
        let shared = Arc::new(Shared {
            dds,
            expiry: Mutex::new(credential.expiry()),
            admission: Admission::new(limits),
            accounts,
            rounds: watch::Sender::default(),
            warnings: RateLimiter::new(WARNINGS_PER_SECOND),
        });
        Ok(Self { endpoint, shared })
    }

    /// New connections are shown this credential. Those that are up go on.
    pub(crate) fn renew(&self, credential: &Credential) -> Result<(), KeyError> {
        self.endpoint
            .set_server_config(Some(endpoint::server(credential)?));
        *lock(&self.shared.expiry) = credential.expiry();
        Ok(())
    }

    pub(crate) fn expiry(&self) -> Expiry {
        lock(&self.shared.expiry).clone()
    }

    /// Why the accounts file is not in force, if it is not.
    pub(crate) fn trouble(&self) -> Option<String> {
        self.shared.accounts.as_ref()?.borrow().trouble.clone()
    }

    /// Runs until it is dropped.
    pub(crate) async fn run(&self) -> Infallible {
        let throttle = beacon_throttle::run(&self.shared.dds, &self.shared.rounds);
        tokio::join!(throttle, self.accept()).0
    }

    /// Tells the peers, so that they need not wait to notice.
    pub(crate) async fn close(&self) {
        self.endpoint.close(0u32.into(), b"");
        timeout(FAREWELL_TIME, self.endpoint.wait_idle()).await.ok();
    }

    async fn accept(&self) {
        let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
        while let Some(incoming) = self.endpoint.accept().await {
            let crowded = MAX_HANDSHAKES - handshakes.available_permits() >= TRUSTING_HANDSHAKES;
            if crowded && !incoming.remote_address_validated() {
                incoming.retry().ok();
            } else if let Ok(permit) = Arc::clone(&handshakes).try_acquire_owned() {
                tokio::spawn(Arc::clone(&self.shared).serve(incoming, permit));
            } else {
                let busy = Ending::Busy(format!("{MAX_HANDSHAKES} handshakes are under way"));
                self.shared.report(incoming.remote_address(), &busy);
                incoming.refuse();
            }
            tokio::task::coop::consume_budget().await;
        }
    }
}

impl Shared {
    async fn serve(self: Arc<Self>, incoming: Incoming, handshake: OwnedSemaphorePermit) {
        let address = incoming.remote_address();
        let set_up = async {
            let connection = incoming.await?;
            let admitted = self.greet(&connection).await;
            let admitted = admitted.inspect_err(|ending| ending.close(&connection))?;
            Ok((connection, admitted))
        };
        let late = || Err(Ending::Lost("the handshake did not finish".to_owned()));
        let set_up = timeout(SETUP_TIME, set_up).await.unwrap_or_else(|_| late());
        drop(handshake);
        let (connection, (holder, allowance)) = match set_up {
            Ok(admitted) => admitted,
            Err(ending) => return self.report(address, &ending),
        };
        info!("link from {} at {address}: up", holder.name);
        let rounds = self.rounds.subscribe();
        let ending = session::run(
            &connection,
            (&holder, self.accounts.as_ref()),
            &allowance,
            &self.dds,
            rounds,
        )
        .await;
        ending.close(&connection);
        let address = connection.remote_address();
        self.report(format_args!("{} at {address}", holder.name), &ending);
    }

    /// The peer names the role that it came for, or none, and is told the number of the domain.
    async fn greet(&self, connection: &Connection) -> Result<(Holder, Arc<Allowance>), Ending> {
        let refuse = |why: &str| Ending::Refusing(why.to_owned());
        let holder = holder_of(connection);
        let holder = holder.ok_or_else(|| refuse("the certificate is no credential for a link"))?;
        let (mut answer, mut greeting) = connection.accept_bi().await?;
        let malformed = || {
            let lost = connection.close_reason();
            lost.map_or_else(|| refuse("the greeting is malformed"), Ending::from)
        };
        let purpose = greeting.read_to_end(MAX_GREETING_BYTES).await;
        let purpose = purpose.map_err(|_| malformed())?;
        let account =
            session::account_of(&holder, self.accounts.as_ref()).map_err(Ending::Refusing)?;
        if !purpose.is_empty() {
            let role = Role::from_name(&String::from_utf8_lossy(&purpose)).ok_or_else(malformed)?;
            rules::require(&holder, role).map_err(Ending::Refusing)?;
            if let Some(account) = account.as_ref().filter(|_| role == Role::Relay) {
                restriction::check_relay(account).map_err(Ending::Refusing)?;
            }
        }
        let own_limit = account.map(|account| account.connections);
        let allowance = self
            .admission
            .admit(&holder.name, own_limit)
            .map_err(Ending::Busy)?;
        let domain = self.dds.domain().to_le_bytes();
        answer.write_all(&domain).await.map_err(|_| malformed())?;
        Ok((holder, allowance))
    }

    fn report(&self, peer: impl std::fmt::Display, ending: &Ending) {
        let level = match ending {
            Ending::Closed => Level::Info,
            _ if self.warnings.overdrawn_until().is_some() => Level::Debug,
            _ => {
                self.warnings.spend(1);
                Level::Warn
            }
        };
        log!(level, "link from {peer}: {ending}");
    }
}

fn holder_of(connection: &Connection) -> Option<Holder> {
    let identity = connection.peer_identity()?;
    Holder::of(identity.downcast_ref::<Vec<CertificateDer>>()?.first()?)
}
