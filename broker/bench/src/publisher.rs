//! A client that publishes as fast as its window, or its schedule, allows.

use std::io::Write;

use anyhow::bail;
use rand::RngExt;
use rand::rngs::SmallRng;
use tokio::sync::watch;
use warren_client::{Connection, Error, Inbox, Outbox, Unconfirmed};
use warren_wire::method::{BasicConsume, BasicPublish, ConfirmSelect, QueueDeclare, TxCommit, TxSelect};
use warren_wire::{Method, Properties, Table};

use crate::clock::NS_PER_MS;
use crate::options::Reply;
use crate::pace::Schedule;
use crate::run::{self, Run};
use crate::topology::{self, Route};

/// Enough to make a write cheap, and little enough that the broker can start on one batch while the next is made.
const BATCH_BYTES: usize = 128 << 10;
const DIRECT_REPLY_TO: &[u8] = b"amq.rabbitmq.reply-to";

/// What makes room in a publisher's window.
enum Answer {
    Nothing,
    Confirm,
    Commit { is_asked: bool },
    Reply { to: Vec<u8> },
}

/// A publisher that is connected, and waits for the start.
pub struct Ready {
    connection: Connection,
    answer: Answer,
    number: usize,
}

pub async fn prepare(run: &Run, number: usize) -> Result<Ready, Error> {
    let mut connection = run::connect(run.options.publisher_address(number)).await?;
    let answer = if let Some(way) = run.options.reply {
        Answer::Reply { to: await_replies(&mut connection, way).await? }
    } else if run.options.transaction.is_some() {
        connection.call(TxSelect {}).await?;
        Answer::Commit { is_asked: false }
    } else if run.options.no_confirms {
        Answer::Nothing
    } else {
        connection.call(ConfirmSelect::default()).await?;
        Answer::Confirm
    };
    Ok(Ready { connection, answer, number })
}

async fn await_replies(connection: &mut Connection, way: Reply) -> Result<Vec<u8>, Error> {
    let queue = match way {
        Reply::Direct => DIRECT_REPLY_TO.to_vec(),
        Reply::Queue => match connection.call(QueueDeclare { exclusive: true, ..Default::default() }).await? {
            Method::QueueDeclareOk(declared) => declared.queue.to_vec(),
            other => return Err(Error::Unexpected(other.name())),
        },
    };
    connection.call(BasicConsume { queue: &queue, no_ack: true, ..Default::default() }).await?;
    Ok(queue)
}

/// Publishes until the quota is sent or the time is up, and returns once everything is answered.
pub async fn publish(
    run: &Run,
    Ready { mut connection, answer, number }: Ready,
    start_ns: u64,
    pace: Option<(Schedule, watch::Receiver<()>)>,
) -> anyhow::Result<Connection> {
    let (schedule, mut ticks) = pace.unzip();
    let mut publisher = Publisher::new(run, answer, number, start_ns, schedule);
    loop {
        let now_ns = run.clock.now_ns();
        publisher.take_answers(&mut connection.inbox, now_ns)?;
        publisher.fill(&mut connection.outbox, now_ns);
        if publisher.has_sent_all() && publisher.unanswered.is_empty() && connection.outbox.unwritten().is_empty() {
            return Ok(connection);
        }
        let has_more = connection.outbox.unwritten().len() >= BATCH_BYTES;
        match &mut ticks {
            Some(ticks) => tokio::select! {
                biased;
                result = connection.transfer() => result?,
                _ = ticks.changed() => {}
            },
            None => connection.transfer().await?,
        }
        if has_more {
            // A socket that keeps taking batches would keep the other clients off the thread.
            tokio::task::yield_now().await;
        }
    }
}

struct Publisher<'a> {
    run: &'a Run,
    number: usize,
    answer: Answer,
    routes: Vec<&'a Route>,
    schedule: Option<Schedule>,
    expiry_ns: Option<u64>,
    window: usize,
    quota: u64,
    sent: u64,
    /// When each message was due.
    unanswered: Unconfirmed<u64>,
    replies: u64,
    /// Since when a confirm has been owed and none has come.
    waiting_since_ns: u64,
    random: SmallRng,
    expiration: Vec<u8>,
    properties: Vec<u8>,
}

impl<'a> Publisher<'a> {
    fn new(run: &'a Run, answer: Answer, number: usize, start_ns: u64, schedule: Option<Schedule>) -> Self {
        let options = &run.options;
        Self {
            run,
            number,
            answer,
            routes: topology::share(&run.topology.routes, number, options.publishers).collect(),
            schedule,
            expiry_ns: options.expire_at.map(|ms| start_ns + u64::from(ms) * NS_PER_MS),
            window: options.transaction.unwrap_or(options.unconfirmed) as usize,
            quota: options.quota(number),
            sent: 0,
            unanswered: Unconfirmed::default(),
            replies: 0,
            waiting_since_ns: start_ns,
            random: rand::make_rng(),
            expiration: Vec::new(),
            properties: Vec::new(),
        }
    }

    fn has_sent_all(&self) -> bool {
        self.sent == self.quota || self.run.is_time_up.get()
    }

    fn take_answers(&mut self, inbox: &mut Inbox, now_ns: u64) -> anyhow::Result<()> {
        let mut tally = self.run.tally.borrow_mut();
        let confirmed_before = tally.counts.confirmed;
        while let Some(event) = inbox.next_event()? {
            match event.method {
                Method::BasicAck(ack) => {
                    self.unanswered
                        .settle(ack.delivery_tag, ack.multiple, |due_ns| tally.count_confirm(now_ns - due_ns));
                }
                Method::BasicNack(nack) => {
                    self.unanswered.settle(nack.delivery_tag, nack.multiple, |_| tally.counts.nacked += 1)
                }
                Method::TxCommitOk(_) => {
                    self.unanswered.settle(self.sent, true, |due_ns| tally.count_confirm(now_ns - due_ns));
                    self.answer = Answer::Commit { is_asked: false };
                }
                Method::BasicDeliver(deliver) => {
                    // A reply brings its request's time back, so it does not matter which request it is taken for.
                    self.replies += 1;
                    self.unanswered.settle(self.replies, false, drop);
                    tally.count_delivery(event.body, deliver.redelivered, now_ns);
                }
                other => bail!(Error::Unexpected(other.name())),
            }
        }
        if tally.counts.confirmed > confirmed_before {
            tally.confirm_pause_ns_max = tally.confirm_pause_ns_max.max(now_ns - self.waiting_since_ns);
            self.waiting_since_ns = now_ns;
        } else if self.unanswered.is_empty() && tally.counts.nacked == 0 {
            self.waiting_since_ns = now_ns;
        }
        Ok(())
    }

    fn fill(&mut self, outbox: &mut Outbox, now_ns: u64) {
        if let Some(expiry_ns) = self.expiry_ns {
            self.expiration.clear();
            write!(self.expiration, "{}", expiry_ns.saturating_sub(now_ns) / NS_PER_MS).expect("a Vec takes any write");
        }
        let sent_before = self.sent;
        while !self.has_sent_all() && self.unanswered.len() < self.window && outbox.unwritten().len() < BATCH_BYTES {
            let in_run = self.sent * u64::from(self.run.options.publishers) + self.number as u64;
            let due_ns = self.schedule.map_or(now_ns, |schedule| schedule.due_ns(in_run));
            if due_ns > now_ns {
                break;
            }
            self.send(outbox, due_ns);
        }
        self.run.tally.borrow_mut().counts.published += self.sent - sent_before;

        let is_whole = self.unanswered.len() == self.window || (self.has_sent_all() && !self.unanswered.is_empty());
        if is_whole && matches!(self.answer, Answer::Commit { is_asked: false }) {
            outbox.send(TxCommit {});
            self.answer = Answer::Commit { is_asked: true };
        }
    }

    #[inline]
    fn send(&mut self, outbox: &mut Outbox, due_ns: u64) {
        let Run { options, topology, bodies, .. } = self.run;
        let route = self.routes[self.sent as usize % self.routes.len()];
        let properties = Properties {
            delivery_mode: Some(options.delivery_mode()),
            priority: options.priorities.map(|priorities| self.random.random_range(0..priorities) as u8),
            headers: route.headers.as_ref().map(Table::view),
            expiration: self.expiry_ns.map(|_| &self.expiration[..]),
            reply_to: if let Answer::Reply { to } = &self.answer { Some(to) } else { None },
            ..Properties::default()
        };
        self.properties.clear();
        properties.write(&mut self.properties);
        let (exchange, routing_key) = (topology.exchange.as_bytes(), route.key.as_bytes());
        let deliverable_ns = due_ns + u64::from(options.delay.unwrap_or(0)) * NS_PER_MS;
        let publish = BasicPublish { exchange, routing_key, ..Default::default() };
        outbox.publish(publish, &self.properties, bodies.borrow_mut().stamped(deliverable_ns));
        self.sent += 1;
        if !matches!(self.answer, Answer::Nothing) {
            self.unanswered.push(due_ns);
        }
    }
}
