//! Publishes that await their confirm.

use std::collections::VecDeque;

/// Keeps a `T` for each publish until the broker acks or nacks it, which it may do in any order.
pub struct Unconfirmed<T> {
    slots: VecDeque<Option<T>>,
    first_tag: u64,
    len: usize,
}

impl<T> Default for Unconfirmed<T> {
    fn default() -> Self {
        Self { slots: VecDeque::new(), first_tag: 1, len: 0 }
    }
}

impl<T> Unconfirmed<T> {
    /// Call once for each publish, in order.
    #[inline]
    pub fn push(&mut self, value: T) {
        self.slots.push_back(Some(value));
        self.len += 1;
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Hands over what an ack or a nack settles.
    #[inline]
    pub fn settle(&mut self, tag: u64, multiple: bool, mut settled: impl FnMut(T)) {
        let through = match (tag, multiple) {
            (0, true) => self.slots.len(),
            _ => tag.saturating_sub(self.first_tag - 1) as usize,
        };
        let from = if multiple { 0 } else { through.saturating_sub(1) };
        for value in self.slots.iter_mut().take(through).skip(from).filter_map(Option::take) {
            self.len -= 1;
            settled(value);
        }
        while self.slots.pop_front_if(|slot| slot.is_none()).is_some() {
            self.first_tag += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_publish_is_settled_once_whatever_the_order() {
        let mut unconfirmed = Unconfirmed::default();
        "abcde".chars().for_each(|letter| unconfirmed.push(letter));
        let mut settle = |tag, multiple| {
            let mut settled = String::new();
            unconfirmed.settle(tag, multiple, |letter| settled.push(letter));
            settled
        };

        assert_eq!(settle(2, false), "b");
        assert_eq!(settle(3, true), "ac");
        assert_eq!([settle(3, false), settle(1, true), settle(9, false)], ["", "", ""]);
        assert_eq!(settle(0, true), "de");
        assert!(unconfirmed.is_empty());
    }
}
