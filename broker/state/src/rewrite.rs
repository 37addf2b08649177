//! The leader's part in rerouting: a copy of the parked message, with the headers that the broker adds.

use warren_wire::{Array, Properties, Table, TableRef, Value};

use crate::message::{DELAY, deaths, delay_ms};
use crate::vhost::{Death, Errand};
use crate::{Commands, Marks, Message, Parked, Time};

impl Commands {
    /// Finishes the errand of a parked message, whose stored form the leader has read. A repeat does nothing.
    pub fn route(&mut self, vhost: &str, parked: &Parked, stored: &[u8], now: Time) {
        let message = Message::parse(stored).unwrap_or_default();
        let properties = message.parsed_properties();
        let headers = properties.headers.unwrap_or_default();
        let mut put = |message: Message| self.put_route(vhost, parked.ticket, &message);
        match &*parked.errand {
            Errand::DeadLetter(death) => {
                let headers = with_death(&message, &properties, death, now);
                let properties = Properties { headers: Some(headers.view()), expiration: None, ..properties }.to_vec();
                let (routing_key, marks) = match &death.routing_key {
                    Some(key) => (key.as_bytes(), Marks::default()),
                    None => (message.routing_key, message.marks),
                };
                let (exchange, marks) = (death.exchange.as_bytes(), Marks { died: true, ..marks });
                put(Message { marks, exchange, routing_key, properties: &properties, body: message.body });
            }
            Errand::Release(_) => {
                // A negative delay tells the consumer how long it was, and no exchange holds the message again.
                let served = delay_ms(&properties).map_or(0, |ms| -ms.cast_signed());
                let headers = headers.filtered(|name| name != DELAY).with(DELAY, served);
                put(Message {
                    properties: &Properties { headers: Some(headers.view()), ..properties }.to_vec(),
                    ..message
                });
            }
            Errand::Replay { .. } => {
                let (exchange, routing_key) = last_address(headers).unwrap_or((message.exchange, message.routing_key));
                put(Message { exchange, routing_key, ..message });
            }
            Errand::Move { .. } => put(message),
        }
    }
}

/// The exchange and routing key that the message had when it last died.
fn last_address(headers: TableRef<'_>) -> Option<(&[u8], &[u8])> {
    let death = deaths(headers).next()?;
    let Value::Array(keys) = death.get("routing-keys")? else { return None };
    let (exchange, key) = (death.get("exchange")?.string()?, keys.iter().next()?.string()?);
    (exchange.len().max(key.len()) <= u8::MAX.into()).then_some((exchange, key))
}

fn with_death(message: &Message, properties: &Properties, death: &Death, now: Time) -> Table {
    let old = properties.headers.unwrap_or_default();
    let died = message.marks.died;
    let mut headers = old.filtered(|name| match name {
        b"x-death" | b"x-last-death-reason" | b"x-last-death-queue" | b"x-last-death-exchange" => false,
        b"x-first-death-reason" | b"x-first-death-queue" | b"x-first-death-exchange" => died,
        b"BCC" => death.routing_key.is_none(),
        _ => true,
    });
    let (reason, queue) = (Value::from(death.reason.name()), Value::from(&*death.queue));
    let history = deaths(old).filter(|_| died);
    let is_repeat = |earlier: &TableRef| earlier.get("queue") == Some(queue) && earlier.get("reason") == Some(reason);
    let latest = match history.clone().find(is_repeat) {
        Some(earlier) => {
            let count = earlier.get("count").and_then(Value::integer).unwrap_or(0);
            earlier.filtered(|name| name != b"count").with("count", count.saturating_add(1))
        }
        None => {
            let keys: Array = message.routing_keys(old, false).into_iter().map(Value::String).collect();
            let fields = [
                ("count", Value::I64(1)),
                ("reason", reason),
                ("queue", queue),
                ("time", Value::Timestamp(now.0 / 1000)),
                ("exchange", Value::String(message.exchange)),
                ("routing-keys", Value::from(&keys)),
            ];
            let expiration = properties.expiration.map(|ms| ("original-expiration", Value::String(ms)));
            fields.into_iter().chain(expiration).collect()
        }
    };
    let others: Vec<_> = history.filter(|earlier| !is_repeat(earlier)).collect();
    headers.push("x-death", &std::iter::once(latest.view()).chain(others).map(Value::Table).collect::<Array>());
    for (name, value) in [("reason", reason), ("queue", queue), ("exchange", Value::String(message.exchange))] {
        if !died {
            headers.push(["x-first-death-", name].concat(), value);
        }
        headers.push(["x-last-death-", name].concat(), value);
    }
    headers
}
