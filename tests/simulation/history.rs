//! The history goes to standard output, an event a line. The nodes' logs go to standard error.

use std::fmt;
use std::sync::OnceLock;

use serde_json::{Value, json};
use tokio::time::Instant;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

static BEGAN: OnceLock<Instant> = OnceLock::new();

pub fn begin() {
    BEGAN.get_or_init(Instant::now);
    let timer: fn(&mut Writer) -> fmt::Result = |out| write!(out, "{:>6} ms", now_ms());
    let filter = std::env::var("RUST_LOG").ok().and_then(|filter| filter.parse::<Targets>().ok());
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(false).with_timer(timer);
    tracing_subscriber::registry()
        .with(filter.unwrap_or(Targets::new().with_target("warren", tracing::Level::INFO)))
        .with(lines)
        .init();
    std::panic::set_hook(Box::new(|panic| record(json!({"event": "failure", "what": panic.to_string()}))));
}

pub fn now_ms() -> u64 {
    BEGAN.get().map_or(0, |began| began.elapsed().as_millis() as u64)
}

pub fn record(mut event: Value) {
    event["ms"] = now_ms().into();
    println!("{event}");
}
