//! What is due when.

use std::sync::Arc;

use imbl::OrdSet;
use serde::{Deserialize, Serialize};

use super::{Errand, Vhost};
use crate::step::Step;
use crate::{ChannelId, ExchangeId, QueueId, Queued, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Owner {
    Channel(ChannelId),
    Exchange(ExchangeId),
    Queue(QueueId),
}

impl From<ChannelId> for Owner {
    fn from(id: ChannelId) -> Self {
        Self::Channel(id)
    }
}

impl From<ExchangeId> for Owner {
    fn from(id: ExchangeId) -> Self {
        Self::Exchange(id)
    }
}

impl From<QueueId> for Owner {
    fn from(id: QueueId) -> Self {
        Self::Queue(id)
    }
}

/// One timer for each owner, which also keeps its time. A timer only ever moves earlier, so that messages flowing past
/// cost it nothing. It may therefore fire with nothing to do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Timers(OrdSet<(Time, Owner)>);

impl Timers {
    #[inline]
    pub fn arm(&mut self, armed: &mut Option<Time>, deadline: Time, owner: impl Into<Owner> + Copy) {
        if deadline < armed.unwrap_or(Time::NEVER) {
            self.disarm(armed.replace(deadline), owner);
            self.0.insert((deadline, owner.into()));
        }
    }

    fn next(&self) -> Time {
        self.0.get_min().map_or(Time::NEVER, |(deadline, _)| *deadline)
    }

    pub fn disarm(&mut self, armed: Option<Time>, owner: impl Into<Owner>) {
        armed.and_then(|deadline| self.0.remove(&(deadline, owner.into())));
    }
}

impl Vhost {
    pub(crate) fn next_deadline(&self) -> Time {
        if self.abandoned.is_empty() { self.timers.next() } else { Time(0) }
    }

    /// An owner that runs out of chores is armed for now, and so goes behind those that have waited longer.
    pub(crate) fn run_timers(&mut self, step: &mut Step) {
        self.return_abandoned(step);
        while self.timers.next() <= step.now && step.take_chore() {
            match self.timers.0.remove_min() {
                Some((_, Owner::Queue(id))) => self.wake_queue(step, id),
                Some((_, Owner::Exchange(id))) => self.release_delayed(step, id),
                Some((_, Owner::Channel(id))) => {
                    self.channel_mut(id).into_iter().for_each(|channel| channel.timer = None);
                    self.time_out_consumers(step, id);
                }
                None => break,
            }
        }
    }

    fn wake_queue(&mut self, step: &mut Step, id: QueueId) {
        let Some(queue) = self.queues.get_mut(id) else { return };
        queue.timer = None;
        if queue.unused_until() <= step.now { self.remove_queue(step, id) } else { self.serve(step, id) }
    }

    fn release_delayed(&mut self, step: &mut Step, id: ExchangeId) {
        let Some(exchange) = self.exchanges.get_mut(id) else { return };
        let Some(delayed) = &mut exchange.delayed else { return };
        let now = step.now;
        let due = std::iter::from_fn(|| delayed.pop_first_if(|first| first.due <= now && step.take_chore()));
        let due: Vec<_> = due.map(|due| Queued::fresh(due.message, 0)).collect();
        exchange.timer = None;
        self.timers.arm(&mut exchange.timer, delayed.first().map_or(Time::NEVER, |next| next.due.max(now)), id);
        self.park(step, Errand::Release(id), &due);
    }

    pub(super) fn arm_time_out(&mut self, id: ChannelId) {
        let Some(channel) = self.channels.get_mut(&id).map(Arc::make_mut) else { return };
        let first = channel.unacked.iter().map(|held| held.times_out).min();
        self.timers.arm(&mut channel.timer, first.unwrap_or(Time::NEVER), id);
    }
}
