//! A commit's publishes and settlements all happen, or none does.

use warren_wire::{AmqpError, ReplyCode};

use super::channel::Held;
use super::publish::Entrance;
use super::{Caller, Right, Vhost};
use crate::batch::{ChannelRecord, Records};
use crate::routing::Destination;
use crate::step::Step;
use crate::{ChannelId, Overflow, Reply};

/// A commit cannot be spread over entries, and more would hold up every node for long enough to cause an election.
const COPIES_MAX: usize = 2_000_000;

impl Vhost {
    pub(super) fn commit(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        id: ChannelId,
        mut records: Records,
    ) -> Result<(), AmqpError> {
        let refuse = |reason: &str| Err(ReplyCode::PreconditionFailed.because(reason));
        self.check_transactional(id)?;
        if self
            .channel(id)
            .is_some_and(|channel| channel.uncommitted.iter().any(|(held, _)| held.queue == Held::LAPSED))
        {
            return refuse("nothing was committed: a delivery that the transaction settles timed out and was requeued");
        }
        let publishes = std::iter::from_fn(move || records.next_on_channel()).filter_map(|record| match record {
            ChannelRecord::Publish(options, carried) => Some((options, carried)),
            _ => None,
        });
        self.serve_stirred(step);
        let (mut may_be_refused, mut copies) = (false, 0);
        for (_, carried) in publishes.clone() {
            let message = carried.message;
            let exchange = self.open_exchange(caller, message.exchange)?;
            self.permit_topic(caller, Right::Write, exchange, message.routing_key)?;
            let passed = self.route(exchange, &message, &message.parsed_properties(), &mut step.destinations);
            may_be_refused |= step.destinations.iter().any(|to| self.may_refuse(*to));
            copies += passed + step.copies();
            if copies > COPIES_MAX {
                return refuse(&format!("nothing was committed: routing makes more than {COPIES_MAX} copies"));
            }
        }

        // The copy makes every later change copy what it touches, so it is taken only where it may be needed.
        let mut before = may_be_refused.then(|| (self.clone(), step.effects.list.len()));
        let mut entrance = Entrance::default();
        for (options, carried) in publishes {
            if !self.publish(step, caller, id, &mut entrance, options, carried)?
                && let Some((vhost, told)) = before.take()
            {
                *self = vhost;
                step.effects.list.truncate(told);
                step.stirred.clear();
                return refuse("partial tx completion is not allowed, so nothing was committed: a queue is full");
            }
        }
        self.leave(id, &mut entrance);
        let settled = self.channel_mut(id).map(|channel| std::mem::take(&mut channel.uncommitted)).unwrap_or_default();
        for run in settled.iter().collect::<Vec<_>>().chunk_by(|a, b| a.1 == b.1) {
            self.conclude(step, id, &run.iter().map(|(held, _)| *held).collect::<Vec<_>>(), run[0].1);
        }
        step.reply(id, Reply::Done);
        Ok(())
    }

    pub(super) fn roll_back(&mut self, id: ChannelId) -> Result<(), AmqpError> {
        self.check_transactional(id)?;
        self.channel_mut(id).into_iter().for_each(|channel| channel.roll_back());
        self.arm_time_out(id);
        Ok(())
    }

    fn check_transactional(&self, id: ChannelId) -> Result<(), AmqpError> {
        match self.channel(id) {
            Some(channel) if channel.transactional => Ok(()),
            _ => Err(ReplyCode::PreconditionFailed.because("channel is not transactional")),
        }
    }

    fn may_refuse(&self, destination: Destination) -> bool {
        let Destination::Queue(id) = destination else { return false };
        self.queues.get(id).is_some_and(|queue| queue.settings.overflow != Overflow::DropHead)
    }
}
