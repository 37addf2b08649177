//! Publishing and getting messages, as a client would.

use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use base64::prelude::*;
use serde_json::{Value, json};
use warren_state::{Marks, Message, Name, Outcome, Reply, Request, Tags};
use warren_wire::Properties;

use crate::agent::Agent;
use crate::call::{Answer, Call};
use crate::error::Refusal;
use crate::fields::Fields;
use crate::json::{self, merged};

/// An answer ends with the message that takes it past this.
pub const ANSWER_BYTES: u64 = 32 << 20;
const GET_COUNT_MAX: u32 = 10_000;

/// How a body is shown.
#[derive(Clone, Copy)]
pub struct Showing {
    pub is_always_base64: bool,
    pub bytes_max: Option<usize>,
}

impl Showing {
    pub fn describe(self, stored: &[u8], delivery_count: u32) -> Value {
        let message = Message::parse(stored).unwrap_or_default();
        let end = self.bytes_max.unwrap_or(usize::MAX).min(message.body.len());
        let (payload, encoding) = match str::from_utf8(message.body) {
            Ok(text) if !self.is_always_base64 => (text[..text.floor_char_boundary(end)].into(), "string"),
            _ => (BASE64_STANDARD.encode(&message.body[..end]), "base64"),
        };
        json!({
            "exchange": json::text(message.exchange),
            "routing_key": json::text(message.routing_key),
            "properties": json::of_properties(&Properties::trusted(&message.delivered_properties(delivery_count)).unwrap_or_default()),
            "payload": payload,
            "payload_bytes": message.body.len(),
            "payload_encoding": encoding,
        })
    }
}

/// The routing key, the encoded properties and the body.
fn read_message(fields: Fields) -> Result<(Name, Vec<u8>, Vec<u8>), String> {
    let payload = Fields::required("payload", fields.long_text("payload"))?;
    let body = match fields.text("payload_encoding")?.unwrap_or("string") {
        "string" => payload.into(),
        "base64" => BASE64_STANDARD.decode(payload).map_err(|_| "'payload' is not base64")?,
        _ => return Err("'payload_encoding' must be string or base64".into()),
    };
    Ok((fields.name("routing_key")?, json::to_properties(fields.object("properties")?)?, body))
}

pub async fn publish(call: Call) -> Answer {
    let call = Arc::new(call);
    let reader = call.clone();
    let (key, properties, body) = call.server.aside(move || reader.read(read_message)).await?;
    let bytes_max = call.server.options.message_bytes_max;
    if body.len() as u64 > bytes_max {
        let reason = format!("message size {} is larger than configured max size {bytes_max}", body.len());
        return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, reason));
    }
    if call.state.alarms().any() {
        return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "publishers are blocked by a disk or memory alarm"));
    }
    let parsed = Properties::parse(&properties).map_err(Refusal::bad)?;
    call.user.check_user_id(&parsed)?;
    let (marks, exchange) = (Marks::check(&parsed)?, call.exchange()?.name.as_bytes());
    let message = Message { marks, exchange, routing_key: key.as_bytes(), properties: &properties, body: &body };
    match Agent::open(&call).await?.publish(&message).await? {
        (routed, true) => call.show(json!({"routed": routed})),
        (_, false) => Err(Refusal::bad("a queue is full and refused the message")),
    }
}

pub async fn get(call: Call) -> Answer {
    let (count, outcome, showing) = call.read(|fields| {
        let outcome = match Fields::required("ackmode", fields.text("ackmode"))? {
            "ack_requeue_true" | "reject_requeue_true" => None,
            "ack_requeue_false" => Some(Outcome::Ack),
            "reject_requeue_false" => Some(Outcome::Reject { requeue: false }),
            _ => return Err("'ackmode' must be ack_ or reject_, then requeue_true or requeue_false".into()),
        };
        let is_always_base64 = fields.text("encoding")? == Some("base64");
        let count = Fields::required("count", fields.integer::<u32>("count"))?;
        Ok((count.min(GET_COUNT_MAX), outcome, Showing { is_always_base64, bytes_max: fields.integer("truncate")? }))
    })?;
    let get = Request::Get { queue: call.queue()?.name.clone(), no_ack: false };
    let (mut agent, mut messages, mut bytes) = (Agent::open(&call).await?, Vec::new(), 0);
    while messages.len() < count as usize
        && bytes < ANSWER_BYTES
        && let Reply::Got { delivery, remaining } = agent.ask(&get).await?
    {
        let stored = agent.session.bodies().read(vec![delivery.message]).await.remove(0);
        let stored = stored.map_err(|error| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error))?;
        let message = showing.describe(&stored, delivery.delivery_count);
        messages.push(merged(message, json!({"redelivered": delivery.redelivered, "message_count": remaining})));
        bytes += stored.len() as u64;
    }
    // Closing returns them without counting toward a delivery limit, so that looking never costs a message.
    if let Some(outcome) = outcome {
        agent.commands.settle(agent.channel, Tags::All { last_sent: messages.len() as u64 }, outcome);
    }
    agent.close().await?;
    // Not a listing: the messages may be gone from their queue, so no filter or page may leave any out.
    Ok(Json(messages).into_response())
}
