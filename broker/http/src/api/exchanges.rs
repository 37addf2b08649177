//! Exchanges.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use warren_state::routing::Destination;
use warren_state::{DeclareExchange, Exchange, Marks, Message, Name, Topology, Vhost};
use warren_wire::Properties;

use super::{bindings, policies};
use crate::agent::Agent;
use crate::call::{Answer, Call, created, done};
use crate::fields::Fields;
use crate::json::{merged, of_table};
use crate::listing::{self, Row};
use crate::rates;

pub fn definition(vhost: &Vhost, exchange: &Exchange) -> Value {
    json!({
        "name": exchange.name,
        "vhost": vhost.name,
        "type": exchange.kind,
        "durable": exchange.durable,
        "auto_delete": exchange.auto_delete,
        "internal": exchange.internal,
        "arguments": of_table(exchange.arguments.view()),
    })
}

pub fn read(fields: Fields, name: Name) -> Result<DeclareExchange, String> {
    Ok(DeclareExchange {
        name,
        kind: fields.name("type")?,
        durable: fields.flag("durable", true)?,
        auto_delete: fields.flag("auto_delete", false)?,
        internal: fields.flag("internal", false)?,
        arguments: fields.table("arguments")?,
    })
}

impl Row for (&Vhost, &Exchange) {
    fn name(&self) -> &str {
        &self.1.name
    }

    fn json(&self, call: &Call) -> Value {
        let (vhost, exchange) = *self;
        let before = call.past_of(vhost).map(|past| past.exchanges.of(exchange.id)).unwrap_or_default();
        let live = json!({"bindings": exchange.router.len(), "message_stats": call.stats(rates::of_exchange(exchange), before)});
        let delayed = exchange.delayed_count().into_iter().map(|count| ("messages_delayed", count)).collect();
        [live, delayed, policies::applied(&exchange.policy)].into_iter().fold(definition(vhost, exchange), merged)
    }
}

pub fn list(call: &Call) -> Answer {
    listing::list(call, call.vhosts().flat_map(|vhost| vhost.exchanges().map(move |exchange| (vhost, exchange))))
}

pub fn show(call: &Call) -> Answer {
    call.show((call.vhost()?, call.exchange()?).json(call))
}

pub async fn put(call: Call) -> Answer {
    let declare = call.read(|body| read(body, call.exchange_part("exchange").into()))?;
    Agent::change(&call, Topology::DeclareExchange(declare)).await.map(created)
}

pub async fn delete(call: Call) -> Answer {
    let (name, if_unused) = (call.exchange()?.name.clone(), call.flag("if-unused")?);
    Agent::change(&call, Topology::DeleteExchange { name, if_unused }).await.map(|_| done())
}

/// Where a message would go: what this exchange's own bindings lead to, and where it would end up.
pub fn route(call: &Call) -> Answer {
    let (vhost, exchange) = (call.vhost()?, call.exchange()?);
    let (key, headers) = call.read(|body| Ok((body.name("routing_key")?, body.table("headers")?)))?;
    let properties = Properties { headers: Some(headers.view()), ..Properties::default() };
    let message = Message { marks: Marks::check(&properties)?, routing_key: key.as_bytes(), ..Message::default() };
    let (mut next, mut ends) = (Vec::new(), Vec::new());
    exchange.router.route(&[message.routing_key], &properties, &mut next);
    vhost.route(exchange, &message, &properties, &mut ends);
    let describe = |places: Vec<Destination>| -> Value {
        let places = BTreeSet::from_iter(places).into_iter().filter_map(|place| bindings::name_of(vhost, place));
        places.map(|(kind, name)| json!({"destination_type": kind, "destination": name})).collect()
    };
    call.show(json!({"next": describe(next), "stored_in": describe(ends)}))
}
