//! The queues, exchange and bindings of a run, and who uses which.

use std::time::{Duration, Instant};

use warren_client::{Connection, Error};
use warren_wire::method::{ExchangeDeclare, ExchangeDelete, QueueBind, QueueDeclare, QueueDelete};
use warren_wire::{Table, Value};

use crate::Options;
use crate::options::Exchange;

/// What a message needs in order to reach its queue.
pub struct Route {
    pub key: String,
    pub headers: Option<Table>,
}

pub struct Topology {
    pub name: String,
    pub queues: Vec<String>,
    pub dead_letter_queue: Option<String>,
    /// Empty for the default exchange.
    pub exchange: String,
    pub routes: Vec<Route>,
    exchange_type: Option<Exchange>,
    is_delayed: bool,
    queue_arguments: Table,
    dead_letter_queue_arguments: Table,
}

impl Topology {
    pub fn new(options: &Options) -> Self {
        let name = options.queue.clone().unwrap_or_else(|| format!("warren-bench-{:08x}", rand::random::<u32>()));
        let queues: Vec<_> = match options.queues {
            1 => vec![name.clone()],
            count => (0..count).map(|number| format!("{name}-{number}")).collect(),
        };
        let exchange_type = options.exchange.or(options.delay.map(|_| Exchange::Direct));
        let routes = match exchange_type {
            None => queues.iter().map(|queue| Route { key: queue.clone(), headers: None }).collect(),
            Some(kind) => {
                (0..options.bindings.unwrap_or(options.queues)).map(|n| route(kind, n, options.delay)).collect()
            }
        };
        let dead_letter_queue = options.dead_letter.map(|_| format!("{name}-dead"));
        let mut queue_arguments = queue_arguments(options);
        let dead_letter_queue_arguments = queue_arguments.view().filtered(|name| name == b"x-queue-type");
        if let Some(queue) = &dead_letter_queue {
            queue_arguments.push("x-dead-letter-exchange", "");
            queue_arguments.push("x-dead-letter-routing-key", queue.as_str());
        }
        Self {
            exchange: if exchange_type.is_some() { name.clone() } else { String::new() },
            is_delayed: options.delay.is_some(),
            name,
            queues,
            dead_letter_queue,
            routes,
            exchange_type,
            queue_arguments,
            dead_letter_queue_arguments,
        }
    }

    pub fn queue_declare<'a>(&'a self, queue: &'a str) -> QueueDeclare<'a> {
        QueueDeclare {
            queue: queue.as_bytes(),
            durable: true,
            arguments: self.queue_arguments.view(),
            ..Default::default()
        }
    }

    /// Declares everything, and tells how long the queues took.
    pub async fn declare(&self, connection: &mut Connection) -> Result<Duration, Error> {
        if let Some(queue) = &self.dead_letter_queue {
            let arguments = self.dead_letter_queue_arguments.view();
            connection.call(QueueDeclare { arguments, ..self.queue_declare(queue) }).await?;
        }
        let start = Instant::now();
        for queue in &self.queues {
            connection.call(self.queue_declare(queue)).await?;
        }
        let declaring = start.elapsed();
        if let Some(kind) = self.exchange_type {
            self.declare_exchange(kind, connection).await?;
        }
        Ok(declaring)
    }

    async fn declare_exchange(&self, kind: Exchange, connection: &mut Connection) -> Result<(), Error> {
        let exchange = self.exchange.as_bytes();
        let (type_name, arguments) = match self.is_delayed {
            true => ("x-delayed-message", Table::new().with("x-delayed-type", type_name(kind))),
            false => (type_name(kind), Table::new()),
        };
        let declare = ExchangeDeclare { exchange, kind: type_name.as_bytes(), durable: true, ..Default::default() };
        connection.call(ExchangeDeclare { arguments: arguments.view(), ..declare }).await?;
        for (number, queue) in (0..self.routes.len() as u32).zip(self.queues.iter().cycle()) {
            let (key, arguments) = binding(kind, number);
            let (queue, routing_key, arguments) = (queue.as_bytes(), key.as_bytes(), arguments.view());
            connection.outbox.send(QueueBind { queue, exchange, routing_key, nowait: true, arguments });
        }
        // The reply to this comes after every binding is made.
        connection.call(ExchangeDeclare { passive: true, ..declare }).await.map(drop)
    }

    pub async fn delete(&self, connection: &mut Connection) -> Result<(), Error> {
        if self.exchange_type.is_some() {
            connection.call(ExchangeDelete { exchange: self.exchange.as_bytes(), ..Default::default() }).await?;
        }
        for queue in self.queues.iter().chain(&self.dead_letter_queue) {
            connection.call(QueueDelete { queue: queue.as_bytes(), ..Default::default() }).await?;
        }
        Ok(())
    }
}

/// The items that fall to one of `clients`, such that every item has a client and every client an item.
pub fn share<T>(items: &[T], client: usize, clients: u16) -> impl Iterator<Item = &T> + Clone {
    items.iter().skip(client % items.len()).step_by(clients.into())
}

fn queue_arguments(options: &Options) -> Table {
    let given = options.queue_arg.iter().map(|(name, text)| {
        (name, text.parse().map(Value::I64).or(text.parse().map(Value::Bool)).unwrap_or(text.as_str().into()))
    });
    let mut arguments: Table = given.collect();
    if let Some(priorities) = options.priorities.filter(|_| !options.no_max_priority) {
        arguments.push("x-max-priority", i64::from(priorities - 1));
    }
    arguments
}

fn type_name(kind: Exchange) -> &'static str {
    match kind {
        Exchange::Direct => "direct",
        Exchange::Fanout => "fanout",
        Exchange::Topic => "topic",
        Exchange::Headers => "headers",
    }
}

/// A message that matches the binding of the same number, and in a fanout exchange all the others too.
fn route(kind: Exchange, number: u32, delay_ms: Option<u32>) -> Route {
    let mut headers = (kind == Exchange::Headers).then(|| matched_headers(number));
    if let Some(delay_ms) = delay_ms {
        headers.get_or_insert_default().push("x-delay", i64::from(delay_ms));
    }
    Route { key: format!("eu.{number}.created"), headers }
}

fn binding(kind: Exchange, number: u32) -> (String, Table) {
    match (kind, number % 3) {
        (Exchange::Headers, _) => (String::new(), matched_headers(number).with("x-match", "all")),
        (Exchange::Topic, 0) => (format!("eu.{number}.*"), Table::new()),
        (Exchange::Topic, 1) => (format!("*.{number}.#"), Table::new()),
        _ => (route(kind, number, None).key, Table::new()),
    }
}

fn matched_headers(number: u32) -> Table {
    Table::new().with("region", "eu").with("customer", i64::from(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_queue_and_no_client_is_left_out() {
        let shares = |queues: &str, clients| -> Vec<String> {
            let queues: Vec<_> = queues.chars().collect();
            (0..clients).map(|client| share(&queues, client.into(), clients).collect()).collect()
        };
        assert_eq!(shares("abcde", 2), ["ace", "bd"]);
        assert_eq!(shares("ab", 5), ["a", "b", "a", "b", "a"]);
    }
}
