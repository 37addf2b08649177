//! Pages through messages without taking them or changing anything.

use serde_json::{Value, json};
use warren_cluster::BodyError;
use warren_state::{Delayed, MessageRef, Right, Time};

use super::messages::{ANSWER_BYTES, Showing};
use crate::call::{Answer, Call};
use crate::error::{Refusal, Result};
use crate::json::merged;

const PAGE_DEFAULT: usize = 50;
const PAGE_MAX: usize = 1000;

/// A message, its rank in the order of the list, and what its holder knows of it.
struct Item {
    message: MessageRef,
    rank: u64,
    known: Value,
}

fn require_read(call: &Call, kind: &str, name: &str) -> Result<()> {
    if call.vhost()?.permission(&call.user.name).is_some_and(|granted| granted.allows(Right::Read, name)) {
        return Ok(());
    }
    let (vhost, user) = (call.part("vhost"), &call.user.name);
    Err(Refusal::unauthorised(format!("read access to {kind} '{name}' in vhost '{vhost}' refused for user '{user}'")))
}

/// The rank and the message that the last page ended with.
fn after<Rank: std::str::FromStr>(call: &Call) -> Result<Option<(Rank, MessageRef)>> {
    let parse = |text: &str| text.split_once('.').and_then(|(rank, id)| rank.parse().ok().zip(id.parse().ok()));
    let cursor = call.option::<String>("after")?;
    cursor.map(|text| parse(&text).ok_or_else(|| Refusal::bad("'after' must be the 'next' of a page"))).transpose()
}

pub async fn queue(call: Call) -> Answer {
    let queue = call.queue()?;
    require_read(&call, "queue", &queue.name)?;
    if queue.owner.is_some() {
        return Err(Refusal::bad(format!("queue '{}' is exclusive: only its own connection may read it", queue.name)));
    }
    let items = queue.ready_after(after(&call)?).map(|queued| {
        let expires_at = (queued.expires != Time::NEVER).then_some(queued.expires);
        let known = json!({"redelivered": queued.redelivered, "returns": queued.returns, "expires_at": expires_at});
        Item { message: queued.message, rank: queued.priority.into(), known }
    });
    page(&call, first_items(&call, items)?).await
}

pub async fn delayed(call: Call) -> Answer {
    let exchange = call.exchange()?;
    require_read(&call, "exchange", &exchange.name)?;
    let items = exchange.delayed_after(after(&call)?.map(|(due, message)| Delayed { due: Time(due), message }));
    let items = items.map(|Delayed { due, message }| Item { message, rank: due.0, known: json!({"due_at": due}) });
    page(&call, first_items(&call, items)?).await
}

/// Also says whether there are more.
fn first_items(call: &Call, items: impl Iterator<Item = Item>) -> Result<(Vec<Item>, bool)> {
    let count = call.option("count")?.unwrap_or(PAGE_DEFAULT);
    if !(1..=PAGE_MAX).contains(&count) {
        return Err(Refusal::bad(format!("'count' is from 1 to {PAGE_MAX}")));
    }
    let (mut items, mut taken, mut bytes) = (items.peekable(), Vec::new(), 0);
    while let Some(item) = items.next_if(|_| taken.len() < count && bytes < ANSWER_BYTES) {
        bytes += u64::from(item.message.stored_bytes());
        taken.push(item);
    }
    Ok((taken, items.peek().is_some()))
}

async fn page(call: &Call, (items, has_more): (Vec<Item>, bool)) -> Answer {
    let is_always_base64 = call.option::<String>("encoding")?.is_some_and(|encoding| encoding == "base64");
    let showing = Showing { is_always_base64, bytes_max: call.option("truncate")? };
    let next = items.last().filter(|_| has_more).map(|last| format!("{}.{}", last.rank, last.message));
    let bodies = call.server.node.bodies()?.read(items.iter().map(|item| item.message).collect()).await;
    let mut shown = Vec::new();
    for (item, stored) in items.into_iter().zip(bodies) {
        let own = json!({"id": item.message.to_string(), "enqueued_at": call.state.time_of(item.message)});
        match stored {
            Ok(stored) => shown.push(merged(merged(own, item.known), showing.describe(&stored, 0))),
            Err(BodyError::Gone) => {}
            Err(damage) => return Err(Refusal::new(axum::http::StatusCode::SERVICE_UNAVAILABLE, damage)),
        }
    }
    call.show(json!({"items": shown, "next": next}))
}
