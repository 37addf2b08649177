//! Whether a snapshot that is about to arrive fits on the disk, and what to do if it does not.

use tokio::time::sleep;

use super::alarms::MEGABYTE;
use super::repair;
use crate::replica::Replica;
use crate::{Capacity, PeerError, Usage};

#[derive(Debug, PartialEq, Eq)]
enum Fit {
    Beside,
    Instead,
    Not,
}

fn fit(bytes: u64, capacity: Capacity, own: Usage) -> Fit {
    let needed = bytes + bytes / 16;
    let held = own.stored_bytes + own.snapshot_bytes + own.spare_bytes;
    match capacity.disk_free_bytes + own.reserve_bytes {
        free if needed <= free || capacity.disk_bytes == 0 => Fit::Beside,
        free if needed <= free + held => Fit::Instead,
        _ => Fit::Not,
    }
}

/// A refusal leaves the node running, and the leader offers the snapshot again.
pub(super) async fn ensure(replica: &Replica, bytes: u64) -> Result<(), PeerError> {
    let config = &replica.shared.config;
    let judge = || fit(bytes, config.host.capacity(&config.data_dir), replica.store.usage());
    if judge() != Fit::Beside {
        repair::try_to_discard_damaged(config).await;
    }
    match judge() {
        Fit::Beside => return Ok(()),
        Fit::Instead => replica.transfers.crowded.cancel(),
        Fit::Not => {
            let size = bytes.div_ceil(MEGABYTE);
            tracing::error!("this node cannot catch up: its disk has no room for the cluster's {size} MB of data");
        }
    }
    // Each offer costs the leader a walk over all messages.
    sleep(replica.timing.patience()).await;
    Err(PeerError::Unreachable("no room for the snapshot".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_gives_up_its_data_only_if_that_makes_the_snapshot_fit() {
        let capacity = Capacity { disk_free_bytes: 1700, disk_bytes: 9000, ..Capacity::default() };
        let own = Usage { stored_bytes: 1700, ..Usage::default() };
        let fits = [1600, 1601, 3200, 3201].map(|bytes| fit(bytes, capacity, own));
        assert_eq!(fits, [Fit::Beside, Fit::Instead, Fit::Instead, Fit::Not]);
    }
}
