//! When each log index was written, roughly: enough for a message's age at no cost per message.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Time;

const MARK_INTERVAL_MS: u64 = 1000;
const MARKS_MAX: usize = 4096;
/// Thinning may make an age too high by this fraction of itself.
const ERROR_DIVISOR: u64 = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Timeline(Arc<Vec<Mark>>);

/// The entries from `index` to the next mark's were written between `first` and `last`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Mark {
    index: u64,
    first: Time,
    last: Time,
}

impl Timeline {
    pub fn record(&mut self, index: u64, now: Time) {
        if self.0.last().is_some_and(|mark| now < mark.last) {
            return;
        }
        let marks = Arc::make_mut(&mut self.0);
        marks.push(Mark { index, first: now, last: now.after(MARK_INTERVAL_MS) });
        if marks.len() > MARKS_MAX {
            marks.dedup_by(|next, kept| {
                let merge = next.last.0 - kept.first.0 < now.0.saturating_sub(next.last.0) / ERROR_DIVISOR;
                if merge {
                    kept.last = next.last;
                }
                merge
            });
        }
    }

    pub fn time_of(&self, index: u64) -> Option<Time> {
        self.0[..self.0.partition_point(|mark| mark.index <= index)].last().map(|mark| mark.first)
    }
}
