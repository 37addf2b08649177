//! What becomes of delivered messages: acks, rejections, requeues and time-outs.

use std::collections::BTreeSet;

use warren_wire::{AmqpError, ReplyCode};

use super::channel::Held;
use super::{Blame, Vhost};
use crate::queue::Comeback;
use crate::step::Step;
use crate::{ChannelId, Event, Outcome, Queue, Reason, Tags, Time};

impl Vhost {
    pub(super) fn settle(
        &mut self,
        step: &mut Step,
        id: ChannelId,
        tags: Tags,
        outcome: Outcome,
    ) -> Result<(), AmqpError> {
        let Some(channel) = self.channel_mut(id) else { return Ok(()) };
        let mut taken = Vec::new();
        let result = channel.take(tags, &mut taken);
        if channel.transactional {
            taken.into_iter().for_each(|held| channel.uncommitted.insert((held, outcome)));
        } else {
            self.conclude(step, id, &taken, outcome);
        }
        result
    }

    pub(super) fn recover(&mut self, step: &mut Step, id: ChannelId) {
        let Some(channel) = self.channel_mut(id) else { return };
        let taken: Vec<_> = std::mem::take(&mut channel.unacked).iter().copied().collect();
        self.conclude(step, id, &taken, Outcome::Nack { requeue: true });
    }

    /// Carries out a settlement of messages that were taken from the channel's unacked ones.
    pub(super) fn conclude(&mut self, step: &mut Step, id: ChannelId, taken: &[Held], outcome: Outcome) {
        self.return_credit(step, id, taken, outcome == Outcome::Ack);
        match outcome {
            Outcome::Nack { requeue: true } => return self.give_back(step, taken, Comeback::Returned),
            Outcome::Reject { requeue: true } => return self.give_back(step, taken, Comeback::Failed),
            Outcome::Ack | Outcome::Nack { .. } | Outcome::Reject { .. } => {}
        }
        for run in runs(taken) {
            let queue = self.release(step, run);
            if outcome == Outcome::Ack {
                queue.into_iter().for_each(|queue| queue.counters.acked += run.len() as u64);
                self.counters.queues.acked += run.len() as u64;
            } else {
                let rejected: Vec<_> = run.iter().map(|held| held.queued).collect();
                self.dead_letter(step, run[0].queue, Reason::Rejected, &rejected);
            }
        }
    }

    fn return_credit(&mut self, step: &mut Step, id: ChannelId, taken: &[Held], acked: bool) {
        let Some(channel) = self.channel_mut(id) else { return };
        channel.prefetched -= taken.iter().filter(|held| held.consumer != Held::GET).count() as u64;
        channel.acked += if acked { taken.len() as u64 } else { 0 };
        if !channel.stalled.is_empty() {
            self.wake_stalled(step, id);
        }
    }

    pub(super) fn mark_written(&mut self, step: &mut Step, id: ChannelId, tag: u64, window_bytes: u64) {
        let Some(channel) = self.channel_mut(id) else { return };
        channel.written = channel.written.max(tag);
        channel.window_bytes = channel.window_bytes.saturating_sub(window_bytes);
        let written: Vec<_> = std::iter::from_fn(|| channel.unwritten.pop_first_if(|held| held.tag <= tag)).collect();
        self.wake_stalled(step, id);
        for run in runs(&written) {
            self.release(step, run);
        }
    }

    /// Tells a queue, if it is still there, that one consumer no longer holds these messages.
    fn release(&mut self, step: &mut Step, run: &[Held]) -> Option<&mut Queue> {
        let queue = self.queues.get_mut(run[0].queue)?;
        queue.unacked -= run.len() as u64;
        queue.unacked_body_bytes -= run.iter().map(|held| held.queued.message.body_bytes()).sum::<u64>();
        queue.consumers.settle(run[0].consumer, run.len() as u64);
        queue.stir(step);
        Some(queue)
    }

    /// Returns messages to their places, unless they have used up their queue's delivery limit.
    pub(super) fn give_back(&mut self, step: &mut Step, taken: &[Held], comeback: Comeback) {
        for run in runs(taken) {
            let Some(queue) = self.release(step, run) else {
                self.counters.queues.dropped.add(Reason::Deleted, run.len() as u64);
                continue;
            };
            let mut spent = Vec::new();
            for Held { mut queued, .. } in run.iter().copied() {
                let blamed = comeback != Comeback::Blameless;
                (queued.redelivered, queued.returns) = (true, queued.returns.saturating_add(blamed.into()));
                if blamed && queue.settings.delivery_limit.is_some_and(|limit| u64::from(queued.returns) > limit) {
                    spent.push(queued);
                } else {
                    queue.restore(queued, comeback, step.now);
                }
            }
            self.dead_letter(step, run[0].queue, Reason::DeliveryLimit, &spent);
        }
    }

    /// Cancels each consumer that has held a message for too long, and takes back all that it holds.
    pub(super) fn time_out_consumers(&mut self, step: &mut Step, id: ChannelId) {
        let Some(channel) = self.channel(id) else { return };
        let is_late = |held: &&Held| held.times_out <= step.now;
        let late: BTreeSet<_> =
            channel.unacked.iter().filter(is_late).map(|held| (held.queue, held.consumer)).collect();
        let is_lost = |held: &&Held| match held.consumer {
            Held::GET => is_late(held),
            consumer => late.contains(&(held.queue, consumer)),
        };
        let lost: Vec<_> = channel.unacked.iter().filter(is_lost).copied().collect();
        let client = self.connection(id.connection).and_then(|connection| connection.client.as_ref());
        if !lost.is_empty() && !client.is_some_and(|client| client.can("consumer_cancel_notify")) {
            let reason = format!("delivery acknowledgement on channel {} timed out", id.number);
            return self.fail_channel(step, id, ReplyCode::PreconditionFailed.because(reason), Blame::All);
        }

        let Some(channel) = self.channel_mut(id) else { return };
        for held in &lost {
            channel.unacked.remove(held);
            channel.unacked.insert(Held { queue: Held::LAPSED, consumer: Held::GET, times_out: Time::NEVER, ..*held });
        }
        let cancelled: Vec<_> = channel.consumers.extract_if(.., |_, consumer| late.contains(consumer)).collect();
        self.return_credit(step, id, &lost, false);
        self.give_back(step, &lost, Comeback::Failed);
        for (_, (queue, consumer)) in cancelled {
            step.tell(id, Event::Cancelled(consumer));
            self.remove_consumer(step, queue, consumer);
        }
        self.arm_time_out(id);
    }
}

/// Stretches of messages that one consumer had from one queue.
fn runs(taken: &[Held]) -> impl Iterator<Item = &[Held]> {
    taken.chunk_by(|a, b| (a.queue, a.consumer) == (b.queue, b.consumer)).filter(|run| run[0].queue != Held::LAPSED)
}
