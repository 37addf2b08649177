//! What a queue's arguments and policies come to.

use serde::{Deserialize, Serialize};
use warren_wire::{TableRef, Value};

use super::QueueKind;
use super::retry::Retry;
use crate::Name;
use crate::arguments::{ByPolicy, OF_QUEUES, stricter};

/// Holds on a quorum queue with no limit of its own, and only while its dead letters have somewhere to go.
const DEFAULT_DELIVERY_LIMIT: u64 = 20;
/// Without `x-max-priority`, a quorum queue has one level for priorities above this and one for the rest.
const QUORUM_NORMAL_PRIORITY_MAX: u8 = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub max_priority: Option<u8>,
    pub single_active_consumer: bool,
    pub expires_ms: Option<u64>,
    pub message_ttl_ms: Option<u64>,
    pub max_length: Option<u64>,
    pub max_length_bytes: Option<u64>,
    pub overflow: Overflow,
    pub dead_letter_exchange: Option<Name>,
    pub dead_letter_routing_key: Option<Name>,
    pub delivery_limit: Option<u64>,
    pub consumer_timeout_ms: Option<u64>,
    pub deduplication_window_ms: Option<u64>,
    /// Nobody asked for the delivery limit, so it must not cost a message.
    pub(crate) limit_is_default: bool,
    pub(crate) retry: Option<Retry>,
    pub(crate) kind: QueueKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Overflow {
    #[default]
    DropHead,
    RejectPublish,
    RejectPublishDlx,
}

/// Arguments and a policy's definition, both checked, read as one.
#[derive(Clone, Copy)]
struct Sources<'a> {
    arguments: TableRef<'a>,
    definition: TableRef<'a>,
}

impl<'a> Sources<'a> {
    fn get(self, name: &str) -> Option<Value<'a>> {
        let argument = OF_QUEUES.iter().find(|argument| argument.name == name)?;
        match (self.arguments.get(name), self.definition.get(argument.key())) {
            (Some(own), Some(policy)) if argument.policy == ByPolicy::Cap => Some(stricter(own, policy)),
            (own, policy) => own.or(policy),
        }
    }

    fn count(self, name: &str) -> Option<u64> {
        self.get(name)?.integer()?.try_into().ok()
    }

    fn text(self, name: &str) -> Option<&'a str> {
        self.get(name)?.text()
    }

    fn retry(self) -> Option<Retry> {
        let kind = self.text("x-delayed-retry-type").filter(|kind| *kind != "disabled")?;
        let min_ms = self.count("x-delayed-retry-min")?;
        let multiplier = self.get("x-delayed-retry-multiplier").and_then(Value::number);
        let max_ms = self.count("x-delayed-retry-max").unwrap_or(if multiplier.is_some() { u64::MAX } else { min_ms });
        let jitter = self.get("x-delayed-retry-jitter").and_then(Value::number).unwrap_or(0.0);
        let (returned, failed) = (kind != "failed", kind != "returned");
        Some(Retry { returned, failed, min_ms, max_ms: max_ms.max(min_ms), multiplier, jitter })
    }
}

impl Settings {
    pub(crate) fn new(arguments: TableRef, definition: TableRef) -> Self {
        let sources = Sources { arguments, definition };
        let kind = sources.text("x-queue-type").and_then(QueueKind::from_name).unwrap_or_default();
        let dead_letter_exchange = sources.text("x-dead-letter-exchange").map(Name::from);
        let limit_is_default =
            kind == QueueKind::Quorum && dead_letter_exchange.is_some() && sources.get("x-delivery-limit").is_none();
        Self {
            max_priority: sources.count("x-max-priority").and_then(|max| max.try_into().ok()),
            single_active_consumer: sources.get("x-single-active-consumer") == Some(Value::Bool(true)),
            expires_ms: sources.count("x-expires"),
            message_ttl_ms: sources.count("x-message-ttl"),
            max_length: sources.count("x-max-length"),
            max_length_bytes: sources.count("x-max-length-bytes"),
            overflow: match sources.text("x-overflow") {
                Some("reject-publish") => Overflow::RejectPublish,
                Some("reject-publish-dlx") => Overflow::RejectPublishDlx,
                _ => Overflow::DropHead,
            },
            dead_letter_exchange,
            dead_letter_routing_key: sources.text("x-dead-letter-routing-key").map(Name::from),
            delivery_limit: sources.count("x-delivery-limit").or(limit_is_default.then_some(DEFAULT_DELIVERY_LIMIT)),
            consumer_timeout_ms: sources.count("x-consumer-timeout"),
            deduplication_window_ms: sources.count("x-deduplication-window"),
            limit_is_default,
            retry: sources.retry(),
            kind,
        }
    }

    /// Finds values that are each fine but do not go together, and gives the one to blame and why.
    /// `get` takes a name without its `x-`.
    pub(crate) fn conflict<'a>(get: impl Fn(&str) -> Option<Value<'a>>) -> Option<(&'static str, &'static str)> {
        let retries = get("delayed-retry-type").is_some_and(|kind| kind.text() != Some("disabled"));
        let [min, max] = ["delayed-retry-min", "delayed-retry-max"].map(|key| get(key).and_then(Value::integer));
        if retries && min.is_none() {
            Some(("delayed-retry-min", "a delayed-retry-type needs it"))
        } else if max.is_some() && max < min {
            Some(("delayed-retry-max", "it is less than delayed-retry-min"))
        } else {
            None
        }
    }

    #[inline]
    pub(crate) fn level(&self, priority: Option<u8>) -> u8 {
        let priority = priority.unwrap_or(0);
        match (self.max_priority, self.kind) {
            (Some(max), _) => priority.min(max),
            (None, QueueKind::Quorum) => (priority > QUORUM_NORMAL_PRIORITY_MAX).into(),
            (None, QueueKind::Classic) => 0,
        }
    }

    #[inline]
    pub(crate) fn allows(&self, messages: u64, body_bytes: u64) -> bool {
        self.max_length.is_none_or(|max| messages <= max) && self.max_length_bytes.is_none_or(|max| body_bytes <= max)
    }

    /// Whether consumers get `x-delivery-count`.
    #[inline]
    pub(crate) fn shows_returns(&self) -> bool {
        self.kind == QueueKind::Quorum || self.delivery_limit.is_some() || self.retry.is_some()
    }
}
