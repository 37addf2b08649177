//! Storing a message in the places that it was routed to.

use bytes::Bytes;
use warren_wire::{AmqpError, Properties, ReplyCode};

use super::{Caller, Delayed, Exchange, REPLY_ADDRESS, Right, Vhost};
use crate::batch::Carried;
use crate::message::{delay_ms, expiration_ms};
use crate::queue::Identity;
use crate::routing::Destination;
use crate::step::Step;
use crate::{ChannelId, Event, ExchangeId, MessageRef, Overflow, PublishOptions, QueueId, Queued, Reason};

/// The exchange that a channel is publishing to. A run of publishes checks it once, and is counted once.
#[derive(Default)]
pub(super) struct Entrance<'a> {
    exchange: Option<(&'a [u8], ExchangeId)>,
    published_in: u64,
    published_out: u64,
}

/// Where a message comes from decides what may stop it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// A full queue may refuse it, and a duplicate is dropped.
    Client,
    /// From a client, but confirmed when its delay began: only a duplicate is dropped.
    Delay,
    /// It was in a queue before, so nothing stops it.
    Queue,
}

impl Vhost {
    /// Whether no queue refused it.
    #[inline]
    pub(super) fn publish<'a>(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        channel: ChannelId,
        entrance: &mut Entrance<'a>,
        options: PublishOptions,
        carried: Carried<'a>,
    ) -> Result<bool, AmqpError> {
        let message = carried.message;
        if entrance.exchange.is_none_or(|(name, _)| name != message.exchange) {
            self.leave(channel, entrance);
        }
        let exchange = match entrance.exchange.and_then(|(_, id)| self.exchanges.get(id)) {
            Some(exchange) => exchange,
            None => self.open_exchange(caller, message.exchange)?,
        };
        entrance.exchange = Some((message.exchange, exchange.id));
        self.permit_topic(caller, Right::Write, exchange, message.routing_key)?;
        let properties = message.parsed_properties();
        let passed = self.route(exchange, &message, &properties, &mut step.destinations);
        step.spend(passed);

        entrance.published_in += 1;
        entrance.published_out += step.destinations.len() as u64;
        self.counters.count_publish(message.body.len() as u64);
        // A server need not know that its client has stopped waiting.
        let is_reply = || message.exchange.is_empty() && message.routing_key.starts_with(REPLY_ADDRESS.as_bytes());
        if step.destinations.is_empty() && options.mandatory && !is_reply() {
            self.counters.unroutable_returned += 1;
            step.tell(channel, Event::Return(Bytes::copy_from_slice(carried.stored)));
        } else if step.destinations.is_empty() {
            self.counters.unroutable_dropped += 1;
        }
        let accepted = self.store(step, carried.reference(step.index), &properties, Origin::Client);
        if options.confirm {
            self.counters.published_with_confirm += 1;
            self.counters.confirmed += u64::from(accepted);
            step.tell(channel, Event::Confirm { count: 1, accepted });
        }
        Ok(accepted)
    }

    /// The exchange, if the caller may publish to it.
    pub(super) fn open_exchange(&self, caller: &Caller, name: &[u8]) -> Result<&Exchange, AmqpError> {
        let name = String::from_utf8_lossy(name);
        self.permit(caller, Right::Write, "exchange", &name)?;
        let exchange = self.reach_exchange(&name)?;
        if exchange.internal {
            let reason = format!("cannot publish to internal {}", self.describe("exchange", &name));
            return Err(ReplyCode::AccessRefused.because(reason));
        }
        Ok(exchange)
    }

    pub(super) fn leave(&mut self, channel: ChannelId, entrance: &mut Entrance) {
        let Entrance { exchange: Some((_, id)), published_in, published_out } = std::mem::take(entrance) else {
            return;
        };
        if let Some(exchange) = self.exchanges.get_mut(id) {
            exchange.published_in += published_in;
            exchange.published_out += published_out;
        }
        self.channel_mut(channel).into_iter().for_each(|channel| channel.published += published_in);
    }

    /// Stores the message in each of [`Step::destinations`], and says whether none refused it.
    #[inline]
    pub(super) fn store(
        &mut self,
        step: &mut Step,
        message: MessageRef,
        properties: &Properties,
        origin: Origin,
    ) -> bool {
        let mut accepted = true;
        step.spend(step.copies());
        for n in 0..step.destinations.len() {
            match step.destinations[n] {
                Destination::Queue(id) => accepted &= self.enqueue(step, id, message, properties, origin),
                Destination::Exchange(id) => self.delay(step, id, message, delay_ms(properties).unwrap_or(0)),
            }
        }
        accepted
    }

    fn delay(&mut self, step: &mut Step, id: ExchangeId, message: MessageRef, delay_ms: u64) {
        let Some(exchange) = self.exchanges.get_mut(id) else { return };
        let due = step.now.after(delay_ms);
        exchange.delayed.iter_mut().for_each(|delayed| delayed.insert(Delayed { due, message }));
        step.note(message.fingerprint() ^ due.0);
        self.timers.arm(&mut exchange.timer, due, id);
    }

    #[inline]
    fn enqueue(
        &mut self,
        step: &mut Step,
        id: QueueId,
        message: MessageRef,
        properties: &Properties,
        origin: Origin,
    ) -> bool {
        let Some(mut queue) = self.queues.get_mut(id) else { return true };
        let checked = origin != Origin::Queue && queue.settings.deduplication_window_ms.is_some();
        let identity = if checked { Identity::of(properties) } else { None };
        if identity.is_some_and(|identity| queue.has_seen(identity, step.now)) {
            self.count(id, |counters| counters.dropped.add(Reason::Duplicate, 1));
            return true;
        }
        if queue.stirred && queue.refuses(message) {
            // Consumers that have room take their share first.
            self.serve(step, id);
            let Some(served) = self.queues.get_mut(id) else { return true };
            queue = served;
        }
        let ttl_ms = expiration_ms(properties).unwrap_or(None);
        let mut queued = Queued::fresh(message, queue.settings.level(properties.priority));
        queued.expires = ttl_ms.map_or(queued.expires, |ms| step.now.after(ms));
        let is_full = queue.refuses(message) || queue.has_line();
        if is_full && origin == Origin::Client {
            if queue.settings.overflow == Overflow::RejectPublishDlx {
                self.dead_letter(step, id, Reason::Maxlen, &[queued]);
            }
            self.count(id, |counters| counters.refused += 1);
            return false;
        }

        step.note(message.fingerprint() ^ id.0);
        if let Some(identity) = identity {
            queue.seen.get_or_insert_default().remember(identity, step.now);
        }
        queue.counters.enqueued += 1;
        self.counters.queues.enqueued += 1;
        queue.stir(step);
        if is_full {
            queue.waiting.insert(queued);
            return true;
        }
        queue.admit(queued, step.now);
        let now_or_never = ttl_ms == Some(0) || queue.settings.message_ttl_ms == Some(0);
        if now_or_never || queue.must_drop() {
            // The newcomer pays for the one that it pushes out, however busy the entry is.
            step.chores_left += 1;
            self.serve(step, id);
        }
        if now_or_never && let Some(missed) = self.queues.get_mut(id).and_then(|queue| queue.ready.remove(message)) {
            self.dead_letter(step, id, Reason::Expired, &[missed]);
        }
        true
    }
}
