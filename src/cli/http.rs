//! The flags of the commands that serve HTTP.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use super::failure::{Failure, Outcome};
use crate::runtime::site::Site;
use crate::server::guard::Guard;
use crate::server::listener::Server;
use crate::server::{Role, Subject};

#[derive(clap::Args)]
#[command(next_help_heading = "HTTP")]
pub(super) struct Http {
    /// Serve the dashboard, metrics and news here. A port alone means loopback
    #[arg(long, value_name = "ADDR", env = "REVENGE_HTTP", value_parser = address)]
    http: Option<SocketAddr>,
    /// What HTTP clients must present. Required beyond loopback; prefer the variable
    #[arg(
        long,
        value_name = "TOKEN",
        env = "REVENGE_HTTP_TOKEN",
        hide_env_values = true
    )]
    http_token: Option<String>,
}

impl Http {
    pub(super) fn new(http: Option<SocketAddr>, http_token: Option<String>) -> Self {
        Self { http, http_token }
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.http.is_some()
    }

    /// Takes the address, if one is asked for, so that a command fails before it starts anything.
    pub(super) fn bind(&self, secure: bool) -> Outcome<Option<Server>> {
        let Some(address) = self.http else {
            return Ok(None);
        };
        if secure && !(address.ip().is_loopback() && self.http_token.is_some()) {
            return Err(Failure::usage(
                "HTTP is not encrypted, so with --security it needs a loopback address and REVENGE_HTTP_TOKEN",
            ));
        }
        let guard = Guard::new(address.ip(), self.http_token.as_deref()).map_err(Failure::Usage)?;
        bind(address, guard).map(Some)
    }
}

pub(super) fn bind(address: SocketAddr, guard: Guard) -> Outcome<Server> {
    Server::bind(address, guard).map_err(|error| {
        Failure::Failed(format!(
            "cannot serve HTTP on {address}: {error}; give --http another address"
        ))
    })
}

/// Starts the server, if there is one, and logs where it is.
pub(super) fn serve(server: Option<Server>, role: Role, sites: &[Site]) -> Outcome {
    if let Some(server) = server {
        let sites = sites.to_vec();
        let address = server.start(Subject {
            role,
            sites,
            gateway: None,
        })?;
        log::info!("the dashboard is at http://{address}/");
    }
    Ok(())
}

pub(super) fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text
        .to_socket_addrs()
        .ok()
        .and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "addresses read 8080, localhost:8080 or 0.0.0.0:8080".to_owned())
}
