//! The members of the cluster.

use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use warren_cluster::{MemberStatus, RemoveError, Role, Status};

use crate::call::{Answer, Call, done};
use crate::error::{Found, Refusal, Result};
use crate::{listing, node_name};

fn describe(status: &Status, member: &MemberStatus) -> Value {
    json!({
        "name": node_name(member.seat),
        "node_id": member.seat,
        "type": "disc",
        "running": member.is_up,
        "being_drained": false,
        "partitions": [],
        "address": member.address,
        "version": member.version,
        "uptime": member.uptime.as_millis() as u64,
        "silent_ms": member.silent_for.map(|silence| silence.as_millis() as u64),
        "raft_role": match member.role {
            Role::Leader => "leader",
            Role::Follower => "follower",
            Role::Learner => "learner",
        },
        "raft_term": status.term,
        "raft_applied_index": member.applied,
        "raft_lag": status.lag_of(member),
        "caught_up": member.is_caught_up,
        "mem_used": member.resources.memory_bytes,
        "mem_limit": member.resources.memory_limit_bytes,
        "mem_alarm": member.alarms.memory,
        "disk_free": member.resources.disk_free_bytes,
        "disk_free_limit": member.resources.disk_free_limit_bytes,
        "disk_free_alarm": member.alarms.disk,
    })
}

/// The path has a node's name or its number.
pub fn named<'a>(call: &Call, status: &'a Status) -> Result<&'a MemberStatus> {
    let is_named = |seat: u64| node_name(seat) == call.part("node") || call.part("node").parse() == Ok(seat);
    status.members.iter().find(|member| is_named(member.seat)).found()
}

pub fn list(call: &Call) -> Answer {
    let status = call.server.node.status();
    listing::list(call, status.members.iter().map(|member| describe(&status, member)))
}

pub fn show(call: &Call) -> Answer {
    let status = call.server.node.status();
    call.show(describe(&status, named(call, &status)?))
}

pub async fn remove(call: Call) -> Answer {
    let seat = named(&call, &call.server.node.status())?.seat;
    match call.server.node.remove_member(seat).await {
        Ok(()) => Ok(done()),
        Err(RemoveError::Refused(reason)) => Err(Refusal::bad(reason)),
        Err(RemoveError::Unavailable(reason)) => Err(reason.into()),
    }
}

pub async fn backup(call: Call) -> Answer {
    let chunks = call.server.node.backup().await?;
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], Body::from_stream(chunks)).into_response())
}
