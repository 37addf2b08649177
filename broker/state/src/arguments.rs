//! The arguments of queues, exchanges and consumers: which values each takes, and whether a policy may set it.

use warren_wire::{AmqpError, ReplyCode, TableRef, Value};

pub(crate) struct Argument {
    pub name: &'static str,
    accepts: Accepts,
    pub policy: ByPolicy,
}

enum Accepts {
    Integer { least: i64, most: i64 },
    Number { least: f64, most: f64 },
    Flag,
    Name,
    OneOf(&'static [&'static str]),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ByPolicy {
    Never,
    /// The argument wins over a policy.
    Default,
    /// The lowest of argument, policy and operator policy holds.
    Cap,
    /// Accepted, for programs written for RabbitMQ, and of no effect.
    Idle,
}

const fn argument(name: &'static str, accepts: Accepts, policy: ByPolicy) -> Argument {
    Argument { name, accepts, policy }
}

const fn at_least(least: i64) -> Accepts {
    Accepts::Integer { least, most: i64::MAX }
}

pub(crate) const OF_QUEUES: &[Argument] = &[
    argument("x-queue-type", Accepts::OneOf(&["classic", "quorum"]), ByPolicy::Never),
    argument("x-max-priority", Accepts::Integer { least: 0, most: 255 }, ByPolicy::Never),
    argument("x-single-active-consumer", Accepts::Flag, ByPolicy::Never),
    argument("x-expires", at_least(1), ByPolicy::Cap),
    argument("x-message-ttl", at_least(0), ByPolicy::Cap),
    argument("x-max-length", at_least(0), ByPolicy::Cap),
    argument("x-max-length-bytes", at_least(0), ByPolicy::Cap),
    argument("x-delivery-limit", at_least(i64::MIN), ByPolicy::Cap),
    argument("x-consumer-timeout", at_least(1), ByPolicy::Cap),
    argument("x-deduplication-window", at_least(1), ByPolicy::Cap),
    argument("x-overflow", Accepts::OneOf(&["drop-head", "reject-publish", "reject-publish-dlx"]), ByPolicy::Default),
    argument("x-dead-letter-exchange", Accepts::Name, ByPolicy::Default),
    argument("x-dead-letter-routing-key", Accepts::Name, ByPolicy::Default),
    argument("x-delayed-retry-type", Accepts::OneOf(&["disabled", "all", "failed", "returned"]), ByPolicy::Default),
    argument("x-delayed-retry-min", at_least(0), ByPolicy::Default),
    argument("x-delayed-retry-max", at_least(0), ByPolicy::Default),
    argument("x-delayed-retry-multiplier", Accepts::Number { least: 1.0, most: 1e6 }, ByPolicy::Default),
    argument("x-delayed-retry-jitter", Accepts::Number { least: 0.0, most: 1.0 }, ByPolicy::Default),
    argument("x-dead-letter-strategy", Accepts::OneOf(&["at-most-once", "at-least-once"]), ByPolicy::Idle),
    argument("x-max-in-memory-length", at_least(0), ByPolicy::Idle),
    argument("x-max-in-memory-bytes", at_least(0), ByPolicy::Idle),
    argument("x-queue-mode", Accepts::OneOf(&["default", "lazy"]), ByPolicy::Idle),
    argument("x-queue-version", at_least(1), ByPolicy::Idle),
    argument("x-queue-leader-locator", Accepts::Name, ByPolicy::Idle),
    argument("x-queue-master-locator", Accepts::Name, ByPolicy::Idle),
    argument("x-quorum-initial-group-size", at_least(0), ByPolicy::Idle),
    argument("x-target-group-size", at_least(0), ByPolicy::Idle),
];

pub(crate) const OF_EXCHANGES: &[Argument] = &[argument("alternate-exchange", Accepts::Name, ByPolicy::Default)];

pub(crate) const OF_CONSUMERS: &[Argument] = &[
    argument("x-priority", at_least(i64::MIN), ByPolicy::Never),
    argument("x-consumer-timeout", at_least(1), ByPolicy::Never),
    argument("x-cancel-on-ha-failover", Accepts::Flag, ByPolicy::Never),
];

impl Argument {
    /// Its name in a policy's definition.
    pub fn key(&self) -> &'static str {
        self.name.trim_start_matches("x-")
    }

    /// The error is in the terms of RabbitMQ's reply texts.
    pub fn check(&self, value: Value) -> Result<(), String> {
        let wrong_type = || format!("{{unacceptable_type,{}}}", value.type_name());
        match self.accepts {
            Accepts::Integer { least, most } => match value.integer().ok_or_else(wrong_type)? {
                n if n > most => Err(format!("{{max_value_exceeded,{n}}}")),
                n if n >= least => Ok(()),
                0 => Err("{value_zero,0}".into()),
                n => Err(format!("{{value_negative,{n}}}")),
            },
            Accepts::Number { least, most } => match value.number().ok_or_else(wrong_type)? {
                n if (least..=most).contains(&n) => Ok(()),
                n => Err(format!("{n} is not from {least} to {most}")),
            },
            Accepts::Flag => matches!(value, Value::Bool(_)).then_some(()).ok_or_else(wrong_type),
            Accepts::Name => match value.text().ok_or_else(wrong_type)?.len() {
                0..=255 => Ok(()),
                len => Err(format!("a name may be 255 bytes long, not {len}")),
            },
            Accepts::OneOf(words) => match value.text().ok_or_else(wrong_type)? {
                word if words.contains(&word) => Ok(()),
                word => Err(format!("'{word}' is not one of {}", words.join(", "))),
            },
        }
    }
}

pub(crate) fn invalid(name: &str, owner: &str, why: &str) -> AmqpError {
    ReplyCode::PreconditionFailed.because(format!("invalid arg '{name}' for {owner}: {why}"))
}

/// Arguments that are not known are left alone.
pub(crate) fn check_all(known: &[Argument], given: TableRef, owner: &str) -> Result<(), AmqpError> {
    known.iter().try_for_each(|argument| match given.get(argument.name) {
        Some(value) => argument.check(value).map_err(|why| invalid(argument.name, owner, &why)),
        None => Ok(()),
    })
}

/// Refuses a second declaration that differs from the first in the named property or argument.
pub(crate) fn check_same(
    name: &str,
    owner: &str,
    received: Option<Value>,
    current: Option<Value>,
) -> Result<(), AmqpError> {
    let in_full = |value: Option<Value>| match value {
        Some(value) => format!("the value '{value}' of type '{}'", value.type_name()),
        None => "none".into(),
    };
    let (received, current) = match (received, current) {
        (None, None) => return Ok(()),
        (Some(a), Some(b)) if a.is_equivalent(b) || a.number().is_some_and(|a| Some(a) == b.number()) => return Ok(()),
        (Some(received), Some(current)) => (format!("'{received}'"), format!("'{current}'")),
        (received, current) => (in_full(received), in_full(current)),
    };
    let reason = format!("inequivalent arg '{name}' for {owner}: received {received} but current is {current}");
    Err(ReplyCode::PreconditionFailed.because(reason))
}

/// The lower of two limits, of which a negative one is none.
pub(crate) fn stricter<'a>(a: Value<'a>, b: Value<'a>) -> Value<'a> {
    std::cmp::min_by_key(a, b, |limit| limit.integer().map(i64::cast_unsigned))
}
