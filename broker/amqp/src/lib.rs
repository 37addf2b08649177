//! AMQP 0-9-1 connections and channels.
//!
//! `protocol` holds the rules, with no socket, clock or `await`: bytes become commands, and effects become bytes.
//! `driver` moves those between a socket and the node, with one task for each connection.

mod driver;
mod options;
mod protocol;

pub use driver::serve;
pub use options::Options;
