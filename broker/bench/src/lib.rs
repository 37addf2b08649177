//! A load generator for any AMQP 0-9-1 broker.
//!
//! It has to share a small machine with what it measures, so all its clients run on one thread, and each handles a
//! batch of messages for one read, one write and one look at the clock.

mod bodies;
mod churn;
mod clock;
mod consumer;
mod options;
mod pace;
mod publisher;
mod report;
mod run;
mod supervisor;
mod tally;
mod topology;

use std::io::{self, Write};

pub use options::Options;

/// Runs the load, with progress on standard error and the report on standard output. It starts a runtime of its own.
pub fn run(options: Options) -> anyhow::Result<()> {
    options.check()?;
    let json = options.json;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let report = tokio::task::LocalSet::new().block_on(&runtime, supervisor::measure(options))?;
    let text = if json { serde_json::to_string_pretty(&report)? } else { report.to_string() };
    Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
}
