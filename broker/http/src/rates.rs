//! Rates, from the difference between the counts now and a sample of them from a few seconds ago.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep};
use warren_state::{
    Channel, ChannelId, Counters, Exchange, ExchangeId, Name, Queue, QueueId, State, Vhost, VhostCounters,
};

use crate::call::Call;
use crate::server::Server;

/// Rates cover one to two of these.
const INTERVAL: Duration = Duration::from_secs(5);

pub type Count = (&'static str, u64);

/// What is counted of one virtual host. A copy of the state would do, but would keep every queue in memory twice.
pub struct Sample {
    pub counters: VhostCounters,
    pub depths: Vec<Count>,
    pub queues: Counts<QueueId, 12>,
    pub exchanges: Counts<ExchangeId, 2>,
    pub channels: Counts<ChannelId, 3>,
}

/// Sorted by id. What has counted nothing is left out.
pub struct Counts<Id, const N: usize>(Vec<(Id, [u64; N])>);

impl<Id: Ord + Copy, const N: usize> Counts<Id, N> {
    fn new(all: impl Iterator<Item = (Id, [Count; N])>) -> Self {
        let numbers = all.map(|(id, counts)| (id, counts.map(|(_, count)| count)));
        let mut kept: Vec<_> = numbers.filter(|(_, counts)| *counts != [0; N]).collect();
        kept.sort_by_key(|(id, _)| *id);
        kept.shrink_to_fit();
        Self(kept)
    }

    pub fn of(&self, id: Id) -> [u64; N] {
        self.0.binary_search_by_key(&id, |(id, _)| *id).map_or([0; N], |place| self.0[place].1)
    }
}

impl Sample {
    fn new(vhost: &Vhost) -> Self {
        let channels = vhost.connections().flat_map(|(id, _)| vhost.channels_of(id));
        Self {
            counters: vhost.counters,
            depths: total(depths(None), vhost.queues().map(Some).map(depths)),
            queues: Counts::new(vhost.queues().map(|queue| (queue.id, of_queue(queue)))),
            exchanges: Counts::new(vhost.exchanges().map(|exchange| (exchange.id, of_exchange(exchange)))),
            channels: Counts::new(channels.map(|(id, channel)| (id, of_channel(channel)))),
        }
    }
}

#[derive(Clone)]
pub struct Past {
    at: Instant,
    index: u64,
    vhosts: Arc<BTreeMap<Name, Sample>>,
}

impl Past {
    fn new(state: &State) -> Self {
        let at = Instant::now();
        let vhosts = state.vhosts().map(|vhost| (vhost.name.clone(), Sample::new(vhost)));
        Self { at, index: state.index(), vhosts: Arc::new(vhosts.collect()) }
    }
}

#[derive(Default)]
pub struct History(Mutex<VecDeque<Past>>);

impl History {
    pub async fn record(&self, server: &Server) {
        loop {
            // What a node applies while it catches up did not happen just now.
            if server.node.readiness().is_err() {
                self.0.lock().clear();
                server.node.ready().await;
            }
            let state = server.node.state();
            let unchanged = self.0.lock().back().filter(|last| last.index == state.index()).cloned();
            let sample = match unchanged {
                Some(last) => Past { at: Instant::now(), ..last },
                None => server.aside(move || Past::new(&state)).await,
            };
            self.keep(sample);
            sleep(INTERVAL).await;
        }
    }

    fn keep(&self, sample: Past) {
        let mut samples = self.0.lock();
        if samples.len() == 2 {
            samples.pop_front();
        }
        samples.push_back(sample);
    }

    pub fn past(&self) -> Option<Past> {
        self.0.lock().front().cloned()
    }
}

impl Call {
    pub fn past_of(&self, vhost: &Vhost) -> Option<&Sample> {
        self.past.as_ref()?.vhosts.get(&vhost.name)
    }

    /// A second, to one decimal.
    pub fn rate(&self, now: u64, before: u64) -> f64 {
        let seconds = self.past.as_ref().map_or(f64::INFINITY, |past| (self.began - past.at).as_secs_f64().max(1.0));
        ((now as f64 - before as f64) / seconds * 10.0).round() / 10.0
    }

    /// Each count as `name`, and its rate under `name_details`.
    pub fn stats(&self, now: impl IntoIterator<Item = Count>, before: impl IntoIterator<Item = u64>) -> Value {
        let (mut stats, mut before) = (Map::new(), before.into_iter());
        for (name, count) in now {
            let rate = self.rate(count, before.next().unwrap_or(0));
            stats.extend([(name.into(), count.into()), (format!("{name}_details"), json!({"rate": rate}))]);
        }
        stats.into()
    }
}

pub fn deliveries(counters: &Counters) -> [Count; 8] {
    [
        ("deliver", counters.delivered),
        ("deliver_no_ack", counters.delivered_no_ack),
        ("get", counters.got),
        ("get_no_ack", counters.got_no_ack),
        ("get_empty", counters.got_empty),
        ("deliver_get", counters.handed_out()),
        ("redeliver", counters.redelivered),
        ("ack", counters.acked),
    ]
}

/// `messages` also counts those that wait out a retry or wait for room.
pub fn depths(queue: Option<&Queue>) -> [Count; 3] {
    let (all, ready, unacked) =
        queue.map_or((0, 0, 0), |it| (it.stored_count() + it.unacked, it.ready_count(), it.unacked));
    [("messages", all), ("messages_ready", ready), ("messages_unacknowledged", unacked)]
}

/// Its [`depths`], and then its flows.
pub fn of_queue(queue: &Queue) -> [Count; 12] {
    let mut counts = depths(Some(queue))
        .into_iter()
        .chain([("publish", queue.counters.enqueued)])
        .chain(deliveries(&queue.counters));
    std::array::from_fn(|_| counts.next().expect("there are twelve"))
}

pub fn of_exchange(exchange: &Exchange) -> [Count; 2] {
    [("publish_in", exchange.published_in), ("publish_out", exchange.published_out)]
}

pub fn of_channel(channel: &Channel) -> [Count; 3] {
    [("publish", channel.published), ("deliver_get", channel.delivered), ("ack", channel.acked)]
}

/// Adds up lists that have the same names in the same order.
pub fn total<L: IntoIterator<Item = Count>>(zero: L, lists: impl Iterator<Item = L>) -> Vec<Count> {
    lists.fold(zero.into_iter().collect(), |mut sums: Vec<Count>, list| {
        sums.iter_mut().zip(list).for_each(|(sum, (_, count))| sum.1 += count);
        sums
    })
}
