//! A real disk whose syncs can be held back.

use std::io::{self, IoSlice};
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use raft_store::{Disk, File, Index, OsDisk, Row};

#[derive(Clone, Default)]
pub struct HeldDisk(Arc<(Mutex<bool>, Condvar)>);

impl HeldDisk {
    pub fn hold_syncs(&self, is_held: bool) {
        *self.0.0.lock() = is_held;
        self.0.1.notify_all();
    }
}

impl Disk for HeldDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        OsDisk.create_dir(path)
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send>> {
        OsDisk.lock(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        OsDisk.list(dir)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(HeldFile(OsDisk.open(path)?, self.clone())))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(HeldFile(OsDisk.create(path)?, self.clone())))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        OsDisk.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        OsDisk.remove(path)
    }

    fn remove_tree(&self, dir: &Path) -> io::Result<()> {
        OsDisk.remove_tree(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        OsDisk.sync_dir(dir)
    }

    fn open_index(&self, path: &Path) -> io::Result<(Box<dyn Index>, Vec<Row>)> {
        OsDisk.open_index(path)
    }
}

struct HeldFile(Box<dyn File>, HeldDisk);

impl File for HeldFile {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn read_exact_at(&self, len: usize, offset: u64) -> io::Result<Vec<u8>> {
        self.0.read_exact_at(len, offset)
    }

    fn write_all_at(&self, parts: &mut [IoSlice<'_>], offset: u64) -> io::Result<()> {
        self.0.write_all_at(parts, offset)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.0.allocate(len)
    }

    fn sync(&self) -> io::Result<()> {
        let (is_held, released) = &*self.1.0;
        released.wait_while(&mut is_held.lock(), |is_held| *is_held);
        self.0.sync()
    }
}
