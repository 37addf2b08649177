//! New packs and snapshots, from their creation until a record names them.

use std::path::PathBuf;
use std::sync::Arc;

use crate::directory::Kind;
use crate::error::Result;
use crate::frame::{Appender, FramedFile};
use crate::pack::Pack;
use crate::queue::Job;
use crate::record::Record;
use crate::snapshot::Snapshot;
use crate::store::Shared;

/// Files that no record names yet. Dropping the draft removes them.
pub(crate) struct Draft {
    pub shared: Arc<Shared>,
    pub packs: Vec<Arc<Pack>>,
    paths: Vec<PathBuf>,
}

impl Draft {
    pub fn new(shared: &Arc<Shared>) -> Self {
        Self { shared: shared.clone(), packs: Vec::new(), paths: Vec::new() }
    }

    pub fn create(&mut self, kind: Kind) -> Result<Appender> {
        self.shared.check_running()?;
        let dir = &self.shared.dir;
        let id = dir.fresh_id();
        self.paths.push(dir.path_of(kind, id));
        self.shared.guard(FramedFile::create(dir, dir.path_of(kind, id), id)).map(Appender::new)
    }

    pub fn merge(&mut self, mut other: Self) {
        self.packs.append(&mut other.packs);
        self.paths.append(&mut other.paths);
    }

    /// Logs the record that names the files, and removes those that it makes useless. The record follows every entry
    /// appended so far, so a snapshot is never durable before the log that it was built from.
    pub fn commit(mut self, record: Record, snapshot: Option<Snapshot>) -> Result<()> {
        self.shared.guard(self.shared.dir.sync())?;
        self.paths.clear();
        let replaced = snapshot.as_ref().and(self.shared.layout.read().snapshot.clone());
        self.shared.commit(Job { packs: std::mem::take(&mut self.packs), snapshot, ..Job::new(record) })?;
        self.shared.guard(replaced.map_or(Ok(()), |replaced| self.shared.dir.remove(&replaced.file().path)))?;
        self.shared.remove_collected()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // Once the store has stopped the names may be another's, and the next start cleans up anyway.
        if self.shared.check_running().is_ok() {
            self.paths.iter().for_each(|path| drop(self.shared.dir.remove(path)));
        }
    }
}
