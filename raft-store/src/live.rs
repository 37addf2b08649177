//! Walking the live blobs in order without holding them all.

use crate::types::BlobRef;

/// The window holds this share of the names, which is under three bytes a name, and takes about eight passes.
const WINDOW_SHARE: usize = 6;
const WINDOW_NAMES_MIN: usize = 64 << 10;

/// The blobs that a snapshot's state refers to. They are walked several times rather than held in memory.
pub trait Live {
    /// In any order, and with repeats.
    fn for_each(&self, visit: impl FnMut(BlobRef));

    fn count(&self) -> usize {
        let mut count = 0;
        self.for_each(|_| count += 1);
        count
    }

    /// Their size, with each counted once. It errs a few percent low at most.
    fn bytes(&self) -> u64 {
        let (mut seen, mut bytes) = (Seen::new(self.count()), 0);
        self.for_each(|name| bytes += if seen.insert(name) { u64::from(name.len) } else { 0 });
        bytes
    }
}

impl<L: Live + ?Sized> Live for &L {
    fn for_each(&self, visit: impl FnMut(BlobRef)) {
        (**self).for_each(visit);
    }
}

impl Live for [BlobRef] {
    fn for_each(&self, visit: impl FnMut(BlobRef)) {
        self.iter().copied().for_each(visit);
    }
}

/// Those that pass a test.
pub(crate) struct Only<L, F>(pub L, pub F);

impl<L: Live, F: Fn(&BlobRef) -> bool> Live for Only<L, F> {
    fn for_each(&self, mut visit: impl FnMut(BlobRef)) {
        self.0.for_each(|name| {
            if self.1(&name) {
                visit(name);
            }
        });
    }
}

/// The names sorted and without repeats. Walks `live` once for each window of them.
pub(crate) fn sorted(live: impl Live) -> impl Iterator<Item = BlobRef> {
    let count = live.count();
    sorted_by_window(live, (count / WINDOW_SHARE).max(WINDOW_NAMES_MIN).min(count + 4))
}

fn sorted_by_window(live: impl Live, capacity: usize) -> impl Iterator<Item = BlobRef> {
    let mut after = None;
    let mut is_done = false;
    let windows = std::iter::from_fn(move || {
        if is_done {
            return None;
        }
        let mut window = Vec::with_capacity(capacity);
        // Names from here on have been left for a later pass.
        let mut ceiling = None;
        Only(&live, |name: &BlobRef| Some(*name) > after).for_each(|name| {
            if window.len() == capacity {
                window.sort_unstable();
                window.dedup();
                let kept = capacity * 3 / 4;
                ceiling = window.get(kept).copied().or(ceiling);
                window.truncate(kept);
            }
            if ceiling.is_none_or(|ceiling| name < ceiling) {
                window.push(name);
            }
        });
        window.sort_unstable();
        window.dedup();
        (after, is_done) = (window.last().copied(), ceiling.is_none());
        Some(window)
    });
    windows.flatten()
}

/// Tells first sightings of names from repeats in a byte a name, and takes a few first sightings for repeats.
pub(crate) struct Seen(Vec<u64>);

impl Seen {
    pub fn new(names: usize) -> Self {
        Self(vec![0; names / 8 + 1024])
    }

    /// Returns whether the name is new.
    pub fn insert(&mut self, name: BlobRef) -> bool {
        const MIX: u64 = 0x9e37_79b9_7f4a_7c15;
        let hash = name.index.wrapping_mul(MIX).wrapping_add(name.offset.into()).wrapping_mul(MIX);
        let hash = (hash ^ hash >> 32).wrapping_mul(MIX);
        let place = (u128::from(hash) * self.0.len() as u128) >> 64;
        let bits = 1 << (hash >> 16 & 63) | 1 << (hash >> 22 & 63) | 1 << (hash >> 28 & 63);
        let word = &mut self.0[place as usize];
        std::mem::replace(word, *word | bits) & bits != bits
    }
}

/// Groups names so that a group's blobs come to about `bytes_max`, or are a single larger one.
pub(crate) fn batches(names: impl Iterator<Item = BlobRef>, bytes_max: usize) -> impl Iterator<Item = Vec<BlobRef>> {
    let mut names = names.peekable();
    std::iter::from_fn(move || {
        let mut batch = vec![names.next()?];
        let mut bytes = batch[0].len as usize;
        while let Some(name) = names.next_if(|name| bytes + name.len as usize <= bytes_max) {
            bytes += name.len as usize + size_of::<BlobRef>();
            batch.push(name);
        }
        Some(batch)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn nearly_every_first_sighting_counts_and_no_repeat_does() {
        let names = || (0..200_000).map(|n| BlobRef { index: n / 200, offset: n as u32 % 200 * 1056, len: 1050 });
        let mut seen = Seen::new(200_000);
        assert!(names().filter(|name| seen.insert(*name)).count() > 196_000);
        assert_eq!(names().filter(|name| seen.insert(*name)).count(), 0);
    }

    proptest! {
        #[test]
        fn any_window_yields_each_name_once_and_in_order(
            names in prop::collection::vec((0..20u64, 0..5u32), 0..200),
            capacity in 4..50usize,
        ) {
            let live: Vec<_> = names.iter().map(|&(index, offset)| BlobRef { index, offset, len: 4 }).collect();
            let expected = Vec::from_iter(BTreeSet::from_iter(live.clone()));
            prop_assert_eq!(sorted_by_window(&live[..], capacity).collect::<Vec<_>>(), expected);
        }
    }
}
