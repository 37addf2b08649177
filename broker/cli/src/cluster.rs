//! `warren status` and `warren nodes`.

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use crate::Api;
use crate::output::{Column, Output, bytes, cell, items, span, table};

const COLUMNS: &[Column] = &[
    ("NODE ", |node| cell(&node["node_id"])),
    ("ROLE", |node| cell(&node["raft_role"])),
    ("STATE", |node| state(node).into()),
    ("LAG ", |node| cell(&node["raft_lag"])),
    ("MEMORY ", |node| bytes(node["mem_used"].as_u64().unwrap_or(0))),
    ("DISK FREE ", |node| bytes(node["disk_free"].as_u64().unwrap_or(0))),
    ("UP FOR ", |node| if node["running"] == true { span(&node["uptime"]) } else { "-".into() }),
    ("VERSION", |node| cell(&node["version"])),
    ("ADDRESS", |node| cell(&node["address"])),
];

#[derive(Args)]
pub struct Nodes {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Retire a member, unless that would lose the majority
    Remove { node: u64 },
}

fn state(node: &Value) -> &'static str {
    match (node["running"] == true, node["caught_up"] == true) {
        (false, _) => "down",
        (true, false) => "catching up",
        (true, true) => "up",
    }
}

fn warnings(nodes: &[Value]) -> Vec<String> {
    let mut warnings = Vec::new();
    for node in nodes {
        let id = &node["node_id"];
        if node["running"] != true {
            warnings.push(format!("node {id} is down: start it, or retire it with `warren nodes remove {id}`"));
        }
        for (alarm, what) in [("disk_free_alarm", "disk space"), ("mem_alarm", "memory")] {
            if node[alarm] == true {
                warnings.push(format!(
                    "node {id} is low on {what}: publishers are blocked until consumers drain the queues"
                ));
            }
        }
    }
    let voters: Vec<_> = nodes.iter().filter(|node| node["raft_role"] != "learner").collect();
    let (up, all) = (voters.iter().filter(|node| node["running"] == true).count(), voters.len());
    if nodes.iter().all(|node| node["raft_role"] != "leader") {
        warnings.push("this node sees no leader: the cluster needs a majority of its voters to serve".into());
    } else if up <= all / 2 + 1 {
        warnings.push(format!("the cluster could not survive another failure: {up} of {all} voters are up"));
    }
    warnings
}

pub fn status(api: &Api, output: Output) -> anyhow::Result<()> {
    let nodes = api.get("nodes")?;
    let (warnings, overview) = (warnings(items(&nodes)), api.get("overview"));
    let totals = overview.as_ref().ok();
    output.show(&json!({"nodes": nodes, "overview": totals, "warnings": warnings}), || {
        let summary = totals.map(|overview| {
            let at = |pointer| cell(overview.pointer(pointer).unwrap_or(&Value::Null));
            format!(
                "Cluster {}: {} queues, {} connections, {} consumers\n\
                 Messages: {} ready, {} unacked; {}/s published, {}/s delivered\n\n",
                at("/cluster_name"),
                at("/object_totals/queues"),
                at("/object_totals/connections"),
                at("/object_totals/consumers"),
                at("/queue_totals/messages_ready"),
                at("/queue_totals/messages_unacknowledged"),
                at("/message_stats/publish_details/rate"),
                at("/message_stats/deliver_get_details/rate"),
            )
        });
        let warnings: String = warnings.iter().map(|warning| format!("\nwarning: {warning}")).collect();
        format!("{}{}\n{warnings}", summary.unwrap_or_default(), table(items(&nodes), COLUMNS))
    })?;
    overview.map(drop)
}

pub fn nodes(api: &Api, output: Output, Nodes { action }: Nodes) -> anyhow::Result<()> {
    match action {
        None => api.get("nodes").and_then(|nodes| output.show(&nodes, || table(items(&nodes), COLUMNS))),
        Some(Action::Remove { node }) => {
            api.call("DELETE", &format!("nodes/{node}"), &[])?;
            output.show(&json!({"removed": node}), || {
                format!("Node {node} is retired. Stop it; started again, it joins anew.")
            })
        }
    }
}
