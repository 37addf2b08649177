//! Starting and cancelling consumers, and their prefetch.

use warren_wire::{AmqpError, ReplyCode, Table, Value};

use super::{Caller, Vhost};
use crate::arguments::{OF_CONSUMERS, check_all};
use crate::step::Step;
use crate::{ChannelId, Consume, Consumer, ConsumerId, Name, Queue, QueueId, QueueKind, Reply};

/// The pseudo-queue of direct reply-to.
pub const REPLY_TO: &str = "amq.rabbitmq.reply-to";
/// An address is this and something that cannot be guessed.
pub const REPLY_ADDRESS: &str = "amq.rabbitmq.reply-to.gen-";

impl Vhost {
    pub(super) fn consume(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        channel: ChannelId,
        mut consume: Consume,
    ) -> Result<Reply, AmqpError> {
        self.check_tag_is_free(channel, &consume.tag)?;
        let queue = self.queue_to_read(caller, &consume.queue)?;
        let owner = self.describe("queue", &queue.name);
        check_all(OF_CONSUMERS, consume.arguments.view(), &owner)?;
        consume.exclusive &= queue.kind() != QueueKind::Quorum;
        if !queue.consumers.admits(consume.exclusive) {
            return Err(ReplyCode::AccessRefused.because(format!("{owner} in exclusive use")));
        }
        Ok(self.add_consumer(step, channel, queue.id, consume))
    }

    /// Replies go through a queue that nobody else can see, and that ends with its consumer.
    pub(super) fn consume_replies(
        &mut self,
        step: &mut Step,
        channel: ChannelId,
        address: Name,
        tag: Name,
    ) -> Result<Reply, AmqpError> {
        self.check_tag_is_free(channel, &tag)?;
        if !address.starts_with(REPLY_TO) || self.queues.id_of(&address).is_some() {
            return Err(ReplyCode::PreconditionFailed.because("reply consumer already set"));
        }
        let id = QueueId(self.next_id());
        let queue = Queue { auto_delete: true, ..Queue::new(id, address.clone(), Table::new()) };
        self.queues.insert(id, address, queue);
        self.hidden_queues += 1;
        Ok(self.add_consumer(step, channel, id, Consume { tag, no_ack: true, ..Consume::default() }))
    }

    fn check_tag_is_free(&self, channel: ChannelId, tag: &str) -> Result<(), AmqpError> {
        if self.channel(channel).is_some_and(|channel| channel.consumers.contains_key(tag)) {
            return Err(ReplyCode::NotAllowed.because(format!("attempt to reuse consumer tag '{tag}'")));
        }
        Ok(())
    }

    fn add_consumer(&mut self, step: &mut Step, channel: ChannelId, queue: QueueId, consume: Consume) -> Reply {
        let id = ConsumerId(self.next_id());
        let Consume { tag, no_ack, exclusive, arguments, .. } = consume;
        let prefetch = self.channel_mut(channel).map_or(0, |channel| {
            channel.consumers.insert(tag.clone(), (queue, id));
            channel.prefetch
        });
        let integer = |name: &str| arguments.get(name).and_then(Value::integer);
        let (priority, timeout_ms) =
            (integer("x-priority").unwrap_or(0), integer("x-consumer-timeout").map(i64::cast_unsigned));
        if let Some(queue) = self.queues.get_mut(queue) {
            queue.consumers.add(Consumer {
                id,
                channel,
                tag,
                no_ack,
                exclusive,
                prefetch,
                priority,
                timeout_ms,
                arguments,
                unacked: 0,
                last_tag: 0,
                turn: 0,
            });
            queue.stir(step);
        }
        Reply::Consuming(id)
    }

    /// What it was delivered stays with the channel.
    pub(super) fn cancel(&mut self, step: &mut Step, channel: ChannelId, tag: &str) {
        if let Some((queue, consumer)) = self.channel_mut(channel).and_then(|channel| channel.consumers.remove(tag)) {
            self.remove_consumer(step, queue, consumer);
        }
    }

    pub(super) fn remove_consumer(&mut self, step: &mut Step, id: QueueId, consumer: ConsumerId) {
        let Some(queue) = self.queues.get_mut(id) else { return };
        queue.consumers.remove(consumer);
        queue.last_used = step.now;
        queue.stir(step);
        if queue.auto_delete && queue.consumers.is_empty() {
            self.remove_queue(step, id);
        }
    }

    /// As in RabbitMQ, a limit for each consumer holds only for later ones, and lifts the channel's.
    pub(super) fn set_prefetch(&mut self, step: &mut Step, id: ChannelId, prefetch: u16, whole_channel: bool) {
        let Some(channel) = self.channel_mut(id) else { return };
        if whole_channel {
            channel.global_prefetch = prefetch;
        } else {
            (channel.prefetch, channel.global_prefetch) = (prefetch, 0);
        }
        self.wake_stalled(step, id);
    }

    /// Lines up again the consumers that waited for the channel's credit, those served longest ago first.
    pub(super) fn wake_stalled(&mut self, step: &mut Step, id: ChannelId) {
        let Some(channel) = self.channel_mut(id) else { return };
        for (_, queue, consumer) in std::mem::take(&mut channel.stalled) {
            if let Some(queue) = self.queues.get_mut(queue) {
                queue.consumers.line_up(consumer);
                queue.stir(step);
            }
        }
    }
}
