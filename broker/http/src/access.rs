//! Who is asking, and whether they may.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use base64::prelude::*;
use warren_state::{Denial, State, User, Vhost};

use crate::error::{Refusal, Result};

#[derive(Clone, Copy)]
pub struct Peer {
    pub is_loopback: bool,
}

/// The tag that a route needs. An administrator has them all, and any of them includes `management`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    Management,
    Policymaker,
    Monitoring,
    Administrator,
}

impl Tag {
    pub fn name(self) -> &'static str {
        match self {
            Self::Management => "management",
            Self::Policymaker => "policymaker",
            Self::Monitoring => "monitoring",
            Self::Administrator => "administrator",
        }
    }

    pub fn is_held_by(self, user: &User) -> bool {
        let has = |tag: Self| user.has_tag(tag.name());
        has(self)
            || has(Self::Administrator)
            || (self == Self::Management && (has(Self::Policymaker) || has(Self::Monitoring)))
    }

    pub fn require(self, user: &User) -> Result<()> {
        let kind = if self == Self::Monitoring { "monitor" } else { self.name() };
        self.is_held_by(user).then_some(()).ok_or_else(|| Refusal::unauthorised(format!("Not {kind} user")))
    }
}

/// A monitor sees every virtual host, and others those in which they have permissions.
pub fn sees(user: &User, vhost: &Vhost) -> bool {
    Tag::Monitoring.is_held_by(user) || vhost.permission(&user.name).is_some()
}

/// Whoever does not see them all is not told which exist.
pub fn require_vhost(user: &User, vhost: Option<&Vhost>, is_change: bool) -> Result<()> {
    let everywhere = if is_change { Tag::Administrator } else { Tag::Monitoring };
    match vhost {
        Some(vhost) if everywhere.is_held_by(user) || vhost.permission(&user.name).is_some() => Ok(()),
        None if everywhere.is_held_by(user) => Err(Refusal::not_found()),
        _ => Err(Refusal::unauthorised("User not authorised to access virtual host")),
    }
}

pub struct Credentials {
    user: String,
    password: Vec<u8>,
}

impl Credentials {
    pub fn of(headers: &HeaderMap) -> Result<Self> {
        let parse = || {
            let (scheme, encoded) = text(headers, header::AUTHORIZATION.as_str())?.split_once(' ')?;
            let decoded =
                BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
            let (user, password) = decoded.split_at(decoded.iter().position(|byte| *byte == b':')?);
            Some(Self { user: str::from_utf8(user).ok()?.into(), password: password[1..].into() })
        };
        parse().ok_or_else(|| Refusal::unauthorised("A user and password are needed, by basic authentication"))
    }

    pub fn check<'a>(&self, state: &'a State, admits_guest: bool) -> Result<&'a User> {
        state.authenticate(&self.user, Some(&self.password), admits_guest).map_err(|denial| match denial {
            Denial::Invalid => Refusal::unauthorised("Login failed"),
            Denial::RemoteGuest => Refusal::unauthorised("User can only log in via localhost"),
        })
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// A site that points its own name at 127.0.0.1 reaches loopback through a visitor's browser, but under that name.
pub fn is_local(peer: Peer, headers: &HeaderMap) -> bool {
    let is_own = |authority: Authority| {
        let host = authority.host().trim_matches(['[', ']']);
        let machine = rustix::system::uname();
        host.parse::<IpAddr>().is_ok() || host == "localhost" || machine.nodename().to_bytes() == host.as_bytes()
    };
    peer.is_loopback && text(headers, "host").is_none_or(|host| host.parse().is_ok_and(is_own))
}

/// A browser adds a password that it remembers to requests that other sites make, and says whose they are.
pub fn refuse_other_sites(headers: &HeaderMap) -> Result<()> {
    let is_foreign = match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != text(headers, "host"),
        (None, None) => false,
    };
    if is_foreign {
        Err(Refusal::new(StatusCode::FORBIDDEN, "requests made by other sites are refused"))
    } else {
        Ok(())
    }
}
