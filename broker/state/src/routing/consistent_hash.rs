//! Consistent-hash exchanges: each message goes to one destination, chosen by a hash. The binding key is a weight.
//!
//! A destination owns as many slots as its weight, and jump hashing (Lamping and Veach) picks a slot evenly. Unbinding
//! leaves slots vacant in place, and only their keys are spread again, as in MementoHash (Coluzzi and others). So shares
//! follow the weights exactly, and a key moves only to a new destination or away from a removed one.

use std::num::IntErrorKind;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use warren_wire::{AmqpError, Properties, ReplyCode, TableRef, Value};

use super::{Binding, Destination};

const WEIGHT_MAX: u32 = 10_000;
/// The sum of one exchange's weights.
const WEIGHTS_MAX: usize = 1_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConsistentHash {
    hashed: Hashed,
    /// Numbered from 0 without gaps.
    slots: OrdMap<u32, Slot>,
    /// The vacant slots by their `owned_after`, so the one vacated last comes first.
    vacancies: OrdMap<u32, u32>,
    owners: OrdMap<Destination, Arc<[u32]>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Hashed {
    RoutingKey,
    Header(Arc<[u8]>),
    CorrelationId,
    MessageId,
    Timestamp,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Slot {
    Owned(Destination),
    /// So many slots were still owned once this one was vacated. The slot of that number took its place among them.
    Vacant {
        owned_after: u32,
    },
}

impl ConsistentHash {
    pub fn new(arguments: TableRef) -> Result<Self, AmqpError> {
        let hashed = match (arguments.get("hash-header"), arguments.get("hash-property")) {
            (None, None) => Hashed::RoutingKey,
            (Some(_), Some(_)) => return Err(refusal("hash-header and hash-property are mutually exclusive")),
            (Some(Value::String(name)), None) => Hashed::Header(name.into()),
            (Some(other), None) => return Err(refusal(format!("hash-header must be a string, not {other}"))),
            (None, Some(Value::String(b"correlation_id"))) => Hashed::CorrelationId,
            (None, Some(Value::String(b"message_id"))) => Hashed::MessageId,
            (None, Some(Value::String(b"timestamp"))) => Hashed::Timestamp,
            (None, Some(other)) => return Err(refusal(format!("Unsupported property: {other}"))),
        };
        Ok(Self { hashed, slots: OrdMap::new(), vacancies: OrdMap::new(), owners: OrdMap::new() })
    }

    pub fn check(&self, binding: &Binding) -> Result<(), AmqpError> {
        let weight = weight(binding)?;
        if !self.owners.contains_key(&binding.destination) && self.owned() + weight > WEIGHTS_MAX {
            return Err(refusal(format!(
                "The binding keys of one exchange must not add up to more than {WEIGHTS_MAX}"
            )));
        }
        Ok(())
    }

    /// A further binding to the same destination adds no weight.
    pub fn bind(&mut self, binding: &Binding) {
        if !self.owners.contains_key(&binding.destination) {
            self.resize(binding.destination, weight(binding).unwrap_or(0));
        }
    }

    /// If the weight was this binding's, that of the destination's `remaining` binding takes over.
    pub fn unbind(&mut self, binding: &Binding, remaining: Option<&Binding>) {
        let held = self.owners.get(&binding.destination).map_or(0, |slots| slots.len());
        match remaining {
            None => self.resize(binding.destination, 0),
            Some(other) if weight(binding) == Ok(held) => self.resize(binding.destination, weight(other).unwrap_or(0)),
            Some(_) => {}
        }
    }

    pub fn route(&self, keys: &[&[u8]], properties: &Properties) -> Option<Destination> {
        let hash = self.hashed.hash(keys, properties);
        let mut number = jump(hash, self.slots.len() as u32);
        loop {
            let choices = match *self.slots.get(&number)? {
                Slot::Owned(destination) => return Some(destination),
                Slot::Vacant { owned_after } => owned_after,
            };
            // Draw again among the slots that were owned then; those vacated earlier have stand-ins.
            number = mix(hash ^ mix(number.into())).checked_rem(choices.into())? as u32;
            while let Slot::Vacant { owned_after } = *self.slots.get(&number)?
                && owned_after >= choices
            {
                number = owned_after;
            }
        }
    }

    fn owned(&self) -> usize {
        self.slots.len() - self.vacancies.len()
    }

    fn resize(&mut self, destination: Destination, weight: usize) {
        let mut held = self.owners.remove(&destination).unwrap_or_default().to_vec();
        for number in held.split_off(weight.min(held.len())).into_iter().rev() {
            self.vacate(number);
        }
        while held.len() < weight && self.owned() < WEIGHTS_MAX {
            held.push(self.occupy(destination));
        }
        if !held.is_empty() {
            self.owners.insert(destination, held.into());
        }
        if self.owners.is_empty() {
            self.slots.clear();
            self.vacancies.clear();
        }
    }

    fn vacate(&mut self, number: u32) {
        let owned_after = self.owned() as u32 - 1;
        if self.vacancies.is_empty() && number == owned_after {
            self.slots.remove(&number);
        } else {
            self.slots.insert(number, Slot::Vacant { owned_after });
            self.vacancies.insert(owned_after, number);
        }
    }

    /// Vacancies are filled last first, which keeps what the others remember true.
    fn occupy(&mut self, destination: Destination) -> u32 {
        let owned = self.owned() as u32;
        let number = self.vacancies.remove(&owned).unwrap_or(owned);
        self.slots.insert(number, Slot::Owned(destination));
        number
    }
}

impl Hashed {
    /// Messages that lack the value all hash alike.
    fn hash(&self, keys: &[&[u8]], properties: &Properties) -> u64 {
        let hash = match self {
            Self::RoutingKey => keys.first().copied().map(hash_bytes),
            Self::CorrelationId => properties.correlation_id.map(hash_bytes),
            Self::MessageId => properties.message_id.map(hash_bytes),
            Self::Timestamp => properties.timestamp,
            Self::Header(wanted) => {
                let named = properties.headers.unwrap_or_default().iter().filter(|(name, _)| *name == &**wanted);
                named.last().and_then(|(_, value)| hash_value(value))
            }
        };
        mix(hash.unwrap_or(0))
    }
}

fn hash_value(value: Value<'_>) -> Option<u64> {
    match value {
        Value::String(bytes) | Value::Bytes(bytes) => Some(hash_bytes(bytes)),
        Value::Table(table) => Some(hash_bytes(table.as_bytes())),
        Value::Array(array) => Some(hash_bytes(array.as_bytes())),
        Value::Bool(value) => Some(value.into()),
        Value::Timestamp(seconds) => Some(seconds),
        Value::Decimal { value, .. } => Some(value.cast_unsigned().into()),
        _ => value.integer().map(i64::cast_unsigned).or(value.number().map(f64::to_bits)),
    }
}

/// FNV-1a. Replicas must agree on every function from here to `jump`, so they can never change.
fn hash_bytes(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}

/// A step of SplitMix64.
fn mix(seed: u64) -> u64 {
    let n = seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let n = (n ^ (n >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let n = (n ^ (n >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    n ^ (n >> 31)
}

/// An even choice below `count` that, when `count` grows by one, either stays or becomes the new number.
fn jump(mut hash: u64, count: u32) -> u32 {
    let mut choice = 0_u64;
    loop {
        hash = mix(hash);
        let next = ((choice + 1) << 32) / ((hash >> 32) + 1);
        if next >= count.into() {
            return choice as u32;
        }
        choice = next;
    }
}

fn weight(binding: &Binding) -> Result<usize, AmqpError> {
    let number = binding.key.parse::<i64>().or_else(|error| match error.kind() {
        IntErrorKind::PosOverflow => Ok(i64::MAX),
        IntErrorKind::NegOverflow => Ok(i64::MIN),
        _ => Err(refusal(format!("The binding key must be an integer: <<\"{}\">>", binding.key))),
    })?;
    match number {
        ..1 => Err(refusal("The binding key must be greater than 0")),
        _ if number > WEIGHT_MAX.into() => Err(refusal(format!("The binding key must not exceed {WEIGHT_MAX}"))),
        _ => Ok(number as usize),
    }
}

fn refusal(reason: impl Into<String>) -> AmqpError {
    ReplyCode::PreconditionFailed.because(reason)
}
