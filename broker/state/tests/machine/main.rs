//! Stories and properties of the state machine, with no clock, socket or disk.

mod arbitrary;
mod bulk;
mod limits;
mod logins;
mod queues;
mod rig;
mod timers;
