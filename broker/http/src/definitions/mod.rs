//! Definitions: everything but the messages, in the format that RabbitMQ exports.

mod export;
mod read;

use serde_json::json;

pub(crate) use self::export::export;
pub use self::read::{Import, read_definitions};
use crate::call::{Answer, Call, done};
use crate::error::Refusal;

pub(crate) async fn import(call: Call) -> Answer {
    let (file, vhost) = (call.body.clone(), call.path.get("vhost").cloned());
    let read = call.server.aside(move || read_definitions(&file, vhost.as_deref())).await;
    let Import { changes, skipped } = read.map_err(Refusal::bad)?;
    let answer = call.server.node.administer(&changes).await?;
    answer.map_err(|error| Refusal::bad(format!("{}; nothing was imported", error.reason)))?;
    if skipped.is_empty() { Ok(done()) } else { call.show(json!({"skipped": skipped})) }
}
