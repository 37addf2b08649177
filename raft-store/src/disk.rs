//! The seam between the store and the file system.

use std::fs;
use std::io::{self, IoSlice};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::Path;

use crate::sled_index::SledIndex;

/// Everything the store asks of a file system. A name is durable only after [`Disk::sync_dir`].
pub trait Disk: Send + Sync + 'static {
    /// Creates the directory and its parents, durably.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// Holds a lock until the result is dropped. Fails with `WouldBlock` if somebody else holds it.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send>>;
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>>;
    /// Creates a file, or empties the one that is there.
    fn create(&self, path: &Path) -> io::Result<Box<dyn File>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn remove_tree(&self, dir: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// Opens the index and reads all its rows. One that cannot be read is replaced by an empty one.
    fn open_index(&self, path: &Path) -> io::Result<(Box<dyn Index>, Vec<Row>)>;
}

pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn read_exact_at(&self, len: usize, offset: u64) -> io::Result<Vec<u8>>;
    fn write_all_at(&self, parts: &mut [IoSlice<'_>], offset: u64) -> io::Result<()>;
    /// Makes the file take up `len` bytes of the disk.
    fn allocate(&self, len: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// A hint that the file need not stay in the page cache.
    fn evict(&self) {}
}

/// A key and its value.
pub type Row = (Vec<u8>, Vec<u8>);

/// The key-value store that holds the log's records.
pub trait Index: Send {
    /// Removes and then inserts, atomically and durably. Fails with `InvalidData` if the index is damaged.
    fn commit(&mut self, remove: Vec<Vec<u8>>, insert: Vec<Row>) -> io::Result<()>;
}

/// The real file system, with sled as the index.
pub struct OsDisk;

impl Disk for OsDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|dir| !dir.exists()).count();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        path.ancestors().skip(1).take(missing).try_for_each(|parent| self.sync_dir(parent))
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send>> {
        let file = open_as_far_as_allowed(fs::File::options().append(true).create(true), path)?;
        file.try_lock()?;
        Ok(Box::new(file))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(open_as_far_as_allowed(fs::File::options().read(true).write(true), path)?))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(fs::File::options().read(true).write(true).create(true).truncate(true).open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_tree(&self, dir: &Path) -> io::Result<()> {
        fs::remove_dir_all(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        fs::File::open(dir)?.sync_all()
    }

    fn open_index(&self, path: &Path) -> io::Result<(Box<dyn Index>, Vec<Row>)> {
        let (index, rows) = SledIndex::open(path)?;
        Ok((Box::new(index), rows))
    }
}

/// A file system that has met errors turns read-only, which is just when a salvage has to read it.
fn open_as_far_as_allowed(options: &fs::OpenOptions, path: &Path) -> io::Result<fs::File> {
    match options.open(path) {
        Err(cause) if cause.kind() == io::ErrorKind::ReadOnlyFilesystem => fs::File::open(path).map_err(|_| cause),
        opened => opened,
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_exact_at(&self, len: usize, offset: u64) -> io::Result<Vec<u8>> {
        // Reading into spare capacity saves zeroing the buffer first.
        let mut bytes = Vec::with_capacity(len);
        if len > 0 {
            rustix::io::retry_on_intr(|| rustix::io::pread(self, rustix::buffer::spare_capacity(&mut bytes), offset))?;
        }
        let read = bytes.len().min(len);
        bytes.resize(len, 0);
        FileExt::read_exact_at(self, &mut bytes[read..], offset + read as u64)?;
        Ok(bytes)
    }

    fn write_all_at(&self, mut parts: &mut [IoSlice<'_>], mut offset: u64) -> io::Result<()> {
        IoSlice::advance_slices(&mut parts, 0);
        while !parts.is_empty() {
            let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(self, parts, offset))?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            IoSlice::advance_slices(&mut parts, written);
            offset += written as u64;
        }
        Ok(())
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        Ok(rustix::fs::fallocate(self, rustix::fs::FallocateFlags::empty(), 0, len)?)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn evict(&self) {
        rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed).ok();
    }
}
