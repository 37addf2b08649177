//! Stories and properties of the state machine, with no clock, socket or disk.

mod arbitrary;
mod fan_out;
mod limits;
mod logins;
mod queues;
mod rig;
mod timers;
