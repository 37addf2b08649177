//! The store as openraft's log.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};

use openraft::storage::{IOFlushed, LogState, RaftLogStorage};
use openraft::{LogIdOptionExt, RaftLogReader};
use tokio::sync::oneshot;

use crate::error::{Damage, Error, Result};
use crate::frame::FramedFile;
use crate::queue::{Job, Waiter};
use crate::record::Record;
use crate::store::{Shared, Store};
use crate::tail::weight;
use crate::types::{Entry, LogId, TypeConfig, Vote};

/// Keeps every position in a segment within 32 bits.
const ENTRY_BYTES_MAX: usize = 1 << 30;
/// A limited read stops before the entry that would take it past this, unless that is the first.
const LIMITED_READ_BYTES: usize = 2 << 20;

/// A read of the log in progress.
struct Reading {
    /// The indexes not yet read.
    wanted: Range<u64>,
    bytes_left: usize,
    entries: Vec<Entry>,
}

impl Reading {
    fn new(wanted: Range<u64>, bytes_max: usize) -> Self {
        Self { wanted, bytes_left: bytes_max, entries: Vec::new() }
    }

    /// Keeps the entry if it is the next one and fits. Ends the read if it does not fit.
    fn offer(&mut self, entry: &Entry) -> bool {
        if self.wanted.is_empty() || entry.log_id.index != self.wanted.start {
            return false;
        }
        if weight(entry) > self.bytes_left && !self.entries.is_empty() {
            self.wanted.end = self.wanted.start;
            return false;
        }
        self.bytes_left = self.bytes_left.saturating_sub(weight(entry));
        self.wanted.start += 1;
        self.entries.push(entry.clone());
        true
    }

    /// Takes what the cache has. Returns whether the read is complete.
    fn read_cache(&mut self, shared: &Shared) -> bool {
        let tail = shared.tail.lock();
        if self.entries.is_empty() {
            self.wanted.start = self.wanted.start.max(tail.purged.next_index());
        }
        self.wanted.end = self.wanted.end.min(tail.last.next_index());
        tail.from(self.wanted.start).take_while(|entry| self.offer(entry)).for_each(drop);
        self.wanted.is_empty()
    }

    /// Blocks until the read is complete.
    fn finish(mut self, shared: &Shared) -> Result<Vec<Entry>> {
        while !self.read_cache(shared) {
            self.read_run(shared)?;
        }
        Ok(self.entries)
    }

    /// Takes entries from one run, with one read. An entry leaves the cache only once a run has it.
    fn read_run(&mut self, shared: &Shared) -> Result<()> {
        let cached = shared.tail.lock().from(self.wanted.start).next().map_or(u64::MAX, |entry| entry.log_id.index);
        let layout = shared.layout.read();
        let start = self.wanted.start;
        let Some(run) = layout.catalog.runs.find(start).filter(|_| start < cached) else {
            // Truncated or collected meanwhile, or the log starts later than the read does.
            let next = layout.catalog.runs.0.range(start..).next().map_or(u64::MAX, |(first, _)| *first);
            self.wanted.start = if self.entries.is_empty() || start == cached { next.min(cached) } else { u64::MAX };
            return Ok(());
        };
        let fits = |end: &u64| run.span(start..*end).count() <= self.bytes_left;
        let end = (start + 1..=run.end().min(self.wanted.end).min(cached)).take_while(fits).last();
        if end.is_none() && !self.entries.is_empty() {
            self.wanted.end = start;
            return Ok(());
        }
        let (span, file) = (run.span(start..end.unwrap_or(start + 1)), layout.segments[&run.segment].clone());
        drop(layout);
        shared.guard(self.read_span(&file, span))
    }

    fn read_span(&mut self, file: &FramedFile, span: Range<u64>) -> Result<(), Damage> {
        let bytes = file.read(span.start, (span.end - span.start) as usize)?;
        let mut position = span.start;
        while position < span.end && !self.wanted.is_empty() {
            let frame = file.parse(&bytes.slice((position - span.start) as usize..), position)?;
            match Record::decode(file, &frame)? {
                Record::Entry(entry) if entry.log_id.index == self.wanted.start => self.offer(&entry),
                _ => return Err(file.damage(position, format!("this should be entry {}", self.wanted.start))),
            };
            position = frame.header.end();
        }
        Ok(())
    }
}

impl Store {
    /// The entries from `start` that are known to be committed, read a little at a time. Blocks.
    pub fn replay(&self, start: u64) -> impl Iterator<Item = Result<Entry>> + use<> {
        let shared = self.shared.clone();
        let mut wanted = start..shared.tail.lock().committed.next_index();
        let batches = std::iter::from_fn(move || {
            let batch = Reading::new(wanted.clone(), LIMITED_READ_BYTES).finish(&shared);
            wanted.start = match &batch {
                Ok(entries) => entries.last()?.log_id.index + 1,
                Err(_) => wanted.end,
            };
            Some(batch)
        });
        batches.flat_map(|batch| {
            let (entries, error) = batch.map_or_else(|error| (Vec::new(), Some(error)), |entries| (entries, None));
            entries.into_iter().map(Ok).chain(error.map(Err))
        })
    }

    async fn read(&self, mut reading: Reading) -> io::Result<Vec<Entry>> {
        if reading.read_cache(&self.shared) || self.shared.options.stepped {
            return if reading.wanted.is_empty() { Ok(reading.entries) } else { Ok(reading.finish(&self.shared)?) };
        }
        let shared = self.shared.clone();
        Ok(tokio::task::spawn_blocking(move || reading.finish(&shared)).await??)
    }

    async fn commit(&self, job: Job) -> Result<()> {
        let (tell, told) = oneshot::channel();
        self.shared.submit(job, move |result| drop(tell.send(result)))?;
        told.await.unwrap_or(Err(Error::Closed))
    }
}

impl RaftLogReader<TypeConfig> for Store {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let start = match range.start_bound() {
            Bound::Included(index) => *index,
            Bound::Excluded(index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(index) => index.saturating_add(1),
            Bound::Excluded(index) => *index,
            Bound::Unbounded => u64::MAX,
        };
        self.read(Reading::new(start..end, usize::MAX)).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(Reading::new(start..end, LIMITED_READ_BYTES)).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.shared.tail.lock().vote)
    }
}

impl RaftLogStorage<TypeConfig> for Store {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<TypeConfig>> {
        let tail = self.shared.tail.lock();
        Ok(LogState { last_purged_log_id: tail.purged, last_log_id: tail.last })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.commit(Job::new(Record::Vote(*vote))).await?;
        self.shared.tail.lock().vote = Some(*vote);
        Ok(())
    }

    /// Reaches the disk with the next group, so it costs nothing and may lag.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.shared.tail.lock().committed = committed;
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.shared.tail.lock().committed)
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<TypeConfig>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        if self.shared.options.stepped && self.shared.queue.is_full() {
            self.commit(Job::default()).await?;
        }
        self.shared.queue.room().await;
        let entries: Vec<_> = entries.into_iter().collect();
        if let Some(entry) = entries.iter().find(|entry| weight(entry) > ENTRY_BYTES_MAX) {
            return Err(io::Error::other(format!("entry {entry} is larger than {ENTRY_BYTES_MAX} bytes")));
        }
        let mut tail = self.shared.tail.lock();
        entries.iter().for_each(|entry| tail.push(entry.clone()));
        drop(tail);
        let done = Job { waiter: Some(Waiter::Raft(callback)), ..Job::default() };
        Ok(self.shared.queue.push(entries.into_iter().map(|entry| Job::new(Record::Entry(entry))).chain([done]))?)
    }

    async fn truncate_after(&mut self, last_log_id: Option<LogId>) -> io::Result<()> {
        self.shared.tail.lock().truncate_after(last_log_id);
        Ok(self.commit(Job::new(Record::Truncate(last_log_id.next_index()))).await?)
    }

    /// Frees nothing by itself: see [`Store::collect`].
    async fn purge(&mut self, log_id: LogId) -> io::Result<()> {
        self.shared.tail.lock().purge(log_id);
        Ok(self.shared.queue.push([Job::new(Record::Purge(log_id))])?)
    }
}
