//! What a node is told at its start.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use warren_state::{Admin, Password};

use crate::{Grpc, Host, RealHost, Timing, Transport};

#[derive(Clone)]
pub struct Config {
    /// The operator's name for this node.
    pub seat: u64,
    pub data_dir: PathBuf,
    /// Where the other nodes reach this one. Empty if it has no cluster port.
    pub address: String,
    /// The seats that found the cluster together, and their addresses.
    pub peers: BTreeMap<u64, String>,
    /// Members of a running cluster. A node that is given any never founds one.
    pub join: Vec<String>,
    /// What a new cluster starts with.
    pub bootstrap: Admin,
    /// Protocols and addresses, to show to operators.
    pub listeners: Vec<(String, String)>,
    pub timing: Timing,
    pub limits: Limits,
    pub store: raft_store::Options,
    pub host: Arc<dyn Host>,
    pub transport: Arc<dyn Transport>,
}

/// When alarms are raised.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// `None` for a limit that suits the size of the disk, and zero for none.
    pub disk_free_bytes: Option<u64>,
    pub memory: MemoryLimit,
}

#[derive(Clone, Copy, Debug)]
pub enum MemoryLimit {
    Bytes(u64),
    /// Of the machine's memory, or the container's.
    Percent(u8),
}

impl Config {
    /// A cluster of one with no cluster port, whose administrator is guest.
    pub fn single(data_dir: impl Into<PathBuf>) -> Self {
        Self {
            seat: 1,
            data_dir: data_dir.into(),
            address: String::new(),
            peers: BTreeMap::new(),
            join: Vec::new(),
            bootstrap: Self::first_user("guest", "guest"),
            listeners: Vec::new(),
            timing: Timing::default(),
            limits: Limits { disk_free_bytes: None, memory: MemoryLimit::Percent(60) },
            store: raft_store::Options::default(),
            host: Arc::new(RealHost),
            transport: Arc::new(Grpc::new(None)),
        }
    }

    /// A value for [`Self::bootstrap`].
    pub fn first_user(name: &str, password: &str) -> Admin {
        Admin::first_user(name, Password::new(password.as_bytes(), rand::random()))
    }

    /// The addresses of the other nodes that the operator named.
    pub(crate) fn seeds(&self) -> impl Iterator<Item = &String> {
        let peers = self.peers.iter().filter(|(seat, _)| **seat != self.seat).map(|(_, address)| address);
        peers.chain(&self.join)
    }

    /// A random number for an id, where zero stands for none.
    pub(crate) fn fresh_id(&self) -> u64 {
        self.host.random().max(1)
    }

    /// Runs work that touches the disk on another thread. A simulated store has no threads, and needs none.
    pub(crate) async fn blocking<R: Send + 'static>(&self, work: impl FnOnce() -> R + Send + 'static) -> R {
        if self.store.stepped {
            return work();
        }
        match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this task too.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}
