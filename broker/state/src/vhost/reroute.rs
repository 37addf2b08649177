//! Sending a stored message somewhere else: as a dead letter, at the end of its delay, or for an operator.
//!
//! That needs its headers, which are on disk. So it is parked under a ticket, the leader reads it and proposes a copy,
//! and applying the copy uses up the ticket. The message is in exactly one place at every log index.

use std::cmp::Ordering;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warren_wire::{AmqpError, Properties, ReplyCode, TableRef, Value};

use super::publish::Origin;
use super::{Caller, Exchange, Right, Vhost, clamped};
use crate::batch::Carried;
use crate::message::deaths;
use crate::queue::Comeback;
use crate::routing::Destination;
use crate::step::Step;
use crate::{ExchangeId, Fate, Message, MessageRef, Name, QueueId, Queued, Reason, Reply, Ticket};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parked {
    pub ticket: Ticket,
    pub queued: Queued,
    pub(crate) errand: Arc<Errand>,
}

impl Ord for Parked {
    fn cmp(&self, other: &Self) -> Ordering {
        self.ticket.cmp(&other.ticket)
    }
}

impl PartialOrd for Parked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Parked {
    fn eq(&self, other: &Self) -> bool {
        self.ticket == other.ticket
    }
}

impl Eq for Parked {}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Errand {
    DeadLetter(Death),
    Release(ExchangeId),
    Replay { from: QueueId },
    Move { from: QueueId, to: QueueId },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Death {
    from: QueueId,
    pub queue: Name,
    pub reason: Reason,
    pub exchange: Name,
    pub routing_key: Option<Name>,
    /// With no route it goes back to its queue, since only a default condemned it.
    or_return: bool,
}

impl Vhost {
    pub(crate) fn has_parked(&self) -> bool {
        !self.parked.is_empty()
    }

    pub(crate) fn parked(&self) -> impl Iterator<Item = &Parked> {
        self.parked.iter()
    }

    pub(super) fn park(&mut self, step: &mut Step, errand: Errand, messages: &[Queued]) {
        let errand = Arc::new(errand);
        for queued in messages {
            step.last_ticket.0 += 1;
            step.note(queued.message.fingerprint() ^ step.last_ticket.0);
            self.parked.insert(Parked { ticket: step.last_ticket, queued: *queued, errand: errand.clone() });
        }
    }

    #[inline]
    pub(super) fn dead_letter(&mut self, step: &mut Step, from: QueueId, reason: Reason, messages: &[Queued]) {
        if messages.is_empty() {
            return;
        }
        let Some(queue) = self.queues.get(from) else { return self.give_up(step, from, reason, false, messages) };
        let or_return = reason == Reason::DeliveryLimit && queue.settings.limit_is_default;
        match queue.settings.dead_letter_exchange.clone().filter(|name| self.exchanges.id_of(name).is_some()) {
            Some(exchange) => {
                let (routing_key, queue) = (queue.settings.dead_letter_routing_key.clone(), queue.name.clone());
                let death = Death { from, queue, reason, exchange, routing_key, or_return };
                self.park(step, Errand::DeadLetter(death), messages);
            }
            None => self.give_up(step, from, reason, or_return, messages),
        }
    }

    /// For messages that left a queue and have nowhere to go.
    fn give_up(&mut self, step: &mut Step, from: QueueId, reason: Reason, or_return: bool, messages: &[Queued]) {
        step.note(messages.len() as u64 ^ from.0.rotate_left(32));
        let comeback = if reason == Reason::DeliveryLimit { Comeback::Failed } else { Comeback::Blameless };
        match self.queues.get_mut(from) {
            Some(queue) if or_return => {
                messages.iter().for_each(|queued| queue.restore(*queued, comeback, step.now));
                queue.stir(step);
            }
            _ => self.count(from, |counters| counters.dropped.add(reason, messages.len() as u64)),
        }
    }

    /// Applies the leader's copy of a parked message.
    pub(crate) fn reroute(&mut self, step: &mut Step, ticket: Ticket, carried: Carried) {
        let Some(parked) = self.parked.remove_by(|parked| parked.ticket.cmp(&ticket)) else { return };
        let (message, properties) = (carried.message, carried.message.parsed_properties());
        step.destinations.clear();
        let mut origin = Origin::Queue;
        match *parked.errand {
            Errand::DeadLetter(ref death) => {
                self.route_again(step, self.exchange(&death.exchange), &message, &properties);
                if step.destinations.is_empty() {
                    return self.give_up(step, death.from, death.reason, death.or_return, &[parked.queued]);
                }
                self.count(death.from, |counters| counters.dead_lettered.add(death.reason, 1));
            }
            Errand::Release(exchange) => {
                self.route_again(step, self.exchanges.get(exchange), &message, &properties);
                self.counters.unroutable_dropped += u64::from(step.destinations.is_empty());
                origin = if message.marks.died { Origin::Queue } else { Origin::Delay };
            }
            Errand::Replay { from } | Errand::Move { from, .. } => {
                let target = match *parked.errand {
                    Errand::Move { to, .. } => self.queue_by_id(to),
                    _ => last_death_queue(&properties).and_then(|name| self.queue(name)),
                };
                let Some(target) = target else {
                    return self.give_up(step, from, Reason::Deleted, true, &[parked.queued]);
                };
                step.destinations.push(Destination::Queue(target.id));
            }
        }
        self.store(step, carried.reference(step.index), &properties, origin);
    }

    fn route_again(&self, step: &mut Step, exchange: Option<&Exchange>, message: &Message, properties: &Properties) {
        let Some(exchange) = exchange else { return };
        let passed = self.route(exchange, message, properties, &mut step.destinations);
        step.spend(passed);
        if message.marks.died {
            step.destinations.retain(|to| !self.closes_cycle(*to, properties.headers.unwrap_or_default()));
        }
    }

    /// Whether the message has died in that queue before, and no consumer has rejected it since: it would go round for
    /// ever. Running into the default delivery limit counts as a rejection, so that no default discards a message.
    fn closes_cycle(&self, destination: Destination, headers: TableRef) -> bool {
        let Destination::Queue(target) = destination else { return false };
        for death in deaths(headers) {
            let [name, reason] = ["queue", "reason"].map(|field| death.get(field).and_then(Value::text));
            let queue = name.and_then(|name| self.queues.named(name));
            let by_default = queue.is_some_and(|queue| queue.settings.limit_is_default);
            if reason == Some(Reason::Rejected.name()) || by_default && reason == Some(Reason::DeliveryLimit.name()) {
                return false;
            }
            if queue.is_some_and(|queue| queue.id == target) {
                return true;
            }
        }
        false
    }

    pub(super) fn take(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        name: &str,
        messages: Vec<MessageRef>,
        fate: Fate,
    ) -> Result<Reply, AmqpError> {
        let from = self.queue_to_read(caller, name)?.id;
        if fate != Fate::Delete {
            // It reaches a queue by its name, as a publish to the default exchange does.
            self.permit(caller, Right::Write, "exchange", "")?;
        }
        let errand = match fate {
            Fate::Delete => None,
            Fate::Replay => Some(Errand::Replay { from }),
            Fate::MoveTo(to) if *to == *name => {
                return Err(ReplyCode::PreconditionFailed.because("messages cannot be moved to the queue they are in"));
            }
            Fate::MoveTo(to) => {
                Some(Errand::Move { from, to: self.queue(&to).ok_or_else(|| self.not_found("queue", &to))?.id })
            }
        };
        let Some(queue) = self.queues.get_mut(from) else { return Ok(Reply::Removed(0)) };
        let taken: Vec<_> = messages.into_iter().filter_map(|message| queue.ready.remove(message)).collect();
        queue.stir(step);
        match errand {
            Some(errand) => self.park(step, errand, &taken),
            None => self.give_up(step, from, Reason::Deleted, false, &taken),
        }
        Ok(Reply::Removed(clamped(taken.len() as u64)))
    }
}

/// The queue to which a replay returns the message.
pub fn last_death_queue<'a>(properties: &Properties<'a>) -> Option<&'a str> {
    deaths(properties.headers?).next()?.get("queue")?.text()
}
