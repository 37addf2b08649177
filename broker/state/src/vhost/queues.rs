//! Declaring, purging and deleting queues.

use warren_wire::{AmqpError, ReplyCode, Table, Value};

use super::{Caller, Limit, REPLY_TO, Right, Vhost, check_unreserved, clamped, without_line_breaks};
use crate::admin::check_name;
use crate::arguments::{ByPolicy, OF_QUEUES, check_all, check_same, invalid};
use crate::routing::Destination;
use crate::step::Step;
use crate::{Counters, DeclareQueue, Event, Name, Queue, QueueId, QueueKind, Reason, Reply, Settings};

const TYPE: &str = "x-queue-type";
const STREAM_ARGUMENTS: [&str; 2] = ["x-max-age", "x-stream-max-segment-size-bytes"];

impl Vhost {
    pub fn queue(&self, name: &str) -> Option<&Queue> {
        self.queues.named(name).filter(|queue| !queue.is_hidden())
    }

    pub fn queue_by_id(&self, id: QueueId) -> Option<&Queue> {
        self.queues.get(id).filter(|queue| !queue.is_hidden())
    }

    /// Oldest first.
    pub fn queues(&self) -> impl Iterator<Item = &Queue> {
        self.queues.iter().filter(|queue| !queue.is_hidden())
    }

    pub fn queues_by_name(&self) -> impl DoubleEndedIterator<Item = &Queue> {
        self.queues.by_name().filter(|queue| !queue.is_hidden())
    }

    pub fn queue_count(&self) -> usize {
        self.queues.len() - self.hidden_queues
    }

    /// The queue, if it is there and not another connection's alone.
    pub(super) fn reach_queue(&self, caller: &Caller, name: &str) -> Result<&Queue, AmqpError> {
        let queue = self.queue(name).ok_or_else(|| self.not_found("queue", name))?;
        match (queue.owner, caller.connection()) {
            (Some(owner), Some(asker)) if owner != asker => Err(self.locked(name)),
            _ => Ok(queue),
        }
    }

    pub(super) fn queue_to_read(&self, caller: &Caller, name: &str) -> Result<&Queue, AmqpError> {
        self.permit(caller, Right::Read, "queue", name)?;
        self.reach_queue(caller, name)
    }

    fn locked(&self, name: &str) -> AmqpError {
        ReplyCode::ResourceLocked.because(format!(
            "cannot obtain exclusive access to locked {}. Another connection declared it, or the exclusive property \
             value is not the one it was declared with.",
            self.describe("queue", name)
        ))
    }

    pub(super) fn inspect_queue(&mut self, step: &Step, caller: &Caller, name: Name) -> Result<Reply, AmqpError> {
        let name = without_line_breaks(name);
        if &*name == REPLY_TO || self.queues.named(&name).is_some_and(Queue::is_hidden) {
            return Ok(Reply::Queue { name, messages: 0, consumers: 1, created: false });
        }
        let queue = self.reach_queue(caller, &name)?;
        let (messages, consumers) = (clamped(queue.ready_count()), clamped(queue.consumer_count() as u64));
        self.queues.get_mut(queue.id).into_iter().for_each(|queue| queue.last_used = step.now);
        Ok(Reply::Queue { name, messages, consumers, created: false })
    }

    pub(super) fn declare_queue(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        mut declare: DeclareQueue,
    ) -> Result<Reply, AmqpError> {
        let name = without_line_breaks(declare.name.clone());
        if name.starts_with(REPLY_TO) {
            return self.inspect_queue(step, caller, name);
        }
        check_name("queue", &name)?;
        if !declare.server_named {
            check_unreserved("queue", &name)?;
        }
        self.permit(caller, Right::Configure, "queue", &name)?;
        let owner = caller.connection().filter(|_| declare.exclusive);
        declare.durable &= owner.is_none();
        declare.arguments = self.typed_arguments(&declare);
        if let Some(queue) = self.queue(&name) {
            if queue.owner != owner {
                return Err(self.locked(&name));
            }
            self.check_same_queue(queue, &declare)?;
            return self.inspect_queue(step, caller, name);
        }
        self.check_new_queue(caller, &name, &declare)?;

        let id = QueueId(self.next_id());
        let mut queue = Queue::new(id, name.clone(), declare.arguments);
        (queue.durable, queue.auto_delete, queue.owner) = (declare.durable, declare.auto_delete, owner);
        queue.last_used = step.now;
        queue.follow(self.policies.applied_to(&name, Some(queue.kind())));
        queue.stir(step);
        self.queues.insert(id, name.clone(), queue);
        self.owned.extend(owner.map(|owner| (owner, id)));
        self.counters.queues_declared += 1;
        self.counters.queue_churn.opened += 1;
        Ok(Reply::Queue { name, messages: 0, consumers: 0, created: true })
    }

    /// A temporary queue is classic whatever the virtual host's default.
    fn typed_arguments(&self, declare: &DeclareQueue) -> Table {
        let arguments = declare.arguments.clone();
        let lasting = declare.durable && !declare.auto_delete && !declare.server_named;
        let kind = if lasting { self.info.default_queue_type } else { QueueKind::Classic };
        if arguments.get(TYPE).is_some() { arguments } else { arguments.with(TYPE, kind.name()) }
    }

    fn check_same_queue(&self, queue: &Queue, declare: &DeclareQueue) -> Result<(), AmqpError> {
        let owner = self.describe("queue", &queue.name);
        check_same("durable", &owner, Some(declare.durable.into()), Some(queue.durable.into()))?;
        check_same("auto_delete", &owner, Some(declare.auto_delete.into()), Some(queue.auto_delete.into()))?;
        let mut names =
            OF_QUEUES.iter().filter(|argument| argument.policy != ByPolicy::Idle).map(|argument| argument.name);
        names.try_for_each(|name| check_same(name, &owner, declare.arguments.get(name), queue.arguments.get(name)))
    }

    fn check_new_queue(&self, caller: &Caller, name: &str, declare: &DeclareQueue) -> Result<(), AmqpError> {
        let (owner, arguments) = (self.describe("queue", name), declare.arguments.view());
        let is_stream = arguments.get(TYPE) == Some("stream".into());
        let mut for_streams = STREAM_ARGUMENTS.into_iter().filter(|name| arguments.get(name).is_some());
        if let Some(name) = is_stream.then_some(TYPE).or(for_streams.next()) {
            return Err(invalid(name, &owner, "Warren has no streams; declare a classic or quorum queue"));
        }
        check_all(OF_QUEUES, arguments, &owner)?;
        if let Some((key, why)) = Settings::conflict(|key| arguments.get(format!("x-{key}"))) {
            return Err(invalid(&format!("x-{key}"), &owner, why));
        }
        if let Some(exchange) = arguments.get("x-dead-letter-exchange").and_then(Value::text) {
            self.permit(caller, Right::Read, "queue", name)?;
            self.permit(caller, Right::Write, "exchange", exchange)?;
        } else if arguments.get("x-dead-letter-routing-key").is_some() {
            return Err(invalid("x-dead-letter-routing-key", &owner, "routing_key_but_no_dlx_defined"));
        }
        let refuse = |reason: String| Err(ReplyCode::PreconditionFailed.because(reason));
        if arguments.get(TYPE) == Some("quorum".into()) && (declare.exclusive || declare.auto_delete) {
            let property = if declare.auto_delete { "auto-delete" } else { "exclusive-owner" };
            return refuse(format!("invalid property '{property}' for {owner}"));
        }
        match self.limit(Limit::MaxQueues) {
            Some(max) if self.queue_count() as u64 >= max => refuse(format!(
                "cannot declare queue \"{name}\": queue limit in vhost \"{}\" ({max}) is reached",
                self.name
            )),
            _ => Ok(()),
        }
    }

    /// Rerouted messages that wait for room have not entered the queue, so they stay, and now enter it.
    pub(super) fn purge_queue(&mut self, step: &mut Step, caller: &Caller, name: Name) -> Result<Reply, AmqpError> {
        let id = self.queue_to_read(caller, &without_line_breaks(name))?.id;
        let Some(queue) = self.queues.get_mut(id) else { return Ok(Reply::Removed(0)) };
        let count = std::mem::take(&mut queue.ready).len() + std::mem::take(&mut queue.retrying).len() as u64;
        queue.stir(step);
        self.count(id, |counters| counters.dropped.add(Reason::Deleted, count));
        Ok(Reply::Removed(clamped(count)))
    }

    pub(super) fn delete_queue(
        &mut self,
        step: &mut Step,
        caller: &Caller,
        name: Name,
        if_unused: bool,
        if_empty: bool,
    ) -> Result<Reply, AmqpError> {
        let name = without_line_breaks(name);
        self.permit(caller, Right::Configure, "queue", &name)?;
        if self.queue(&name).is_none() {
            return Ok(Reply::Done);
        }
        let queue = self.reach_queue(caller, &name)?;
        let count = queue.stored_count();
        for (applies, state) in
            [(if_empty && count > 0, "not empty"), (if_unused && queue.consumer_count() > 0, "in use")]
        {
            if applies {
                return Err(ReplyCode::PreconditionFailed.because(format!("{} {state}", self.describe("queue", &name))));
            }
        }
        self.remove_queue(step, queue.id);
        Ok(Reply::Removed(clamped(count)))
    }

    /// Channels keep what they hold of it, so that clients can still settle those tags.
    pub(super) fn remove_queue(&mut self, step: &mut Step, id: QueueId) {
        let Some(queue) = self.queues.remove(id, |queue| &queue.name) else { return };
        for consumer in queue.consumers() {
            self.channel_mut(consumer.channel).and_then(|channel| channel.consumers.remove(&consumer.tag));
            step.tell(consumer.channel, Event::Cancelled(consumer.id));
        }
        queue.owner.and_then(|owner| self.owned.remove(&(owner, id)));
        self.timers.disarm(queue.timer, id);
        self.counters.queues.dropped.add(Reason::Deleted, queue.stored_count());
        if queue.is_hidden() {
            self.hidden_queues -= 1;
        } else {
            self.counters.queue_churn.closed += 1;
        }
        self.sever(Destination::Queue(id), queue.sources.clone());
    }

    /// Counts for the queue, if it is still there, and for the virtual host.
    pub(super) fn count(&mut self, id: QueueId, add: impl Fn(&mut Counters)) {
        add(&mut self.counters.queues);
        self.queues.get_mut(id).into_iter().for_each(|queue| add(&mut queue.counters));
    }
}
