//! The settings of QUIC and TLS. Each end checks the other's credential.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use quinn::crypto::rustls::{HandshakeData, QuicClientConfig, QuicServerConfig};
use quinn::{ClientConfig, Connection, EndpointConfig, ServerConfig, TransportConfig, VarInt};
use quinn_proto::HashedConnectionIdGenerator;
use ring::hmac;
use rustls::RootCertStore;
use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::server::WebPkiClientVerifier;
use rustls::version::TLS13;

use super::compression;
use super::streams::MAX_UNFINISHED_BYTES;
use crate::keys::KeyError;
use crate::keys::credential::Credential;
use crate::protocol::message::PROTOCOL_VERSION;
use crate::protocol::record::short_hash;

/// For the handshake and the greeting together.
pub(super) const SETUP_TIME: Duration = Duration::from_secs(10);
const MAX_STREAMS: u32 = 256;
const IDLE_MILLIS: u32 = 10_000;
/// It also keeps a NAT's mapping, shows the relay our new address, and meets a relay that has restarted.
const KEEP_ALIVE: Duration = Duration::from_millis(600);
/// So that a restarted relay can tell thousands of peers within a second.
const RESET_INTERVAL: Duration = Duration::from_micros(100);
/// What a peer may send before we have read it.
const RECEIVE_WINDOW: u32 = 8 << 20;
/// Handshakes that wait for their turn, and what each may hold meanwhile.
const MAX_WAITING: usize = 2048;
const MAX_WAITING_BYTES: u64 = 16 << 10;

type Built<T> = Result<T, Box<dyn std::error::Error>>;

pub(super) fn client(credential: &Credential, compresses: bool) -> Result<ClientConfig, KeyError> {
    let build = || -> Built<_> {
        let mut tls = rustls::ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots(credential)?)
            .with_client_auth_cert(
                vec![credential.certificate.clone()],
                credential.key.clone_key(),
            )?;
        tls.alpn_protocols = protocols(compresses);
        // A resumed session would skip the check of the credential.
        tls.resumption = Resumption::disabled();
        let mut transport = transport(0);
        transport.keep_alive_interval(Some(KEEP_ALIVE));
        let mut config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls)?));
        config.transport_config(transport.into());
        Ok(config)
    };
    build().map_err(|error| KeyError::unusable(&credential.path, error))
}

pub(super) fn server(credential: &Credential) -> Result<ServerConfig, KeyError> {
    let build = || -> Built<_> {
        if !credential.holder.has_host {
            return Err("to listen, a credential needs --role relay and a --host".into());
        }
        let provider = provider();
        let verifier = WebPkiClientVerifier::builder_with_provider(
            roots(credential)?.into(),
            Arc::clone(&provider),
        );
        let mut tls = rustls::ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier.build()?)
            .with_single_cert(
                vec![credential.certificate.clone()],
                credential.key.clone_key(),
            )?;
        tls.alpn_protocols = protocols(true);
        tls.send_tls13_tickets = 0;
        let mut config = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls)?));
        config
            .transport_config(transport(1).into())
            .max_incoming(MAX_WAITING)
            .incoming_buffer_size(MAX_WAITING_BYTES);
        Ok(config)
    };
    build().map_err(|error| KeyError::unusable(&credential.path, error))
}

/// The keys are the same at each start, so a relay can tell the peers of its last run to reconnect.
pub(super) fn listening(credential: &Credential, address: SocketAddr) -> EndpointConfig {
    let secret = [credential.key.secret_der(), address.to_string().as_bytes()].concat();
    let reset_key = blake3::derive_key("revenge link 1 reset key", &secret);
    let id_key = short_hash(blake3::derive_key("revenge link 1 connection id key", &secret).into());
    let mut config = EndpointConfig::new(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, &reset_key)));
    config
        .cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(id_key)))
        .min_reset_interval(RESET_INTERVAL);
    config
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is quick to build"
)]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// The first that both ends have is used. A relay of the first release has only the last.
fn protocols(compresses: bool) -> Vec<Vec<u8>> {
    let suffixes = compresses
        .then(compression::suffix)
        .into_iter()
        .chain([String::new()]);
    suffixes
        .map(|suffix| format!("revenge/{PROTOCOL_VERSION}{suffix}").into_bytes())
        .collect()
}

pub(super) fn compresses(connection: &Connection) -> bool {
    let agreed = connection
        .handshake_data()
        .and_then(|data| data.downcast::<HandshakeData>().ok()?.protocol);
    agreed.is_some_and(|protocol| protocol.ends_with(compression::suffix().as_bytes()))
}

fn roots(credential: &Credential) -> Built<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for authority in &credential.authorities {
        roots.add(authority.clone())?;
    }
    Ok(roots)
}

/// The only two-way stream is the greeting, which the connecting end opens.
fn transport(greetings: u32) -> TransportConfig {
    let mut transport = TransportConfig::default();
    transport
        .max_concurrent_bidi_streams(greetings.into())
        .max_concurrent_uni_streams(MAX_STREAMS.into())
        .max_idle_timeout(Some(VarInt::from_u32(IDLE_MILLIS).into()))
        .receive_window(RECEIVE_WINDOW.into())
        .send_window(MAX_UNFINISHED_BYTES as u64)
        .datagram_receive_buffer_size(None);
    transport
}
