//! Who may ask: an account, the holder of the token or, with neither, this machine. Never another web site.

use std::net::IpAddr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode};

use super::customers::{Caller, Customers};
use super::reply::Refusal;

pub(crate) struct Guard {
    /// Hashes compare in constant time.
    token: Option<blake3::Hash>,
    pub(super) customers: Option<Arc<Customers>>,
    /// Where browsers reach us through a proxy.
    origin: Option<String>,
}

impl Guard {
    /// Says what is wrong, if a server at this address cannot run with this token.
    pub(crate) fn new(address: IpAddr, token: Option<&str>) -> Result<Self, String> {
        match token.map(str::trim) {
            Some("") => Err(
                "the HTTP token is blank, so it would guard nothing; set one, or unset REVENGE_HTTP_TOKEN"
                    .to_owned(),
            ),
            None if !address.is_loopback() => Err(format!(
                "HTTP on {address} is open to other machines, so it needs a token: set REVENGE_HTTP_TOKEN"
            )),
            Some(token) if !token.bytes().all(|byte| (b' '..=b'~').contains(&byte)) => {
                Err("the HTTP token travels in a header, so it must be printable ASCII".to_owned())
            }
            token => Ok(Self {
                token: token.map(|token| blake3::hash(token.as_bytes())), customers: None, origin: None }), }
    }

    /// Without accounts it is for loopback alone.
    pub(crate) fn of_gateway(customers: Option<Arc<Customers>>, origin: Option<String>) -> Self {
        Self {
            token: None,
            customers,
            origin,
        }
    }

    /// For all but the page itself, which holds no data.
    pub(super) fn check_origin(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let forbidden = |cause| Err(Refusal::new(StatusCode::FORBIDDEN, cause));
        let host = text(HOST.as_str());
        // Any site can point a name of its own at loopback, and so become our origin.
        if self.token.is_none() && self.customers.is_none() && !host.is_none_or(names_loopback) {
            return forbidden(
                "without a token or accounts this server answers only to localhost and loopback addresses",
            );
        }
        let is_ours = |origin: &str| {
            let authority = origin.split_once("://").map(|(_, authority)| authority);
            authority
                .zip(host)
                .is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
                || self.origin.as_deref() == Some(origin)
        };
        // Browsers send the first only to loopback and over HTTPS. It survives a proxy.
        let is_own_page = match text("sec-fetch-site") {
            Some(site) => matches!(site, "same-origin" | "none"),
            None => text(ORIGIN.as_str()).is_none_or(is_ours),
        };
        match is_own_page {
            true => Ok(()),
            false => forbidden("requests from other web sites are refused"),
        }
    }

    /// Holds an account to its limits, too.
    pub(super) fn check_token(&self, headers: &HeaderMap) -> Result<Caller, Refusal> {
        let offered = headers
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let offered =
            offered.and_then(
                |(scheme, text)| match scheme.to_ascii_lowercase().as_str() {
                    "bearer" => Some(text.trim().to_owned()),
                    "basic" if self.customers.is_some() => password(text.trim()),
                    _ => None,
                },
            );
        let cause = match (&self.customers, self.token, offered) {
            (None, None, _) => return Ok(Caller::operator()),
            (Some(customers), _, Some(offered)) => return customers.admit(&offered),
            (_, Some(token), Some(offered)) if blake3::hash(offered.as_bytes()) == token => {
                return Ok(Caller::operator());
            }
            (.., Some(_)) => "the token is wrong",
            (.., None) => {
                "this server needs its token: send the header `Authorization: Bearer TOKEN`"
            }
        };
        Err(Refusal::new(StatusCode::UNAUTHORIZED, cause))
    }
}

/// Feed readers can send no other kind of secret.
fn password(credentials: &str) -> Option<String> {
    let credentials = String::from_utf8(BASE64_STANDARD.decode(credentials).ok()?).ok()?;
    credentials
        .split_once(':')
        .map(|(_, password)| password.to_owned())
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}
