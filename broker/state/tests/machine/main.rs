//! Stories and properties of the state machine, with no clock, socket or disk.

mod arbitrary;
mod bench;
mod limits;
mod queues;
mod timers;
