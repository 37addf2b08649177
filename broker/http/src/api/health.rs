//! Health checks: 200 with `ok`, or 503 with `failed` and the reason.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::json;
use warren_cluster::{MemberStatus, Role};
use warren_state::Request;

use crate::agent::Agent;
use crate::call::{Answer, Call};
use crate::error::Refusal;
use crate::server::Server;

pub async fn readyz(State(server): State<Arc<Server>>) -> (StatusCode, String) {
    match server.node.readiness() {
        Ok(()) => (StatusCode::OK, "ready\n".into()),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
    }
}

fn verdict(failure: Option<impl ToString>) -> Answer {
    Ok(match failure {
        None => Json(json!({"status": "ok"})).into_response(),
        Some(reason) => {
            (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"status": "failed", "reason": reason.to_string()})))
                .into_response()
        }
    })
}

/// Commits a command through the log, and leaves nothing behind.
pub async fn aliveness(call: Call) -> Answer {
    Agent::open(&call).await?.ask(&Request::Sync).await?;
    verdict(None::<&str>)
}

pub fn in_service(call: &Call) -> Answer {
    verdict(call.server.node.readiness().err())
}

pub fn node(call: &Call) -> Answer {
    let is_well = super::nodes::named(call, &call.server.node.status())?.is_caught_up;
    verdict((!is_well).then_some("the node is down or behind"))
}

fn alarm_among(call: &Call, counts: fn(&MemberStatus) -> bool) -> Answer {
    let alarmed = call.server.node.status().members.into_iter().find(|member| counts(member) && member.alarms.any());
    verdict(alarmed.map(|it| format!("node {} is low on {}", it.seat, if it.alarms.disk { "disk" } else { "memory" })))
}

pub fn alarms(call: &Call) -> Answer {
    alarm_among(call, |_| true)
}

pub fn local_alarms(call: &Call) -> Answer {
    alarm_among(call, |member| member.is_this_node)
}

pub fn quorum_critical(call: &Call) -> Answer {
    let status = call.server.node.status();
    let votes = status.members.iter().any(|member| member.is_this_node && member.role != Role::Learner);
    let is_critical = votes && status.members.len() > 1 && status.failures_tolerated() == 0;
    verdict(is_critical.then_some("the cluster would lose its majority without this node"))
}

fn listener(call: &Call, is_wanted: impl Fn(&str, &str) -> bool) -> Answer {
    let own = call.server.node.status().members.into_iter().filter(|member| member.is_this_node);
    let listens = own.flat_map(|member| member.listeners).any(|(protocol, address)| is_wanted(&protocol, &address));
    verdict((!listens).then_some("No active listener"))
}

pub fn port_listener(call: &Call) -> Answer {
    let port: u16 = call.part("port").parse().map_err(|_| Refusal::bad("the port must be a number"))?;
    listener(call, |_, address| address.parse::<SocketAddr>().is_ok_and(|address| address.port() == port))
}

pub fn protocol_listener(call: &Call) -> Answer {
    let wanted = match call.part("protocol") {
        "amqp091" | "amqp0-9-1" => "amqp",
        "amqps" => "amqp/ssl",
        other => other,
    };
    listener(call, |protocol, _| protocol == wanted)
}
