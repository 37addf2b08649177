//! The replicated state machine, with no I/O.
