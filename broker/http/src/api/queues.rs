//! Queues.

use serde_json::{Value, json};
use warren_cluster::Role;
use warren_state::{ByReason, DeclareQueue, Name, Queue, Reason, Request, Time, Topology, Vhost};

use super::{consumers, policies};
use crate::agent::Agent;
use crate::call::{Answer, Call, created, done};
use crate::fields::Fields;
use crate::json::{merged, of_table};
use crate::listing::{self, Row};
use crate::node_name;
use crate::rates::{depths, of_queue};

pub fn definition(vhost: &Vhost, queue: &Queue) -> Value {
    json!({
        "name": queue.name,
        "vhost": vhost.name,
        "type": queue.kind().name(),
        "durable": queue.durable,
        "auto_delete": queue.auto_delete,
        "arguments": of_table(queue.arguments.view()),
    })
}

pub fn read(fields: Fields, name: Name) -> Result<DeclareQueue, String> {
    let mut arguments = fields.table("arguments")?;
    if let Some(kind) = fields.text("type")?.filter(|_| arguments.get("x-queue-type").is_none()) {
        arguments.push("x-queue-type", kind);
    }
    let (durable, auto_delete) = (fields.flag("durable", true)?, fields.flag("auto_delete", false)?);
    Ok(DeclareQueue { name, durable, auto_delete, arguments, ..DeclareQueue::default() })
}

fn by_reason(counts: &ByReason) -> Value {
    Reason::ALL.into_iter().map(|reason| (reason.name(), counts.get(reason))).collect()
}

pub fn oldest_age_ms(call: &Call, queue: &Queue, now: Time) -> Option<u64> {
    queue.oldest_ready().map(|message| now.0.saturating_sub(call.state.time_of(message).0))
}

/// What all queues have in common, since every node holds them all.
struct Home {
    leader: Option<String>,
    members: Vec<String>,
    online: Vec<String>,
    now: Time,
}

impl Home {
    fn of(call: &Call) -> Self {
        let status = call.server.node.status();
        let voters = || status.members.iter().filter(|member| member.role != Role::Learner);
        Self {
            leader: status.leader.map(node_name),
            members: voters().map(|member| node_name(member.seat)).collect(),
            online: voters().filter(|member| member.is_up).map(|member| node_name(member.seat)).collect(),
            now: call.server.node.now(),
        }
    }
}

struct Listed<'a>(&'a Vhost, &'a Queue, &'a Home);

impl Listed<'_> {
    fn before(&self, call: &Call) -> [u64; 12] {
        call.past_of(self.0).map(|past| past.queues.of(self.1.id)).unwrap_or_default()
    }
}

impl Row for Listed<'_> {
    fn name(&self) -> &str {
        &self.1.name
    }

    fn json(&self, call: &Call) -> Value {
        let (Self(vhost, queue, home), before) = (self, self.before(call));
        let live = json!({
            "exclusive": queue.owner.is_some(),
            "state": "running",
            "node": home.leader,
            "leader": home.leader,
            "members": home.members,
            "online": home.online,
            "consumers": queue.consumer_count(),
            "messages_retrying": queue.retrying_count(),
            "messages_waiting": queue.waiting_count(),
            "message_bytes": queue.ready_body_bytes() + queue.unacked_body_bytes,
            "message_bytes_ready": queue.ready_body_bytes(),
            "message_bytes_unacknowledged": queue.unacked_body_bytes,
            "oldest_message_age_ms": oldest_age_ms(call, queue, home.now),
            "messages_dropped": by_reason(&queue.counters.dropped),
            "messages_dead_lettered": by_reason(&queue.counters.dead_lettered),
            "messages_refused": queue.counters.refused,
            "message_stats": call.stats(of_queue(queue).into_iter().skip(3), before.into_iter().skip(3)),
        });
        let limit = queue.settings.delivery_limit.into_iter().map(|limit| ("delivery_limit", limit)).collect();
        let parts = [live, limit, policies::applied(&queue.policy), call.stats(depths(Some(queue)), before)];
        parts.into_iter().fold(definition(vhost, queue), merged)
    }

    fn quick(&self, call: &Call, column: &str) -> Option<f64> {
        if let Some(name) = column.strip_prefix("message_stats.").and_then(|rest| rest.strip_suffix("_details.rate")) {
            let mut counts = of_queue(self.1).into_iter().zip(self.before(call));
            return counts.find(|(now, _)| now.0 == name).map(|(now, before)| call.rate(now.1, before));
        }
        match column {
            "consumers" => Some(self.1.consumer_count() as f64),
            "oldest_message_age_ms" => Some(oldest_age_ms(call, self.1, self.2.now).map_or(-1.0, |ms| ms as f64)),
            _ => depths(Some(self.1)).into_iter().find(|count| count.0 == column).map(|count| count.1 as f64),
        }
    }
}

pub fn list(call: &Call) -> Answer {
    let home = &Home::of(call);
    listing::list(
        call,
        call.vhosts().flat_map(|vhost| vhost.queues_by_name().map(move |queue| Listed(vhost, queue, home))),
    )
}

pub fn show(call: &Call) -> Answer {
    let (vhost, queue) = (call.vhost()?, call.queue()?);
    let consumers: Value = consumers::of_queue(call, vhost, queue).collect();
    call.show(merged(Listed(vhost, queue, &Home::of(call)).json(call), json!({"consumer_details": consumers})))
}

pub async fn put(call: Call) -> Answer {
    let declare = call.read(|body| read(body, call.part("queue").into()))?;
    Agent::change(&call, Topology::DeclareQueue(declare)).await.map(created)
}

pub async fn delete(call: Call) -> Answer {
    let (name, if_unused, if_empty) = (call.queue()?.name.clone(), call.flag("if-unused")?, call.flag("if-empty")?);
    Agent::change(&call, Topology::DeleteQueue { name, if_unused, if_empty }).await.map(|_| done())
}

pub async fn purge(call: Call) -> Answer {
    let purge = Request::PurgeQueue(call.queue()?.name.clone());
    Agent::open(&call).await?.ask(&purge).await.map(|_| done())
}
