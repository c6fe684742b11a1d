//! What all our HTTP requests have in common: those for feeds, webhooks and gateways.

use std::error::Error;
use std::time::{Duration, SystemTime};
use std::{env, io, iter};

use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};
use reqwest::{Client, ClientBuilder};
use url::{Host, Url};

use crate::item::time::parse_time;
use crate::sys::terminal::printable;

const USER_AGENT: &str = concat!("revenge/", env!("CARGO_PKG_VERSION"));
/// A wrong clock or header must neither spin a poller nor silence it for good.
const MIN_RETRY_AFTER: Duration = Duration::from_secs(1);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);
const PROXY_SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

#[derive(Debug, thiserror::Error)]
#[error("{0} names no HTTP or SOCKS proxy; write it like http://proxy.example.org:3128")]
pub(crate) struct UnusableProxy(String);

pub(crate) fn build(configure: impl Fn(ClientBuilder) -> ClientBuilder) -> reqwest::Result<Client> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is quick to build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = || configure(Client::builder().user_agent(USER_AGENT));
    // A system with no certificates can still use plain HTTP.
    builder()
        .build()
        .or_else(|_| builder().tls_certs_only([]).build())
}

/// For requests to this one address. No redirect may take what they carry elsewhere.
pub(crate) fn build_for(url: &Url, timeout: Duration) -> Result<Client, String> {
    if !is_loopback(url) {
        check_proxy(url.scheme()).map_err(|error| error.to_string())?;
    }
    let configure = |builder: ClientBuilder| {
        let builder = builder
            .redirect(reqwest::redirect::Policy::none())
            .timeout(timeout);
        if is_loopback(url) {
            builder.no_proxy()
        } else {
            builder
        }
    };
    build(configure).map_err(|error| describe(&error))
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub(crate) fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    iter::successors(Some(error as &(dyn Error + 'static)), |error| {
        // An `io::Error` gives the source of what it wraps, and skips that itself.
        match error
            .downcast_ref::<io::Error>()
            .and_then(io::Error::get_ref)
        {
            Some(wrapped) => Some(wrapped),
            None => (*error).source(),
        }
    })
}

pub(crate) fn describe(error: &reqwest::Error) -> String {
    let mut texts: Vec<_> = causes(error).map(ToString::to_string).collect();
    texts.dedup();
    printable(&texts.join(": ")).into_owned()
}

/// reqwest would go round a proxy that it cannot use, in silence.
pub(crate) fn check_proxy(scheme: &str) -> Result<(), UnusableProxy> {
    let names = [format!("{scheme}_proxy"), "all_proxy".to_owned()];
    let mut names = names
        .into_iter()
        .flat_map(|name| [name.to_uppercase(), name]);
    let set = |name: String| Some((env::var(&name).ok().filter(|text| !text.is_empty())?, name));
    let Some((proxy, name)) = names.find_map(set) else {
        return Ok(());
    };
    let is_usable = proxy.parse::<hyper::Uri>().is_ok_and(|uri| {
        uri.authority().is_some() && PROXY_SCHEMES.contains(&uri.scheme_str().unwrap_or("http"))
    });
    is_usable.then_some(()).ok_or(UnusableProxy(name))
}

pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let value = text(RETRY_AFTER)?;
    let pause = match value.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            // The date is by the server's clock, which may differ from ours.
            let sent = text(DATE).and_then(|date| parse_time(date).ok());
            let now = sent.unwrap_or_else(SystemTime::now);
            parse_time(value)
                .ok()?
                .duration_since(now)
                .unwrap_or_default()
        }
    };
    Some(pause.clamp(MIN_RETRY_AFTER, MAX_RETRY_AFTER))
}
