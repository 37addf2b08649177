//! sled 0.34 as the [`Index`], with its sharp edges covered.

use std::path::Path;
use std::{fs, io, panic};

use crate::disk::{Index, Row};

/// The rows are read once, at start, so sled needs to cache next to nothing.
const CACHE_BYTES: u64 = 256 << 10;

pub(crate) struct SledIndex {
    db: sled::Db,
    /// sled's `flush` only starts the write-back of this file.
    db_file: fs::File,
}

impl SledIndex {
    pub fn open(path: &Path) -> io::Result<(Self, Vec<Row>)> {
        // Damage can make sled abort the process, and a kill while it opens can leave files that it then refuses.
        // The marker outlives both, so the next start does not walk into the same trap.
        let marker = path.with_extension("opening");
        let attempt = if marker.exists() {
            Err(io::Error::other("the last start did not get past opening it"))
        } else {
            fs::File::create(&marker)?;
            panic::catch_unwind(|| Self::load(path)).unwrap_or_else(|_| Err(io::Error::other("sled panicked")))
        };
        let loaded = attempt.or_else(|cause| {
            tracing::warn!(index = %path.display(), %cause, "setting the index aside; the segments will rebuild it");
            set_aside(path)?;
            Self::load(path)
        })?;
        fs::remove_file(marker)?;
        Ok(loaded)
    }

    fn load(path: &Path) -> io::Result<(Self, Vec<Row>)> {
        let db = sled::Config::new().path(path).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()?;
        let rows = db.iter().map(|row| row.map(|(key, value)| (key.to_vec(), value.to_vec())));
        let rows = rows.collect::<sled::Result<_>>()?;
        fs::File::open(path)?.sync_all()?;
        Ok((Self { db, db_file: fs::File::open(path.join("db"))? }, rows))
    }
}

fn set_aside(path: &Path) -> io::Result<()> {
    if !path.exists() {
        return Ok(());
    }
    let aside = path.with_extension("damaged");
    if aside.exists() {
        fs::remove_dir_all(&aside)?;
    }
    fs::rename(path, aside)
}

impl Index for SledIndex {
    fn commit(&mut self, remove: Vec<Vec<u8>>, insert: Vec<Row>) -> io::Result<()> {
        let mut batch = sled::Batch::default();
        remove.into_iter().for_each(|key| batch.remove(key));
        insert.into_iter().for_each(|(key, value)| batch.insert(key, value));
        self.db.apply_batch(batch)?;
        self.db.flush()?;
        self.db_file.sync_data()
    }
}
