//! Opening and closing the store, and what its parts share.

use std::io::{self, IoSlice};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, RwLock};
use tokio::sync::watch;

use crate::checkpoint::Checkpointer;
use crate::directory::{Directory, Kind};
use crate::disk::{Disk, OsDisk};
use crate::error::{At, Damage, Error, Result, is_full};
use crate::eviction::Eviction;
use crate::frame::FIRST_FRAME;
use crate::layout::Layout;
use crate::queue::{Job, Queue, Waiter};
use crate::slots::Witness;
use crate::tail::Tail;
use crate::writer::Writer;
use crate::{recovery, slots};

const INDEX_DIR: &str = "index";

#[derive(Clone)]
pub struct Options {
    pub disk: Arc<dyn Disk>,
    /// A segment or a pack ends once it has this size.
    pub segment_bytes: u64,
    /// How much of the log's tail stays in memory.
    pub cache_bytes: usize,
    /// How many collected segments are kept to be written over, which is cheaper than growing a new file. The default
    /// covers what one snapshot frees under full load.
    pub spare_segments: usize,
    /// For simulations: starts no threads, and leaves appends unsynced until [`Store::step`] or a call that waits.
    pub stepped: bool,
    /// Is told how long each sync of the log took.
    pub observe_sync: Arc<dyn Fn(Duration) + Send + Sync>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            disk: Arc::new(OsDisk),
            segment_bytes: 32 << 20,
            cache_bytes: 8 << 20,
            spare_segments: 10,
            stepped: false,
            observe_sync: Arc::new(drop),
        }
    }
}

pub(crate) struct Shared {
    pub dir: Directory,
    pub options: Options,
    pub tail: Mutex<Tail>,
    pub layout: RwLock<Layout>,
    pub queue: Queue,
    pub eviction: Eviction,
    pub spares: Mutex<Vec<u64>>,
    /// Held while the snapshot is replaced or files are collected.
    pub maintenance: Mutex<()>,
    writer: Mutex<Option<Writer>>,
    checkpointer: Mutex<Option<Checkpointer>>,
    checkpoint_due: Mutex<bool>,
    checkpoint_wake: Condvar,
    failure: watch::Sender<Option<Error>>,
}

impl Shared {
    /// Stops the store for good. After a failed sync or damage, nothing it holds can be vouched for.
    pub fn fail(&self, error: &Error) {
        if self.failure.send_if_modified(|first| first.is_none() && first.replace(error.clone()).is_none()) {
            self.queue.refuse(error);
            self.request_checkpoint();
        }
    }

    /// Stops the store if `result` is an error.
    pub fn guard<T>(&self, result: Result<T, impl Into<Error>>) -> Result<T> {
        result.map_err(Into::into).inspect_err(|error| self.fail(error))
    }

    pub fn check_running(&self) -> Result<()> {
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }

    fn write_group(&self) -> bool {
        self.writer.lock().as_mut().is_some_and(|writer| writer.step(self))
    }

    /// Queues a job that somebody is about to wait for.
    pub fn submit(&self, job: Job, tell: impl FnOnce(Result<()>) + Send + 'static) -> Result<()> {
        self.queue.push([Job { waiter: Some(Waiter::Call(Box::new(tell))), ..job }])?;
        while self.options.stepped && self.write_group() {}
        Ok(())
    }

    /// Blocks until the job is synced.
    pub fn commit(&self, job: Job) -> Result<()> {
        let (tell, told) = mpsc::channel();
        self.submit(job, move |result| drop(tell.send(result)))?;
        told.recv().unwrap_or(Err(Error::Closed))
    }

    pub fn request_checkpoint(&self) {
        *self.checkpoint_due.lock() = true;
        self.checkpoint_wake.notify_one();
    }

    /// Brings the index up to date.
    pub fn checkpoint(&self) -> Result<()> {
        let mut slot = self.checkpointer.lock();
        self.check_running()?;
        *self.checkpoint_due.lock() = false;
        let Some(checkpointer) = slot.as_mut() else { return Ok(()) };
        let catalog = self.layout.read().catalog.clone();
        match checkpointer.write(catalog) {
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData || is_full(&cause) => {
                tracing::warn!(%cause, "cannot update the index; the next start will rebuild it from the segments");
                *slot = None;
                Ok(())
            }
            result => self.guard(result.at(&self.dir.path.join(INDEX_DIR))),
        }
    }

    fn run_writer(&self) {
        while self.queue.wait() {
            self.write_group();
        }
    }

    fn run_checkpointer(&self) {
        while self.checkpoint().is_ok() {
            self.evict_unread_segments();
            let mut due = self.checkpoint_due.lock();
            self.checkpoint_wake.wait_while(&mut due, |due| !*due && self.check_running().is_ok());
        }
    }
}

/// Closes the store when the last [`Store`] goes.
struct Owner {
    shared: Arc<Shared>,
    identity: Mutex<Option<Vec<u8>>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    lock: Mutex<Option<Box<dyn Send>>>,
}

impl Owner {
    fn close(&self) {
        let mut lock = self.lock.lock();
        self.shared.fail(&Error::Closed);
        self.threads.lock().drain(..).for_each(|thread| drop(thread.join()));
        let _idle = self.shared.maintenance.lock();
        self.shared.checkpointer.lock().take();
        lock.take();
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.close();
    }
}

/// A node's Raft log, snapshots and blobs. Clones share one store.
///
/// The openraft traits never block. Other methods that read or write files do, and say so.
#[derive(Clone)]
pub struct Store {
    pub(crate) shared: Arc<Shared>,
    owner: Arc<Owner>,
}

impl Store {
    /// Opens or creates the store in `data_dir`. Blocks. If it finds damage, it has deleted nothing.
    pub fn open(data_dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        let (dir, lock) = Directory::open(options.disk.clone(), data_dir.as_ref())?;
        let index_path = dir.path.join(INDEX_DIR);
        let (index, rows) = dir.reserve.spend_if_full(|| dir.disk.open_index(&index_path)).at(&index_path)?;
        let (checkpointer, checkpoint) = Checkpointer::new(index, &rows);
        drop(rows);
        let layout = recovery::recover(&dir, checkpoint)?;
        let identity = load_identity(&dir, &layout)?;
        settle(&dir, &layout)?;

        let shared = Arc::new(Shared {
            tail: Mutex::new(Tail::new(&layout.catalog, options.cache_bytes)),
            layout: RwLock::new(layout),
            queue: Queue::default(),
            eviction: Eviction::default(),
            spares: Mutex::new(dir.ids(Kind::Spare)?),
            maintenance: Mutex::default(),
            writer: Mutex::default(),
            checkpointer: Mutex::new(Some(checkpointer)),
            checkpoint_due: Mutex::new(true),
            checkpoint_wake: Condvar::new(),
            failure: watch::Sender::new(None),
            dir,
            options,
        });
        *shared.writer.lock() = Some(Writer::start(&shared)?);
        let (identity, lock) = (Mutex::new(identity), Mutex::new(Some(lock)));
        let owner = Arc::new(Owner { shared: shared.clone(), identity, threads: Mutex::default(), lock });
        let store = Self { shared, owner };
        if !store.shared.options.stepped {
            store.spawn("log-writer", Shared::run_writer)?;
            store.spawn("log-index", Shared::run_checkpointer)?;
        }
        Ok(store)
    }

    fn spawn(&self, name: &str, run: fn(&Shared)) -> Result<()> {
        let shared = self.shared.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || run(&shared));
        self.owner.threads.lock().push(thread.at(&self.shared.dir.path)?);
        Ok(())
    }

    /// With [`Options::stepped`], does one piece of what the threads would. Returns whether there was any.
    pub fn step(&self) -> bool {
        let is_checkpoint_due = || *self.shared.checkpoint_due.lock();
        self.shared.write_group() || (is_checkpoint_due() && self.shared.checkpoint().is_ok())
    }

    /// Fails what is not yet synced, and frees the directory even though clones remain. Blocks.
    pub fn close(&self) {
        self.owner.close();
    }

    /// Why the store has stopped, if it has: damage, a failed write or sync, or [`Error::Closed`].
    pub fn failure(&self) -> Option<Error> {
        self.shared.check_running().err()
    }

    /// Waits for [`Self::failure`].
    pub async fn failed(&self) -> Error {
        let _ = self.shared.failure.subscribe().wait_for(Option::is_some).await;
        self.failure().unwrap_or(Error::Closed)
    }

    /// What [`Self::set_identity`] last saved.
    pub fn identity(&self) -> Option<Vec<u8>> {
        self.owner.identity.lock().clone()
    }

    /// Saves a few bytes of the caller's, atomically and durably. Blocks.
    pub fn set_identity(&self, identity: &[u8]) -> Result<()> {
        let mut current = self.owner.identity.lock();
        self.shared.check_running()?;
        self.shared.guard(slots::write_identity(&self.shared.dir, Some(identity)))?;
        *current = Some(identity.to_vec());
        Ok(())
    }
}

/// The identity file is written before the first segment, and filled only after it.
fn load_identity(dir: &Directory, layout: &Layout) -> Result<Option<Vec<u8>>> {
    if !layout.segments.is_empty() {
        return slots::read_identity(dir);
    }
    if let Ok(Some(_)) = slots::read_identity(dir) {
        return Err(Damage::new(&dir.path, 0, "all segments are missing").into());
    }
    slots::write_identity(dir, None).map(|()| None)
}

/// Syncs what a killed process left in the page cache, since it now counts, and then removes what nothing names.
fn settle(dir: &Directory, layout: &Layout) -> Result<()> {
    if let Some(last) = layout.segments.values().next_back() {
        // After a failed sync Linux keeps the pages and calls them clean, so only writing them again gets them synced.
        let (synced, end) = (Witness::read(dir).synced, layout.catalog.manifest.position().offset);
        let start = if synced.segment == last.id { synced.offset } else { FIRST_FRAME };
        last.write(&[IoSlice::new(&last.read(start, (end - start) as usize)?)], start)?;
        last.sync()?;
    }
    dir.sync()?;
    let mut orphans = dir.files()?.into_iter().filter(|&(kind, id)| !layout.holds(kind, id));
    orphans.try_for_each(|(kind, id)| dir.remove(&dir.path_of(kind, id)))
}
