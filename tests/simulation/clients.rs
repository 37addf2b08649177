//! Publishers and consumers that stay on one machine, and connect again whenever their node lets them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::json;
use warren_cluster::Session;
use warren_state::*;
use warren_wire::{Properties, Table};

use crate::history::{now_ms, record};
use crate::{Sabotage, World, random};

const UNCONFIRMED_MAX: usize = 20;
const TTL_MS: i64 = 700;
const CONSUMED: [&str; 5] = ["work", "late", "dead", "left", "right"];

struct Client {
    name: String,
    session: Session,
    channel: ChannelId,
    commands: Commands,
    events: VecDeque<Event>,
    published: u64,
}

fn topology() -> Vec<Topology> {
    let queue = |name: &str, arguments| {
        Topology::DeclareQueue(DeclareQueue { name: name.into(), durable: true, arguments, ..Default::default() })
    };
    let dying = || Table::new().with("x-dead-letter-exchange", "").with("x-dead-letter-routing-key", "dead");
    let (name, kind, arguments) =
        ("delay".into(), "x-delayed-message".into(), Table::new().with("x-delayed-type", "fanout"));
    let mut all =
        vec![queue("work", dying().with("x-max-priority", 3)), queue("wait", dying().with("x-message-ttl", TTL_MS))];
    all.extend(CONSUMED[1..].iter().map(|name| queue(name, Table::new())));
    all.push(Topology::DeclareExchange(DeclareExchange { name, kind, arguments, ..Default::default() }));
    all.push(Topology::Bind(NamedBinding { source: "delay".into(), destination: "late".into(), ..Default::default() }));
    all
}

impl Client {
    /// Returns `None`, as do the other methods, when the connection is lost.
    async fn connect(world: &World, place: usize) -> Option<Self> {
        random::pause(20..200).await;
        let node = world.machines[place].node()?;
        let (session, user_revision) = (node.session().ok()?, node.read(|state| Some(state.user("guest")?.revision))?);
        let (id, mut commands) = (session.id(), Commands::new());
        let login = Login { vhost: "/".into(), user: "guest".into(), user_revision, client: None };
        commands.connection(id, &ConnectionRequest::Open(login.into()));
        commands.request(id.channel(1), &Request::Open);
        let name = format!("{}.{}", id.lease.0, id.serial);
        let mut client =
            Self { name, session, channel: id.channel(1), commands, events: VecDeque::new(), published: 0 };
        let declares =
            topology().into_iter().map(Request::Topology).inspect(|it| client.commands.request(client.channel, it));
        for _ in 0..=declares.count() {
            client.reply().await?;
        }
        Some(client)
    }

    async fn next(&mut self) -> Option<Event> {
        self.session.submit(&mut self.commands);
        if self.events.is_empty() {
            let mut effects = Vec::new();
            self.session.effects(&mut effects).await.ok()?;
            self.events.extend(effects.into_iter().map(|effect| effect.event));
        }
        self.events.pop_front()
    }

    async fn reply(&mut self) -> Option<()> {
        self.next().await.map(|event| assert!(matches!(event, Event::Reply(_)), "{event:?} came in place of a reply"))
    }

    /// Makes up a message that should end up in `queue`, and gives it to `send`. Returns its id.
    fn compose(&mut self, queue: &str, group: Option<u64>, send: impl FnOnce(&mut Commands, &Message)) -> String {
        self.published += 1;
        let (id, priority) =
            (format!("{}-{}", self.name, self.published), if queue == "work" { random::within(0..4) } else { 0 });
        let (exchange, routing_key, wait_ms) = match queue {
            "late" => ("delay", "", random::within(1..3000) as i64),
            "dead" => ("", "wait", TTL_MS),
            _ => ("", queue, 0),
        };
        let (body, headers) =
            (format!("{id} {}", "x".repeat(random::place(1500))), Table::new().with("x-delay", wait_ms));
        let properties =
            Properties { priority: Some(priority as u8), headers: Some(headers.view()), ..Default::default() }.to_vec();
        record(json!({
            "event": "publish", "id": id, "queue": queue, "body": crc32fast::hash(body.as_bytes()), "due_ms": now_ms() + wait_ms as u64,
            "line": (queue != "late").then(|| format!("{} {queue} {priority}", self.name)), "number": self.published,
            "group": group.map(|group| format!("{}-{group}", self.name)),
        }));
        let (exchange, routing_key) = (exchange.as_bytes(), routing_key.as_bytes());
        send(
            &mut self.commands,
            &Message { exchange, routing_key, properties: &properties, body: body.as_bytes(), ..Default::default() },
        );
        id
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.commands.connection(self.channel.connection, &ConnectionRequest::Close { blameless: false });
        self.session.submit(&mut self.commands);
    }
}

fn confirm(id: &str) {
    record(json!({"event": "confirm", "id": id}));
}

pub async fn publish(world: Arc<World>, place: usize) {
    let session = async || {
        let (mut client, mut unconfirmed) = (Client::connect(&world, place).await?, VecDeque::new());
        loop {
            if world.is_publishing.load(Ordering::Relaxed) && unconfirmed.len() < UNCONFIRMED_MAX {
                let (queue, channel) = (["work", "work", "work", "late", "dead"][random::place(5)], client.channel);
                let options = PublishOptions { mandatory: true, confirm: true };
                let id = client.compose(queue, None, |commands, message| commands.publish(channel, options, message));
                if world.sabotage == Some(Sabotage::EarlyConfirm) {
                    confirm(&id);
                }
                unconfirmed.push_back(id);
            }
            let event = tokio::select! {
                biased;
                event = client.next() => event,
                () = random::pause(1..150) => continue,
            };
            match event {
                Some(Event::Confirm { count, accepted: true }) => {
                    unconfirmed.drain(..count as usize).for_each(|id| confirm(&id))
                }
                Some(other) => panic!("a publish got {other:?}"),
                None => return None::<()>,
            }
            random::pause(1..150).await;
        }
    };
    loop {
        session().await;
    }
}

pub async fn transact(world: Arc<World>, place: usize) {
    let session = async || {
        let mut client = Client::connect(&world, place).await?;
        client.commands.request(client.channel, &Request::TxSelect);
        client.reply().await?;
        while world.is_publishing.load(Ordering::Relaxed) {
            let (mut transaction, group) = (Transaction::default(), Some(client.published));
            let ids = ["left", "right"]
                .map(|queue| client.compose(queue, group, |_, message| transaction.publish(true, message)));
            client.commands.commit(client.channel, transaction);
            client.reply().await?;
            ids.iter().for_each(|id| confirm(id));
            random::pause(1..600).await;
        }
        Some(())
    };
    while session().await.is_none() {}
}

pub async fn consume(world: Arc<World>, place: usize) {
    loop {
        if let Some(client) = Client::connect(&world, place).await {
            consume_for_a_while(&world, client).await;
        }
        // Meanwhile a backlog may build up, which snapshots then have to keep.
        random::pause(0..4000).await;
    }
}

async fn consume_for_a_while(world: &World, mut client: Client) -> Option<()> {
    let (channel, mut queues, mut awaited) = (client.channel, BTreeMap::new(), VecDeque::new());
    client.commands.request(channel, &Request::Qos { prefetch: random::within(1..20) as u16, whole_channel: false });
    client.reply().await?;
    for queue in CONSUMED {
        client.commands.request(
            channel,
            &Request::Consume(Consume { queue: queue.into(), tag: queue.into(), ..Default::default() }),
        );
    }
    while !(world.is_publishing.load(Ordering::Relaxed) && random::percent(1)) {
        match client.next().await? {
            Event::Reply(Reply::Consuming(consumer)) => drop(queues.insert(consumer, CONSUMED[queues.len()])),
            Event::Reply(_) => record(json!({"event": "settled", "id": awaited.pop_front()})),
            Event::Deliver(consumer, delivery) => {
                let stored = client.session.bodies().read(vec![delivery.message]).await.remove(0).ok()?;
                let body = Message::parse(&stored).unwrap_or_default().body;
                let id = String::from_utf8_lossy(body.split(|byte| *byte == b' ').next()?).into_owned();
                record(json!({
                    "event": "deliver", "id": id, "queue": queues[&consumer], "body": crc32fast::hash(body),
                    "redelivered": delivery.redelivered, "consumer": client.name,
                }));
                let outcome = if random::percent(5) { Outcome::Nack { requeue: true } } else { Outcome::Ack };
                client.commands.settle(channel, Tags::Each { first: delivery.tag, last: delivery.tag }, outcome);
                if outcome == Outcome::Ack {
                    client.commands.request(channel, &Request::Sync);
                    awaited.push_back(id);
                }
            }
            other => panic!("a consumer got {other:?}"),
        }
    }
    Some(())
}
