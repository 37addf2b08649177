//! Policies: arguments that operators give to queues and exchanges by pattern, and can change at any time.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warren_wire::{AmqpError, ReplyCode, Table, TableRef};

use crate::arguments::{Argument, ByPolicy, OF_EXCHANGES, OF_QUEUES, stricter};
use crate::{Name, Pattern, QueueKind, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PolicyKind {
    User,
    /// Holds beside a user's policy, and wins over it.
    Operator,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ApplyTo {
    #[default]
    All,
    Exchanges,
    Queues,
    ClassicQueues,
    QuorumQueues,
}

impl ApplyTo {
    pub const ALL: [Self; 5] = [Self::All, Self::Exchanges, Self::Queues, Self::ClassicQueues, Self::QuorumQueues];

    pub fn name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Exchanges => "exchanges",
            Self::Queues => "queues",
            Self::ClassicQueues => "classic_queues",
            Self::QuorumQueues => "quorum_queues",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub pattern: Pattern,
    pub apply_to: ApplyTo,
    pub priority: i64,
    /// Arguments, named without their `x-`.
    pub definition: Table,
}

fn argument_for(key: &[u8]) -> Option<&'static Argument> {
    let mut settable = OF_QUEUES.iter().chain(OF_EXCHANGES).filter(|argument| argument.policy != ByPolicy::Never);
    settable.find(|argument| argument.key().as_bytes() == key)
}

impl Policy {
    /// Whether a definition may have this key.
    pub fn knows(key: &str) -> bool {
        argument_for(key.as_bytes()).is_some()
    }

    pub fn check(&self) -> Result<(), AmqpError> {
        let refuse = |reason: String| ReplyCode::PreconditionFailed.because(reason);
        if self.definition.view().is_empty() {
            return Err(refuse("no policy provided".into()));
        }
        for (key, value) in self.definition.view().iter() {
            let name = String::from_utf8_lossy(key);
            let argument = argument_for(key).ok_or_else(|| refuse(format!("'{name}' is not a policy setting")))?;
            argument.check(value).map_err(|why| refuse(format!("invalid value for '{name}': {why}")))?;
        }
        let conflict = Settings::conflict(|key| self.definition.get(key));
        conflict.map_or(Ok(()), |(key, why)| Err(refuse(format!("invalid value for '{key}': {why}"))))
    }

    /// `queue` is `None` for an exchange.
    pub(crate) fn matches(&self, name: &str, queue: Option<QueueKind>) -> bool {
        let applies = match self.apply_to {
            ApplyTo::All => true,
            ApplyTo::Exchanges => queue.is_none(),
            ApplyTo::Queues => queue.is_some(),
            ApplyTo::ClassicQueues => queue == Some(QueueKind::Classic),
            ApplyTo::QuorumQueues => queue == Some(QueueKind::Quorum),
        };
        applies && !name.is_empty() && self.pattern.matches(name)
    }
}

/// The policies that hold for one queue or exchange, and their definitions merged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppliedPolicy {
    pub policy: Option<Name>,
    pub operator_policy: Option<Name>,
    pub definition: Table,
}

pub(crate) fn definition_of(applied: &Option<Arc<AppliedPolicy>>) -> TableRef<'_> {
    applied.as_ref().map(|applied| applied.definition.view()).unwrap_or_default()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Policies(pub BTreeMap<(PolicyKind, Name), Policy>);

impl Policies {
    pub fn of_kind(&self, kind: PolicyKind) -> impl Iterator<Item = (&Name, &Policy)> {
        self.0.iter().filter(move |((own, _), _)| *own == kind).map(|((_, name), policy)| (name, policy))
    }

    pub fn applied_to(&self, name: &str, queue: Option<QueueKind>) -> Option<Arc<AppliedPolicy>> {
        let winners = [PolicyKind::User, PolicyKind::Operator].map(|kind| {
            self.of_kind(kind)
                .filter(|(_, policy)| policy.matches(name, queue))
                .max_by_key(|(_, policy)| policy.priority)
        });
        let [policy, operator_policy] = winners.map(|winner| winner.map(|(name, _)| name.clone()));
        policy.as_ref().or(operator_policy.as_ref())?;
        let [user, operator] = winners.map(|winner| winner.map(|(_, won)| won.definition.view()).unwrap_or_default());
        let merge = |argument: &Argument| match (user.get(argument.key()), operator.get(argument.key())) {
            (Some(user), Some(operator)) if argument.policy == ByPolicy::Cap => Some(stricter(user, operator)),
            (user, operator) => operator.or(user),
        };
        let arguments = if queue.is_some() { OF_QUEUES } else { OF_EXCHANGES };
        let definition = arguments.iter().filter_map(|argument| Some((argument.key(), merge(argument)?))).collect();
        Some(Arc::new(AppliedPolicy { policy, operator_policy, definition }))
    }
}
