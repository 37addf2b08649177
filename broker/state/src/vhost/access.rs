//! What each user may do in a virtual host.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warren_wire::{AmqpError, ReplyCode};

use super::{Exchange, Vhost};
use crate::admin::missing;
use crate::{ConnectionId, Name, Pattern};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Configure,
    Write,
    Read,
}

impl Right {
    pub fn name(self) -> &'static str {
        match self {
            Self::Configure => "configure",
            Self::Write => "write",
            Self::Read => "read",
        }
    }
}

/// Patterns over the names of queues and exchanges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permission {
    pub configure: Pattern,
    pub write: Pattern,
    pub read: Pattern,
}

impl Permission {
    pub fn everything() -> Self {
        Self { configure: Pattern::everything(), write: Pattern::everything(), read: Pattern::everything() }
    }

    pub fn allows(&self, right: Right, name: &str) -> bool {
        let pattern = match right {
            Right::Configure => &self.configure,
            Right::Write => &self.write,
            Right::Read => &self.read,
        };
        pattern.grants(shown(name))
    }
}

/// Permissions know the default exchange under a name.
fn shown(name: &str) -> &str {
    if name.is_empty() { "amq.default" } else { name }
}

/// Patterns over the routing keys of one topic exchange. They may hold `{username}` and `{vhost}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TopicPermission {
    pub write: Pattern,
    pub read: Pattern,
}

impl TopicPermission {
    fn expanded(&self, user: &str, vhost: &str) -> Result<Self, AmqpError> {
        let expand = |pattern: &Pattern| {
            let source = pattern.as_str().replace("{username}", &fancy_regex::escape(user));
            Pattern::new(&source.replace("{vhost}", &fancy_regex::escape(vhost)))
                .map_err(|reason| ReplyCode::PreconditionFailed.because(reason))
        };
        Ok(Self { write: expand(&self.write)?, read: expand(&self.read)? })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grant {
    /// Without one, the user cannot connect to the virtual host.
    pub permission: Option<Permission>,
    /// By exchange: as given, and with its variables filled in.
    topics: BTreeMap<Name, (TopicPermission, TopicPermission)>,
}

impl Grant {
    /// By exchange.
    pub fn topic_permissions(&self) -> impl Iterator<Item = (&Name, &TopicPermission)> {
        self.topics.iter().map(|(exchange, (given, _))| (exchange, given))
    }
}

/// Who asks.
pub(crate) enum Caller {
    /// An administrator's change, which was authorized before it was proposed.
    Trusted,
    Client {
        connection: ConnectionId,
        user: Name,
        grant: Option<Arc<Grant>>,
    },
}

impl Caller {
    pub fn connection(&self) -> Option<ConnectionId> {
        if let Self::Client { connection, .. } = self { Some(*connection) } else { None }
    }
}

impl Vhost {
    pub fn grant(&self, user: &str) -> Option<&Grant> {
        self.grants.get(user).map(Arc::as_ref)
    }

    /// By user.
    pub fn grants(&self) -> impl Iterator<Item = (&Name, &Grant)> {
        self.grants.iter().map(|(user, grant)| (user, grant.as_ref()))
    }

    pub fn permission(&self, user: &str) -> Option<&Permission> {
        self.grant(user)?.permission.as_ref()
    }

    pub(crate) fn revoke(&mut self, user: &str) {
        self.grants.remove(user);
    }

    pub(crate) fn set_permission(&mut self, user: Name, permission: Option<Permission>) -> Result<bool, AmqpError> {
        let deleting = permission.is_none();
        let grant = Arc::make_mut(self.grants.entry(user.clone()).or_default());
        match std::mem::replace(&mut grant.permission, permission) {
            None if deleting => Err(missing("permission for user", &user)),
            old => Ok(deleting || old.is_none()),
        }
    }

    pub(crate) fn set_topic_permission(
        &mut self,
        user: Name,
        exchange: Name,
        permission: Option<TopicPermission>,
    ) -> Result<bool, AmqpError> {
        let topics = &mut Arc::make_mut(self.grants.entry(user.clone()).or_default()).topics;
        let Some(given) = permission else {
            return topics.remove(&exchange).map(|_| true).ok_or_else(|| missing("topic permission for user", &user));
        };
        let expanded = given.expanded(&user, &self.name)?;
        Ok(topics.insert(exchange, (given, expanded)).is_none())
    }

    pub(super) fn caller(&self, connection: ConnectionId) -> Option<Caller> {
        let user = self.connections.get(&connection)?.user.clone();
        Some(Caller::Client { connection, grant: self.grants.get(&user).cloned(), user })
    }

    /// `kind` is "queue" or "exchange".
    pub(super) fn permit(&self, caller: &Caller, right: Right, kind: &str, name: &str) -> Result<(), AmqpError> {
        let Caller::Client { user, grant, .. } = caller else { return Ok(()) };
        if grant.as_ref().and_then(|grant| grant.permission.as_ref()).is_some_and(|own| own.allows(right, name)) {
            return Ok(());
        }
        Err(refused(right, &self.describe(kind, shown(name)), user))
    }

    /// A topic exchange for which the user has no topic permission takes any key.
    #[inline]
    pub(super) fn permit_topic(
        &self,
        caller: &Caller,
        right: Right,
        exchange: &Exchange,
        key: &[u8],
    ) -> Result<(), AmqpError> {
        let Caller::Client { user, grant: Some(grant), .. } = caller else { return Ok(()) };
        let Some((_, topic)) = grant.topics.get(&exchange.name).filter(|_| exchange.routes_by_topic()) else {
            return Ok(());
        };
        let key = String::from_utf8_lossy(key);
        if if right == Right::Write { &topic.write } else { &topic.read }.grants(&key) {
            return Ok(());
        }
        Err(refused(right, &format!("topic '{key}' in {}", self.describe("exchange", &exchange.name)), user))
    }
}

fn refused(right: Right, what: &str, user: &str) -> AmqpError {
    ReplyCode::AccessRefused.because(format!("{} access to {what} refused for user '{user}'", right.name()))
}
