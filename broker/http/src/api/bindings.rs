//! Bindings, among them the default exchange's implicit ones.

use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use base64::prelude::*;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};
use warren_state::routing::{Binding, Destination};
use warren_state::{Exchange, Name, NamedBinding, Queue, QueueId, Topology, Vhost};

use crate::agent::Agent;
use crate::call::{Answer, Call, done};
use crate::error::{Found, Refusal, Result};
use crate::fields::Fields;
use crate::json::{merged, of_table};
use crate::listing::{self, Row};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub struct Bound<'a> {
    vhost: &'a Vhost,
    named: NamedBinding,
}

/// The kind and the name.
pub fn name_of(vhost: &Vhost, destination: Destination) -> Option<(&'static str, &Name)> {
    match destination {
        Destination::Queue(id) => Some(("queue", &vhost.queue_by_id(id)?.name)),
        Destination::Exchange(id) => Some(("exchange", &vhost.exchange_by_id(id)?.name)),
    }
}

/// Tells apart the bindings between the same two ends.
fn properties_key(named: &NamedBinding) -> String {
    let key = utf8_percent_encode(&named.key, ESCAPED).to_string().replace("%20", "+");
    let binding = Binding {
        destination: Destination::Queue(QueueId(0)),
        key: Name::default(),
        arguments: named.arguments.clone(),
    };
    let arguments = of_table(binding.normalized().arguments.view()).to_string();
    let hash = ring::digest::digest(&ring::digest::SHA256, arguments.as_bytes());
    match (key.is_empty(), named.arguments.view().is_empty()) {
        (true, true) => "~".into(),
        (false, true) => key,
        (_, false) => format!("{key}~{}", BASE64_URL_SAFE_NO_PAD.encode(&hash.as_ref()[..9])),
    }
}

impl<'a> Bound<'a> {
    pub fn new(vhost: &'a Vhost, source: &Exchange, binding: &Binding) -> Option<Self> {
        let (kind, destination) = name_of(vhost, binding.destination)?;
        let (source, destination, to_exchange) = (source.name.clone(), destination.clone(), kind == "exchange");
        let (key, arguments) = (binding.key.clone(), binding.arguments.clone());
        Some(Self { vhost, named: NamedBinding { source, destination, to_exchange, key, arguments } })
    }

    fn implicit(vhost: &'a Vhost, queue: &Queue) -> Self {
        Self {
            vhost,
            named: NamedBinding { destination: queue.name.clone(), key: queue.name.clone(), ..NamedBinding::default() },
        }
    }

    pub fn definition(&self) -> Value {
        json!({
            "source": self.named.source,
            "vhost": self.vhost.name,
            "destination": self.named.destination,
            "destination_type": if self.named.to_exchange { "exchange" } else { "queue" },
            "routing_key": self.named.key,
            "arguments": of_table(self.named.arguments.view()),
        })
    }
}

impl Row for Bound<'_> {
    fn name(&self) -> &str {
        &self.named.destination
    }

    fn json(&self, _: &Call) -> Value {
        merged(self.definition(), json!({"properties_key": properties_key(&self.named)}))
    }
}

pub fn read(fields: Fields, source: Name, to_exchange: bool, destination: Name) -> Result<NamedBinding, String> {
    let key = fields.short_text("routing_key")?.unwrap_or_default().into();
    Ok(NamedBinding { source, destination, to_exchange, key, arguments: fields.table("arguments")? })
}

fn leaving<'a>(vhost: &'a Vhost, source: &'a Exchange) -> impl Iterator<Item = Bound<'a>> {
    let implicit = source.name.is_empty().then(|| vhost.queues_by_name()).into_iter().flatten();
    let explicit = source.router.bindings().filter_map(move |binding| Bound::new(vhost, source, binding));
    implicit.map(|queue| Bound::implicit(vhost, queue)).chain(explicit)
}

fn reaching(vhost: &Vhost, destination: Destination) -> impl Iterator<Item = Bound<'_>> {
    let queue = if let Destination::Queue(id) = destination { vhost.queue_by_id(id) } else { None };
    let explicit = vhost.bindings_to(destination).filter_map(|(source, binding)| Bound::new(vhost, source, binding));
    queue.map(|queue| Bound::implicit(vhost, queue)).into_iter().chain(explicit)
}

fn is_to_exchange(call: &Call) -> Result<bool> {
    ["q", "e"].iter().position(|kind| *kind == call.part("kind")).map(|place| place == 1).found()
}

fn in_path(call: &Call) -> Result<impl Iterator<Item = Bound<'_>>> {
    let (vhost, source) = (call.vhost()?, call.exchange()?);
    let destination = match is_to_exchange(call)? {
        true => Destination::Exchange(vhost.exchange(call.exchange_part("destination")).found()?.id),
        false => Destination::Queue(vhost.queue(call.part("destination")).found()?.id),
    };
    Ok(reaching(vhost, destination).filter(|bound| bound.named.source == source.name))
}

fn keyed(call: &Call) -> Result<Bound<'_>> {
    let wanted = call.part("key");
    if let Some(exact) = in_path(call)?.find(|bound| properties_key(&bound.named) == wanted) {
        return Ok(exact);
    }
    // Not every client escapes the key a second time.
    in_path(call)?.find(|bound| percent_decode_str(&properties_key(&bound.named)).decode_utf8_lossy() == wanted).found()
}

pub fn list(call: &Call) -> Answer {
    listing::list(call, call.vhosts().flat_map(|vhost| vhost.exchanges().flat_map(|source| leaving(vhost, source))))
}

pub fn of_queue(call: &Call) -> Answer {
    listing::list(call, reaching(call.vhost()?, Destination::Queue(call.queue()?.id)))
}

pub fn from_exchange(call: &Call) -> Answer {
    listing::list(call, leaving(call.vhost()?, call.exchange()?))
}

pub fn to_exchange(call: &Call) -> Answer {
    listing::list(call, reaching(call.vhost()?, Destination::Exchange(call.exchange()?.id)))
}

pub fn between(call: &Call) -> Answer {
    listing::list(call, in_path(call)?)
}

pub fn show(call: &Call) -> Answer {
    call.show(keyed(call)?.json(call))
}

pub async fn post(call: Call) -> Answer {
    let (source, to_exchange) = (call.exchange_part("exchange").into(), is_to_exchange(&call)?);
    let named = call.read(|body| read(body, source, to_exchange, call.part("destination").into()))?;
    let [destination, key] =
        [&*named.destination, &properties_key(&named)].map(|it| utf8_percent_encode(it, ESCAPED).to_string());
    Agent::change(&call, Topology::Bind(named)).await?;
    Ok((StatusCode::CREATED, [(header::LOCATION, format!("{destination}/{key}"))]).into_response())
}

pub async fn delete(call: Call) -> Answer {
    let named = keyed(&call)?.named;
    if Agent::change(&call, Topology::Unbind(named)).await? { Ok(done()) } else { Err(Refusal::not_found()) }
}
