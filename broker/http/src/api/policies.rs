//! Policies and operator policies.

use std::sync::Arc;

use serde_json::{Value, json};
use warren_state::{AppliedPolicy, ApplyTo, Change, Policy, PolicyKind, Vhost};

use crate::call::{Answer, Call};
use crate::error::Found;
use crate::fields::Fields;
use crate::json::{merged, of_table};
use crate::listing;

fn kind(call: &Call) -> PolicyKind {
    if call.route.starts_with("/api/operator-") { PolicyKind::Operator } else { PolicyKind::User }
}

pub fn rules(policy: &Policy) -> Value {
    let definition = of_table(policy.definition.view());
    json!({"pattern": policy.pattern, "apply-to": policy.apply_to.name(), "priority": policy.priority, "definition": definition})
}

pub fn definitions(vhost: &Vhost, kind: PolicyKind) -> impl Iterator<Item = Value> {
    vhost.policies(kind).map(|(name, policy)| merged(json!({"vhost": vhost.name, "name": name}), rules(policy)))
}

/// The fields that a queue or an exchange shows of its policies.
pub fn applied(applied: &Option<Arc<AppliedPolicy>>) -> Value {
    let Some(applied) = applied else { return json!({"effective_policy_definition": {}}) };
    let names = [("policy", &applied.policy), ("operator_policy", &applied.operator_policy)];
    let names = names.into_iter().filter_map(|(key, name)| Some((key, json!(name.as_ref()?)))).collect();
    merged(names, json!({"effective_policy_definition": of_table(applied.definition.view())}))
}

pub fn read(fields: Fields) -> Result<Policy, String> {
    let wanted = fields.text("apply-to")?.unwrap_or(ApplyTo::default().name());
    let apply_to = ApplyTo::ALL.into_iter().find(|known| known.name() == wanted);
    Ok(Policy {
        pattern: super::permissions::pattern(fields, "pattern")?,
        apply_to: apply_to.ok_or_else(|| format!("'apply-to' must be one of {:?}", ApplyTo::ALL.map(ApplyTo::name)))?,
        priority: fields.integer("priority")?.unwrap_or(0),
        definition: fields.table("definition")?,
    })
}

pub fn list(call: &Call) -> Answer {
    listing::list(call, call.vhosts().flat_map(|vhost| definitions(vhost, kind(call))))
}

pub fn show(call: &Call) -> Answer {
    call.show(definitions(call.vhost()?, kind(call)).find(|policy| policy["name"] == call.part("policy")).found()?)
}

fn change(call: &Call, policy: Option<Policy>) -> Change {
    Change::Policy { vhost: call.part("vhost").into(), kind: kind(call), name: call.part("policy").into(), policy }
}

pub async fn put(call: Call) -> Answer {
    call.put(change(&call, Some(call.read(read)?))).await
}

pub async fn delete(call: Call) -> Answer {
    call.delete(change(&call, None)).await
}
