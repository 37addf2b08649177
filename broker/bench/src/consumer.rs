//! A client that takes messages and settles each one by itself.

use anyhow::{Context, bail};
use warren_client::{Connection, Error, Event, Outbox};
use warren_wire::method::{BasicConsume, BasicGet, BasicPublish, BasicQos, BasicReject};
use warren_wire::{Method, Properties};

use crate::options::Death;
use crate::run::{self, Run};
use crate::topology;

const NO_PROPERTIES: &[u8] = &[0, 0];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// The end of a message's way, where it is counted.
    Count,
    Reject,
    Reply,
}

pub struct Consumer {
    connection: Connection,
    role: Role,
    queues: Vec<String>,
}

/// Connects all the consumers of a run.
pub async fn prepare_all(run: &Run) -> Result<Vec<Consumer>, Error> {
    let (options, topology) = (&run.options, &run.topology);
    let mut consumers = Vec::new();
    for number in 0..options.consumers.into() {
        let own_role = match options.dead_letter {
            Some(Death::Expired) => None,
            Some(Death::Rejected) => Some(Role::Reject),
            None if options.reply.is_some() => Some(Role::Reply),
            None => Some(Role::Count),
        };
        let own = own_role
            .map(|role| (role, topology::share(&topology.queues, number, options.consumers).cloned().collect()));
        let dead = topology.dead_letter_queue.clone().map(|queue| (Role::Count, vec![queue]));
        for (role, queues) in own.into_iter().chain(dead) {
            let mut connection = run::connect(options.consumer_address(number)).await?;
            connection.call(BasicQos { prefetch_count: options.prefetch, ..Default::default() }).await?;
            if !options.get {
                run.subscribing.update(|count| count + Vec::len(&queues));
            }
            consumers.push(Consumer { connection, role, queues });
        }
    }
    Ok(consumers)
}

impl Consumer {
    /// Consumes until the run is over.
    pub async fn consume(mut self, run: &Run) -> anyhow::Result<Connection> {
        let mut is_over = run.is_over.subscribe();
        tokio::select! {
            biased;
            _ = is_over.wait_for(|&is_over| is_over) => {}
            result = self.take_messages(run) => result?,
        }
        Ok(self.connection)
    }

    async fn take_messages(&mut self, run: &Run) -> anyhow::Result<()> {
        let Self { connection, role, queues } = self;
        let no_ack = run.options.no_ack;
        let mut gets = queues.iter().cycle().map(|queue| BasicGet { queue: queue.as_bytes(), no_ack });
        if run.options.get {
            connection.outbox.send(gets.next().expect("a consumer has a queue"));
        } else {
            for queue in queues.iter() {
                connection.outbox.send(BasicConsume { queue: queue.as_bytes(), no_ack, ..Default::default() });
            }
        }
        loop {
            connection.transfer().await?;
            let now_ns = run.clock.now_ns();
            while let Some(event) = connection.inbox.next_event()? {
                let outbox = &mut connection.outbox;
                match event.method {
                    Method::BasicDeliver(got) => {
                        role.take(run, event, got.delivery_tag, got.redelivered, outbox, now_ns)?
                    }
                    Method::BasicGetOk(got) => {
                        role.take(run, event, got.delivery_tag, got.redelivered, outbox, now_ns)?
                    }
                    Method::BasicGetEmpty(_) => {}
                    Method::BasicConsumeOk(_) => {
                        run.subscribing.update(|count| count - 1);
                        run.milestone.notify_one();
                    }
                    other => bail!(Error::Unexpected(other.name())),
                }
                if run.options.get {
                    outbox.send(gets.next().expect("a consumer has a queue"));
                }
            }
        }
    }
}

impl Role {
    #[inline]
    fn take(
        self,
        run: &Run,
        message: Event<'_>,
        delivery_tag: u64,
        redelivered: bool,
        outbox: &mut Outbox,
        now_ns: u64,
    ) -> anyhow::Result<()> {
        match self {
            Self::Count => {
                let mut tally = run.tally.borrow_mut();
                match run.options.deliveries_wanted() - tally.counts.delivered {
                    // Left unacked, it goes back to its queue: a run takes no more than it was asked to.
                    0 => return Ok(()),
                    1 => run.milestone.notify_one(),
                    _ => {}
                }
                tally.count_delivery(message.body, redelivered, now_ns);
            }
            Self::Reject => {
                outbox.send(BasicReject { delivery_tag, requeue: false });
                return Ok(());
            }
            Self::Reply => {
                let routing_key =
                    Properties::trusted(message.properties)?.reply_to.context("a request has no reply-to")?;
                outbox.publish(BasicPublish { routing_key, ..Default::default() }, NO_PROPERTIES, message.body);
            }
        }
        if !run.options.no_ack {
            outbox.ack(delivery_tag);
        }
        Ok(())
    }
}
