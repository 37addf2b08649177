//! Declaring and deleting exchanges.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warren_wire::{AmqpError, ReplyCode, Table, Value};

use super::{Caller, Right, Vhost, check_unreserved, without_line_breaks};
use crate::admin::check_name;
use crate::arguments::check_same;
use crate::policy::definition_of;
use crate::routing::{Destination, Router};
use crate::sorted::Sorted;
use crate::{AppliedPolicy, DeclareExchange, ExchangeId, MessageRef, Name, Reason, Time};

const DELAYED_KIND: &str = "x-delayed-message";
const DELAYED_TYPE: &str = "x-delayed-type";
const ALTERNATE: &str = "alternate-exchange";

/// Name, kind, and whether it is internal. Nothing is published to the last, but definitions may bind to it.
const BUILT_IN: [(&str, &str, bool); 7] = [
    ("", "direct", false),
    ("amq.direct", "direct", false),
    ("amq.fanout", "fanout", false),
    ("amq.headers", "headers", false),
    ("amq.match", "headers", false),
    ("amq.topic", "topic", false),
    ("amq.rabbitmq.trace", "topic", true),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Delayed {
    pub due: Time,
    pub message: MessageRef,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exchange {
    pub id: ExchangeId,
    pub name: Name,
    pub kind: Name,
    pub durable: bool,
    pub auto_delete: bool,
    pub internal: bool,
    pub arguments: Table,
    pub policy: Option<Arc<AppliedPolicy>>,
    pub alternate: Option<Name>,
    pub router: Router,
    /// Messages that clients published to it, and the copies of those that went somewhere.
    pub published_in: u64,
    pub published_out: u64,
    /// What it holds, if it is a delayed exchange.
    pub(super) delayed: Option<Sorted<Delayed>>,
    /// The exchanges that have a binding to it.
    pub(super) sources: BTreeSet<ExchangeId>,
    pub(super) timer: Option<Time>,
}

impl Exchange {
    /// `None` unless it is a delayed exchange.
    pub fn delayed_count(&self) -> Option<usize> {
        self.delayed.as_ref().map(Sorted::len)
    }

    /// In the order in which they fall due.
    pub fn delayed_after(&self, last: Option<Delayed>) -> impl Iterator<Item = Delayed> {
        self.delayed.iter().flat_map(move |delayed| delayed.iter_from(move |held| Some(*held) <= last)).copied()
    }

    pub(super) fn routes_by_topic(&self) -> bool {
        &*self.kind == "topic" || self.delayed.is_some() && self.arguments.get(DELAYED_TYPE) == Some("topic".into())
    }

    pub(super) fn follow(&mut self, policy: Option<Arc<AppliedPolicy>>) {
        let alternate = self.arguments.get(ALTERNATE).or(definition_of(&policy).get(ALTERNATE));
        self.alternate = alternate.and_then(Value::text).map(Name::from);
        self.policy = policy;
    }
}

fn router_for(declare: &DeclareExchange) -> Result<Router, AmqpError> {
    let arguments = declare.arguments.view();
    let (kind, unknown) = match &*declare.kind {
        DELAYED_KIND => (
            arguments.get(DELAYED_TYPE).and_then(Value::text).unwrap_or_default(),
            format!("Invalid argument, '{DELAYED_TYPE}' must name another exchange type, such as 'direct'"),
        ),
        kind => (kind, format!("unknown exchange type '{kind}'")),
    };
    Router::new(kind, arguments).unwrap_or_else(|| Err(ReplyCode::PreconditionFailed.because(unknown)))
}

/// The name of an exchange that is declared, bound or deleted.
pub(super) fn not_default(name: Name) -> Result<Name, AmqpError> {
    let name = without_line_breaks(name);
    if name.is_empty() {
        return Err(ReplyCode::AccessRefused.because("operation not permitted on the default exchange"));
    }
    Ok(name)
}

impl Vhost {
    pub fn exchange(&self, name: &str) -> Option<&Exchange> {
        self.exchanges.named(name)
    }

    pub fn exchange_by_id(&self, id: ExchangeId) -> Option<&Exchange> {
        self.exchanges.get(id)
    }

    /// By name.
    pub fn exchanges(&self) -> impl DoubleEndedIterator<Item = &Exchange> {
        self.exchanges.by_name()
    }

    pub fn exchange_count(&self) -> usize {
        self.exchanges.len()
    }

    pub(super) fn reach_exchange(&self, name: &str) -> Result<&Exchange, AmqpError> {
        self.exchange(name).ok_or_else(|| self.not_found("exchange", name))
    }

    pub(super) fn add_built_in_exchanges(&mut self) {
        for (name, kind, internal) in BUILT_IN {
            let (name, kind) = (name.into(), kind.into());
            let declare = DeclareExchange { name, kind, durable: true, internal, ..DeclareExchange::default() };
            self.add_exchange(router_for(&declare).expect("the built-in kinds are known"), declare);
        }
    }

    fn add_exchange(&mut self, router: Router, declare: DeclareExchange) {
        let DeclareExchange { name, kind, durable, auto_delete, internal, arguments } = declare;
        let mut exchange = Exchange {
            id: ExchangeId(self.next_id()),
            name: name.clone(),
            delayed: (&*kind == DELAYED_KIND).then(Sorted::default),
            kind,
            durable,
            auto_delete,
            internal,
            arguments,
            policy: None,
            alternate: None,
            router,
            published_in: 0,
            published_out: 0,
            sources: BTreeSet::new(),
            timer: None,
        };
        exchange.follow(self.policies.applied_to(&name, None));
        self.exchanges.insert(exchange.id, name, exchange);
    }

    pub(super) fn inspect_exchange(&self, name: Name) -> Result<(), AmqpError> {
        self.reach_exchange(&not_default(name)?).map(drop)
    }

    /// Whether it is new.
    pub(super) fn declare_exchange(&mut self, caller: &Caller, declare: DeclareExchange) -> Result<bool, AmqpError> {
        let router = router_for(&declare)?;
        let name = not_default(declare.name.clone())?;
        check_name("exchange", &name)?;
        self.permit(caller, Right::Configure, "exchange", &name)?;
        let owner = self.describe("exchange", &name);
        if let Some(exchange) = self.exchange(&name) {
            let properties = [
                ("type", Value::from(&*declare.kind), Value::from(&*exchange.kind)),
                ("durable", declare.durable.into(), exchange.durable.into()),
                ("auto_delete", declare.auto_delete.into(), exchange.auto_delete.into()),
                ("internal", declare.internal.into(), exchange.internal.into()),
            ];
            properties.into_iter().try_for_each(|(name, new, old)| check_same(name, &owner, Some(new), Some(old)))?;
            for name in std::iter::once(ALTERNATE).chain(exchange.delayed.as_ref().map(|_| DELAYED_TYPE)) {
                check_same(name, &owner, declare.arguments.get(name), exchange.arguments.get(name))?;
            }
            return Ok(false);
        }
        check_unreserved("exchange", &name)?;
        if let Some(value) = declare.arguments.get(ALTERNATE) {
            let reason = format!("invalid type '{}' for arg '{ALTERNATE}' in {owner}", value.type_name());
            let alternate = value.text().ok_or_else(|| ReplyCode::PreconditionFailed.because(reason))?;
            self.permit(caller, Right::Read, "exchange", &name)?;
            self.permit(caller, Right::Write, "exchange", alternate)?;
        }
        self.add_exchange(router, DeclareExchange { name, ..declare });
        Ok(true)
    }

    /// Whether it was there.
    pub(super) fn delete_exchange(&mut self, caller: &Caller, name: Name, if_unused: bool) -> Result<bool, AmqpError> {
        let name = not_default(name)?;
        let owner = self.describe("exchange", &name);
        if name.starts_with("amq.") {
            return Err(ReplyCode::AccessRefused.because(format!("deletion of system {owner} not allowed")));
        }
        self.permit(caller, Right::Configure, "exchange", &name)?;
        let Some(exchange) = self.exchange(&name) else { return Ok(false) };
        if if_unused && !exchange.router.is_empty() {
            return Err(ReplyCode::PreconditionFailed.because(format!("{owner} in use")));
        }
        let id = exchange.id;
        let sources = self.remove_exchange(id);
        self.sever(Destination::Exchange(id), sources);
        Ok(true)
    }

    /// Gives the exchanges that still have bindings to it, for [`Self::sever`].
    #[must_use]
    pub(super) fn remove_exchange(&mut self, id: ExchangeId) -> BTreeSet<ExchangeId> {
        let Some(exchange) = self.exchanges.remove(id, |exchange| &exchange.name) else { return BTreeSet::new() };
        for binding in exchange.router.bindings() {
            self.sources_mut(binding.destination).map(|sources| sources.remove(&id));
        }
        self.timers.disarm(exchange.timer, id);
        self.counters.queues.dropped.add(Reason::Deleted, exchange.delayed_count().unwrap_or(0) as u64);
        exchange.sources.clone()
    }
}
