//! Polls a feed over HTTP without asking twice for the same document.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{
    ACCEPT, CONTENT_TYPE, ETAG, HeaderMap, HeaderValue, IF_MODIFIED_SINCE, IF_NONE_MATCH,
    LAST_MODIFIED, LOCATION,
};
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Client, Response, StatusCode};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::politeness::{LARGE_BYTES, Turns};
use crate::formats::input::MAX_DOCUMENT_BYTES;
use crate::http_client::{self, UnusableProxy, causes, check_proxy, describe, retry_after};
use crate::sys::terminal::printable;

const FEED_TYPES: &str =
    "application/rss+xml, application/atom+xml, application/feed+json, */*;q=0.8";
/// Until the body starts, and for each pause in it.
const STEP_TIMEOUT: Duration = Duration::from_secs(30);
/// Enough for the largest document at 5 Mbit/s.
const BODY_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REDIRECTS: usize = 10;

/// What one poll found.
#[derive(Debug)]
pub(crate) enum Polled {
    Changed(Document),
    Unchanged,
    /// The server is busy, and asks for this pause.
    RetryAfter(Duration),
}

#[derive(Debug)]
pub(crate) struct Document {
    pub(crate) bytes: Vec<u8>,
    /// After any redirects.
    pub(crate) address: String,
    pub(crate) media_type: Option<String>,
    /// It counts as under way until it is dropped.
    turns: Vec<OwnedSemaphorePermit>,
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
    #[error(
        "it is not a web address; write it like https://example.org/feed.xml, with any password percent-encoded"
    )]
    Address,
    #[error(transparent)]
    Proxy(#[from] UnusableProxy),
    #[error("the server answered {0}; check the address, or try again later")]
    Status(StatusCode),
    #[error("it redirects more than {MAX_REDIRECTS} times; check the address")]
    Redirects,
    #[error("the document is over the limit of {} MiB", MAX_DOCUMENT_BYTES >> 20)]
    TooLarge,
    #[error("timeout while waiting for the server; check the address and the network")]
    Timeout(#[from] tokio::time::error::Elapsed),
    #[error("{}; check the address and the network", describe(.0))]
    Transport(reqwest::Error),
}

impl From<reqwest::Error> for Cause {
    /// The address may hold a password.
    fn from(error: reqwest::Error) -> Self {
        Self::Transport(error.without_url())
    }
}

impl FetchError {
    /// Whether the same request may well succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        match &self.cause {
            Cause::Address | Cause::Proxy(_) | Cause::Redirects | Cause::TooLarge => false,
            Cause::Status(status) => {
                status.is_server_error() || matches!(status.as_u16(), 408 | 425 | 429)
            }
            Cause::Timeout(_) => true,
            Cause::Transport(error) => {
                let is_tls = causes(error).any(|cause| cause.is::<rustls::Error>());
                !(is_tls || error.is_builder() || error.is_redirect())
            }
        }
    }
}

/// What all feeds share.
pub(crate) struct Fetcher {
    /// Made at the first request, since it reads the system's certificates.
    client: OnceLock<Client>,
    turns: Turns,
    pub(crate) step_timeout: Duration,
}

impl Default for Fetcher {
    fn default() -> Self {
        Self {
            client: OnceLock::new(),
            turns: Turns::default(),
            step_timeout: STEP_TIMEOUT,
        }
    }
}

impl Fetcher {
    fn client(&self) -> Result<&Client, Cause> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = http_client::build(|builder| {
            builder
                .redirect(Policy::custom(redirect))
                // It would tell the next server a token in the feed's query.
                .referer(false)
                // Servers close a connection long before the next poll.
                .pool_max_idle_per_host(0)
        })?;
        Ok(self.client.get_or_init(|| client))
    }
}

/// reqwest drops a password on the way to another site, but sends it again if that site redirects
/// to itself. So `Feed::send` takes such a step as a new request.
fn redirect(attempt: Attempt<'_>) -> Action {
    let has_left = match attempt.previous() {
        [first, .., last] => first.origin() != last.origin(),
        _ => false,
    };
    match has_left || attempt.previous().len() > MAX_REDIRECTS {
        true => attempt.stop(),
        false => attempt.follow(),
    }
}

/// A feed's address, and what its server said of the last document.
pub(crate) struct Feed {
    address: String,
    url: Option<Url>,
    validators: HeaderMap,
    /// When its turn last came.
    pub(super) asked: Instant,
}

impl Feed {
    pub(crate) fn new(address: impl Into<String>) -> Self {
        let address = address.into();
        let url = Url::parse(&address).ok();
        Self {
            url: url.filter(|url| matches!(url.scheme(), "http" | "https")),
            address,
            validators: HeaderMap::new(),
            asked: Instant::now(),
        }
    }

    /// Waits for its turn, and makes one request with the redirects that follow it.
    pub(crate) async fn poll(&mut self, fetcher: &Fetcher) -> Result<Polled, FetchError> {
        self.request(fetcher).await.map_err(|cause| FetchError {
            url: self.address_without_password(),
            cause,
        })
    }

    async fn request(&mut self, fetcher: &Fetcher) -> Result<Polled, Cause> {
        let url = self.url.clone().ok_or(Cause::Address)?;
        check_proxy(url.scheme())?;
        let [_host, turn] = (fetcher.turns.request(url.host_str().unwrap_or_default())).await;
        self.asked = Instant::now();
        let mut response =
            timeout(fetcher.step_timeout, self.send(fetcher.client()?, url)).await??;
        let status = response.status();
        if status == StatusCode::NOT_MODIFIED {
            return Ok(Polled::Unchanged);
        }
        if !status.is_success() {
            return retry_after(response.headers())
                .filter(|_| matches!(status.as_u16(), 429 | 503))
                .map(Polled::RetryAfter)
                .ok_or(Cause::Status(status));
        }
        let media_type = response.headers().get(CONTENT_TYPE);
        let mut document = Document {
            bytes: Vec::new(),
            address: response.url().to_string(),
            media_type: media_type.and_then(|text| Some(text.to_str().ok()?.to_owned())),
            turns: vec![turn],
        };
        document.receive(&mut response, fetcher).await?;
        // Only now: a document that broke off must be fetched again.
        let validators = [(ETAG, IF_NONE_MATCH), (LAST_MODIFIED, IF_MODIFIED_SINCE)];
        // A value shares the buffer of the whole response, so it is copied.
        let copy = |name| HeaderValue::from_bytes(response.headers().get(name)?.as_bytes()).ok();
        self.validators = (validators.into_iter())
            .filter_map(|(given, asked)| Some((asked, copy(given)?)))
            .collect();
        Ok(Polled::Changed(document))
    }

    async fn send(&self, client: &Client, mut url: Url) -> Result<Response, Cause> {
        for _ in 0..MAX_REDIRECTS {
            let request = client.get(url.clone()).header(ACCEPT, FEED_TYPES);
            let response = request.headers(self.validators.clone()).send().await?;
            let location = response.headers().get(LOCATION);
            let next = location
                .filter(|_| matches!(response.status().as_u16(), 301..=303 | 307 | 308))
                .and_then(|text| {
                    response
                        .url()
                        .join(str::from_utf8(text.as_bytes()).ok()?)
                        .ok()
                });
            match next {
                None => return Ok(response),
                Some(_) if response.url().origin() == url.origin() => break,
                Some(next) => url = next,
            }
        }
        Err(Cause::Redirects)
    }

    pub(crate) fn address_without_password(&self) -> String {
        match self.url.clone() {
            Some(mut url) => {
                let _ = url.set_password(None);
                url.into()
            }
            // A password with a bare `#` or `/` is one cause.
            None => match self
                .address
                .split_once("://")
                .zip(self.address.rsplit_once('@'))
            {
                Some(((scheme, _), (_, rest))) => {
                    printable(&format!("{scheme}://{rest}")).into_owned()
                }
                None => printable(&self.address).into_owned(),
            },
        }
    }
}

impl Document {
    async fn receive(&mut self, response: &mut Response, fetcher: &Fetcher) -> Result<(), Cause> {
        let mut deadline = Instant::now() + BODY_TIMEOUT;
        let step = || Instant::now() + fetcher.step_timeout;
        while let Some(chunk) = timeout_at(deadline.min(step()), response.chunk()).await?? {
            let length = self.bytes.len() + chunk.len();
            if length > MAX_DOCUMENT_BYTES {
                return Err(Cause::TooLarge);
            }
            if (self.bytes.len()..length).contains(&LARGE_BYTES) {
                self.turns.push(fetcher.turns.large_document().await);
                deadline = Instant::now() + BODY_TIMEOUT;
            }
            self.bytes.extend_from_slice(&chunk);
        }
        Ok(())
    }
}
