//! A lean AMQP 0-9-1 client for the load generator and for migration.
//!
//! A [`Connection`] has one channel and no task of its own. Its owner reads events from the [`Inbox`] and appends
//! frames to the [`Outbox`], neither of which does I/O, and calls [`Connection::transfer`] once for each batch.

mod address;
mod confirms;
mod connection;
mod error;
mod inbox;
mod outbox;
mod socket;

pub use address::{Address, BadAddress};
pub use confirms::Unconfirmed;
pub use connection::Connection;
pub use error::Error;
pub use inbox::{Event, Inbox};
pub use outbox::Outbox;

const CONTROL_CHANNEL: u16 = 0;
const CHANNEL: u16 = 1;
/// The largest frame this client offers to take, and RabbitMQ's default.
const FRAME_MAX: u32 = 128 * 1024;
