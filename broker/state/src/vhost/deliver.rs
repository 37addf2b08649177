//! Serving a queue: handing its ready messages to consumers with credit, and keeping it within its limits.

use std::sync::Arc;

use warren_wire::{AmqpError, ReplyCode};

use super::channel::Held;
use super::{Caller, Channel, Vhost, clamped};
use crate::step::Step;
use crate::{ChannelId, ConsumerId, Counters, Delivery, Event, QueueId, QueueKind, Queued, Reason, Reply, Time};

/// What is the same for a run of deliveries.
struct Handover {
    queue: QueueId,
    consumer: ConsumerId,
    no_ack: bool,
    times_out: Time,
    shows_returns: bool,
    outlives_connection: bool,
}

impl Handover {
    #[inline]
    fn deliver(&self, channel: &mut Channel, queued: Queued) -> Delivery {
        let Self { queue, consumer, no_ack, times_out, .. } = *self;
        channel.delivered += 1;
        channel.window_bytes += queued.message.window_bytes();
        channel.prefetched += u64::from(!no_ack && consumer != Held::GET);
        let held = Held { tag: channel.delivered, queue, consumer, queued, times_out };
        if no_ack { &mut channel.unwritten } else { &mut channel.unacked }.insert(held);
        Delivery {
            tag: held.tag,
            message: queued.message,
            redelivered: queued.redelivered,
            needs_prompt_report: no_ack && self.outlives_connection,
            delivery_count: if self.shows_returns { queued.returns } else { 0 },
        }
    }
}

fn time_out(now: Time, timeout_ms: Option<u64>, no_ack: bool) -> Time {
    timeout_ms.filter(|_| !no_ack).map_or(Time::NEVER, |ms| now.after(ms))
}

impl Vhost {
    pub(crate) fn serve_stirred(&mut self, step: &mut Step) {
        let mut served = 0;
        while let Some(id) = step.stirred.get(served).copied() {
            self.serve(step, id);
            self.queues.get_mut(id).into_iter().for_each(|queue| queue.stirred = false);
            served += 1;
        }
        step.stirred.clear();
    }

    /// What the entry has no chores left for is due at once, and the next entry goes on with it.
    pub(super) fn serve(&mut self, step: &mut Step, id: QueueId) {
        loop {
            let Some(queue) = self.queues.get_mut(id) else { return };
            queue.catch_up(step);
            let expired = queue.take_expired(step);
            self.dead_letter(step, id, Reason::Expired, &expired);
            self.dispatch(step, id);

            let Some(queue) = self.queues.get_mut(id) else { return };
            if queue.can_admit_waiting() && step.chores_left > 0 {
                continue;
            }
            let mut dropped = Vec::new();
            while queue.must_drop() && step.take_chore() {
                dropped.extend(queue.ready.pop_least_urgent());
            }
            let deadline = queue.next_deadline(step.now).max(step.now);
            self.timers.arm(&mut queue.timer, deadline, id);
            return self.dead_letter(step, id, Reason::Maxlen, &dropped);
        }
    }

    fn dispatch(&mut self, step: &mut Step, id: QueueId) {
        let Some(queue) = self.queues.get_mut(id).filter(|queue| queue.pauses == 0) else { return };
        let (shows_returns, outlives_connection) = (queue.settings.shows_returns(), queue.outlives_connection());
        let mut tally = Counters::default();
        while queue.ready.has_deliverable(step.now)
            && let Some((consumer, alone)) = queue.consumers.take_turn()
        {
            let Some(channel) = self.channels.get_mut(&consumer.channel).map(Arc::make_mut) else { continue };
            let no_ack = consumer.no_ack;
            if !channel.has_credit(no_ack) {
                channel.stalled.insert((consumer.last_tag, id, consumer.id));
                continue;
            }
            let times_out = time_out(step.now, consumer.timeout_ms.or(queue.settings.consumer_timeout_ms), no_ack);
            self.timers.arm(&mut channel.timer, times_out, consumer.channel);
            let handover =
                Handover { queue: id, consumer: consumer.id, no_ack, times_out, shows_returns, outlives_connection };
            while let Some(queued) = queue.ready.pop() {
                step.tell(consumer.channel, Event::Deliver(consumer.id, handover.deliver(channel, queued)));
                consumer.unacked += 1;
                queue.unacked += 1;
                queue.unacked_body_bytes += queued.message.body_bytes();
                *if no_ack { &mut tally.delivered_no_ack } else { &mut tally.delivered } += 1;
                tally.redelivered += u64::from(queued.redelivered);
                if !(alone
                    && consumer.has_credit()
                    && channel.has_credit(no_ack)
                    && queue.ready.has_deliverable(step.now))
                {
                    break;
                }
            }
            consumer.last_tag = channel.delivered;
            queue.consumers.line_up(handover.consumer);
        }
        step.spend((tally.delivered + tally.delivered_no_ack) as usize);
        step.effects.are_consumers_behind |= !queue.consumers.is_empty() && queue.ready.has_deliverable(step.now);
        for counters in [&mut queue.counters, &mut self.counters.queues] {
            counters.delivered += tally.delivered;
            counters.delivered_no_ack += tally.delivered_no_ack;
            counters.redelivered += tally.redelivered;
        }
    }

    pub(super) fn get(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        channel: ChannelId,
        name: &str,
        no_ack: bool,
    ) -> Result<Reply, AmqpError> {
        let queue = self.queue_to_read(caller, name)?;
        if queue.kind() == QueueKind::Quorum && queue.settings.single_active_consumer {
            return Err(ReplyCode::ResourceLocked.because(format!(
                "cannot obtain access to locked {}: basic.get operations are not supported on a quorum queue with a \
                 single active consumer",
                self.describe("queue", name)
            )));
        }
        let id = queue.id;
        let (Some(queue), Some(open)) = (self.queues.get_mut(id), self.channels.get_mut(&channel).map(Arc::make_mut))
        else {
            return Ok(Reply::Empty);
        };
        queue.last_used = step.now;
        queue.stir(step);
        // The answer cannot wait for a later entry, so it steps over whatever has expired and is still there.
        let mut expired = Vec::new();
        while !queue.ready.is_empty() && !queue.ready.has_deliverable(step.now) {
            expired.extend(queue.ready.pop());
        }
        let next = queue.ready.pop();
        let reply = next.map_or(Reply::Empty, |queued| {
            let times_out = time_out(step.now, queue.settings.consumer_timeout_ms, no_ack);
            self.timers.arm(&mut open.timer, times_out, channel);
            queue.unacked += 1;
            queue.unacked_body_bytes += queued.message.body_bytes();
            let (shows_returns, outlives_connection) = (queue.settings.shows_returns(), queue.outlives_connection());
            let handover =
                Handover { queue: id, consumer: Held::GET, no_ack, times_out, shows_returns, outlives_connection };
            Reply::Got { delivery: handover.deliver(open, queued), remaining: clamped(queue.ready_count()) }
        });
        self.dead_letter(step, id, Reason::Expired, &expired);
        self.count(id, |counters| {
            counters.redelivered += u64::from(next.is_some_and(|queued| queued.redelivered));
            *match next {
                None => &mut counters.got_empty,
                Some(_) if no_ack => &mut counters.got_no_ack,
                Some(_) => &mut counters.got,
            } += 1;
        });
        Ok(reply)
    }
}
