//! What the node counts as it goes. Gauges come from [`crate::Status`].

use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

pub(crate) struct Metrics {
    batch_bytes: Histogram,
    commit_seconds: Histogram,
    pub sync_seconds: Histogram,
    pub leader_changes: Counter,
    pub last_commit: Mutex<Duration>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            batch_bytes: Histogram::new(exponential_buckets(64.0, 4.0, 10)),
            commit_seconds: Histogram::new(exponential_buckets(0.000_125, 2.0, 16)),
            sync_seconds: Histogram::new(exponential_buckets(0.000_062_5, 2.0, 16)),
            leader_changes: Counter::default(),
            last_commit: Mutex::default(),
        }
    }
}

impl Metrics {
    pub fn batch_applied(&self, bytes: usize, took: Duration) {
        self.batch_bytes.observe(bytes as f64);
        self.commit_seconds.observe(took.as_secs_f64());
        *self.last_commit.lock() = took;
    }

    pub fn register(&self, registry: &mut Registry) {
        let (size, time) = (self.batch_bytes.clone(), self.commit_seconds.clone());
        registry.register_with_unit("raft_batch", "Size of the batches that this node proposed", Unit::Bytes, size);
        registry.register_with_unit("raft_commit", "Time from proposing a batch to applying it", Unit::Seconds, time);
        registry.register_with_unit(
            "log_sync",
            "Time that an fsync of the log took",
            Unit::Seconds,
            self.sync_seconds.clone(),
        );
    }
}
