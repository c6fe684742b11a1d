//! The address of a relay that listens.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use crate::keys::credential;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    /// The relay's credential must name this.
    pub(super) host: String,
    pub(super) port: u16,
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            if let Ok(address) = text.parse::<SocketAddr>() {
                return Some((address.ip().to_string(), address.port()));
            }
            let (host, port) = text.split_once(':')?;
            Some((credential::host(host).ok()?, port.parse().ok()?))
        };
        let (host, port) = parse().filter(|&(_, port)| port != 0).ok_or_else(|| {
            format!("{text:?} is no HOST:PORT, such as wire.example.org:4433 or [::1]:4433")
        })?;
        Ok(Self { host, port })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_has_a_host_and_a_port() {
        for text in ["wire.example.org:4433", "127.0.0.1:1", "[::1]:4433"] {
            assert_eq!(text.parse::<Target>().unwrap().to_string(), text);
        }
        for text in ["", "host", ":1", "host:0", "host:70000", "::1", "a b:1"] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}
