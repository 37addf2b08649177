//! The cluster as a whole.

use std::net::SocketAddr;

use serde_json::{Value, json};
use warren_cluster::MemberStatus;
use warren_state::{Change, Vhost, VhostCounters};

use crate::call::{Answer, Call, done};
use crate::rates::{Count, deliveries, depths, total};
use crate::{COMPATIBILITY, VERSION, listing, node_name};

const EXCHANGE_TYPES: [&str; 6] = ["direct", "fanout", "headers", "topic", "x-consistent-hash", "x-delayed-message"];
/// Those of RabbitMQ's flags that name something Warren has.
const FEATURES: [&str; 4] =
    ["quorum_queue", "implicit_default_bindings", "virtual_host_metadata", "drop_unroutable_metric"];

pub fn show(call: &Call) -> Answer {
    let (status, vhosts) = (call.server.node.status(), call.vhosts().collect::<Vec<_>>());
    let sum = |count: fn(&Vhost) -> u64| vhosts.iter().map(|vhost| count(vhost)).sum::<u64>();
    call.show(json!({
        "product_name": "Warren",
        "product_version": VERSION,
        "rabbitmq_version": COMPATIBILITY,
        "management_version": COMPATIBILITY,
        "cluster_name": call.state.cluster_name(),
        "node": node_name(status.seat),
        "rates_mode": "basic",
        "disable_stats": false,
        "enable_queue_totals": true,
        "default_queue_type": "classic",
        "exchange_types": EXCHANGE_TYPES.map(|name| json!({"name": name, "enabled": true})),
        "listeners": status.members.iter().flat_map(listeners).collect::<Value>(),
        "message_stats": message_stats(call, &vhosts),
        "churn_rates": summed(call, &vhosts, churn),
        "queue_totals": queue_totals(call, &vhosts),
        "object_totals": {
            "connections": sum(|vhost| vhost.counters.connection_churn.open()),
            "channels": sum(|vhost| vhost.counters.channel_churn.open()),
            "exchanges": sum(|vhost| vhost.exchange_count() as u64),
            "queues": sum(|vhost| vhost.queue_count() as u64),
            "consumers": sum(|vhost| vhost.queues().map(|queue| queue.consumer_count() as u64).sum()),
        },
    }))
}

fn listeners(member: &MemberStatus) -> impl Iterator<Item = Value> {
    member.listeners.iter().filter_map(|(protocol, address)| {
        let address: SocketAddr = address.parse().ok()?;
        let tls = !matches!(protocol.as_str(), "amqp" | "http");
        let node = node_name(member.seat);
        Some(
            json!({"node": node, "protocol": protocol, "ip_address": address.ip(), "port": address.port(), "tls": tls}),
        )
    })
}

fn summed(call: &Call, vhosts: &[&Vhost], counts: fn(&VhostCounters) -> Vec<Count>) -> Value {
    let zero = || counts(&VhostCounters::default());
    let before = vhosts.iter().filter_map(|vhost| call.past_of(vhost)).map(|vhost| counts(&vhost.counters));
    call.stats(
        total(zero(), vhosts.iter().map(|vhost| counts(&vhost.counters))),
        total(zero(), before).into_iter().map(|it| it.1),
    )
}

pub fn message_stats(call: &Call, vhosts: &[&Vhost]) -> Value {
    summed(call, vhosts, |counters| {
        let publishes = [
            ("publish", counters.published),
            ("confirm", counters.confirmed),
            ("drop_unroutable", counters.unroutable_dropped),
            ("return_unroutable", counters.unroutable_returned),
        ];
        publishes.into_iter().chain(deliveries(&counters.queues)).collect()
    })
}

fn churn(counters: &VhostCounters) -> Vec<Count> {
    vec![
        ("connection_created", counters.connection_churn.opened),
        ("connection_closed", counters.connection_churn.closed),
        ("channel_created", counters.channel_churn.opened),
        ("channel_closed", counters.channel_churn.closed),
        ("queue_declared", counters.queues_declared),
        ("queue_created", counters.queue_churn.opened),
        ("queue_deleted", counters.queue_churn.closed),
    ]
}

pub fn queue_totals(call: &Call, vhosts: &[&Vhost]) -> Value {
    let now = total(depths(None), vhosts.iter().flat_map(|vhost| vhost.queues()).map(Some).map(depths));
    let before = vhosts.iter().filter_map(|vhost| call.past_of(vhost)).map(|past| past.depths.clone());
    call.stats(now, total(depths(None).to_vec(), before).into_iter().map(|it| it.1))
}

pub fn cluster_name(call: &Call) -> Answer {
    call.show(json!({"name": call.state.cluster_name()}))
}

pub async fn rename_cluster(call: Call) -> Answer {
    call.administer(Change::ClusterName(call.read(|body| body.name("name"))?)).await.map(|_| done())
}

pub fn feature_flags(call: &Call) -> Answer {
    let flag = |name| json!({"name": name, "desc": "", "doc_url": "", "state": "enabled", "stability": "required", "provided_by": "warren"});
    listing::list(call, FEATURES.map(flag))
}
