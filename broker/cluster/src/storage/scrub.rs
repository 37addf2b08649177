//! Reads all of the store now and then, so that damage is repaired before a second node is hit.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::life::Ending;
use crate::replica::Replica;
use crate::status;

/// Between mebibytes.
const SCRUB_PAUSE: Duration = Duration::from_millis(64);
const SCRUB_INTERVAL: Duration = Duration::from_secs(24 * 3600);

/// Finding damage takes this node out of service, so it looks only while the cluster could do without it.
pub(crate) async fn run(replica: Arc<Replica>) -> Ending {
    loop {
        let mut pass = Some(replica.store.begin_scrub());
        while let Some(scrub) = pass {
            sleep(SCRUB_PAUSE).await;
            while status::gather(&replica.shared).failures_tolerated() == 0 {
                sleep(replica.timing.election).await;
            }
            pass = match replica.on_store(|store| store.scrub(scrub)).await {
                Ok(rest) => rest,
                Err(error) => return Ending::StoreFailed(error),
            };
        }
        sleep(SCRUB_INTERVAL).await;
    }
}
