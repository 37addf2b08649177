//! What a node needs from the machine it runs on, behind a seam so that a simulation can stand in for it.
//! Elapsed time comes from tokio's clock, which can be simulated as it is.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::clock::millis;

pub trait Host: Send + Sync + 'static {
    /// Milliseconds since the Unix epoch, by a clock that may be wrong and may jump.
    fn wall_ms(&self) -> u64;

    fn random(&self) -> u64;

    fn resources(&self, data_dir: &Path) -> Resources;
}

/// Zero stands for unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    pub memory_bytes: u64,
    pub memory_limit_bytes: u64,
    pub disk_free_bytes: u64,
    pub disk_free_limit_bytes: u64,
}

pub struct RealHost;

impl Host for RealHost {
    fn wall_ms(&self) -> u64 {
        millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
    }

    fn random(&self) -> u64 {
        rand::random()
    }

    fn resources(&self, data_dir: &Path) -> Resources {
        let disk_free_bytes = rustix::fs::statvfs(data_dir).map_or(0, |disk| disk.f_bavail * disk.f_frsize);
        Resources { memory_bytes: resident_bytes().unwrap_or(0), disk_free_bytes, ..Resources::default() }
    }
}

fn resident_bytes() -> Option<u64> {
    let pages: u64 = std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}
