//! Setting a policy, and bringing queues and exchanges in line with it.

use std::sync::Arc;

use warren_wire::AmqpError;

use super::Vhost;
use crate::admin::{check_name, missing};
use crate::step::Step;
use crate::{Name, Policy, PolicyKind, QueueKind};

impl Vhost {
    /// By name.
    pub fn policies(&self, kind: PolicyKind) -> impl Iterator<Item = (&Name, &Policy)> {
        self.policies.of_kind(kind)
    }

    /// Whether it was created or deleted.
    pub(crate) fn set_policy(
        &mut self,
        step: &mut Step,
        kind: PolicyKind,
        name: Name,
        policy: Option<Policy>,
    ) -> Result<bool, AmqpError> {
        check_name("policy", &name)?;
        policy.as_ref().map_or(Ok(()), Policy::check)?;
        let policies = &mut Arc::make_mut(&mut self.policies).0;
        let old = match policy.clone() {
            Some(policy) => policies.insert((kind, name), policy),
            None => Some(policies.remove(&(kind, name.clone())).ok_or_else(|| missing("policy", &name))?),
        };
        let concerns =
            |name: &str, kind: Option<QueueKind>| old.iter().chain(&policy).any(|own| own.matches(name, kind));

        let queues = self.queues().filter(|queue| concerns(&queue.name, Some(queue.kind())));
        for id in queues.map(|queue| queue.id).collect::<Vec<_>>() {
            let Some(queue) = self.queues.get_mut(id) else { continue };
            let expired_before = queue.settings.expires_ms;
            queue.follow(self.policies.applied_to(&queue.name, Some(queue.kind())));
            if queue.settings.expires_ms != expired_before {
                // A new expiry starts now, or it would delete idle queues the moment it is set.
                queue.last_used = step.now;
            }
            queue.stir(step);
        }
        let exchanges = self.exchanges.iter().filter(|exchange| concerns(&exchange.name, None));
        for id in exchanges.map(|exchange| exchange.id).collect::<Vec<_>>() {
            let Some(exchange) = self.exchanges.get_mut(id) else { continue };
            exchange.follow(self.policies.applied_to(&exchange.name, None));
        }
        Ok(old.is_none() || policy.is_none())
    }
}
