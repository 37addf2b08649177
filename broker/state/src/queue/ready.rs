//! The messages of a queue that wait for a consumer: highest priority first, and oldest first within a priority.

use serde::{Deserialize, Serialize};

use crate::sorted::Sorted;
use crate::{MessageRef, Time};

/// A message, and what its queue knows of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Queued {
    pub message: MessageRef,
    pub expires: Time,
    /// How often a client gave it back or was lost with it.
    pub returns: u32,
    /// Its level in this queue, which may have fewer than the message asks for.
    pub priority: u8,
    pub redelivered: bool,
}

impl Queued {
    #[inline]
    pub(crate) fn fresh(message: MessageRef, priority: u8) -> Self {
        Self { message, expires: Time::NEVER, returns: 0, priority, redelivered: false }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ready {
    /// By priority. The last is not empty.
    levels: Vec<Level>,
    /// Deadline, message and priority of each message that can expire.
    deadlines: Sorted<(Time, MessageRef, u8)>,
    len: u64,
    body_bytes: u64,
}

/// Two sets that read as one, so that a message with no deadline and no history costs only its reference.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Level {
    fresh: Sorted<MessageRef>,
    marked: Sorted<Queued>,
}

impl Level {
    fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.marked.is_empty()
    }

    #[inline]
    fn first(&self) -> Option<MessageRef> {
        match (self.fresh.first(), self.marked.first()) {
            (Some(fresh), Some(marked)) => Some(*fresh.min(&marked.message)),
            (fresh, marked) => fresh.copied().or(marked.map(|marked| marked.message)),
        }
    }

    fn after(&self, priority: u8, last: Option<MessageRef>) -> impl Iterator<Item = Queued> {
        let fresh = self.fresh.iter_from(move |message| Some(*message) <= last);
        let mut fresh = fresh.map(move |message| Queued::fresh(*message, priority)).peekable();
        let mut marked = self.marked.iter_from(move |queued| Some(queued.message) <= last).copied().peekable();
        std::iter::from_fn(move || {
            let older = fresh.next_if(|fresh| marked.peek().is_none_or(|marked| fresh < marked));
            older.or_else(|| marked.next())
        })
    }
}

impl Ready {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn body_bytes(&self) -> u64 {
        self.body_bytes
    }

    #[inline]
    pub fn insert(&mut self, queued: Queued) {
        let priority = usize::from(queued.priority);
        if self.levels.len() <= priority {
            self.levels.reserve_exact(priority + 1 - self.levels.len());
            self.levels.resize_with(priority + 1, Level::default);
        }
        if queued == Queued::fresh(queued.message, queued.priority) {
            self.levels[priority].fresh.insert(queued.message);
        } else {
            self.levels[priority].marked.insert(queued);
        }
        if queued.expires != Time::NEVER {
            self.deadlines.insert((queued.expires, queued.message, queued.priority));
        }
        self.len += 1;
        self.body_bytes += queued.message.body_bytes();
    }

    /// Whether there is a next message, and it has not expired.
    #[inline]
    pub fn has_deliverable(&self, now: Time) -> bool {
        let Some(level) = self.levels.last() else { return false };
        level.marked.first().is_none_or(|marked| now < marked.expires || level.first() != Some(marked.message))
    }

    /// The message to deliver next.
    #[inline]
    pub fn pop(&mut self) -> Option<Queued> {
        self.remove_at(self.levels.len().checked_sub(1)?, self.levels.last()?.first()?)
    }

    /// The oldest message of the lowest priority.
    pub fn pop_least_urgent(&mut self) -> Option<Queued> {
        let (priority, message) = self.levels.iter().enumerate().find_map(|(n, level)| Some((n, level.first()?)))?;
        self.remove_at(priority, message)
    }

    pub fn pop_expired(&mut self, now: Time) -> Option<Queued> {
        let (_, message, priority) = *self.deadlines.first().filter(|(deadline, ..)| *deadline <= now)?;
        self.remove_at(priority.into(), message)
    }

    pub fn contains(&self, message: MessageRef) -> bool {
        self.levels.iter().any(|level| {
            level.fresh.contains_by(|other| other.cmp(&message))
                || level.marked.contains_by(|other| other.message.cmp(&message))
        })
    }

    pub fn remove(&mut self, message: MessageRef) -> Option<Queued> {
        (0..self.levels.len()).find_map(|priority| self.remove_at(priority, message))
    }

    #[inline]
    fn remove_at(&mut self, priority: usize, message: MessageRef) -> Option<Queued> {
        let level = self.levels.get_mut(priority)?;
        let queued = match level.marked.remove_by(|queued| queued.message.cmp(&message)) {
            Some(queued) => queued,
            None => Queued::fresh(level.fresh.remove(&message)?, priority as u8),
        };
        while self.levels.pop_if(|level| level.is_empty()).is_some() {}
        if queued.expires != Time::NEVER {
            self.deadlines.remove(&(queued.expires, message, queued.priority));
        }
        self.len -= 1;
        self.body_bytes -= message.body_bytes();
        Some(queued)
    }

    #[inline]
    pub fn next_deadline(&self) -> Time {
        self.deadlines.first().map_or(Time::NEVER, |(deadline, ..)| *deadline)
    }

    pub fn oldest(&self) -> Option<MessageRef> {
        self.levels.iter().filter_map(Level::first).min()
    }

    /// In no order, which spares the merging that [`Self::after`] does.
    pub fn messages(&self) -> impl Iterator<Item = MessageRef> {
        let marked = self.levels.iter().flat_map(|level| level.marked.iter()).map(|queued| queued.message);
        self.levels.iter().flat_map(|level| level.fresh.iter().copied()).chain(marked)
    }

    /// In the order of delivery, from after the given priority and message.
    pub fn after(&self, last: Option<(u8, MessageRef)>) -> impl Iterator<Item = Queued> {
        let levels = self.levels.iter().enumerate().rev().map(|(priority, level)| (priority as u8, level));
        levels.filter(move |(priority, _)| last.is_none_or(|(last, _)| *priority <= last)).flat_map(
            move |(priority, level)| level.after(priority, last.filter(|last| last.0 == priority).map(|last| last.1)),
        )
    }
}
