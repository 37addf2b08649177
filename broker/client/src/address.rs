//! `amqp://` and `amqps://` URLs.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::{Host, Url};
use warren_wire::write::SHORT_STRING_BYTES_MAX;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadAddress {
    #[error("not a URL such as amqp://user:password@host:5672/vhost: {0}")]
    Syntax(#[from] url::ParseError),
    #[error("the scheme must be amqp or amqps, not {0}")]
    Scheme(String),
    #[error("the {0} is not UTF-8")]
    NotUtf8(&'static str),
    #[error("the virtual host is longer than {SHORT_STRING_BYTES_MAX} bytes")]
    LongVirtualHost,
    #[error("unknown parameter {0}: only cacertfile is understood, with amqps")]
    Parameter(String),
    #[error("amqps needs ?cacertfile=FILE with the authorities to trust, such as /etc/ssl/certs/ca-certificates.crt")]
    NoAuthorities,
}

/// Where a broker is and how to log in. It displays without the login.
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    pub virtual_host: String,
    /// The PEM file of the authorities to trust; `None` for plain TCP.
    pub ca_file: Option<PathBuf>,
}

impl FromStr for Address {
    type Err = BadAddress;

    fn from_str(text: &str) -> Result<Self, BadAddress> {
        let url = Url::parse(text)?;
        let (tls, usual_port) = match url.scheme() {
            "amqp" => (false, 5672),
            "amqps" => (true, 5671),
            other => return Err(BadAddress::Scheme(other.to_owned())),
        };
        let mut ca_file = None;
        for (name, value) in url.query_pairs() {
            if !tls || name != "cacertfile" {
                return Err(BadAddress::Parameter(name.into_owned()));
            }
            ca_file = Some(PathBuf::from(&*value));
        }
        if tls && ca_file.is_none() {
            return Err(BadAddress::NoAuthorities);
        }
        let virtual_host = decode("virtual host", url.path().strip_prefix('/').unwrap_or_default(), "/")?;
        if virtual_host.len() > SHORT_STRING_BYTES_MAX {
            return Err(BadAddress::LongVirtualHost);
        }
        Ok(Self {
            host: match url.host().ok_or(url::ParseError::EmptyHost)? {
                Host::Ipv6(address) => address.to_string(),
                other => other.to_string(),
            },
            port: url.port().unwrap_or(usual_port),
            user: decode("user", url.username(), "guest")?,
            password: decode("password", url.password().unwrap_or_default(), "guest")?,
            virtual_host,
            ca_file,
        })
    }
}

fn decode(part: &'static str, encoded: &str, if_empty: &str) -> Result<String, BadAddress> {
    let text = percent_decode_str(encoded).decode_utf8().map_err(|_| BadAddress::NotUtf8(part))?;
    Ok(if text.is_empty() { if_empty.to_owned() } else { text.into_owned() })
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Address, BadAddress> {
        text.parse()
    }

    #[test]
    fn what_is_left_out_is_guest_on_the_usual_port_and_virtual_host() {
        assert_eq!(parse("amqp://example").unwrap(), parse("amqp://guest:guest@example:5672/%2f").unwrap());
        assert_eq!(parse("amqp://example/").unwrap().virtual_host, "/");
    }

    #[test]
    fn parts_are_percent_decoded_and_the_password_is_never_shown() {
        let address = parse("amqps://a%40b:p%2Fw@[::1]/shop%20eu?cacertfile=/ca.pem").unwrap();
        assert_eq!([&address.user, &address.password, &address.virtual_host], ["a@b", "p/w", "shop eu"]);
        assert_eq!((address.host.as_str(), address.ca_file.clone()), ("::1", Some("/ca.pem".into())));
        assert_eq!(format!("{address} {address:?}"), "[::1]:5671 [::1]:5671");
    }

    #[test]
    fn what_cannot_be_honoured_is_refused() {
        assert_eq!(parse("http://example"), Err(BadAddress::Scheme("http".into())));
        assert_eq!(parse("amqps://example"), Err(BadAddress::NoAuthorities));
        assert_eq!(parse("amqp://example?cacertfile=x"), Err(BadAddress::Parameter("cacertfile".into())));
        assert_eq!(parse(&format!("amqp://example/{}", "v".repeat(256))), Err(BadAddress::LongVirtualHost));
    }
}
