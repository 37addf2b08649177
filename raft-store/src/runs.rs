//! Where each entry is, in four bytes an entry.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::types::{Leader, LogId};

/// A run is one value in sled, which has to stay small.
const RUN_ENTRIES_MAX: usize = 512;

/// Consecutive entries of one leader that lie back to back in one segment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    pub first: u64,
    pub leader: Leader,
    pub segment: u64,
    /// Where each entry's frame starts, and then where the last one ends.
    bounds: Vec<u32>,
}

impl Run {
    /// The index after the last.
    pub fn end(&self) -> u64 {
        self.first + self.bounds.len() as u64 - 1
    }

    /// The bytes of the segment that hold these entries.
    pub fn span(&self, indexes: Range<u64>) -> Range<u64> {
        let bound = |index: u64| u64::from(self.bounds[(index - self.first) as usize]);
        bound(indexes.start)..bound(indexes.end)
    }
}

/// Runs by their first index. Cloning shares the runs themselves.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Runs(pub BTreeMap<u64, Arc<Run>>);

impl Runs {
    pub fn find(&self, index: u64) -> Option<&Arc<Run>> {
        self.0.range(..=index).next_back().map(|(_, run)| run).filter(|run| index < run.end())
    }

    pub fn log_id(&self, index: u64) -> Option<LogId> {
        self.find(index).map(|run| LogId::new(run.leader, index))
    }

    pub fn last(&self) -> Option<LogId> {
        self.0.values().next_back().map(|run| LogId::new(run.leader, run.end() - 1))
    }

    /// Adds an entry, in place of any from its index on.
    pub fn push(&mut self, log_id: LogId, segment: u64, span: Range<u64>) {
        self.remove_from(log_id.index);
        let [start, end] = [span.start, span.end].map(|bound| u32::try_from(bound).expect("segments are bounded"));
        match self.0.values_mut().next_back() {
            Some(run)
                if (run.end(), run.leader, run.segment) == (log_id.index, log_id.leader_id, segment)
                    && run.bounds.last() == Some(&start)
                    && run.bounds.len() < RUN_ENTRIES_MAX =>
            {
                Arc::make_mut(run).bounds.push(end);
            }
            _ => {
                let run = Run { first: log_id.index, leader: log_id.leader_id, segment, bounds: vec![start, end] };
                self.0.insert(run.first, Arc::new(run));
            }
        }
    }

    pub fn remove_from(&mut self, index: u64) {
        while let Some(mut last) = self.0.last_entry().filter(|last| last.get().end() > index) {
            match index.checked_sub(last.get().first) {
                None | Some(0) => drop(last.remove()),
                Some(kept) => Arc::make_mut(last.get_mut()).bounds.truncate(kept as usize + 1),
            }
        }
    }

    pub fn remove_below(&mut self, index: u64) {
        if let Some(run) = self.find(index) {
            let bounds = run.bounds[(index - run.first) as usize..].to_vec();
            self.0.insert(index, Arc::new(Run { first: index, bounds, ..**run }));
        }
        self.0 = self.0.split_off(&index);
    }
}
