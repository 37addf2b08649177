//! Prometheus metrics.
//!
//! Every node knows the whole cluster's counts, but dashboards add up the nodes. So the leader alone reports them.

use std::fmt::{Display, Write};
use std::sync::Arc;

use axum::extract::State as Shared;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::registry::Registry;
use rustix::process::{Resource, getrlimit};
use warren_cluster::{Node, Status};
use warren_state::{ByReason, MESSAGE_SIZE_BOUNDS, Queue, Reason, State, Vhost, VhostCounters};

use crate::api::queues::oldest_age_ms;
use crate::call::{Answer, Call};
use crate::server::Server;
use crate::{COMPATIBILITY, VERSION, node_name};

type Metric<T> = (&'static str, &'static str, fn(&T) -> u64);

#[rustfmt::skip]
const OF_VHOSTS: &[Metric<VhostCounters>] = &[
    ("queues", "Queues", |c| c.queue_churn.open()),
    ("queues_created_total", "Queues created", |c| c.queue_churn.opened),
    ("queues_declared_total", "Queues declared", |c| c.queues_declared),
    ("queues_deleted_total", "Queues deleted", |c| c.queue_churn.closed),
    ("connections", "Open connections", |c| c.connection_churn.open()),
    ("connections_opened_total", "Connections opened", |c| c.connection_churn.opened),
    ("connections_closed_total", "Connections closed", |c| c.connection_churn.closed),
    ("channels", "Open channels", |c| c.channel_churn.open()),
    ("channels_opened_total", "Channels opened", |c| c.channel_churn.opened),
    ("channels_closed_total", "Channels closed", |c| c.channel_churn.closed),
    ("global_messages_received_total", "Messages published", |c| c.published),
    ("global_messages_received_confirm_total", "Messages published in confirm mode", |c| c.published_with_confirm),
    ("global_messages_confirmed_total", "Messages confirmed", |c| c.confirmed),
    ("global_messages_routed_total", "Messages that entered a queue", |c| c.queues.enqueued),
    ("global_messages_unroutable_dropped_total", "Messages dropped for lack of a route", |c| c.unroutable_dropped),
    ("global_messages_unroutable_returned_total", "Messages returned for lack of a route", |c| c.unroutable_returned),
    ("global_messages_delivered_total", "Messages delivered", |c| c.queues.handed_out()),
    ("global_messages_delivered_consume_manual_ack_total", "Deliveries to consumers that ack", |c| c.queues.delivered),
    ("global_messages_delivered_consume_auto_ack_total", "Deliveries to no-ack consumers", |c| c.queues.delivered_no_ack),
    ("global_messages_delivered_get_manual_ack_total", "Gets that are to be acked", |c| c.queues.got),
    ("global_messages_delivered_get_auto_ack_total", "No-ack gets", |c| c.queues.got_no_ack),
    ("global_messages_get_empty_total", "Gets that found nothing", |c| c.queues.got_empty),
    ("global_messages_redelivered_total", "Messages delivered again", |c| c.queues.redelivered),
    ("global_messages_acknowledged_total", "Messages acked", |c| c.queues.acked),
];

#[rustfmt::skip]
const OF_QUEUES: &[Metric<Queue>] = &[
    ("rabbitmq_queue_messages_ready", "Messages that wait for a consumer", Queue::ready_count),
    ("rabbitmq_queue_messages_unacked", "Messages that consumers hold", |queue| queue.unacked),
    ("rabbitmq_queue_messages", "Messages in any state", |queue| queue.stored_count() + queue.unacked),
    ("rabbitmq_queue_consumers", "Consumers", |queue| queue.consumer_count() as u64),
];

#[rustfmt::skip]
const FLOWS_OF_QUEUES: &[Metric<Queue>] = &[
    ("rabbitmq_queue_messages_published_total", "Messages that entered the queue", |queue| queue.counters.enqueued),
    ("rabbitmq_queue_messages_acked_total", "Messages acked", |queue| queue.counters.acked),
];

#[derive(Default)]
struct Page(String);

impl Page {
    fn family(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.line(format_args!("# HELP {name} {help}\n# TYPE {name} {kind}"));
    }

    fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help);
        self.line(format_args!("{name} {value}"));
    }

    fn line(&mut self, line: std::fmt::Arguments) {
        writeln!(self.0, "{line}").expect("a string takes any write");
    }

    fn finish(self) -> Response {
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], self.0).into_response()
    }
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

/// Has no names in it, and so needs no login.
pub async fn totals(Shared(server): Shared<Arc<Server>>) -> Response {
    let (node, state) = (server.node.clone(), server.node.state());
    let page = move || {
        let (mut page, status) = (Page::default(), node.status());
        of_node(&mut page, &node, &status, &state);
        if status.leader == Some(status.seat) {
            of_cluster(&mut page, &state);
        }
        page.finish()
    };
    server.aside(page).await
}

fn of_node(page: &mut Page, node: &Node, status: &Status, state: &State) {
    let (cluster, name) = (quoted(state.cluster_name()), quoted(&node_name(status.seat)));
    page.family("rabbitmq_identity_info", "The node and its cluster");
    page.line(format_args!(
        r#"rabbitmq_identity_info{{rabbitmq_cluster={cluster},rabbitmq_node={name},rabbitmq_endpoint="aggregated"}} 1"#
    ));
    page.family("rabbitmq_build_info", "Warren's version, and the RabbitMQ release that it follows");
    page.line(format_args!(r#"rabbitmq_build_info{{product_name="Warren",product_version="{VERSION}",rabbitmq_version="{COMPATIBILITY}"}} 1"#));
    let own = status.members.iter().find(|member| member.is_this_node);
    let (resources, alarms) = own.map(|own| (own.resources, own.alarms)).unwrap_or_default();
    let open_files = std::fs::read_dir("/proc/self/fd").map_or(0, |files| files.count() as u64);
    #[rustfmt::skip]
    let values = [
        ("rabbitmq_process_resident_memory_bytes", "Memory in use", resources.memory_bytes),
        ("rabbitmq_resident_memory_limit_bytes", "Where the memory alarm is raised", resources.memory_limit_bytes),
        ("rabbitmq_disk_space_available_bytes", "Free disk space", resources.disk_free_bytes),
        ("rabbitmq_disk_space_available_limit_bytes", "Where the disk alarm is raised", resources.disk_free_limit_bytes),
        ("rabbitmq_alarms_memory_used_watermark", "Whether the memory alarm is raised", alarms.memory.into()),
        ("rabbitmq_alarms_free_disk_space_watermark", "Whether the disk alarm is raised", alarms.disk.into()),
        ("rabbitmq_process_open_fds", "Open files", open_files),
        ("rabbitmq_process_max_fds", "The limit on open files", getrlimit(Resource::Nofile).current.unwrap_or(0)),
        ("rabbitmq_raft_term", "The Raft term", status.term),
        ("rabbitmq_raft_commit_index", "The last entry known to be committed", status.committed),
        ("rabbitmq_raft_last_written_index", "The last entry in this node's log", status.last_written),
        ("rabbitmq_raft_snapshot_index", "The last entry in this node's snapshot", status.snapshot_index),
        ("warren_ready", "Whether the node serves clients", status.readiness.is_ok().into()),
        ("warren_leader", "Whether the node leads", (status.leader == Some(status.seat)).into()),
        ("warren_leader_changes_total", "New leaders that this node has seen", status.leader_changes),
        ("warren_members", "Members of the cluster", status.members.len() as u64),
        ("warren_failures_tolerated", "How many more voters may fail", status.failures_tolerated() as u64),
        ("warren_stored_bytes", "Disk space of the log and the bodies", status.usage.stored_bytes),
    ];
    values.into_iter().for_each(|(name, help, value)| page.single(name, help, value));
    page.single(
        "rabbitmq_raft_commit_latency_seconds",
        "How long this node's last batch took",
        status.last_commit.as_secs_f64(),
    );
    page.family("warren_follower_lag_entries", "How far each member is behind, as the leader last heard");
    for member in status.members.iter().filter(|_| status.leader == Some(status.seat)) {
        let is_replaced = status.members.iter().any(|other| other.seat == member.seat && other.role > member.role);
        if let Some(lag) = status.lag_of(member).filter(|_| !is_replaced) {
            page.line(format_args!("warren_follower_lag_entries{{node={}}} {lag}", quoted(&node_name(member.seat))));
        }
    }
    let mut histograms = Registry::with_prefix("warren");
    node.register_histograms(&mut histograms);
    encode_registry(&mut page.0, &histograms).expect("a string takes any write");
}

fn of_cluster(page: &mut Page, state: &State) {
    let sum = |count: &dyn Fn(&Vhost) -> u64| state.vhosts().map(count).sum::<u64>();
    for (name, help, count) in OF_VHOSTS {
        page.single(&format!("rabbitmq_{name}"), help, sum(&|vhost| count(&vhost.counters)));
    }
    let mut depths = [0; OF_QUEUES.len()];
    for queue in state.vhosts().flat_map(Vhost::queues) {
        depths.iter_mut().zip(OF_QUEUES).for_each(|(depth, (_, _, count))| *depth += count(queue));
    }
    OF_QUEUES.iter().zip(depths).for_each(|((name, help, _), depth)| page.single(name, help, depth));
    page.single("rabbitmq_global_consumers", "Consumers", depths[3]);
    let publishers = |vhost: &Vhost| {
        vhost.connections().flat_map(|(id, _)| vhost.channels_of(id)).filter(|(_, it)| it.published > 0).count() as u64
    };
    page.single("rabbitmq_global_publishers", "Open channels that have published", sum(&publishers));
    let delayed = |vhost: &Vhost| vhost.exchanges().filter_map(|it| it.delayed_count()).sum::<usize>() as u64;
    page.single("warren_messages_delayed", "Messages that delayed exchanges hold", sum(&delayed));
    for (name, help, counts) in FATES {
        page.family(&format!("warren_messages_{name}"), help);
        for reason in Reason::ALL {
            let count = sum(&|vhost| counts(&vhost.counters.queues).get(reason));
            page.line(format_args!("warren_messages_{name}{{reason=\"{}\"}} {count}", reason.name()));
        }
    }
    const SIZES: &str = "rabbitmq_message_size_bytes";
    page.line(format_args!("# HELP {SIZES} Sizes of published bodies\n# TYPE {SIZES} histogram"));
    for (bucket, bound) in MESSAGE_SIZE_BOUNDS.iter().map(u64::to_string).chain(["+Inf".into()]).enumerate() {
        let count = sum(&|vhost| vhost.counters.message_sizes[..=bucket].iter().sum());
        page.line(format_args!("{SIZES}_bucket{{le=\"{bound}\"}} {count}"));
    }
    page.line(format_args!("{SIZES}_sum {}", sum(&|vhost| vhost.counters.published_body_bytes)));
    page.line(format_args!("{SIZES}_count {}", sum(&|vhost| vhost.counters.published)));
}

type Fate = (&'static str, &'static str, fn(&warren_state::Counters) -> &ByReason);

const FATES: [Fate; 2] = [
    ("dropped_total", "Messages that are gone without an ack", |counters| &counters.dropped),
    ("dead_lettered_total", "Messages sent to a dead-letter exchange", |counters| &counters.dead_lettered),
];

pub fn per_object(call: &Call) -> Answer {
    let (mut page, now) = (Page::default(), call.server.node.now());
    let labelled =
        |vhost: &Vhost, queue: &Queue| format!("vhost={},queue={}", quoted(&vhost.name), quoted(&queue.name));
    let queues: Vec<_> =
        call.vhosts().flat_map(|vhost| vhost.queues().map(move |it| (labelled(vhost, it), it))).collect();
    for (name, help, count) in OF_QUEUES.iter().chain(FLOWS_OF_QUEUES) {
        page.family(name, help);
        queues.iter().for_each(|(labels, queue)| page.line(format_args!("{name}{{{labels}}} {}", count(queue))));
    }
    const AGE: &str = "warren_queue_oldest_message_age_seconds";
    page.family(AGE, "How long the oldest ready message has waited");
    for (labels, ms) in queues.iter().filter_map(|(labels, queue)| Some((labels, oldest_age_ms(call, queue, now)?))) {
        page.line(format_args!("{AGE}{{{labels}}} {}", ms as f64 / 1000.0));
    }
    for (name, help, counts) in FATES {
        page.family(&format!("warren_queue_messages_{name}"), help);
        for (labels, queue) in &queues {
            for reason in Reason::ALL.into_iter().filter(|reason| counts(&queue.counters).get(*reason) > 0) {
                let (count, reason) = (counts(&queue.counters).get(reason), reason.name());
                page.line(format_args!("warren_queue_messages_{name}{{{labels},reason=\"{reason}\"}} {count}"));
            }
        }
    }
    Ok(page.finish())
}
