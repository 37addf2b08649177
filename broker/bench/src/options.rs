//! The command line.

use std::time::Duration;

use anyhow::ensure;
use clap::{ValueEnum, value_parser};
use warren_client::Address;
use warren_wire::write::SHORT_STRING_BYTES_MAX;

/// Leaves room in a short string for the suffixes of a run's queues and exchange.
const NAME_BYTES_MAX: usize = 200;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The broker. Repeat it to spread the publishers over several nodes
    #[arg(long, default_value = "amqp://guest:guest@127.0.0.1:5672/%2f")]
    pub url: Vec<Address>,
    /// Where consumers connect, if not to --url. May be repeated
    #[arg(long, value_name = "URL")]
    pub consumer_url: Vec<Address>,
    /// Where the queues are declared, if not at the first --url. RabbitMQ puts their leaders there
    #[arg(long, value_name = "URL")]
    pub declare_url: Option<Address>,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,

    /// Seconds to measure. Ctrl-C ends it sooner, with a report
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds, help_heading = "Length")]
    pub duration: Duration,
    /// Seconds of load before measuring starts
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds, help_heading = "Length")]
    pub warmup: Duration,
    /// Publish and consume this many messages, and measure the whole
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=1 << 40), help_heading = "Length")]
    #[arg(conflicts_with_all = ["duration", "warmup"])]
    pub messages: Option<u64>,
    /// Fail once the broker has kept the run waiting this long
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds, help_heading = "Length")]
    pub patience: Duration,

    /// Publishers, each on its own connection; 0 only drains
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Publishing")]
    pub publishers: u16,
    /// Bytes in a body. The first 8 carry the time, so a smaller one gives no delivery latency
    #[arg(long, value_name = "BYTES", default_value_t = 1024, help_heading = "Publishing")]
    #[arg(value_parser = value_parser!(u32).range(..=512 << 20))]
    pub size: u32,
    /// Messages that each publisher may have unconfirmed, or requests unanswered
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    #[arg(help_heading = "Publishing")]
    pub unconfirmed: u32,
    /// Messages a second from all publishers together. Latency then counts from when a message was due
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), help_heading = "Publishing")]
    pub rate: Option<u32>,
    /// Give each message one of this many priorities at random, and declare x-max-priority to match
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(2..=256), help_heading = "Publishing")]
    pub priorities: Option<u16>,
    /// Mark messages as transient
    #[arg(long, help_heading = "Publishing")]
    pub transient: bool,
    /// Publish without confirms, as fast as the socket takes it
    #[arg(long, group = "answer", help_heading = "Publishing")]
    pub no_confirms: bool,
    /// Publish in transactions of this many messages
    #[arg(long, value_name = "N", group = "answer", value_parser = value_parser!(u32).range(1..))]
    #[arg(help_heading = "Publishing")]
    pub transaction: Option<u32>,
    /// Publish requests, which the consumers answer. Deliveries then count the replies
    #[arg(long, value_name = "WAY", group = "answer", conflicts_with = "dead_letter", help_heading = "Publishing")]
    pub reply: Option<Reply>,
    /// Publish through an x-delayed-message exchange. Delivery latency is then the lateness
    #[arg(long, value_name = "MS", conflicts_with = "reply", help_heading = "Publishing")]
    pub delay: Option<u32>,
    /// Make all messages expire together, this long after the start
    #[arg(long, value_name = "MS", help_heading = "Publishing")]
    pub expire_at: Option<u32>,

    /// Consumers, each on its own connection; 0 only fills
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Consuming")]
    pub consumers: u16,
    /// Unacked messages that a consumer may hold from each of its queues; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 1000, help_heading = "Consuming")]
    pub prefetch: u16,
    /// Consume without acks. Otherwise each message gets an ack of its own
    #[arg(long, conflicts_with = "dead_letter", help_heading = "Consuming")]
    pub no_ack: bool,
    /// Poll with basic.get
    #[arg(long, help_heading = "Consuming")]
    pub get: bool,
    /// Let every message die, and consume it from a dead-letter queue
    #[arg(long, value_name = "CAUSE", help_heading = "Consuming")]
    pub dead_letter: Option<Death>,

    /// Use and keep queues of this name (NAME-0, NAME-1 and so on for several). Otherwise a run deletes its own
    #[arg(long, value_name = "NAME", value_parser = name, help_heading = "Queues")]
    pub queue: Option<String>,
    /// Durable queues, which publishers and consumers share out
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=10_000_000))]
    #[arg(help_heading = "Queues")]
    pub queues: u32,
    /// An argument of the queues, such as x-queue-type=quorum. May be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = argument, help_heading = "Queues")]
    pub queue_arg: Vec<(String, String)>,
    /// Leave x-max-priority out, which RabbitMQ's quorum queues refuse
    #[arg(long, requires = "priorities", help_heading = "Queues")]
    pub no_max_priority: bool,
    /// Publish through an exchange of this type, and not the default one
    #[arg(long, value_name = "TYPE", help_heading = "Queues")]
    pub exchange: Option<Exchange>,
    /// Bindings of the exchange, of which each message matches one [default: one for each queue]
    #[arg(long, value_name = "N", requires = "exchange", value_parser = value_parser!(u32).range(1..=10_000_000))]
    #[arg(help_heading = "Queues")]
    pub bindings: Option<u32>,

    /// Make and discard one of these for every message
    #[arg(long, value_name = "WHAT", help_heading = "Connections")]
    #[arg(conflicts_with_all = ["rate", "transaction", "reply", "delay", "expire_at", "exchange", "dead_letter", "priorities"])]
    pub churn: Option<Churn>,
    /// Also hold this many connections open, each with a channel
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Connections")]
    pub idle_connections: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Exchange {
    Direct,
    Fanout,
    Topic,
    Headers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Reply {
    /// An exclusive queue for each publisher
    Queue,
    /// Direct reply-to
    Direct,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Death {
    /// As many consumers again reject every message
    Rejected,
    /// By --expire-at, or by x-message-ttl in --queue-arg
    Expired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Churn {
    /// Connect, declare, publish, close
    Connections,
    /// Declare, publish, delete
    Queues,
}

impl Options {
    /// Refuses what could never finish, or would not measure what it says.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        let clients = u64::from(self.publishers) + u64::from(self.consumers);
        ensure!(clients > 0 || self.idle_connections > 0, "there is nothing to do without publishers or consumers");
        ensure!(clients > 0 || self.messages.is_none(), "--messages needs publishers or consumers");
        ensure!(!self.duration.is_zero(), "--duration must be more than 0");
        ensure!(
            self.publishers > 0 || self.consumers == 0 || self.queue.is_some(),
            "--publishers 0 needs a --queue to drain"
        );
        ensure!(self.reply.is_none() || self.consumers > 0, "--reply needs consumers to answer");
        ensure!(self.churn != Some(Churn::Queues) || self.consumers == 0, "--churn queues needs --consumers 0");
        let fans_out = self.exchange == Some(Exchange::Fanout);
        ensure!(!fans_out || self.bindings.is_none(), "a fanout exchange has one binding for each of --queues");
        ensure!(!fans_out || self.reply.is_none(), "--reply needs each request to reach one queue, so no fanout");
        let has_ttl = self.expire_at.is_some() || self.queue_arg.iter().any(|(name, _)| name == "x-message-ttl");
        ensure!(
            self.dead_letter != Some(Death::Expired) || has_ttl || self.publishers == 0,
            "--dead-letter expired needs --expire-at or --queue-arg x-message-ttl=MS"
        );
        Ok(())
    }

    pub(crate) fn declare_address(&self) -> &Address {
        self.declare_url.as_ref().unwrap_or(&self.url[0])
    }

    pub(crate) fn publisher_address(&self, publisher: usize) -> &Address {
        &self.url[publisher % self.url.len()]
    }

    pub(crate) fn consumer_address(&self, consumer: usize) -> &Address {
        let addresses = if self.consumer_url.is_empty() { &self.url } else { &self.consumer_url };
        &addresses[consumer % addresses.len()]
    }

    /// How many messages one publisher sends.
    pub(crate) fn quota(&self, publisher: usize) -> u64 {
        self.messages.map_or(u64::MAX, |all| all.saturating_sub(publisher as u64).div_ceil(self.publishers.into()))
    }

    /// How many deliveries complete the run.
    pub(crate) fn deliveries_wanted(&self) -> u64 {
        let copies = if self.exchange == Some(Exchange::Fanout) { self.queues.into() } else { 1 };
        self.messages.map_or(u64::MAX, |messages| if self.consumers == 0 { 0 } else { messages.saturating_mul(copies) })
    }

    pub(crate) fn delivery_mode(&self) -> u8 {
        if self.transient { 1 } else { 2 }
    }
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    let seconds = text.parse()?;
    ensure!((0.0..=1e7).contains(&seconds), "expected 0 to 10,000,000 seconds");
    Ok(Duration::from_secs_f64(seconds))
}

fn name(text: &str) -> anyhow::Result<String> {
    ensure!((1..=NAME_BYTES_MAX).contains(&text.len()), "expected 1 to {NAME_BYTES_MAX} bytes");
    Ok(text.to_owned())
}

fn argument(text: &str) -> anyhow::Result<(String, String)> {
    let Some((name, value)) = text.split_once('=') else { anyhow::bail!("expected NAME=VALUE") };
    ensure!(name.len() <= SHORT_STRING_BYTES_MAX, "the name is longer than {SHORT_STRING_BYTES_MAX} bytes");
    Ok((name.to_owned(), value.to_owned()))
}
