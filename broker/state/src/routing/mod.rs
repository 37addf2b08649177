//! An exchange's bindings, and the index that finds those a message matches.

mod consistent_hash;
mod dictionary;
mod direct;
mod headers;
mod targets;
#[cfg(test)]
mod tests;
mod topic;
mod trie;

use imbl::OrdSet;
use serde::{Deserialize, Serialize};
use warren_wire::{AmqpError, Properties, Table, TableRef, Value};

use self::consistent_hash::ConsistentHash;
use self::direct::Direct;
use self::headers::Headers;
use self::targets::Targets;
use self::topic::Topic;
use crate::ids::{ExchangeId, Name, QueueId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Destination {
    Queue(QueueId),
    Exchange(ExchangeId),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Binding {
    pub destination: Destination,
    pub key: Name,
    pub arguments: Table,
}

impl Binding {
    /// The form in which a router keeps and lists it: arguments sorted by name, integers in 64 bits.
    #[must_use]
    pub fn normalized(&self) -> Self {
        let widened = |value: Value<'_>| value.integer().map(Value::I64);
        let mut fields: Vec<_> =
            self.arguments.view().iter().map(|(name, value)| (name, widened(value).unwrap_or(value))).collect();
        fields.sort_by_key(|&(name, _)| name);
        Self { destination: self.destination, key: self.key.clone(), arguments: fields.into_iter().collect() }
    }
}

/// One exchange's bindings. A clone shares its memory with the original.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Router {
    bindings: OrdSet<Binding>,
    index: Index,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Index {
    Direct(Direct),
    Fanout(Targets),
    Topic(Topic),
    Headers(Headers),
    ConsistentHash(ConsistentHash),
}

impl Router {
    /// `None` if there is no such kind of exchange.
    pub fn new(kind: &str, exchange_arguments: TableRef) -> Option<Result<Self, AmqpError>> {
        let index = match kind {
            "direct" => Ok(Index::Direct(Direct::default())),
            "fanout" => Ok(Index::Fanout(Targets::default())),
            "topic" => Ok(Index::Topic(Topic::default())),
            "headers" => Ok(Index::Headers(Headers::default())),
            "x-consistent-hash" => ConsistentHash::new(exchange_arguments).map(Index::ConsistentHash),
            _ => return None,
        };
        Some(index.map(|index| Self { bindings: OrdSet::new(), index }))
    }

    /// Whether the binding makes sense for this kind of exchange.
    pub fn check(&self, binding: &Binding) -> Result<(), AmqpError> {
        match &self.index {
            Index::Headers(_) => headers::check(binding.arguments.view()),
            Index::ConsistentHash(hash) => hash.check(binding),
            Index::Direct(_) | Index::Fanout(_) | Index::Topic(_) => Ok(()),
        }
    }

    /// Adds a binding that passed [`Self::check`], unless an equivalent one is there.
    pub fn bind(&mut self, binding: Binding) {
        let binding = binding.normalized();
        if self.bindings.contains(&binding) {
            return;
        }
        match &mut self.index {
            Index::Direct(direct) => direct.bind(&binding),
            Index::Fanout(targets) => targets.add(binding.destination),
            Index::Topic(topic) => topic.bind(&binding),
            Index::Headers(headers) => headers.bind(&binding),
            Index::ConsistentHash(hash) => hash.bind(&binding),
        }
        self.bindings.insert(binding);
    }

    /// Whether there was such a binding.
    pub fn unbind(&mut self, binding: &Binding) -> bool {
        let Some(binding) = self.bindings.remove(&binding.normalized()) else { return false };
        match &mut self.index {
            Index::Direct(direct) => direct.unbind(&binding),
            Index::Fanout(targets) => targets.remove(binding.destination),
            Index::Topic(topic) => topic.unbind(&binding),
            Index::Headers(headers) => headers.unbind(&binding),
            Index::ConsistentHash(hash) => {
                hash.unbind(&binding, bindings_to(&self.bindings, binding.destination).next())
            }
        }
        true
    }

    pub fn unbind_all(&mut self, destination: Destination) {
        let doomed: Vec<_> = self.bindings_to(destination).cloned().collect();
        // Last first, so that a consistent hash does not take up each remaining weight in turn.
        for binding in doomed.iter().rev() {
            self.unbind(binding);
        }
    }

    pub fn binds(&self, destination: Destination) -> bool {
        self.bindings_to(destination).next().is_some()
    }

    pub fn bindings(&self) -> impl Iterator<Item = &Binding> {
        self.bindings.iter()
    }

    pub fn bindings_to(&self, destination: Destination) -> impl Iterator<Item = &Binding> {
        bindings_to(&self.bindings, destination)
    }

    pub fn len(&self) -> usize {
        self.bindings.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bindings.is_empty()
    }

    /// Appends the destinations of a message, perhaps with repeats. `keys` are its routing key, then its CC and BCC keys.
    pub fn route(&self, keys: &[&[u8]], properties: &Properties, matches: &mut Vec<Destination>) {
        match &self.index {
            Index::Direct(direct) => route_each(keys, matches, |key, matches| direct.route(key, matches)),
            Index::Fanout(targets) => targets.append_to(matches),
            Index::Topic(topic) => route_each(keys, matches, |key, matches| topic.route(key, matches)),
            Index::Headers(headers) => headers.route(properties.headers.unwrap_or_default(), matches),
            Index::ConsistentHash(hash) => matches.extend(hash.route(keys, properties)),
        }
    }
}

fn bindings_to(bindings: &OrdSet<Binding>, destination: Destination) -> impl Iterator<Item = &Binding> {
    let lowest = Binding { destination, key: Name::default(), arguments: Table::new() };
    bindings.range(lowest..).take_while(move |binding| binding.destination == destination)
}

/// Drops repeats as they pile up: thousands of CC keys may each match the same thousands of queues.
fn route_each(keys: &[&[u8]], matches: &mut Vec<Destination>, route: impl Fn(&[u8], &mut Vec<Destination>)) {
    const REPEATS_TOLERATED: usize = 1024;
    let (start, mut distinct) = (matches.len(), 0);
    for key in keys {
        if matches.len() - start > 2 * distinct + REPEATS_TOLERATED {
            let mut found = matches.split_off(start);
            found.sort_unstable();
            found.dedup();
            distinct = found.len();
            matches.append(&mut found);
        }
        route(key, matches);
    }
}
