//! The rules of a connection, with no socket, clock or `await`.

mod backlog;
mod channel;
mod connection;
mod content;
mod credit;
mod events;
mod handshake;
mod heartbeat;
mod hold;
pub mod limits;
mod link;
mod login;
mod methods;
mod output;

pub use backlog::{Found, Shelf};
pub use connection::Connection;
pub use handshake::{Handshake, Peer, Refusal, Step};
pub use heartbeat::{Beat, Heartbeat};
pub use login::{Credentials, Denial};
#[cfg(test)]
mod tests;
