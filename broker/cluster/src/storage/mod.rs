//! The node's use of its store beyond the log.

pub(crate) mod alarms;
pub(crate) mod backup;
mod refound;
pub(crate) mod repair;
mod retention;
mod room;
pub(crate) mod salvage;
pub(crate) mod scrub;
pub(crate) mod snapshots;
pub(crate) mod transfer;
pub(crate) mod upkeep;
