//! Headers exchanges: a binding's arguments are conditions on a message's headers.
//!
//! An `all` binding is one path through a trie, of its conditions in order; an `any` binding is a path of one step for
//! each. A message walks only the steps that it satisfies.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};
use warren_wire::{AmqpError, ReplyCode, TableRef, Value};

use super::dictionary::{Dictionary, Word};
use super::trie::{Label, Trie};
use super::{Binding, Destination};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Headers {
    dictionary: Dictionary,
    conditions: Trie<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Condition {
    name: Word,
    test: Test,
}

impl Label for Condition {}

/// What RabbitMQ tells apart: not the widths of numbers, nor strings from byte arrays, but 1 from 1.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Test {
    Present,
    Bool(bool),
    Integer(i64),
    FloatBits(u64),
    Decimal(u8, i32),
    Text(Word),
    Array(Word),
    Table(Word),
}

impl Test {
    /// `None` for a value that no binding mentions.
    fn of(value: Value<'_>, word_for: impl FnOnce(&[u8]) -> Option<Word>) -> Option<Self> {
        match value {
            Value::Void => Some(Self::Present),
            Value::Bool(value) => Some(Self::Bool(value)),
            Value::F32(_) | Value::F64(_) => value.number().map(|n| Self::FloatBits(n.to_bits())),
            Value::Decimal { scale, value } => Some(Self::Decimal(scale, value)),
            Value::Timestamp(n) => Some(Self::Integer(n.cast_signed())),
            Value::String(bytes) | Value::Bytes(bytes) => word_for(bytes).map(Self::Text),
            Value::Array(array) => word_for(array.as_bytes()).map(Self::Array),
            Value::Table(table) => word_for(table.as_bytes()).map(Self::Table),
            _ => value.integer().map(Self::Integer),
        }
    }
}

pub fn check(arguments: TableRef) -> Result<(), AmqpError> {
    let reason = match arguments.get("x-match") {
        None | Some(Value::String(b"all" | b"any" | b"all-with-x" | b"any-with-x")) => return Ok(()),
        Some(value @ Value::String(_)) => {
            format!("Invalid x-match field value <<\"{value}\">>; expected all, any, all-with-x, or any-with-x")
        }
        Some(value) => format!("Invalid x-match field type {} (value {value}); expected longstr", value.type_name()),
    };
    Err(ReplyCode::PreconditionFailed.because(reason))
}

impl Headers {
    pub fn bind(&mut self, binding: &Binding) {
        for path in paths(binding.arguments.view(), |text| Some(self.dictionary.acquire(text))) {
            self.conditions.insert(&path, binding.destination);
        }
    }

    pub fn unbind(&mut self, binding: &Binding) {
        for path in paths(binding.arguments.view(), |text| self.dictionary.release(text)) {
            self.conditions.remove(&path, binding.destination);
        }
    }

    pub fn route(&self, headers: TableRef, matches: &mut Vec<Destination>) {
        let satisfied = self.satisfied_by(headers);
        let mut unvisited: SmallVec<[_; 16]> = smallvec![(self.conditions.root(), 0)];
        while let Some((node, first)) = unvisited.pop() {
            node.targets.append_to(matches);
            let step = |at| Some((self.conditions.child(node, satisfied[at])?, at + 1));
            unvisited.extend((first..satisfied.len()).filter_map(step).take(node.children));
        }
    }

    /// The conditions that the headers meet, in order. Of headers with the same name the last counts.
    fn satisfied_by(&self, headers: TableRef) -> SmallVec<[Condition; 32]> {
        let mut known: SmallVec<[_; 16]> = (headers.iter().enumerate())
            .filter_map(|(at, (name, value))| Some((self.dictionary.find(name)?, Reverse(at), value)))
            .collect();
        known.sort_unstable_by_key(|&(name, at, _)| (name, at));
        known.dedup_by_key(|&mut (name, ..)| name);

        let mut satisfied = SmallVec::new();
        for &(name, _, value) in &known {
            satisfied.push(Condition { name, test: Test::Present });
            let test = match value {
                Value::Void => None,
                // RabbitMQ compares a message's timestamp in milliseconds, with the binding's number as it stands.
                Value::Timestamp(seconds) => seconds.checked_mul(1000).map(|ms| Test::Integer(ms.cast_signed())),
                _ => Test::of(value, |text| self.dictionary.find(text)),
            };
            satisfied.extend(test.map(|test| Condition { name, test }));
        }
        satisfied
    }
}

fn paths(arguments: TableRef, mut word_for: impl FnMut(&[u8]) -> Option<Word>) -> Vec<Vec<Condition>> {
    let mode = arguments.get("x-match").and_then(Value::string).unwrap_or_default();
    let counts = |name: &[u8]| if mode.ends_with(b"-with-x") { name != b"x-match" } else { !name.starts_with(b"x-") };
    let mut conditions: Vec<_> = (arguments.iter().filter(|(name, _)| counts(name)))
        .filter_map(|(name, value)| Some(Condition { name: word_for(name)?, test: Test::of(value, &mut word_for)? }))
        .collect();
    conditions.sort_unstable();
    conditions.dedup();
    if mode.starts_with(b"any") { conditions.into_iter().map(|one| vec![one]).collect() } else { vec![conditions] }
}
