//! Finds out whether this replica's state has drifted from the others', by comparing digests at the same log index.

use std::collections::{BTreeSet, VecDeque};

/// Enough to reach back to the other nodes' last reports at any rate of entries.
const HISTORY_ENTRIES_MAX: usize = 8192;

/// The digest after each recently applied entry.
#[derive(Default)]
pub(crate) struct Digests(VecDeque<(u64, u64)>);

impl Digests {
    pub fn record(&mut self, index: u64, digest: u64) {
        if self.0.len() == HISTORY_ENTRIES_MAX {
            self.0.pop_front();
        }
        self.0.push_back((index, digest));
    }

    /// The last index and its digest.
    pub fn last(&self) -> (u64, u64) {
        self.0.back().copied().unwrap_or_default()
    }

    fn at(&self, index: u64) -> Option<u64> {
        self.0.binary_search_by_key(&index, |&(index, _)| index).ok().map(|position| self.0[position].1)
    }
}

/// The nodes whose digest differed from this node's when the two could last be compared.
#[derive(Default)]
pub(crate) struct Dissenters(BTreeSet<u64>);

impl Dissenters {
    /// Returns whether `node` has newly been found to differ.
    pub fn compare(&mut self, own: &Digests, node: u64, index: u64, digest: u64) -> bool {
        match own.at(index) {
            Some(own) if own != digest => return self.0.insert(node),
            Some(_) => self.0.remove(&node),
            None => false,
        };
        false
    }

    pub fn are_a_majority_of(&self, voters: &BTreeSet<u64>) -> bool {
        self.0.intersection(voters).count() * 2 > voters.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_has_drifted_only_when_a_majority_differs_from_it() {
        let (mut own, mut dissenters, voters) = (Digests::default(), Dissenters::default(), [1, 2, 3].into());
        own.record(7, 70);
        own.record(8, 80);
        assert!(!dissenters.compare(&own, 2, 7, 70));
        assert!(!dissenters.compare(&own, 2, 9, 99), "this node has not got that far");
        assert!(dissenters.compare(&own, 3, 8, 88));
        assert!(dissenters.compare(&own, 4, 8, 88));
        assert!(!dissenters.are_a_majority_of(&voters), "node 4 is only a learner");
        assert!(dissenters.compare(&own, 2, 8, 88));
        assert!(dissenters.are_a_majority_of(&voters));
    }
}
