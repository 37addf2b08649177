//! The records that wait for the writer.

use std::collections::VecDeque;
use std::sync::Arc;

use openraft::storage::IOFlushed;
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

use crate::error::{Error, Result};
use crate::pack::Pack;
use crate::record::Record;
use crate::snapshot::Snapshot;
use crate::types::TypeConfig;

/// A group takes records until it has this many bytes, which bounds how long the first of them waits.
const GROUP_BYTES: usize = 4 << 20;
/// With this much waiting behind the group being written, appends wait too.
const WAITING_BYTES_MAX: usize = 32 << 20;

/// Who wants to know that a record, and so every record before it, is synced.
pub(crate) enum Waiter {
    Raft(IOFlushed<TypeConfig>),
    Call(Box<dyn FnOnce(Result<()>) + Send>),
}

impl Waiter {
    pub fn tell(self, result: Result<()>) {
        match self {
            Self::Raft(callback) => callback.io_completed(result.map_err(Into::into)),
            Self::Call(call) => call(result),
        }
    }
}

#[derive(Default)]
pub(crate) struct Job {
    /// Without one, the job only waits for those before it.
    pub record: Option<Record>,
    /// The new files that the record names.
    pub packs: Vec<Arc<Pack>>,
    pub snapshot: Option<Snapshot>,
    pub waiter: Option<Waiter>,
    pub ends_segment: bool,
}

impl Job {
    pub fn new(record: Record) -> Self {
        Self { record: Some(record), ..Self::default() }
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.record.as_ref().map_or(0, |record| record.payload().len())
    }
}

#[derive(Default)]
struct Waiting {
    jobs: VecDeque<Job>,
    bytes: usize,
    refusal: Option<Error>,
}

#[derive(Default)]
pub(crate) struct Queue {
    waiting: Mutex<Waiting>,
    filled: Condvar,
    drained: Notify,
}

impl Queue {
    /// Adds the jobs all at once, so that they share a sync.
    pub fn push(&self, jobs: impl IntoIterator<Item = Job>) -> Result<()> {
        let mut waiting = self.waiting.lock();
        if let Some(refusal) = &waiting.refusal {
            return Err(refusal.clone());
        }
        for job in jobs {
            waiting.bytes += job.bytes();
            waiting.jobs.push_back(job);
        }
        drop(waiting);
        self.filled.notify_one();
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.waiting.lock().bytes > WAITING_BYTES_MAX
    }

    pub async fn room(&self) {
        while self.is_full() {
            self.drained.notified().await;
        }
    }

    /// Blocks until there is a job. Returns false once there will be no more.
    pub fn wait(&self) -> bool {
        let mut waiting = self.waiting.lock();
        self.filled.wait_while(&mut waiting, |waiting| waiting.jobs.is_empty() && waiting.refusal.is_none());
        waiting.refusal.is_none()
    }

    pub fn take_group(&self, group: &mut Vec<Job>) {
        let mut waiting = self.waiting.lock();
        let before = waiting.bytes;
        while before - waiting.bytes < GROUP_BYTES
            && let Some(job) = waiting.jobs.pop_front()
        {
            waiting.bytes -= job.bytes();
            group.push(job);
        }
        if before > WAITING_BYTES_MAX {
            self.drained.notify_one();
        }
    }

    /// Fails what waits, and everything that comes later.
    pub fn refuse(&self, error: &Error) {
        let refusing = Waiting { refusal: Some(error.clone()), ..Waiting::default() };
        let refused = std::mem::replace(&mut *self.waiting.lock(), refusing);
        self.filled.notify_all();
        self.drained.notify_one();
        refused.jobs.into_iter().filter_map(|job| job.waiter).for_each(|waiter| waiter.tell(Err(error.clone())));
    }
}
