//! What a node needs from the machine it runs on, behind a seam so that a simulation can stand in for it.
//! Elapsed time comes from tokio's clock, which can be simulated as it is.

use std::fs::read_to_string;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::clock::millis;

pub trait Host: Send + Sync + 'static {
    /// Milliseconds since the Unix epoch, by a clock that may be wrong and may jump.
    fn wall_ms(&self) -> u64;

    fn random(&self) -> u64;

    fn capacity(&self, data_dir: &Path) -> Capacity;
}

/// Zero stands for unknown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Capacity {
    pub resident_bytes: u64,
    /// The machine's, or the container's limit if that is lower.
    pub memory_bytes: u64,
    pub disk_free_bytes: u64,
    pub disk_bytes: u64,
}

/// What a node has, beside the limits at which it raises alarms. A limit of zero is none.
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

    fn capacity(&self, data_dir: &Path) -> Capacity {
        static MEMORY_BYTES: LazyLock<u64> = LazyLock::new(memory_bytes);
        let disk = rustix::fs::statvfs(data_dir).map(|disk| [disk.f_bavail, disk.f_blocks].map(|n| n * disk.f_frsize));
        let [disk_free_bytes, disk_bytes] = disk.unwrap_or_default();
        Capacity {
            resident_bytes: resident_bytes().unwrap_or(0),
            memory_bytes: *MEMORY_BYTES,
            disk_free_bytes,
            disk_bytes,
        }
    }
}

fn resident_bytes() -> Option<u64> {
    let pages: u64 = read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

fn memory_bytes() -> u64 {
    let machine = rustix::system::sysinfo();
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = control_group_limit(&groups, |path| read_to_string(path).ok());
    limit.unwrap_or(u64::MAX).min(machine.totalram * u64::from(machine.mem_unit))
}

/// The lowest limit on this process's control group or any above it, in either version of them.
fn control_group_limit(groups: &str, read: impl Fn(&Path) -> Option<String>) -> Option<u64> {
    let files = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some(("/sys/fs/cgroup", group, "memory.max")),
        [_, "memory", group] => Some(("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes")),
        _ => None,
    });
    let paths = files.flat_map(|(root, group, file)| {
        Path::new(group.trim_start_matches('/')).ancestors().map(move |group| Path::new(root).join(group).join(file))
    });
    paths.filter_map(|path| read(&path)?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_of_any_enclosing_group_counts() {
        let read = |path: &Path| match path.to_str()? {
            "/sys/fs/cgroup/pods/a/memory.max" => Some("max\n".into()),
            "/sys/fs/cgroup/pods/memory.max" => Some("2000\n".into()),
            "/sys/fs/cgroup/memory/memory.limit_in_bytes" => Some("3000\n".into()),
            _ => None,
        };
        assert_eq!(control_group_limit("0::/pods/a\n", read), Some(2000));
        assert_eq!(control_group_limit("5:cpu:/x\n4:memory:/docker/abc\n", read), Some(3000));
        assert_eq!(control_group_limit("0::/\n", read), None);
    }
}
