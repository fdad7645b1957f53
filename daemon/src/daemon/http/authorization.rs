//! Decides from a request's `Authorization` header whether it may see the names of keys.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use hyper::header::HeaderValue;

use crate::metrics::NameVisibility;
use crate::server::Server;

/// Returns `None` if the request has a wrong password. Where nothing is protected, `header` is ignored.
pub fn authorize_scrape(header: Option<&HeaderValue>, server: &Server) -> Option<NameVisibility> {
    let security = &server.settings.security;
    if !security.is_access_restricted() && security.metrics_password_file.is_none() {
        return Some(NameVisibility::Visible);
    }
    let Some(header) = header else {
        return Some(NameVisibility::Hidden);
    };
    let password = parse_password(header.as_bytes())?;
    // Prometheus sends an empty password if its password file is empty.
    if password.is_empty() {
        return Some(NameVisibility::Hidden);
    }
    server
        .credentials
        .is_valid_for_metrics(&password)
        .then_some(NameVisibility::Visible)
}

/// Accepts a bearer token (RFC 6750), or basic credentials (RFC 7617) whose user is `default` or empty.
fn parse_password(header: &[u8]) -> Option<Vec<u8>> {
    let (scheme, value) = header.split_at(header.iter().position(|&byte| byte == b' ')?);
    let value = value.trim_ascii();
    if scheme.eq_ignore_ascii_case(b"bearer") {
        return Some(value.to_vec());
    }
    let credentials = BASE64_STANDARD
        .decode(value)
        .ok()
        .filter(|_| scheme.eq_ignore_ascii_case(b"basic"))?;
    credentials
        .strip_prefix(b"default:")
        .or_else(|| credentials.strip_prefix(b":"))
        .map(<[u8]>::to_vec)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_is_taken_from_basic_or_bearer_credentials() {
        let encode_basic =
            |credentials: &str| format!("Basic {}", BASE64_STANDARD.encode(credentials));
        for header in [
            encode_basic("default:a:b ö"),
            encode_basic(":a:b ö"),
            "bearer  a:b ö".into(),
        ] {
            assert_eq!(
                parse_password(header.as_bytes()).unwrap(),
                "a:b ö".as_bytes()
            );
        }
        for header in [
            &encode_basic("admin:a"),
            &encode_basic("a"),
            "Basic !",
            "Digest OmE=",
            "Basic",
            "",
        ] {
            assert_eq!(parse_password(header.as_bytes()), None, "{header}");
        }
    }
}
