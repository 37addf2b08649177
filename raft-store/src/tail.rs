//! The log as Raft sees it, ahead of the disk: its bounds, and its newest entries.

use std::collections::VecDeque;

use openraft::LogIdOptionExt;

use crate::catalog::Catalog;
use crate::types::{Entry, LogId, Vote, payload_of};

/// Consumers and slower followers are some entries behind, however large those are. So this many stay, in up to that
/// many times the usual memory.
const ENTRIES_MIN: usize = 32;
const LARGE_ENTRIES_SCALE: usize = 6;

/// Roughly what an entry takes in memory.
pub(crate) fn weight(entry: &Entry) -> usize {
    size_of::<Entry>() + payload_of(entry).map_or(0, |payload| payload.len())
}

pub(crate) struct Tail {
    pub vote: Option<Vote>,
    pub purged: Option<LogId>,
    pub committed: Option<LogId>,
    pub last: Option<LogId>,
    /// Every entry not yet synced, and as many before them as fit. Each has its number in the order of appending.
    entries: VecDeque<(u64, Entry)>,
    appended: u64,
    synced: u64,
    bytes: usize,
    bytes_max: usize,
}

impl Tail {
    pub fn new(catalog: &Catalog, bytes_max: usize) -> Self {
        Self {
            vote: catalog.manifest.vote,
            purged: catalog.manifest.purged,
            committed: catalog.manifest.committed,
            last: catalog.last_log_id(),
            entries: VecDeque::new(),
            appended: 0,
            synced: 0,
            bytes: 0,
            bytes_max,
        }
    }

    /// The cached entries from `index` on.
    pub fn from(&self, index: u64) -> impl Iterator<Item = &Entry> {
        let start = self.entries.partition_point(|(_, entry)| entry.log_id.index < index);
        self.entries.range(start..).map(|(_, entry)| entry)
    }

    pub fn get(&self, index: u64) -> Option<&Entry> {
        self.from(index).next().filter(|entry| entry.log_id.index == index)
    }

    pub fn push(&mut self, entry: Entry) {
        self.forget_from(entry.log_id.index);
        self.last = Some(entry.log_id);
        self.appended += 1;
        self.bytes += weight(&entry);
        self.entries.push_back((self.appended, entry));
    }

    pub fn truncate_after(&mut self, last: Option<LogId>) {
        self.forget_from(last.next_index());
        if last.next_index() < self.last.next_index() {
            self.last = last.max(self.purged);
        }
    }

    pub fn purge(&mut self, through: LogId) {
        self.purged = self.purged.max(Some(through));
        if self.last.next_index() <= through.index + 1 {
            self.last = self.purged;
        }
    }

    /// Purges, and forgets the entries too, since they need not be the ones that the snapshot was built from.
    pub fn replace_through(&mut self, through: LogId) {
        self.purge(through);
        while let Some((_, entry)) = self.entries.pop_front_if(|(_, entry)| entry.log_id.index <= through.index) {
            self.bytes -= weight(&entry);
        }
    }

    /// Notes that `count` more entries can be read from the disk, and drops what no longer fits.
    pub fn synced(&mut self, count: u64) {
        self.synced += count;
        while let Some((number, oldest)) = self.entries.front() {
            let without = self.bytes - weight(oldest);
            // An entry larger than the cache stays until it is applied and replicated, or it would be read right back.
            let is_awaited = without < self.bytes_max && self.committed <= Some(oldest.log_id);
            let is_recent = self.entries.len() <= ENTRIES_MIN && self.bytes <= LARGE_ENTRIES_SCALE * self.bytes_max;
            if self.bytes <= self.bytes_max || is_recent || *number > self.synced || is_awaited {
                break;
            }
            self.bytes = without;
            self.entries.pop_front();
        }
    }

    fn forget_from(&mut self, index: u64) {
        while let Some((_, entry)) = self.entries.pop_back_if(|(_, entry)| entry.log_id.index >= index) {
            self.bytes -= weight(&entry);
        }
    }
}
