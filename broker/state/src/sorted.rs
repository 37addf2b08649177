//! A sorted set that costs little more than its items and is cheap to clone.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::sync::Arc;

use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const CHUNK_ITEMS_MAX: usize = 1024;

/// Items in shared chunks, none of them empty. A clone copies a pointer per chunk, and a later change copies one chunk.
/// Adding at the end and taking from the front, which is what queues do, need no search.
#[derive(Clone, Debug)]
pub struct Sorted<T> {
    chunks: VecDeque<Arc<VecDeque<T>>>,
    len: usize,
}

impl<T> Default for Sorted<T> {
    fn default() -> Self {
        Self { chunks: VecDeque::new(), len: 0 }
    }
}

impl<T: Clone + Ord> Sorted<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn first(&self) -> Option<&T> {
        self.chunks.front()?.front()
    }

    pub fn last(&self) -> Option<&T> {
        self.chunks.back()?.back()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.chunks.iter().flat_map(|chunk| chunk.iter())
    }

    /// The items from the first for which `is_before` is false.
    pub fn iter_from<F: Fn(&T) -> bool>(&self, is_before: F) -> impl Iterator<Item = &T> + use<'_, T, F> {
        let (chunk, place) = self.locate(is_before);
        let rest = self.chunks.range(chunk..).enumerate();
        rest.flat_map(move |(n, items)| items.range(if n == 0 { place } else { 0 }..))
    }

    /// Whether there is an item that `compare` finds equal.
    pub fn contains_by(&self, compare: impl Fn(&T) -> Ordering) -> bool {
        self.iter_from(|other| compare(other).is_lt()).next().is_some_and(|item| compare(item).is_eq())
    }

    /// Adds the item, unless an equal one is there.
    #[inline]
    pub fn insert(&mut self, item: T) {
        if self.last().is_some_and(|last| *last >= item) {
            return self.insert_inside(item);
        }
        match self.chunks.back_mut() {
            Some(chunk) if chunk.len() < CHUNK_ITEMS_MAX => Arc::make_mut(chunk).push_back(item),
            _ => self.chunks.push_back(Arc::new(VecDeque::from([item]))),
        }
        self.len += 1;
    }

    fn insert_inside(&mut self, item: T) {
        let (chunk, place) = self.locate(|other| *other < item);
        if self.chunks[chunk][place] == item {
            return;
        }
        let items = Arc::make_mut(&mut self.chunks[chunk]);
        if items.len() == items.capacity() {
            // Doubling would leave a set filled in random order half empty.
            items.reserve_exact(items.len() / 4 + 1);
        }
        items.insert(place, item);
        if items.len() > CHUNK_ITEMS_MAX {
            let upper = items.split_off(CHUNK_ITEMS_MAX / 2);
            items.shrink_to_fit();
            self.chunks.insert(chunk + 1, Arc::new(upper));
        }
        self.len += 1;
    }

    #[inline]
    pub fn pop_first(&mut self) -> Option<T> {
        let items = Arc::make_mut(self.chunks.front_mut()?);
        let item = items.pop_front();
        if items.is_empty() {
            self.chunks.pop_front();
        }
        self.len -= 1;
        item
    }

    #[inline]
    pub fn pop_first_if(&mut self, wanted: impl FnOnce(&T) -> bool) -> Option<T> {
        if wanted(self.first()?) { self.pop_first() } else { None }
    }

    pub fn remove(&mut self, item: &T) -> Option<T> {
        self.remove_by(|other| other.cmp(item))
    }

    /// Takes out the item that `compare` finds equal.
    #[inline]
    pub fn remove_by(&mut self, compare: impl Fn(&T) -> Ordering) -> Option<T> {
        match compare(self.first()?) {
            Ordering::Equal => return self.pop_first(),
            Ordering::Greater => return None,
            Ordering::Less => {}
        }
        let (chunk, place) = self.locate(|other| compare(other).is_lt());
        if compare(&self.chunks.get(chunk)?[place]).is_ne() {
            return None;
        }
        let items = Arc::make_mut(&mut self.chunks[chunk]);
        let item = items.remove(place);
        if items.is_empty() {
            self.chunks.remove(chunk);
        } else if items.len() < items.capacity() / 4 {
            items.shrink_to_fit();
        }
        self.len -= 1;
        item
    }

    pub fn retain(&mut self, is_kept: impl Fn(&T) -> bool) {
        std::mem::take(self).iter().filter(|item| is_kept(item)).for_each(|item| self.insert(item.clone()));
    }

    /// The chunk, and the place in it, of the first item for which `is_before` is false.
    fn locate(&self, is_before: impl Fn(&T) -> bool) -> (usize, usize) {
        let chunk = self.chunks.partition_point(|items| items.back().is_some_and(&is_before));
        (chunk, self.chunks.get(chunk).map_or(0, |items| items.partition_point(is_before)))
    }
}

impl<T: Clone + Ord + Serialize> Serialize for Sorted<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut sequence = serializer.serialize_seq(Some(self.len))?;
        self.iter().try_for_each(|item| sequence.serialize_element(item))?;
        sequence.end()
    }
}

impl<'de, T: Clone + Ord + Deserialize<'de>> Deserialize<'de> for Sorted<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

/// Fills the set item by item, so that a large one is never in memory twice.
impl<'de, T: Clone + Ord + Deserialize<'de>> de::Visitor<'de> for Sorted<T> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.insert(item);
        }
        Ok(self)
    }
}
