//! Users and their passwords.

use std::fmt;

use ring::digest;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use warren_wire::{AmqpError, Properties, ReplyCode};

use crate::{Name, State};

const SALT_BYTES: usize = 4;
/// The one user whose password everybody knows.
const GUEST: &str = "guest";

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("unknown user or wrong password")]
    Invalid,
    #[error("user '{GUEST}' can only connect via localhost")]
    RemoteGuest,
}

impl State {
    /// `password` is `None` if the client's certificate names the user.
    pub fn authenticate(&self, name: &str, password: Option<&[u8]>, admits_guest: bool) -> Result<&User, Denial> {
        if name == GUEST && !admits_guest {
            return Err(Denial::RemoteGuest);
        }
        let (user, nobodys) = (self.user(name), Password::default());
        // An unknown user takes as long to refuse as a wrong password.
        let stored = user.map_or(&nobodys, |user| &user.password);
        let is_proven = password.is_none_or(|password| stored.matches(password));
        user.filter(|_| is_proven).ok_or(Denial::Invalid)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub name: Name,
    pub password: Password,
    pub tags: Vec<Name>,
    /// The log index at which the password was set.
    pub revision: u64,
}

impl User {
    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| **own == *tag)
    }

    /// A message may name only the user who publishes it, unless that is an impersonator.
    #[inline]
    pub fn check_user_id(&self, properties: &Properties) -> Result<(), AmqpError> {
        match properties.user_id {
            Some(claimed) if claimed != self.name.as_bytes() && !self.has_tag("impersonator") => {
                let (claimed, name) = (String::from_utf8_lossy(claimed), &self.name);
                let reason = format!("user_id property set to '{claimed}' but authenticated user was '{name}'");
                Err(ReplyCode::PreconditionFailed.because(reason))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hashing {
    #[default]
    Sha256,
    Sha512,
}

/// A password in RabbitMQ's form, so that definitions move both ways. The default matches nothing.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Password {
    pub hashing: Hashing,
    /// The salt, then the hash of the salt and the password.
    pub salted_hash: Vec<u8>,
}

impl Password {
    pub fn new(plain: &[u8], salt: [u8; SALT_BYTES]) -> Self {
        let hashing = Hashing::default();
        Self { hashing, salted_hash: [&salt[..], hashing.hash(&salt, plain).as_ref()].concat() }
    }

    pub fn matches(&self, plain: &[u8]) -> bool {
        let (salt, hash) = self.salted_hash.split_at_checked(SALT_BYTES).unwrap_or_default();
        self.hashing.hash(salt, plain).as_ref().ct_eq(hash).into()
    }
}

impl Hashing {
    fn hash(self, salt: &[u8], plain: &[u8]) -> digest::Digest {
        let mut context = digest::Context::new(match self {
            Self::Sha256 => &digest::SHA256,
            Self::Sha512 => &digest::SHA512,
        });
        context.update(salt);
        context.update(plain);
        context.finish()
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password(hidden)")
    }
}
