//! The node's use of its store beyond the log.

pub(crate) mod snapshots;

use std::path::PathBuf;

use anyhow::Context;

use crate::Config;

/// Moves the closed store out of the way, so that the next life starts empty. Returns where it is now. Blocks.
pub(crate) fn set_aside(config: &Config, why: &str) -> anyhow::Result<PathBuf> {
    let (disk, from) = (&config.store.disk, config.data_dir.join("raft"));
    let to = config.data_dir.join(format!("{why}-{}", config.host.wall_ms()));
    let moved = disk.rename(&from, &to).and_then(|()| disk.sync_dir(&config.data_dir));
    moved.with_context(|| format!("cannot move {} to {}", from.display(), to.display()))?;
    Ok(to)
}
