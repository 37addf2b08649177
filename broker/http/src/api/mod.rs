//! The handlers, a file for each kind of thing.

pub mod bindings;
pub mod browse;
pub mod connections;
pub mod consumers;
pub mod exchanges;
pub mod health;
pub mod messages;
pub mod nodes;
pub mod overview;
pub mod permissions;
pub mod policies;
pub mod queues;
pub mod take;
pub mod users;
pub mod vhosts;
