//! The value of `bind` and `metrics-bind`: a list of addresses, in the forms that Redis and URLs use.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BindAddress {
    pub ip: IpAddr,
    /// An optional address is skipped if this host does not have it. It is written with a leading `-`.
    pub is_optional: bool,
}

/// At least one address. No two of them overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BindAddresses(Vec<BindAddress>);

impl BindAddresses {
    pub fn as_slice(&self) -> &[BindAddress] {
        &self.0
    }

    pub fn is_loopback(&self) -> bool {
        self.0
            .iter()
            .all(|address| address.ip.to_canonical().is_loopback())
    }
}

impl FromStr for BindAddresses {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut addresses: Vec<BindAddress> = Vec::new();
        for item in text
            .split(|it: char| it == ',' || it.is_whitespace())
            .filter(|item| !item.is_empty())
        {
            for address in parse_item(item)? {
                if !addresses
                    .iter()
                    .any(|earlier| is_covered_by(address.ip, earlier.ip))
                {
                    addresses.retain(|earlier| !is_covered_by(earlier.ip, address.ip));
                    addresses.push(address);
                }
            }
        }
        if addresses.is_empty() {
            return Err(
                "expected at least one address, such as 127.0.0.1, ::1 or localhost".into(),
            );
        }
        Ok(Self(addresses))
    }
}

/// Returns true if a listener on `other` accepts the connections to `ip`, so that binding both would fail.
fn is_covered_by(ip: IpAddr, other: IpAddr) -> bool {
    ip == other || (other.is_unspecified() && ip.is_ipv4() == other.is_ipv4())
}

fn parse_item(item: &str) -> Result<Vec<BindAddress>, String> {
    let is_optional = item.starts_with('-');
    let host = item.strip_prefix('-').unwrap_or(item);
    let host = host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'))
        .unwrap_or(host);
    let create_address = |ip| BindAddress { ip, is_optional };
    Ok(match host {
        "*" => vec![create_address(Ipv4Addr::UNSPECIFIED.into())],
        "::*" => vec![create_address(Ipv6Addr::UNSPECIFIED.into())],
        _ if host.eq_ignore_ascii_case("localhost") => vec![
            create_address(Ipv4Addr::LOCALHOST.into()),
            BindAddress {
                ip: Ipv6Addr::LOCALHOST.into(),
                is_optional: true,
            },
        ],
        _ if let Ok(ip) = host.parse() => vec![create_address(ip)],
        _ if host.contains(':') || host.parse::<SocketAddr>().is_ok() => {
            return Err(format!(
                "{item:?} is not an IP address; a port goes in --port or --metrics-port"
            ));
        }
        // The resolver would read "127.1" or "6379" as an IPv4 address.
        _ if host.chars().all(|it| it == '.' || it.is_ascii_digit()) => {
            return Err(format!("{item:?} is not an IP address"));
        }
        _ => match (host, 0).to_socket_addrs() {
            Ok(resolved) => resolved
                .map(|address| create_address(address.ip()))
                .collect(),
            Err(error) => return Err(format!("cannot resolve the host name {host:?}: {error}")),
        },
    })
}

impl fmt::Display for BindAddresses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, address) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { " " };
            let prefix = if address.is_optional { "-" } else { "" };
            write!(f, "{separator}{prefix}{}", address.ip)?;
        }
        Ok(())
    }
}

impl Serialize for BindAddresses {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_of_redis_and_of_urls_are_parsed() {
        for (text, expected) in [
            ("127.0.0.1 ::1", "127.0.0.1 ::1"),
            (" 127.0.0.1, [::1] ", "127.0.0.1 ::1"),
            ("LocalHost", "127.0.0.1 -::1"),
            ("* -::*", "0.0.0.0 -::"),
            ("127.0.0.1 localhost", "127.0.0.1 -::1"),
            ("127.0.0.1 ::1 0.0.0.0 10.0.0.1", "::1 0.0.0.0"),
        ] {
            assert_eq!(text.parse::<BindAddresses>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn an_invalid_address_is_refused_with_the_cause() {
        for (text, expected) in [
            (" ", "at least one"),
            ("localhost:6379", "--port"),
            ("[::1]:6379", "--port"),
            ("6379", "not an IP address"),
            ("-", "not an IP address"),
        ] {
            let error = text.parse::<BindAddresses>().unwrap_err();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }

    #[test]
    fn a_list_is_loopback_only_if_every_address_is() {
        let is_loopback = |text: &str| text.parse::<BindAddresses>().unwrap().is_loopback();
        assert!(is_loopback("localhost ::ffff:127.0.0.2"));
        assert!(!is_loopback("127.0.0.1 -::*"));
    }
}
