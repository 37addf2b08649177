//! What the clients have counted so far.

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::bodies;
use crate::clock::NS_PER_SECOND;

const LATENCY_NS_MAX: u64 = 24 * 3600 * NS_PER_SECOND;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub published: u64,
    /// Confirmed, or committed in a transaction.
    pub confirmed: u64,
    pub nacked: u64,
    pub delivered: u64,
    pub redelivered: u64,
    /// Delivered before their delay was over.
    pub early: u64,
    /// Connections or queues made and discarded.
    pub cycles: u64,
}

pub struct Latencies(pub Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new_with_max(LATENCY_NS_MAX, 3).expect("the bounds are valid"))
    }
}

impl Latencies {
    #[inline]
    pub fn record(&mut self, latency_ns: u64) {
        self.0.saturating_record(latency_ns);
    }
}

#[derive(Default)]
pub struct Tally {
    pub counts: Counts,
    pub confirm: Latencies,
    pub delivery: Latencies,
    pub cycle: Latencies,
    /// The longest that any publisher waited with no confirm coming.
    pub confirm_pause_ns_max: u64,
}

impl Tally {
    #[inline]
    pub fn count_confirm(&mut self, latency_ns: u64) {
        self.counts.confirmed += 1;
        self.confirm.record(latency_ns);
    }

    #[inline]
    pub fn count_delivery(&mut self, body: &[u8], redelivered: bool, now_ns: u64) {
        self.counts.delivered += 1;
        self.counts.redelivered += u64::from(redelivered);
        if let Some(due_ns) = bodies::stamp_ns(body) {
            self.counts.early += u64::from(now_ns < due_ns);
            self.delivery.record(now_ns.saturating_sub(due_ns));
        }
    }
}
