//! Who may ask: the holder of the token or, with none, this machine. Never another web site.

use std::net::IpAddr;

use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode};

use super::reply::Refusal;

pub(crate) struct Guard {
    /// Hashes compare in constant time.
    token: Option<blake3::Hash>,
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
                token: token.map(|token| blake3::hash(token.as_bytes())),
            }),
        }
    }

    /// For all but the page itself, which holds no data.
    pub(super) fn check_origin(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let forbidden = |cause| Err(Refusal::new(StatusCode::FORBIDDEN, cause));
        let host = text(HOST.as_str());
        // Any site can point a name of its own at loopback, and so become our origin.
        if self.token.is_none() && !host.is_none_or(names_loopback) {
            return forbidden(
                "without --http-token this server answers only to localhost and loopback addresses",
            );
        }
        let is_ours = |origin: &str| {
            let authority = origin.split_once("://").map(|(_, authority)| authority);
            authority
                .zip(host)
                .is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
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

    pub(super) fn check_token(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let Some(token) = self.token else {
            return Ok(());
        };
        let offered = (headers.get(AUTHORIZATION))
            .and_then(|value| value.to_str().ok()?.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let cause = match offered {
            Some((_, offered)) if blake3::hash(offered.trim().as_bytes()) == token => return Ok(()),
            Some(_) => "the token is wrong",
            None => "this server needs its token: send the header `Authorization: Bearer TOKEN`",
        };
        Err(Refusal::new(StatusCode::UNAUTHORIZED, cause))
    }
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}
