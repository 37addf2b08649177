//! A queue: its messages in their several states, its consumers and its settings.

mod consumers;
mod dedup;
mod ready;
mod retry;
mod settings;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warren_wire::{Table, TableRef};

pub use self::consumers::Consumer;
use self::consumers::{Consumers, Sharing};
pub(crate) use self::dedup::Identity;
use self::dedup::Seen;
pub use self::ready::Queued;
use self::ready::Ready;
pub(crate) use self::retry::Comeback;
pub use self::settings::{Overflow, Settings};
use crate::policy::definition_of;
use crate::sorted::Sorted;
use crate::step::Step;
use crate::{AppliedPolicy, ConnectionId, ConsumerId, Counters, ExchangeId, MessageRef, Name, QueueId, REPLY_TO, Time};

/// Both are the same machinery, each with the visible behaviour that it has in RabbitMQ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueKind {
    #[default]
    Classic,
    Quorum,
}

impl QueueKind {
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Classic, Self::Quorum].into_iter().find(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Queue {
    pub id: QueueId,
    pub name: Name,
    pub durable: bool,
    pub auto_delete: bool,
    /// The connection that it is exclusive to.
    pub owner: Option<ConnectionId>,
    /// As declared, and always with `x-queue-type`.
    pub arguments: Table,
    pub policy: Option<Arc<AppliedPolicy>>,
    pub settings: Settings,
    pub counters: Counters,
    pub unacked: u64,
    pub unacked_body_bytes: u64,
    /// When it was last declared, read with `basic.get` or left by a consumer.
    pub last_used: Time,
    pub(crate) ready: Ready,
    /// Messages that back off, by the end of their wait.
    pub(crate) retrying: Sorted<(Time, Queued)>,
    /// Rerouted messages that found the queue full. Their publishers have their confirms, so they cannot be refused.
    pub(crate) waiting: Sorted<Queued>,
    pub(crate) consumers: Consumers,
    pub(crate) seen: Option<Box<Seen>>,
    /// The exchanges that have a binding to it.
    pub(crate) sources: BTreeSet<ExchangeId>,
    pub(crate) timer: Option<Time>,
    /// It is in [`Step::stirred`].
    #[serde(skip)]
    pub(crate) stirred: bool,
    /// How many closed channels are still returning its messages.
    pub(crate) pauses: u32,
}

impl Queue {
    pub(crate) fn new(id: QueueId, name: Name, arguments: Table) -> Self {
        let settings = Settings::new(arguments.view(), TableRef::default());
        let consumers = Consumers::new(match (settings.single_active_consumer, settings.kind) {
            (false, _) => Sharing::InTurn,
            (true, QueueKind::Classic) => Sharing::SingleByAge,
            (true, QueueKind::Quorum) => Sharing::SingleByPriority,
        });
        Self { id, name, arguments, settings, consumers, ..Self::default() }
    }

    pub(crate) fn follow(&mut self, policy: Option<Arc<AppliedPolicy>>) {
        self.settings = Settings::new(self.arguments.view(), definition_of(&policy));
        self.policy = policy;
    }

    pub fn kind(&self) -> QueueKind {
        self.settings.kind
    }

    pub fn ready_count(&self) -> u64 {
        self.ready.len()
    }

    pub fn ready_body_bytes(&self) -> u64 {
        self.ready.body_bytes()
    }

    /// Messages that wait out their back-off.
    pub fn retrying_count(&self) -> u64 {
        self.retrying.len() as u64
    }

    /// Dead letters and other rerouted messages that wait for room.
    pub fn waiting_count(&self) -> u64 {
        self.waiting.len() as u64
    }

    /// All that no consumer holds.
    pub fn stored_count(&self) -> u64 {
        self.ready_count() + self.retrying_count() + self.waiting_count()
    }

    pub fn oldest_ready(&self) -> Option<MessageRef> {
        self.ready.oldest()
    }

    /// Ready messages in the order of delivery, from after the given [`Queued::priority`] and message.
    pub fn ready_after(&self, last: Option<(u8, MessageRef)>) -> impl Iterator<Item = Queued> {
        self.ready.after(last)
    }

    pub fn has_ready(&self, message: MessageRef) -> bool {
        self.ready.contains(message)
    }

    pub fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    pub fn consumers(&self) -> impl Iterator<Item = &Consumer> {
        self.consumers.iter()
    }

    /// False for a consumer that stands by behind a single active one.
    pub fn is_active(&self, consumer: ConsumerId) -> bool {
        self.consumers.is_active(consumer)
    }

    /// It stands behind a direct reply-to address, and can only be published to.
    pub(crate) fn is_hidden(&self) -> bool {
        self.name.starts_with(REPLY_TO)
    }

    /// Whether its messages can go to somebody else once the connection that consumes them is gone.
    pub(crate) fn outlives_connection(&self) -> bool {
        self.owner.is_none() && !self.is_hidden()
    }

    pub(crate) fn stored_messages(&self) -> impl Iterator<Item = MessageRef> {
        let aside = self.retrying.iter().map(|(_, queued)| queued).chain(self.waiting.iter());
        self.ready.messages().chain(aside.map(|queued| queued.message))
    }

    /// Has the queue served before the virtual host is left.
    #[inline]
    pub(crate) fn stir(&mut self, step: &mut Step) {
        if !std::mem::replace(&mut self.stirred, true) {
            step.stirred.push(self.id);
        }
    }

    #[inline]
    pub(crate) fn refuses(&self, message: MessageRef) -> bool {
        self.settings.overflow != Overflow::DropHead
            && !self.settings.allows(self.ready.len() + 1, self.ready.body_bytes() + message.body_bytes())
    }

    #[inline]
    pub(crate) fn must_drop(&self) -> bool {
        self.settings.overflow == Overflow::DropHead && !self.settings.allows(self.ready.len(), self.ready.body_bytes())
    }

    /// Whether rerouted messages wait for room, which no newcomer may take from them.
    #[inline]
    pub(crate) fn has_line(&self) -> bool {
        self.settings.overflow != Overflow::DropHead && !self.waiting.is_empty()
    }

    /// An empty queue takes one even so: a message above the limit in bytes would otherwise wait for ever.
    pub(crate) fn can_admit_waiting(&self) -> bool {
        self.waiting.first().is_some_and(|next| self.ready.is_empty() || !self.refuses(next.message))
    }

    /// Makes a newcomer ready, which starts the queue's time to live for it.
    #[inline]
    pub(crate) fn admit(&mut self, mut queued: Queued, now: Time) {
        if let Some(ttl_ms) = self.settings.message_ttl_ms {
            queued.expires = queued.expires.min(now.after(ttl_ms));
        }
        self.ready.insert(queued);
    }

    /// Takes back a message that was delivered.
    pub(crate) fn restore(&mut self, queued: Queued, comeback: Comeback, now: Time) {
        match self.settings.retry.and_then(|retry| retry.wait_ms(&queued, comeback)) {
            Some(wait_ms) => self.retrying.insert((now.after(wait_ms).min(queued.expires), queued)),
            None => self.ready.insert(queued),
        }
    }

    pub(crate) fn has_seen(&self, id: Identity, now: Time) -> bool {
        let window_ms = self.settings.deduplication_window_ms.unwrap_or(0);
        self.seen.as_ref().is_some_and(|seen| seen.contains(id, window_ms, now))
    }

    /// Ends back-offs, lets waiting messages in and forgets old ids, as far as the entry's chores go.
    pub(crate) fn catch_up(&mut self, step: &mut Step) {
        let now = step.now;
        while let Some((_, queued)) = self.retrying.pop_first_if(|(due, _)| *due <= now && step.take_chore()) {
            self.ready.insert(queued);
        }
        while self.can_admit_waiting() && step.take_chore() {
            self.waiting.pop_first().into_iter().for_each(|queued| self.admit(queued, now));
        }
        match (&mut self.seen, self.settings.deduplication_window_ms) {
            (Some(seen), Some(window_ms)) => {
                while step.chores_left > 0 && seen.forget_one(window_ms, now) {
                    step.take_chore();
                }
            }
            (seen, _) => *seen = None,
        }
    }

    pub(crate) fn take_expired(&mut self, step: &mut Step) -> Vec<Queued> {
        let mut expired = Vec::new();
        while self.ready.next_deadline() <= step.now && step.take_chore() {
            expired.extend(self.ready.pop_expired(step.now));
        }
        expired
    }

    pub(crate) fn unused_until(&self) -> Time {
        let expires_ms = self.settings.expires_ms.filter(|_| self.consumers.is_empty());
        expires_ms.map_or(Time::NEVER, |ms| self.last_used.after(ms))
    }

    /// When it next needs attention though nothing is asked of it.
    pub(crate) fn next_deadline(&self, now: Time) -> Time {
        if self.must_drop() || self.can_admit_waiting() {
            return now;
        }
        let retry = self.retrying.first().map_or(Time::NEVER, |(due, _)| *due);
        let seen = self.seen.as_ref().zip(self.settings.deduplication_window_ms);
        let forget = seen.map_or(Time::NEVER, |(seen, window_ms)| seen.next_deadline(window_ms));
        self.ready.next_deadline().min(retry).min(forget).min(self.unused_until())
    }
}
