//! The names of the store's files.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::disk::{Disk, File};
use crate::error::{At, Damage, Error, Result};
use crate::space::Reserve;

/// Below the data directory, so that one rename sets all of it aside.
pub const STORE_DIR: &str = "raft";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Segment,
    /// A collected segment that waits to be written over.
    Spare,
    Pack,
    Snapshot,
}

impl Kind {
    const ALL: [Self; 4] = [Self::Segment, Self::Spare, Self::Pack, Self::Snapshot];

    fn extension(self) -> &'static str {
        match self {
            Self::Segment => "segment",
            Self::Spare => "spare",
            Self::Pack => "pack",
            Self::Snapshot => "snapshot",
        }
    }
}

/// Creates the data directory if need be, and keeps other processes out of it until the result is dropped.
pub fn lock(disk: &dyn Disk, data_dir: &Path) -> Result<Box<dyn Send>> {
    disk.create_dir(data_dir).at(data_dir)?;
    match disk.lock(&data_dir.join("lock")) {
        Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Err(Error::InUse(data_dir.to_owned())),
        other => other.at(data_dir),
    }
}

pub(crate) struct Directory {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
    pub reserve: Arc<Reserve>,
    /// Packs and snapshots draw from this. Segments are numbered by themselves, without gaps.
    next_id: AtomicU64,
}

impl Directory {
    /// Creates the directory if need be, and locks it until the second result is dropped.
    pub fn open(disk: Arc<dyn Disk>, data_dir: &Path) -> Result<(Self, Box<dyn Send>)> {
        let lock = lock(&*disk, data_dir)?;
        let path = data_dir.join(STORE_DIR);
        let reserve = Arc::new(Reserve::new(disk.clone(), path.join("reserve")));
        let dir = Self { disk, path, reserve, next_id: AtomicU64::new(1) };
        dir.disk.create_dir(&dir.path).at(&dir.path)?;
        let highest = dir.files()?.into_iter().filter(|(kind, _)| *kind >= Kind::Pack).map(|(_, id)| id).max();
        dir.next_id.fetch_add(highest.unwrap_or(0), Ordering::Relaxed);
        Ok((dir, lock))
    }

    pub fn fresh_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    pub fn path_of(&self, kind: Kind, id: u64) -> PathBuf {
        self.path.join(format!("{id:010}.{}", kind.extension()))
    }

    /// The numbered files, by kind and then by id.
    pub fn files(&self) -> Result<Vec<(Kind, u64)>> {
        let parse = |name: &String| {
            let (id, extension) = name.split_once('.')?;
            Some((Kind::ALL.into_iter().find(|kind| kind.extension() == extension)?, id.parse().ok()?))
        };
        let mut files: Vec<_> = self.disk.list(&self.path).at(&self.path)?.iter().filter_map(parse).collect();
        files.sort_unstable();
        Ok(files)
    }

    pub fn ids(&self, kind: Kind) -> Result<Vec<u64>> {
        Ok(self.files()?.into_iter().filter(|file| file.0 == kind).map(|file| file.1).collect())
    }

    /// Opens a file that has to be there.
    pub fn open_expected(&self, path: &Path) -> Result<Box<dyn File>> {
        match self.disk.open(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                Err(Damage::new(path, 0, "the file is missing").into())
            }
            other => other.at(path),
        }
    }

    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.disk.rename(from, to).at(from)
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        self.disk.remove(path).at(path)
    }

    pub fn sync(&self) -> Result<()> {
        self.disk.sync_dir(&self.path).at(&self.path)
    }
}
