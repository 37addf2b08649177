//! The management API, the web UI and metrics.
//!
//! A request is answered from a copy of the replicated state, taken behind a read barrier, so every node gives the
//! same answer and a long listing holds up no message. [`routes`] lists every route and who may use it.

mod access;
mod admission;
mod agent;
mod api;
mod call;
mod definitions;
mod error;
mod fields;
mod json;
mod listing;
mod metrics;
mod rates;
mod routes;
mod server;
mod ui;

pub use definitions::{Import, read_definitions};
pub use server::{Options, serve};

/// The release of RabbitMQ whose behaviour Warren follows.
const COMPATIBILITY: &str = "4.2.5";
const VERSION: &str = env!("CARGO_PKG_VERSION");

fn node_name(seat: u64) -> String {
    format!("warren@node-{seat}")
}
