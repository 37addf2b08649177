//! A disk in memory that loses power, fails or stalls on demand, reproducibly from a seed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::disk::{Disk, File, Index, Row};

/// A write is torn only at multiples of this.
const SECTOR_BYTES: usize = 512;

#[derive(Default)]
struct Content {
    current: Vec<u8>,
    durable: Vec<u8>,
    dirty_sectors: BTreeSet<usize>,
}

impl Content {
    /// Writes back the dirty sectors that `survives` picks, into a file of `len` bytes.
    fn write_back(&mut self, len: usize, mut survives: impl FnMut() -> bool) {
        self.durable.resize(len, 0);
        for sector in std::mem::take(&mut self.dirty_sectors).into_iter().filter(|_| survives()) {
            let bytes = (sector * SECTOR_BYTES).min(len)..((sector + 1) * SECTOR_BYTES).min(len);
            self.durable[bytes.clone()].copy_from_slice(&self.current[bytes]);
        }
    }
}

type Inode = Arc<Mutex<Content>>;
type Names = BTreeMap<PathBuf, Inode>;
type Rows = BTreeMap<Vec<u8>, Vec<u8>>;

struct Machine {
    random: StdRng,
    /// Handles from an earlier boot no longer work.
    boot: u64,
    names: Names,
    /// What the names were at the last sync and after each change since. A power cut goes back to one of them.
    unsynced_names: Vec<Names>,
    /// Each index as it is, and as it was before its last commit.
    indexes: BTreeMap<PathBuf, [Rows; 2]>,
    locks: BTreeSet<PathBuf>,
    changes: u64,
    dies_at_change: Option<u64>,
    holds_syncs: bool,
    fails_syncs: bool,
    ignores_syncs: bool,
    is_full: bool,
}

impl Machine {
    fn change(&mut self) -> io::Result<()> {
        if self.dies_at_change.is_some_and(|at| self.changes >= at) {
            return Err(io::Error::other("the machine has died"));
        }
        self.changes += 1;
        Ok(())
    }

    fn change_names(&mut self) -> io::Result<&mut Names> {
        self.change()?;
        self.unsynced_names.push(self.names.clone());
        Ok(&mut self.names)
    }

    fn restart(&mut self) {
        self.boot += 1;
        self.locks.clear();
        (self.dies_at_change, self.holds_syncs, self.fails_syncs) = (None, false, false);
    }
}

/// Clones share one disk.
#[derive(Clone)]
pub struct SimDisk(Arc<(Mutex<Machine>, Condvar)>);

impl SimDisk {
    pub fn new(seed: u64) -> Self {
        let machine = Machine {
            random: StdRng::seed_from_u64(seed),
            boot: 0,
            names: Names::new(),
            unsynced_names: Vec::new(),
            indexes: BTreeMap::new(),
            locks: BTreeSet::new(),
            changes: 0,
            dies_at_change: None,
            holds_syncs: false,
            fails_syncs: false,
            ignores_syncs: false,
            is_full: false,
        };
        Self(Arc::new((Mutex::new(machine), Condvar::new())))
    }

    fn machine(&self) -> MutexGuard<'_, Machine> {
        self.0.0.lock()
    }

    /// While held, syncs of files block. Release them before closing the store, which waits for its writer.
    pub fn hold_syncs(&self, hold: bool) {
        self.machine().holds_syncs = hold;
        self.0.1.notify_all();
    }

    /// Syncs of files fail until the next restart. As on Linux, what they drop stays readable and is not tried again.
    pub fn fail_syncs(&self) {
        self.machine().fails_syncs = true;
    }

    /// Syncs of files succeed and do nothing, which a test of durability has to notice.
    pub fn ignore_syncs(&self) {
        self.machine().ignores_syncs = true;
    }

    /// Writes fail for lack of space until a file is removed.
    pub fn fill(&self) {
        self.machine().is_full = true;
    }

    /// Lets `changes` more writes, syncs and renames happen, and fails the rest until the next restart.
    pub fn die_after(&self, changes: u64) {
        let mut machine = self.machine();
        machine.dies_at_change = Some(machine.changes + changes);
    }

    /// How many writes, syncs and renames there have been.
    pub fn changes(&self) -> u64 {
        self.machine().changes
    }

    /// Restarts as after `kill -9`: what was written stays, and stays unsynced.
    pub fn kill(&self) {
        self.machine().restart();
        self.0.1.notify_all();
    }

    /// Restarts as after a power cut: any part of what was not synced is lost, and an index may lose its last commit.
    pub fn cut_power(&self) {
        let mut guard = self.machine();
        let machine = &mut *guard;
        machine.restart();
        let random = &mut machine.random;
        let mut history = std::mem::take(&mut machine.unsynced_names);
        history.push(std::mem::take(&mut machine.names));
        machine.names = history.swap_remove(random.random_range(0..history.len()));
        for inode in machine.names.values() {
            let mut content = inode.lock();
            let survival = [0.0, 0.5, 0.9, 1.0][random.random_range(0..4)];
            let (old, new) = (content.durable.len(), content.current.len());
            let len = [old, new, random.random_range(old..=new)][random.random_range(0..3)];
            content.write_back(len, || random.random_bool(survival));
            content.current = content.durable.clone();
        }
        for [rows, earlier] in machine.indexes.values_mut().filter(|_| random.random_bool(0.5)) {
            rows.clone_from(earlier);
        }
        self.0.1.notify_all();
    }

    /// Every file and its size.
    pub fn files(&self) -> BTreeMap<PathBuf, usize> {
        self.machine().names.iter().map(|(path, inode)| (path.clone(), inode.lock().current.len())).collect()
    }

    /// Alters a file behind the store's back.
    pub fn corrupt(&self, path: &Path, alter: impl FnOnce(&mut Vec<u8>)) {
        let inode = self.machine().names[path].clone();
        let mut content = inode.lock();
        alter(&mut content.current);
        content.durable = content.current.clone();
        content.dirty_sectors.clear();
    }

    /// Empties every index.
    pub fn lose_indexes(&self) {
        self.machine().indexes.clear();
    }

    fn handle<T>(&self, target: T) -> Box<Handle<T>> {
        Box::new(Handle { disk: self.clone(), boot: self.machine().boot, target })
    }
}

/// Something open, which works until the next restart.
struct Handle<T> {
    disk: SimDisk,
    boot: u64,
    target: T,
}

impl<T> Handle<T> {
    fn machine(&self) -> io::Result<MutexGuard<'_, Machine>> {
        Some(self.disk.machine()).filter(|machine| machine.boot == self.boot).ok_or_else(restarted)
    }
}

fn restarted() -> io::Error {
    io::Error::other("the machine has restarted")
}

struct Lock(Box<Handle<PathBuf>>);

impl Drop for Lock {
    fn drop(&mut self) {
        if let Ok(mut machine) = self.0.machine() {
            machine.locks.remove(&self.0.target);
        }
    }
}

impl Disk for SimDisk {
    fn create_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send>> {
        if !self.machine().locks.insert(path.to_owned()) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(Lock(self.handle(path.to_owned()))))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let machine = self.machine();
        let names = machine.names.keys().filter_map(|path| path.strip_prefix(dir).ok()?.iter().next());
        Ok(names.map(|name| name.to_string_lossy().into_owned()).collect::<BTreeSet<_>>().into_iter().collect())
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let inode = self.machine().names.get(path).cloned().ok_or(io::ErrorKind::NotFound)?;
        Ok(self.handle(inode))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        self.machine().change_names()?.insert(path.to_owned(), Inode::default());
        self.open(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut machine = self.machine();
        let names = machine.change_names()?;
        let moved: Vec<_> = names.extract_if(.., |path, _| path.starts_with(from)).collect();
        if moved.is_empty() {
            return Err(io::ErrorKind::NotFound.into());
        }
        let rename = |path: PathBuf| to.iter().chain(path.iter().skip(from.iter().count())).collect();
        names.extend(moved.into_iter().map(|(path, inode)| (rename(path), inode)));
        machine.indexes.retain(|path, _| !path.starts_with(from));
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut machine = self.machine();
        machine.change_names()?.remove(path).ok_or(io::ErrorKind::NotFound)?;
        machine.is_full = false;
        Ok(())
    }

    fn remove_tree(&self, dir: &Path) -> io::Result<()> {
        self.machine().change_names()?.retain(|path, _| !path.starts_with(dir));
        Ok(())
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        let mut machine = self.machine();
        machine.change()?;
        machine.unsynced_names.clear();
        Ok(())
    }

    fn open_index(&self, path: &Path) -> io::Result<(Box<dyn Index>, Vec<Row>)> {
        let rows = self.machine().indexes.entry(path.to_owned()).or_default()[0].clone();
        Ok((self.handle(path.to_owned()), rows.into_iter().collect()))
    }
}

impl File for Handle<Inode> {
    fn size(&self) -> io::Result<u64> {
        Ok(self.target.lock().current.len() as u64)
    }

    fn read_exact_at(&self, len: usize, offset: u64) -> io::Result<Vec<u8>> {
        let content = self.target.lock();
        let bytes = content.current.get(offset as usize..offset as usize + len);
        Ok(bytes.ok_or(io::ErrorKind::UnexpectedEof)?.to_vec())
    }

    fn write_all_at(&self, parts: &mut [IoSlice<'_>], offset: u64) -> io::Result<()> {
        let mut machine = self.machine()?;
        machine.change()?;
        if machine.is_full {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let bytes = parts.iter().map(|part| &part[..]).collect::<Vec<_>>().concat();
        let (start, end) = (offset as usize, offset as usize + bytes.len());
        let mut content = self.target.lock();
        let len = content.current.len().max(end);
        content.current.resize(len, 0);
        content.current[start..end].copy_from_slice(&bytes);
        content.dirty_sectors.extend(start / SECTOR_BYTES..end.div_ceil(SECTOR_BYTES));
        Ok(())
    }

    fn allocate(&self, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut machine = self.machine()?;
        self.disk.0.1.wait_while(&mut machine, |machine| machine.holds_syncs && machine.boot == self.boot);
        if machine.boot != self.boot {
            return Err(restarted());
        }
        if machine.fails_syncs {
            self.target.lock().dirty_sectors.clear();
            return Err(io::Error::other("the sync failed"));
        }
        machine.change()?;
        if !machine.ignores_syncs {
            let mut content = self.target.lock();
            let len = content.current.len();
            content.write_back(len, || true);
        }
        Ok(())
    }
}

impl Index for Handle<PathBuf> {
    fn commit(&mut self, remove: Vec<Vec<u8>>, insert: Vec<Row>) -> io::Result<()> {
        let mut machine = self.machine()?;
        machine.change()?;
        let [rows, earlier] = machine.indexes.entry(self.target.clone()).or_default();
        earlier.clone_from(rows);
        remove.iter().for_each(|key| drop(rows.remove(key)));
        rows.extend(insert);
        Ok(())
    }
}
