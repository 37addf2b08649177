//! Writes definitions. Exclusive and server-named queues belong to their connections, and are left out.

use serde_json::{Value, json};
use warren_state::routing::Destination;
use warren_state::{PolicyKind, Queue, Vhost};

use crate::api::bindings::Bound;
use crate::api::{exchanges, permissions, policies, queues, users, vhosts};
use crate::call::{Answer, Call};
use crate::json::merged;
use crate::{COMPATIBILITY, VERSION};

fn is_built_in(name: &str) -> bool {
    name.is_empty() || name.starts_with("amq.")
}

fn lasts(queue: &Queue) -> bool {
    queue.owner.is_none() && !is_built_in(&queue.name)
}

pub fn export(call: &Call) -> Answer {
    let is_whole = !call.path.contains_key("vhost");
    let gather = |items: fn(&Vhost) -> Vec<Value>| -> Value {
        let mut items: Vec<_> = call.vhosts().flat_map(items).collect();
        items.iter_mut().filter_map(Value::as_object_mut).filter(|_| !is_whole).for_each(|it| drop(it.remove("vhost")));
        items.into()
    };
    let topology = json!({
        "rabbit_version": COMPATIBILITY,
        "rabbitmq_version": COMPATIBILITY,
        "product_name": "Warren",
        "product_version": VERSION,
        "parameters": gather(parameters),
        "policies": gather(|vhost| policies::definitions(vhost, PolicyKind::User).collect()),
        "queues": gather(|vhost| vhost.queues_by_name().filter(|it| lasts(it)).map(|it| queues::definition(vhost, it)).collect()),
        "exchanges": gather(|vhost| vhost.exchanges().filter(|it| !is_built_in(&it.name)).map(|it| exchanges::definition(vhost, it)).collect()),
        "bindings": gather(bindings),
    });
    if !is_whole {
        return call.show(topology);
    }
    let access = json!({
        "users": call.state.users().map(users::definition).collect::<Value>(),
        "vhosts": call.vhosts().map(vhosts::definition).collect::<Value>(),
        "permissions": permissions::definitions(call)?,
        "topic_permissions": permissions::topic_definitions(call)?,
        "global_parameters": [{"name": "cluster_name", "value": call.state.cluster_name()}],
    });
    call.show(merged(topology, access))
}

fn parameters(vhost: &Vhost) -> Vec<Value> {
    let parameter = |component, name: &str, value| json!({"vhost": vhost.name, "component": component, "name": name, "value": value});
    let limits = vhosts::limits_of(vhost).map(|limits| parameter("vhost-limits", "limits", limits));
    let operators = vhost.policies(PolicyKind::Operator);
    operators.map(|(name, policy)| parameter("operator_policy", name, policies::rules(policy))).chain(limits).collect()
}

fn bindings(vhost: &Vhost) -> Vec<Value> {
    let all = vhost.exchanges().flat_map(|source| source.router.bindings().map(move |binding| (source, binding)));
    let lasting = all.filter(|(_, binding)| match binding.destination {
        Destination::Queue(id) => vhost.queue_by_id(id).is_some_and(lasts),
        Destination::Exchange(_) => true,
    });
    lasting.filter_map(|(source, binding)| Some(Bound::new(vhost, source, binding)?.definition())).collect()
}
