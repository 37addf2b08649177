//! Publishing at a set rate.
//!
//! The schedule is fixed at the start and latency counts from it. A broker that stalls is therefore charged for every
//! message that it kept from being sent, and not only for the few that were in flight.

use std::thread;
use std::time::Duration;

use tokio::sync::watch;

use crate::clock::{Clock, NS_PER_SECOND};

/// Faster rates go out in small bursts, so that waking up does not become the load.
const TICK_NS_MIN: u64 = 200_000;

#[derive(Clone, Copy)]
pub struct Schedule {
    start_ns: u64,
    per_second: u64,
    tick_ns: u64,
}

impl Schedule {
    pub fn new(start_ns: u64, per_second: u32) -> Self {
        let per_second = u64::from(per_second);
        Self { start_ns, per_second, tick_ns: NS_PER_SECOND.div_ceil(per_second).max(TICK_NS_MIN) }
    }

    /// The tick at which a message, counted across all publishers, is due.
    #[inline]
    pub fn due_ns(self, message: u64) -> u64 {
        let (seconds, rest) = (message / self.per_second, message % self.per_second);
        let even_ns = seconds * NS_PER_SECOND + rest * NS_PER_SECOND / self.per_second;
        self.start_ns + even_ns.next_multiple_of(self.tick_ns)
    }

    /// Marks every tick, for as long as anyone listens. It sleeps on a thread because tokio's timers are up to two
    /// milliseconds late, which is more than the latencies to be measured.
    pub fn ticks(self, clock: Clock) -> watch::Receiver<()> {
        let (sender, receiver) = watch::channel(());
        thread::spawn(move || {
            while sender.send(()).is_ok() {
                thread::sleep(Duration::from_nanos(self.tick_ns - (clock.now_ns() - self.start_ns) % self.tick_ns));
            }
        });
        receiver
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_rate_is_even_and_a_fast_one_comes_in_small_bursts() {
        let due = |per_second| [0, 1, 2, 3, 4].map(|message| Schedule::new(7, per_second).due_ns(message) - 7);
        assert_eq!(due(1000), [0, 1_000_000, 2_000_000, 3_000_000, 4_000_000]);
        assert_eq!(due(10_000), [0, 200_000, 200_000, 400_000, 400_000]);
    }

    #[test]
    fn an_odd_rate_does_not_drift() {
        assert_eq!(Schedule::new(0, 333_333).due_ns(333_333 * 86_400), 86_400 * NS_PER_SECOND);
    }
}
