//! Moves one queue's messages. A message is acked at the source only once the target has confirmed it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::time::{Instant, sleep_until};
use warren_client::{Connection, Error, Event, Inbox, Outbox, Unconfirmed};
use warren_wire::method::{
    BasicCancel, BasicConsume, BasicGet, BasicPublish, ExchangeDeclare, ExchangeDelete, QueueBind,
};
use warren_wire::{Method, Properties};

use crate::definitions::Queue;
use crate::progress::Progress;

/// The most messages that a crash can leave in both brokers.
pub const WINDOW: u16 = 500;
/// The source is not read while this much waits to be written to the target.
const BACKLOG_BYTES_MAX: usize = 4 << 20;
/// A source that is silent this long has given the remaining messages to somebody else.
const SILENCE: Duration = Duration::from_secs(3);
const CONSUMER_TAG: &[u8] = b"warren-migrate";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Intake {
    Open,
    /// What is already on its way is still moved: requeueing it would count against its delivery limit.
    Closing,
    Closed,
}

pub struct Pump<'a> {
    queue: &'a Queue,
    /// A fanout exchange bound to this queue alone, through which a message keeps its routing key.
    relay: String,
    wanted: u64,
    intake: Intake,
    /// A `basic.get` has yet to be answered.
    is_getting: bool,
    /// The source's delivery tags.
    unconfirmed: Unconfirmed<u64>,
    is_refused: bool,
    progress: &'a mut Progress,
}

impl<'a> Pump<'a> {
    /// It stops after about `wanted` messages, so that it ends even while the source is being published to.
    pub fn new(queue: &'a Queue, wanted: u64, progress: &'a mut Progress) -> Self {
        let relay = format!("warren-migrate-{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(&queue.name));
        let unconfirmed = Unconfirmed::default();
        Self { queue, relay, wanted, intake: Intake::Open, is_getting: false, unconfirmed, is_refused: false, progress }
    }

    /// After an error both connections must be closed, which returns to the source's queue what was not moved.
    pub async fn run(mut self, source: &mut Connection, target: &mut Connection) -> anyhow::Result<()> {
        self.declare_relay(target).await.context("at the target")?;
        if self.polls() {
            self.poll(&mut source.outbox);
        } else {
            let queue = self.queue.name.as_bytes();
            source.outbox.send(BasicConsume { queue, consumer_tag: CONSUMER_TAG, ..Default::default() });
        }
        while self.intake != Intake::Closed || !self.unconfirmed.is_empty() {
            let silence_end = Instant::now() + SILENCE;
            tokio::select! {
                moved = target.transfer() => {
                    moved.context("at the target")?;
                    self.take_confirms(target, &mut source.outbox).context("at the target")?;
                }
                moved = source.transfer(), if target.outbox.unwritten().len() < BACKLOG_BYTES_MAX => {
                    moved.context("at the source")?;
                    self.take_messages(&mut source.inbox, &mut target.outbox).context("at the source")?;
                }
                () = sleep_until(silence_end) => if self.unconfirmed.is_empty() {
                    self.wanted = 0;
                },
            }
            self.progress.show(self.queue, target.inbox.blocked_by());
            if self.intake == Intake::Open && (self.wanted == 0 || self.is_refused || self.progress.is_interrupted()) {
                self.intake = Intake::Closing;
                if !self.polls() {
                    source.outbox.send(BasicCancel { consumer_tag: CONSUMER_TAG, nowait: false });
                }
            }
            if self.polls() && !self.is_getting {
                self.poll(&mut source.outbox);
            }
        }
        let delete = ExchangeDelete { exchange: self.relay.as_bytes(), ..Default::default() };
        target.call(delete).await.context("at the target")?;
        if self.is_refused {
            bail!("the target refused messages, as a queue does that is full and rejects publishes");
        }
        Ok(())
    }

    async fn declare_relay(&self, target: &mut Connection) -> Result<(), Error> {
        let (queue, exchange) = (self.queue.name.as_bytes(), self.relay.as_bytes());
        target.call(ExchangeDeclare { exchange, kind: b"fanout", auto_delete: true, ..Default::default() }).await?;
        target.call(QueueBind { queue, exchange, ..Default::default() }).await.map(drop)
    }

    /// Leaving an auto-delete queue as its consumer would delete it, with whatever it still holds.
    fn polls(&self) -> bool {
        self.queue.auto_delete
    }

    /// The source's prefetch does not hold for gets, so the window is kept here.
    fn poll(&mut self, source: &mut Outbox) {
        if self.intake != Intake::Open {
            self.intake = Intake::Closed;
        } else if self.unconfirmed.len() < WINDOW.into() {
            source.send(BasicGet { queue: self.queue.name.as_bytes(), no_ack: false });
            self.is_getting = true;
        }
    }

    fn take_messages(&mut self, source: &mut Inbox, target: &mut Outbox) -> anyhow::Result<()> {
        while let Some(event) = source.next_event()? {
            match event.method {
                Method::BasicConsumeOk(_) => {}
                Method::BasicDeliver(got) => {
                    self.forward(event, got.delivery_tag, got.exchange, got.routing_key, target)?
                }
                Method::BasicGetOk(got) => {
                    self.forward(event, got.delivery_tag, got.exchange, got.routing_key, target)?;
                    self.is_getting = false;
                }
                Method::BasicCancelOk(_) | Method::BasicGetEmpty(_) => self.intake = Intake::Closed,
                other => bail!(Error::Unexpected(other.name())),
            }
        }
        Ok(())
    }

    fn forward(
        &mut self,
        message: Event<'_>,
        delivery_tag: u64,
        exchange: &[u8],
        routing_key: &[u8],
        target: &mut Outbox,
    ) -> anyhow::Result<()> {
        if self.is_refused {
            return Ok(());
        }
        // The default exchange would send a message with a CC header to the queues named there once more.
        let has_copies = Properties::trusted(message.properties)?.headers.is_some_and(|all| all.get("CC").is_some());
        let is_direct = exchange.is_empty() && routing_key == self.queue.name.as_bytes() && !has_copies;
        let exchange = if is_direct { exchange } else { self.relay.as_bytes() };
        let publish = BasicPublish { exchange, routing_key, mandatory: true, immediate: false };
        target.publish(publish, message.properties, message.body);
        self.unconfirmed.push(delivery_tag);
        self.wanted = self.wanted.saturating_sub(1);
        Ok(())
    }

    fn take_confirms(&mut self, target: &mut Connection, source: &mut Outbox) -> anyhow::Result<()> {
        while let Some(event) = target.inbox.next_event()? {
            match event.method {
                Method::BasicAck(ack) => self.unconfirmed.settle(ack.delivery_tag, ack.multiple, |delivery_tag| {
                    source.ack(delivery_tag);
                    self.progress.moved += 1;
                }),
                Method::BasicNack(nack) => {
                    self.unconfirmed.settle(nack.delivery_tag, nack.multiple, |_| self.is_refused = true);
                }
                // A return does not say which confirm is its own, so no later one can be trusted.
                Method::BasicReturn(_) => bail!("the queue has been deleted"),
                other => bail!(Error::Unexpected(other.name())),
            }
        }
        Ok(())
    }
}
