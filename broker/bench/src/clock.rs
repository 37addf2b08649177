//! Time as it travels in a body.

use std::time::{Instant, SystemTime};

pub const NS_PER_MS: u64 = 1_000_000;
pub const NS_PER_SECOND: u64 = 1_000_000_000;

/// Nanoseconds since 1970, so that one run can drain what another filled, but never stepping within a run.
#[derive(Clone, Copy)]
pub struct Clock {
    origin: Instant,
    origin_ns: u64,
}

impl Clock {
    pub fn new() -> Self {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { origin: Instant::now(), origin_ns: since_1970.as_nanos() as u64 }
    }

    pub fn now_ns(self) -> u64 {
        self.origin_ns + self.origin.elapsed().as_nanos() as u64
    }
}
