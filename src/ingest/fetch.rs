//! Polls a feed over HTTP without asking twice for the same document.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ureq::http::header::{ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED, RETRY_AFTER};
use ureq::http::{HeaderMap, HeaderValue, StatusCode};
use ureq::tls::TlsConfig;
use url::{Host, Url};

use crate::formats::input::MAX_DOCUMENT_BYTES;
use crate::item::time::parse_time;
use crate::sys::terminal::printable;

const USER_AGENT: &str = concat!("revenge/", env!("CARGO_PKG_VERSION"));
const ACCEPT: &str = "application/rss+xml, application/atom+xml, application/feed+json, */*;q=0.8";
/// For each step until the body starts.
const STEP_TIMEOUT: Duration = Duration::from_secs(15);
/// Enough for the largest document at 5 Mbit/s.
const TOTAL_TIMEOUT: Duration = Duration::from_secs(120);
/// A wrong clock or header must neither spin a poller nor silence it for good.
const MIN_RETRY_AFTER: Duration = Duration::from_secs(1);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// What one poll found.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Polled {
    Changed(Vec<u8>),
    Unchanged,
    /// The server is busy, and asks for this pause.
    RetryAfter(Duration),
}

/// Why a poll failed. Its text is safe to print.
#[derive(Debug, thiserror::Error)]
#[error("cannot fetch {url}: {cause}")]
pub(crate) struct FetchError {
    url: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("it is not a web address; write it like https://example.org/feed.xml")]
    Address,
    #[error("the server answered {0}; check the address, or try again later")]
    Status(StatusCode),
    #[error("the document is over the limit of {} MiB", MAX_DOCUMENT_BYTES >> 20)]
    TooLarge,
    #[error("{}; check the address and the network", printable(&.0.to_string()))]
    Transport(#[from] ureq::Error),
}

impl FetchError {
    /// Whether the same request may well succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        use ureq::Error::{
            BodyStalled, ConnectProxyFailed, ConnectionFailed, Decompress, HostNotFound, Io,
            Protocol, Timeout,
        };
        match &self.cause {
            Cause::Address | Cause::TooLarge => false,
            Cause::Status(status) => {
                status.is_server_error() || matches!(status.as_u16(), 408 | 425 | 429)
            }
            // This is how rustls reports a bad certificate.
            Cause::Transport(Io(error)) => error.kind() != io::ErrorKind::InvalidData,
            Cause::Transport(error) => matches!(
                error,
                Timeout(_)
                    | HostNotFound
                    | ConnectionFailed
                    | ConnectProxyFailed(_)
                    | Protocol(_)
                    | Decompress(..)
                    | BodyStalled
            ),
        }
    }
}

/// A feed's address, and what its server said of the last document.
pub(crate) struct Feed {
    address: String,
    url: Option<Url>,
    agent: ureq::Agent,
    etag: Option<HeaderValue>,
    last_modified: Option<HeaderValue>,
}

impl Feed {
    pub(crate) fn new(url: impl Into<String>) -> Self {
        Self::with_step_timeout(url.into(), STEP_TIMEOUT)
    }

    pub(crate) fn with_step_timeout(address: String, timeout: Duration) -> Self {
        let url = Url::parse(&address)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is quick to build"
        )]
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .build();
        let mut config = ureq::Agent::config_builder()
            .tls_config(tls)
            .user_agent(USER_AGENT)
            .accept(ACCEPT)
            .http_status_as_error(false)
            // Servers close a connection long before the next poll.
            .max_idle_connections(0)
            .timeout_resolve(Some(timeout))
            .timeout_connect(Some(timeout))
            .timeout_recv_response(Some(timeout))
            .timeout_global(Some(TOTAL_TIMEOUT));
        if url.as_ref().is_some_and(is_loopback) {
            config = config.proxy(None);
        }
        Self {
            address,
            url,
            agent: config.build().into(),
            etag: None,
            last_modified: None,
        }
    }

    /// Blocks for one request, and the redirects that follow it.
    pub(crate) fn poll(&mut self) -> Result<Polled, FetchError> {
        self.request().map_err(|cause| FetchError {
            url: self.address_without_password(),
            cause,
        })
    }

    fn request(&mut self) -> Result<Polled, Cause> {
        let mut request = self
            .agent
            .get(self.url.as_ref().ok_or(Cause::Address)?.as_str());
        for (name, value) in [
            (IF_NONE_MATCH, &self.etag),
            (IF_MODIFIED_SINCE, &self.last_modified),
        ] {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        let (head, body) = request.call()?.into_parts();
        if head.status == StatusCode::NOT_MODIFIED {
            return Ok(Polled::Unchanged);
        }
        if !head.status.is_success() {
            return retry_after(&head.headers)
                .filter(|_| matches!(head.status.as_u16(), 429 | 503))
                .map(Polled::RetryAfter)
                .ok_or(Cause::Status(head.status));
        }
        // The limit that ureq offers counts compressed bytes.
        let mut document = Vec::new();
        body.into_reader()
            .take(MAX_DOCUMENT_BYTES as u64 + 1)
            .read_to_end(&mut document)
            .map_err(ureq::Error::from)?;
        if document.len() > MAX_DOCUMENT_BYTES {
            return Err(Cause::TooLarge);
        }
        // Only now: a document that broke off must be fetched again.
        self.etag = head.headers.get(ETAG).cloned();
        self.last_modified = head.headers.get(LAST_MODIFIED).cloned();
        Ok(Polled::Changed(document))
    }

    pub(crate) fn address_without_password(&self) -> String {
        match self.url.clone() {
            Some(mut url) => {
                let _ = url.set_password(None);
                url.into()
            }
            None => printable(&self.address).into_owned(),
        }
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let value = text(RETRY_AFTER)?;
    let pause = match value.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            // The date is by the server's clock, which may differ from ours.
            let sent = text(ureq::http::header::DATE).and_then(|date| parse_time(date).ok());
            let now = sent.unwrap_or_else(SystemTime::now);
            parse_time(value)
                .ok()?
                .duration_since(now)
                .unwrap_or_default()
        }
    };
    Some(pause.clamp(MIN_RETRY_AFTER, MAX_RETRY_AFTER))
}
