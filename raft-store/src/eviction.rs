//! Keeps a backlog that nobody is reading on this node from filling the page cache.
//!
//! Taking fresh memory for every write is slow, above all in a virtual machine, and pushes out what others have cached.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::store::Shared;

/// Enough that a flow without a backlog collects and reuses its segments while they are still cached.
const CACHED_SEGMENTS: u64 = 12;

#[derive(Default)]
pub(crate) struct Eviction {
    was_read: AtomicBool,
    /// Segments below this have been evicted or spared.
    next_segment: AtomicU64,
}

impl Eviction {
    pub fn note_read(&self) {
        self.was_read.store(true, Ordering::Relaxed);
    }

    /// The segments to evict, now that `newest` is being written. A consumer that lags here will want them soon.
    fn due(&self, newest: u64) -> std::ops::Range<u64> {
        let end = newest.saturating_sub(CACHED_SEGMENTS);
        let start = self.next_segment.swap(end, Ordering::Relaxed);
        if start >= end || self.was_read.swap(false, Ordering::Relaxed) { 0..0 } else { start..end }
    }
}

impl Shared {
    pub(crate) fn evict_unread_segments(&self) {
        let layout = self.layout.read();
        let due = self.eviction.due(layout.catalog.manifest.position().segment);
        let files: Vec<_> = layout.segments.range(due).map(|(_, file)| file.clone()).collect();
        drop(layout);
        files.iter().for_each(|segment| segment.file.evict());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_segments_are_evicted_once_and_only_while_nothing_is_read_back() {
        let eviction = Eviction::default();
        assert_eq!([12, 14, 14].map(|newest| eviction.due(newest)), [0..0, 0..2, 0..0]);
        eviction.note_read();
        assert_eq!([14, 15, 16].map(|newest| eviction.due(newest)), [0..0, 0..0, 3..4]);
    }
}
