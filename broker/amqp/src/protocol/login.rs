//! Who a client says it is, and whether that is so.

pub use warren_state::Denial;
use warren_state::{Name, State};
use warren_wire::{AmqpError, ReplyCode, TableRef, Value};

use super::Peer;

pub struct Credentials {
    pub user: Name,
    /// `None` if the client's certificate names the user.
    password: Option<Vec<u8>>,
}

impl Credentials {
    /// Clients tend to take the first that they know, and those without a password of their own send guest's.
    pub fn mechanisms(peer: &Peer) -> &'static str {
        if peer.certified_user.is_some() { "PLAIN AMQPLAIN EXTERNAL" } else { "PLAIN AMQPLAIN" }
    }

    pub fn parse(mechanism: &str, response: &[u8], peer: &Peer) -> Result<Self, AmqpError> {
        let parsed = match (mechanism, &peer.certified_user) {
            ("PLAIN", _) => plain(response),
            ("AMQPLAIN", _) => amqplain(response),
            ("EXTERNAL", Some(user)) => return Ok(Self { user: user.as_str().into(), password: None }),
            _ => {
                let reason = format!("invalid authentication mechanism '{mechanism}'");
                return Err(ReplyCode::CommandInvalid.because(reason));
            }
        };
        let credentials = parsed.and_then(|(user, password)| {
            Some(Self { user: str::from_utf8(user).ok()?.into(), password: Some(password.to_vec()) })
        });
        // The response stays out of the text, since it holds a password.
        credentials.ok_or_else(|| ReplyCode::SyntaxError.because(format!("the {mechanism} response is invalid")))
    }

    /// Returns the revision of the user that was checked.
    pub fn check(&self, state: &State, admits_guest: bool) -> Result<u64, Denial> {
        state.authenticate(&self.user, self.password.as_deref(), admits_guest).map(|user| user.revision)
    }
}

/// The identity to act as, which has to be empty or the user's own, then the user and the password (RFC 4616).
fn plain(response: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut parts = response.splitn(3, |byte| *byte == 0);
    let (acts_as, user, password) = (parts.next()?, parts.next()?, parts.next()?);
    (acts_as.is_empty() || acts_as == user).then_some((user, password))
}

/// The fields of a table, without its length.
fn amqplain(response: &[u8]) -> Option<(&[u8], &[u8])> {
    let fields = TableRef::new(response).ok()?;
    let field = |name| match fields.get(name)? {
        Value::String(bytes) | Value::Bytes(bytes) => Some(bytes),
        _ => None,
    };
    field("LOGIN").zip(field("PASSWORD"))
}
