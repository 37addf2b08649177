//! Goes through the source's queues until they are empty, or stay filled.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use tokio::time::{sleep, timeout};
use warren_client::{Address, Connection, Error};
use warren_wire::Method;
use warren_wire::method::{BasicQos, ConfirmSelect, QueueDeclare};

use crate::definitions::Queue;
use crate::progress::Progress;
use crate::pump::{Pump, WINDOW};

/// A queue that is done can be filled again, by a publisher or by another queue's dead letters.
const PASSES_MAX: usize = 3;
/// RabbitMQ goes on counting a consumer that has left, and what it held, until it has worked off its acks.
const LEAVING_TIME: Duration = Duration::from_secs(2);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

/// What the source still has of a queue.
#[derive(Clone, Copy)]
pub struct Depth {
    pub ready: u64,
    /// They may hold unacked messages, which nobody else can take.
    pub consumers: u32,
}

#[derive(Default)]
pub struct Outcome<'a> {
    pub moved: u64,
    pub depths: BTreeMap<&'a Queue, Depth>,
    pub failures: BTreeMap<&'a Queue, anyhow::Error>,
}

pub async fn move_all<'a>(source: Address, target: Address, queues: &'a [Queue]) -> anyhow::Result<Outcome<'a>> {
    let (mut source, mut target) = (Line::new(source), Line::new(target));
    let (mut progress, mut outcome) = (Progress::start()?, Outcome::default());
    outcome.count(&mut source, queues).await;
    for _ in 0..PASSES_MAX {
        progress.expected = progress.moved + outcome.depths.values().map(|depth| depth.ready).sum::<u64>();
        for (&queue, depth) in outcome.depths.iter().filter(|(_, depth)| depth.ready > 0) {
            if progress.is_interrupted() {
                break;
            }
            let moving = async {
                let source = source.to(&queue.vhost).await.context("at the source")?;
                let target = target.to(&queue.vhost).await.context("at the target")?;
                Pump::new(queue, depth.ready, &mut progress).run(source, target).await
            };
            if let Err(error) = moving.await {
                outcome.failures.insert(queue, error);
                source.close().await;
            }
            // The next pump counts its confirms from 1.
            target.close().await;
        }
        outcome.count(&mut source, queues).await;
        if outcome.depths.values().any(|depth| depth.consumers > 0) {
            sleep(LEAVING_TIME).await;
            outcome.count(&mut source, queues).await;
        }
        if progress.is_interrupted() || outcome.depths.values().all(|depth| depth.ready == 0) {
            break;
        }
    }
    source.close().await;
    Ok(Outcome { moved: progress.moved, ..outcome })
}

impl<'a> Outcome<'a> {
    async fn count(&mut self, source: &mut Line, queues: &'a [Queue]) {
        self.depths.clear();
        for queue in queues {
            if self.failures.contains_key(queue) {
                continue;
            }
            match source.depth(queue).await {
                Ok(depth) => drop(self.depths.insert(queue, depth)),
                // It has expired, or gone with its last consumer, since the definitions were read.
                Err(Error::ChannelClosed { code: 404, text }) if text.contains("no queue") => source.close().await,
                Err(error) => {
                    self.failures.insert(queue, anyhow::Error::new(error).context("at the source"));
                    source.close().await;
                }
            }
        }
    }
}

/// A connection to one broker, in whichever virtual host was asked for last.
struct Line {
    address: Address,
    connection: Option<Connection>,
}

impl Line {
    fn new(address: Address) -> Self {
        Self { address, connection: None }
    }

    async fn to(&mut self, virtual_host: &str) -> Result<&mut Connection, Error> {
        if self.address.virtual_host != virtual_host {
            self.close().await;
            virtual_host.clone_into(&mut self.address.virtual_host);
        }
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let mut connection = Connection::open(&self.address, "warren migrate").await?;
                connection.call(BasicQos { prefetch_count: WINDOW, ..Default::default() }).await?;
                connection.call(ConfirmSelect::default()).await?;
                connection
            }
        };
        Ok(self.connection.insert(connection))
    }

    async fn depth(&mut self, queue: &Queue) -> Result<Depth, Error> {
        let declare = QueueDeclare { queue: queue.name.as_bytes(), passive: true, ..Default::default() };
        match self.to(&queue.vhost).await?.call(declare).await? {
            Method::QueueDeclareOk(ok) => Ok(Depth { ready: ok.message_count.into(), consumers: ok.consumer_count }),
            other => Err(Error::Unexpected(other.name())),
        }
    }

    /// Sends the last acks. If that fails the messages stay at the source too, which loses nothing.
    async fn close(&mut self) {
        if let Some(connection) = self.connection.take() {
            let _ = timeout(CLOSE_TIMEOUT, connection.close()).await;
        }
    }
}
