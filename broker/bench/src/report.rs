//! The result of a run, for people and as JSON.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::clock::NS_PER_MS;
use crate::tally::{Counts, Latencies, Tally};

#[derive(Serialize)]
pub struct Report {
    /// The time over which the counts and rates were taken.
    seconds: f64,
    #[serde(flatten)]
    counts: Counts,
    per_second: Rates,
    confirm_ms: Option<Percentiles>,
    delivery_ms: Option<Percentiles>,
    cycle_ms: Option<Percentiles>,
    longest_confirm_pause_ms: Option<f64>,
    /// Declaring the queues, one by one.
    declare_seconds: f64,
}

impl Report {
    pub fn new(measured: Duration, counts: Counts, tally: &Tally, declaring: Duration) -> Self {
        Self {
            seconds: measured.as_secs_f64(),
            counts,
            per_second: Rates::between(Counts::default(), counts, measured),
            confirm_ms: Percentiles::of(&tally.confirm),
            delivery_ms: Percentiles::of(&tally.delivery),
            cycle_ms: Percentiles::of(&tally.cycle),
            longest_confirm_pause_ms: (tally.confirm_pause_ns_max > 0).then(|| ms(tally.confirm_pause_ns_max)),
            declare_seconds: declaring.as_secs_f64(),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Counts { published, confirmed, nacked, delivered, redelivered, early, cycles } = self.counts;
        writeln!(f, "Measured for {:.2} s, after {:.3} s of declaring queues.\n", self.seconds, self.declare_seconds)?;
        let counts = [
            ("published", published),
            ("confirmed", confirmed),
            ("nacked", nacked),
            ("delivered", delivered),
            ("redelivered", redelivered),
            ("early", early),
            ("cycles", cycles),
        ];
        for (name, count) in counts.into_iter().filter(|&(_, count)| count > 0) {
            writeln!(f, "{name:<12}{:>14}{:>14}/s", grouped(count as f64), grouped(count as f64 / self.seconds))?;
        }
        let latencies = [("confirm", &self.confirm_ms), ("delivery", &self.delivery_ms), ("cycle", &self.cycle_ms)];
        if latencies.iter().any(|(_, percentiles)| percentiles.is_some()) {
            writeln!(f, "\n{:<12}{:>10}{:>10}{:>10}{:>10}{:>10}", "latency, ms", "p50", "p90", "p99", "p99.9", "max")?;
        }
        for (name, percentiles) in latencies {
            if let Some(Percentiles { p50, p90, p99, p999, max }) = percentiles {
                writeln!(f, "{name:<12}{p50:>10.3}{p90:>10.3}{p99:>10.3}{p999:>10.3}{max:>10.3}")?;
            }
        }
        match self.longest_confirm_pause_ms {
            Some(pause_ms) => writeln!(f, "\nThe longest pause in confirms was {pause_ms:.1} ms."),
            None => Ok(()),
        }
    }
}

#[derive(Serialize)]
pub struct Rates {
    published: f64,
    confirmed: f64,
    delivered: f64,
    cycles: f64,
}

impl Rates {
    pub fn between(before: Counts, after: Counts, time: Duration) -> Self {
        let rate = |count: fn(Counts) -> u64| (count(after) - count(before)) as f64 / time.as_secs_f64();
        Self {
            published: rate(|counts| counts.published),
            confirmed: rate(|counts| counts.confirmed),
            delivered: rate(|counts| counts.delivered),
            cycles: rate(|counts| counts.cycles),
        }
    }
}

/// A line of progress.
impl fmt::Display for Rates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [published, confirmed, delivered] = [self.published, self.confirmed, self.delivered].map(grouped);
        write!(f, "published {published:>9}/s  confirmed {confirmed:>9}/s  delivered {delivered:>9}/s")
    }
}

#[derive(Serialize)]
struct Percentiles {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Percentiles {
    fn of(Latencies(histogram): &Latencies) -> Option<Self> {
        let at = |quantile| ms(histogram.value_at_quantile(quantile));
        (!histogram.is_empty()).then(|| Self {
            p50: at(0.5),
            p90: at(0.9),
            p99: at(0.99),
            p999: at(0.999),
            max: at(1.0),
        })
    }
}

fn ms(ns: u64) -> f64 {
    ns as f64 / NS_PER_MS as f64
}

/// A whole number with its thousands marked.
fn grouped(number: f64) -> String {
    let mut digits = format!("{number:.0}");
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
    digits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_marked() {
        assert_eq!([0.2, 999.0, 999.6, 1_234_567.0].map(grouped), ["0", "999", "1,000", "1,234,567"]);
    }
}
