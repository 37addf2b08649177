//! Walking the live blobs in order without holding them all.

use crate::types::BlobRef;

/// The window holds this share of the names, which is under three bytes a name, and takes about eight passes.
const WINDOW_SHARE: usize = 6;
const WINDOW_NAMES_MIN: usize = 64 << 10;

/// The names that `live` yields, sorted and without repeats. Calls `live` once for each window of them.
pub(crate) fn sorted<I: Iterator<Item = BlobRef>>(live: impl Fn() -> I) -> impl Iterator<Item = BlobRef> {
    let count = live().count();
    sorted_by_window(live, (count / WINDOW_SHARE).max(WINDOW_NAMES_MIN).min(count + 4))
}

fn sorted_by_window<I: Iterator<Item = BlobRef>>(
    live: impl Fn() -> I,
    capacity: usize,
) -> impl Iterator<Item = BlobRef> {
    let mut after = None;
    let mut is_done = false;
    let windows = std::iter::from_fn(move || {
        if is_done {
            return None;
        }
        let mut window = Vec::with_capacity(capacity);
        // Names from here on have been left for a later pass.
        let mut ceiling = None;
        live().filter(|name| Some(*name) > after).for_each(|name| {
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

    proptest! {
        #[test]
        fn any_window_yields_each_name_once_and_in_order(
            names in prop::collection::vec((0..20u64, 0..5u32), 0..200),
            capacity in 4..50usize,
        ) {
            let live = || names.iter().map(|&(index, offset)| BlobRef { index, offset, len: 4 });
            let expected: Vec<_> = live().collect::<BTreeSet<_>>().into_iter().collect();
            prop_assert_eq!(sorted_by_window(live, capacity).collect::<Vec<_>>(), expected);
        }
    }
}
