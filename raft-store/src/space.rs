//! How much of the disk the store takes, and what it can do when little is left.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use openraft::LogIdOptionExt;
use parking_lot::Mutex;

use crate::directory::Kind;
use crate::disk::Disk;
use crate::error::{At, Result, is_full};
use crate::live::Live;
use crate::queue::Job;
use crate::runs::Runs;
use crate::store::Store;

/// What the store takes on disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Segments and packs.
    pub stored_bytes: u64,
    /// The part of them that holds entries after the current snapshot, which a start has to read.
    pub replay_bytes: u64,
    pub replay_entries: u64,
    pub snapshot_bytes: u64,
    pub spare_bytes: u64,
    pub reserve_bytes: u64,
}

/// A file that only takes up space, to be given up when something else has filled the disk.
pub(crate) struct Reserve {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    bytes: AtomicU64,
    /// The file loses its name before its space is free, so whoever finds it gone has to wait for that.
    changing: Mutex<()>,
}

impl Reserve {
    pub fn new(disk: Arc<dyn Disk>, path: PathBuf) -> Self {
        let bytes = disk.open(&path).and_then(|file| file.size()).unwrap_or(0).into();
        Self { disk, path, bytes, changing: Mutex::default() }
    }

    /// Never pass it a sync: one that failed may have dropped the data, and would succeed the second time.
    pub fn spend_if_full<T>(&self, mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        match write() {
            Err(cause) if is_full(&cause) => {
                self.spend();
                write()
            }
            result => result,
        }
    }

    fn spend(&self) {
        let _alone = self.changing.lock();
        if self.disk.remove(&self.path).is_ok() {
            self.bytes.store(0, Ordering::Relaxed);
            tracing::warn!(reserve = %self.path.display(), "the disk is full; using the space held in reserve");
        }
    }
}

fn bytes_from(runs: &Runs, index: u64) -> u64 {
    let runs = runs.0.values().rev().take_while(|run| run.end() > index);
    runs.map(|run| run.span(run.first.max(index)..run.end())).map(|span| span.end - span.start).sum()
}

impl Store {
    pub fn usage(&self) -> Usage {
        let spare_bytes = self.shared.spares.lock().len() as u64 * self.shared.options.segment_bytes;
        let layout = self.shared.layout.read();
        let (manifest, runs) = (&layout.catalog.manifest, &layout.catalog.runs);
        let next = manifest.snapshot.and_then(|snapshot| snapshot.last_log_id).next_index();
        let (segments, packs) = (manifest.segments.values(), manifest.packs.iter());
        Usage {
            stored_bytes: segments.map(|info| info.end).chain(packs.map(|info| info.size)).sum(),
            replay_bytes: bytes_from(runs, next),
            replay_entries: runs.last().next_index().saturating_sub(next),
            snapshot_bytes: manifest.snapshot.map_or(0, |snapshot| snapshot.size),
            spare_bytes,
            reserve_bytes: self.shared.dir.reserve.bytes.load(Ordering::Relaxed),
        }
    }

    /// About how much of the segments and packs holds no live blob.
    pub fn dead_bytes(&self, live: impl Live) -> u64 {
        let live_bytes = live.bytes();
        self.usage().stored_bytes.saturating_sub(live_bytes)
    }

    /// The index of the first entry that is not purged.
    pub fn first_index(&self) -> u64 {
        self.shared.tail.lock().purged.next_index()
    }

    /// What the entries from `index` on take on disk.
    pub fn log_bytes_from(&self, index: u64) -> u64 {
        bytes_from(&self.shared.layout.read().catalog.runs, index)
    }

    /// Holds at least this much space in reserve, where the file system can. Blocks.
    pub fn reserve(&self, bytes: u64) -> Result<()> {
        self.shared.check_running()?;
        let Reserve { disk, path, bytes: held, changing } = &*self.shared.dir.reserve;
        let _alone = changing.lock();
        disk.open(path).or_else(|_| disk.create(path)).and_then(|file| file.allocate(bytes)).at(path)?;
        held.fetch_max(bytes, Ordering::Relaxed);
        Ok(())
    }

    /// Starts a new segment, so that the current one can be collected before it is full. Blocks.
    pub fn end_segment(&self) -> Result<()> {
        self.shared.commit(Job { ends_segment: true, ..Job::default() })
    }

    /// Gives the space of the spare segments back to the file system. Blocks.
    pub fn release_spares(&self) -> Result<()> {
        let _exclusive = self.shared.maintenance.lock();
        self.shared.check_running()?;
        let (dir, spares) = (&self.shared.dir, std::mem::take(&mut *self.shared.spares.lock()));
        spares.into_iter().try_for_each(|id| dir.remove(&dir.path_of(Kind::Spare, id)))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;
    use crate::OsDisk;

    #[test]
    fn writers_that_find_the_disk_full_together_all_wait_for_the_reserve() {
        let dir = tempfile::tempdir().unwrap();
        let (path, together) = (dir.path().join("reserve"), Barrier::new(4));
        for _ in 0..100 {
            std::fs::write(&path, vec![0; 1 << 20]).unwrap();
            let reserve = Reserve::new(Arc::new(OsDisk), path.clone());
            let write = || match reserve.bytes.load(Ordering::Relaxed) {
                0 => Ok(()),
                _ => Err(io::ErrorKind::StorageFull.into()),
            };
            let writer = || {
                together.wait();
                reserve.spend_if_full(write).unwrap();
            };
            std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(writer))));
        }
    }
}
