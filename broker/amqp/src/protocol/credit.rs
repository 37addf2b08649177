//! Tells when acks have to be committed at once: only when the consumer may soon run out of credit. Otherwise they can
//! wait a moment, and share a commit.

#[derive(Default)]
pub struct Credit {
    /// The lowest prefetch that the channel has ever set, if any.
    prefetch: Option<u16>,
    /// Every delivery up to this tag is acked. Acks out of order leave it behind, which errs toward haste.
    acked: u64,
    /// What `acked` was when the acks were last hurried.
    hurried: u64,
}

impl Credit {
    pub fn limit(&mut self, prefetch: u16) {
        self.prefetch = self.prefetch.into_iter().chain((prefetch > 0).then_some(prefetch)).min();
    }

    #[inline]
    pub fn ack(&mut self, tag: u64, multiple: bool) {
        if multiple || tag == self.acked + 1 {
            self.acked = self.acked.max(tag);
        }
    }

    /// Whether the log may count half of the credit as used. A true answer assumes that the acks are then submitted.
    #[inline]
    pub fn runs_low(&mut self, last_delivered: u64) -> bool {
        let is_low = self.prefetch.is_some_and(|prefetch| (last_delivered - self.hurried) * 2 >= prefetch.into());
        if is_low {
            self.hurried = self.acked;
        }
        is_low
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hurried_acks(prefetch: u16) -> Vec<u64> {
        let mut credit = Credit::default();
        credit.limit(prefetch);
        let is_hurried = |&tag: &u64| {
            credit.ack(tag, false);
            credit.runs_low(tag)
        };
        (1..=10).filter(is_hurried).collect()
    }

    #[test]
    fn acks_are_hurried_before_half_of_the_prefetch_is_used() {
        assert_eq!(hurried_acks(1), Vec::from_iter(1..=10));
        assert_eq!(hurried_acks(8), [4, 8]);
        assert_eq!(hurried_acks(0), [0; 0]);
    }
}
