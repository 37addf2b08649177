//! A queue's consumers, and whose turn it is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use warren_wire::Table;

use crate::{ChannelId, ConsumerId, Name};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Consumer {
    pub id: ConsumerId,
    pub channel: ChannelId,
    pub tag: Name,
    pub no_ack: bool,
    pub exclusive: bool,
    /// 0 for no limit.
    pub prefetch: u16,
    pub priority: i64,
    pub timeout_ms: Option<u64>,
    pub arguments: Table,
    pub unacked: u64,
    /// Of its last delivery.
    pub(crate) last_tag: u64,
    /// Its place in the line of those with credit, or else the place that it last had.
    pub(crate) turn: u64,
}

impl Consumer {
    #[inline]
    pub(crate) fn has_credit(&self) -> bool {
        self.no_ack || self.prefetch == 0 || self.unacked < self.prefetch.into()
    }

    fn place(&self) -> (Reverse<i64>, u64, ConsumerId) {
        (Reverse(self.priority), self.turn, self.id)
    }
}

/// Who is served when a queue has several consumers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Sharing {
    #[default]
    InTurn,
    /// Only the oldest.
    SingleByAge,
    /// Only the oldest of the highest priority, once the one before has settled all that it holds.
    SingleByPriority,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Consumers {
    sharing: Sharing,
    /// Boxed, since a map takes room for eleven even where a queue has one.
    all: BTreeMap<ConsumerId, Box<Consumer>>,
    /// Those who may be able to take a message, so that busy ones cost nothing.
    line: BTreeSet<(Reverse<i64>, u64, ConsumerId)>,
    last_turn: u64,
    /// With a single active consumer: who is, and who should be.
    active: Option<ConsumerId>,
    heir: Option<ConsumerId>,
}

impl Consumers {
    pub fn new(sharing: Sharing) -> Self {
        Self { sharing, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Consumer> {
        self.all.values().map(Box::as_ref)
    }

    pub fn get(&self, id: ConsumerId) -> Option<&Consumer> {
        self.all.get(&id).map(Box::as_ref)
    }

    pub fn is_active(&self, id: ConsumerId) -> bool {
        self.sharing == Sharing::InTurn || self.active == Some(id)
    }

    pub fn admits(&self, exclusive: bool) -> bool {
        match self.iter().next() {
            Some(first) => !exclusive && !first.exclusive,
            None => !exclusive || self.sharing == Sharing::InTurn,
        }
    }

    pub fn add(&mut self, consumer: Consumer) {
        let id = consumer.id;
        self.all.insert(id, Box::new(consumer));
        self.choose_heir();
        self.line_up(id);
    }

    pub fn remove(&mut self, id: ConsumerId) -> Option<Consumer> {
        let consumer = self.all.remove(&id)?;
        self.line.remove(&consumer.place());
        self.choose_heir();
        Some(*consumer)
    }

    /// Gives back the credit for `count` messages.
    pub fn settle(&mut self, id: ConsumerId, count: u64) {
        let Some(consumer) = self.all.get_mut(&id) else { return };
        consumer.unacked -= count;
        self.hand_over();
        self.line_up(id);
    }

    /// Puts the consumer at the end of the line, if it may take a message and is not in it.
    pub fn line_up(&mut self, id: ConsumerId) {
        let wanted = self.is_active(id) && self.active == self.heir;
        let Some(consumer) = self.all.get_mut(&id).filter(|consumer| wanted && consumer.has_credit()) else { return };
        if !self.line.contains(&consumer.place()) {
            self.last_turn += 1;
            consumer.turn = self.last_turn;
            self.line.insert(consumer.place());
        }
    }

    /// Takes the first out of the line, and says whether nobody of its priority is waiting behind it.
    pub fn take_turn(&mut self) -> Option<(&mut Consumer, bool)> {
        let (priority, _, id) = self.line.pop_first()?;
        let alone = self.line.first().is_none_or(|next| next.0 != priority);
        Some((self.all.get_mut(&id)?, alone))
    }

    fn choose_heir(&mut self) {
        let heir = match self.sharing {
            Sharing::InTurn => return,
            Sharing::SingleByAge => self.iter().next(),
            Sharing::SingleByPriority => self.iter().min_by_key(|consumer| Reverse(consumer.priority)),
        };
        self.heir = heir.map(|consumer| consumer.id);
        self.line.clear();
        self.hand_over();
        self.heir.into_iter().for_each(|heir| self.line_up(heir));
    }

    fn hand_over(&mut self) {
        if self.active != self.heir && self.active.and_then(|id| self.get(id)).is_none_or(|old| old.unacked == 0) {
            self.active = self.heir;
            self.heir.into_iter().for_each(|heir| self.line_up(heir));
        }
    }
}
