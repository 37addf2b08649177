//! The replicated state machine, with no I/O.

pub mod ids;
pub mod routing;
