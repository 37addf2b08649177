//! A priority queue, used through lapin while nodes are killed.

mod cluster;

use std::cmp::Reverse;
use std::ops::Range;

use cluster::{Cluster, Node, PATIENCE};
use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties, Consumer, PublisherConfirm};
use tokio::time::timeout;

const QUEUE: &str = "jobs";

fn priority_of(job: u32) -> u8 {
    (job * 7 % 11) as u8
}

/// The sort is stable, so it keeps the order within each priority.
fn by_urgency(jobs: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut jobs = Vec::from_iter(jobs);
    jobs.sort_by_key(|&job| Reverse(priority_of(job)));
    jobs
}

fn jobs(deliveries: &[Delivery]) -> Vec<u32> {
    deliveries.iter().map(|delivery| u32::from_be_bytes(delivery.data[..].try_into().unwrap())).collect()
}

struct Client {
    channel: Channel,
    _connection: Connection,
}

impl Client {
    async fn on(node: &Node) -> Self {
        let connection = Connection::connect(&node.url(), ConnectionProperties::default()).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        channel.confirm_select(Default::default()).await.unwrap();
        Self { channel, _connection: connection }
    }

    /// Gives the number of ready messages.
    async fn declare(&self) -> u32 {
        let mut arguments = FieldTable::default();
        arguments.insert("x-max-priority".into(), AMQPValue::ShortShortUInt(10));
        let queue = self.channel.queue_declare(QUEUE.into(), QueueDeclareOptions::durable(), arguments);
        queue.await.unwrap().message_count()
    }

    async fn send(&self, jobs: Range<u32>) -> Vec<PublisherConfirm> {
        let mut confirms = Vec::new();
        for job in jobs {
            let (body, properties) = (job.to_be_bytes(), BasicProperties::default().with_priority(priority_of(job)));
            let sent = self.channel.basic_publish("".into(), QUEUE.into(), Default::default(), &body, properties);
            confirms.push(sent.await.unwrap());
        }
        confirms
    }

    async fn submit(&self, jobs: Range<u32>) {
        all_acked(self.send(jobs).await).await;
    }

    async fn consume(&self, prefetch: u16) -> Consumer {
        self.channel.basic_qos(prefetch, Default::default()).await.unwrap();
        self.channel.basic_consume(QUEUE.into(), "".into(), Default::default(), FieldTable::default()).await.unwrap()
    }
}

async fn all_acked(confirms: Vec<PublisherConfirm>) {
    for confirm in confirms {
        assert!(timeout(PATIENCE, confirm).await.expect("a confirm").unwrap().is_ack());
    }
}

async fn next(consumer: &mut Consumer) -> Delivery {
    timeout(PATIENCE, consumer.next()).await.expect("a delivery").expect("no cancel").unwrap()
}

async fn work(mut consumer: Consumer, count: usize) -> Vec<Delivery> {
    let mut done = Vec::new();
    while done.len() < count {
        let delivery = next(&mut consumer).await;
        delivery.ack(Default::default()).await.unwrap();
        done.push(delivery);
    }
    done
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_killed_leaders_backlog_comes_out_in_order_and_what_its_consumer_held_is_flagged() {
    let mut cluster = Cluster::start();
    let doomed = Client::on(&cluster.nodes[0]).await;
    doomed.declare().await;
    doomed.submit(0..200).await;
    let mut holder = doomed.consume(1).await;
    next(&mut holder).await;
    cluster.nodes[0].kill();
    // The node's return ends its old lease, which would otherwise take seconds.
    cluster.revive();

    let survivor = Client::on(&cluster.nodes[0]).await;
    let done = work(survivor.consume(10).await, 200).await;
    assert_eq!(jobs(&done), by_urgency(0..200));
    assert!(done[0].redelivered && done[1..].iter().all(|delivery| !delivery.redelivered));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_new_queue_and_then_its_backlog_survive_the_death_of_all_nodes() {
    let mut cluster = Cluster::start();
    Client::on(&cluster.nodes[1]).await.declare().await;
    cluster.kill_all();
    cluster.revive();
    Client::on(&cluster.nodes[1]).await.submit(0..200).await;
    cluster.kill_all();
    cluster.revive();

    let client = Client::on(&cluster.nodes[2]).await;
    assert_eq!(client.declare().await, 200);
    assert_eq!(jobs(&work(client.consume(10).await, 200).await), by_urgency(0..200));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn clients_of_the_other_nodes_see_no_nack_repeat_or_reordering() {
    let mut cluster = Cluster::start();
    let (publisher, consumer) = (Client::on(&cluster.nodes[1]).await, Client::on(&cluster.nodes[2]).await);
    publisher.declare().await;
    let worker = tokio::spawn(work(consumer.consume(50).await, 1500));
    publisher.submit(0..500).await;
    let in_flight = publisher.send(500..1000).await;
    cluster.nodes[0].kill();
    publisher.submit(1000..1500).await;
    all_acked(in_flight).await;

    let done = worker.await.unwrap();
    assert_eq!(by_urgency(jobs(&done)), by_urgency(0..1500));
    assert!(done.iter().all(|delivery| !delivery.redelivered));
    assert_eq!(consumer.declare().await, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_leader_without_a_majority_confirms_nothing() {
    let mut cluster = Cluster::start();
    let client = Client::on(&cluster.nodes[0]).await;
    client.declare().await;
    client.submit(0..1).await;
    cluster.nodes[1..].iter_mut().for_each(Node::kill);

    let confirm = client.send(1..2).await.remove(0);
    let error = timeout(PATIENCE, confirm).await.expect("the connection to be closed").unwrap_err();
    assert!(error.to_string().contains("CONNECTION_FORCED"), "{error}");
}
