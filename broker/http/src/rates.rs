//! Rates, from the difference between the state now and a copy of it from a few seconds ago.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep};
use warren_state::{Counters, State, Vhost};

use crate::call::Call;
use crate::server::Server;

/// Rates cover one to two of these.
const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct History(Mutex<VecDeque<(Instant, State)>>);

pub struct Past {
    state: State,
    seconds: f64,
}

impl History {
    pub async fn record(&self, server: &Server) {
        loop {
            // What a node applies while it catches up did not happen just now.
            if server.node.readiness().is_err() {
                self.0.lock().clear();
                server.node.ready().await;
            }
            let oldest = {
                let mut copies = self.0.lock();
                copies.push_back((Instant::now(), server.node.state()));
                if copies.len() > 2 { copies.pop_front() } else { None }
            };
            server.aside(move || drop(oldest)).await;
            sleep(INTERVAL).await;
        }
    }

    pub fn past(&self) -> Option<Past> {
        self.0.lock().front().map(|(at, state)| Past { state: state.clone(), seconds: at.elapsed().as_secs_f64() })
    }
}

impl Call {
    pub fn past_of(&self, vhost: &Vhost) -> Option<&Vhost> {
        self.past.as_ref()?.state.vhost(&vhost.name)
    }

    /// A second, to one decimal.
    pub fn rate(&self, now: u64, before: u64) -> f64 {
        let seconds = self.past.as_ref().map_or(f64::INFINITY, |past| past.seconds.max(1.0));
        ((now as f64 - before as f64) / seconds * 10.0).round() / 10.0
    }

    /// Each count as `name`, and its rate under `name_details`.
    pub fn stats(&self, now: impl IntoIterator<Item = Count>, before: impl IntoIterator<Item = Count>) -> Value {
        let (mut stats, mut before) = (Map::new(), before.into_iter());
        for (name, count) in now {
            let rate = self.rate(count, before.next().map_or(0, |(_, count)| count));
            stats.extend([(name.into(), count.into()), (format!("{name}_details"), json!({"rate": rate}))]);
        }
        stats.into()
    }
}

pub type Count = (&'static str, u64);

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

/// Adds up lists that have the same names in the same order.
pub fn total<L: IntoIterator<Item = Count>>(zero: L, lists: impl Iterator<Item = L>) -> Vec<Count> {
    lists.fold(zero.into_iter().collect(), |mut sums: Vec<Count>, list| {
        sums.iter_mut().zip(list).for_each(|(sum, (_, count))| sum.1 += count);
        sums
    })
}
