//! Every wait in the cluster, as a multiple of one setting.

use std::time::Duration;

use openraft::SnapshotPolicy;

use crate::clock::millis;

const FIRST_PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How long a follower waits for a silent leader before it stands for election.
    pub election: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self { election: Duration::from_millis(800) }
    }
}

impl Timing {
    /// openraft waits out the longest timeout and then a random one, so each is about half of [`Self::election`].
    pub(crate) fn raft(self) -> Result<openraft::Config, openraft::ConfigError> {
        let config = openraft::Config {
            cluster_name: "warren".into(),
            heartbeat_interval: millis(self.heartbeat()),
            election_timeout_min: millis(self.election * 3 / 8),
            election_timeout_max: millis(self.election / 2),
            enable_pre_vote: Some(true),
            snapshot_policy: SnapshotPolicy::Never,
            // The node purges the log itself.
            max_in_snapshot_log_to_keep: u64::MAX,
            ..openraft::Config::default()
        };
        config.validate()
    }

    /// Time enough for one election among nodes that are well.
    pub(crate) fn turn(self) -> Duration {
        self.election / 64
    }

    /// How long an empty node listens for an existing cluster before it may found one.
    pub(crate) fn founding(self) -> Duration {
        self.report() * 3
    }

    pub(crate) fn heartbeat(self) -> Duration {
        self.election / 8
    }

    /// How often a node reports to the leader.
    pub(crate) fn report(self) -> Duration {
        self.election / 4
    }

    /// How long a small request may take.
    pub(crate) fn call(self) -> Duration {
        self.election
    }

    /// A node that has not reported for this long is taken to be down.
    pub(crate) fn silence(self) -> Duration {
        self.election * 2
    }

    /// How long a node keeps its clients without a leader, or while lagging. It spans several elections.
    pub(crate) fn patience(self) -> Duration {
        self.election * 5
    }

    /// When the leader ends a silent node's lease. By then that node has closed its clients.
    pub(crate) fn lease(self) -> Duration {
        self.election * 6
    }

    /// Pauses between attempts: so short at first that a failover is barely seen, then doubling up to `longest`.
    pub(crate) fn backoff(longest: Duration) -> Backoff {
        Backoff { next: FIRST_PAUSE, longest }
    }
}

pub(crate) struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn reset(&mut self) {
        self.next = FIRST_PAUSE;
    }

    pub fn pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = (pause * 2).min(self.longest);
        pause
    }
}
