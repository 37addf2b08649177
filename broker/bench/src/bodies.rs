//! Incompressible bodies that begin with a time.

/// A body repeats only after this many bytes of others, which is beyond the reach of a fast compressor.
const NOISE_BYTES: usize = 1 << 20;

pub struct Bodies {
    noise: Vec<u8>,
    body_bytes: usize,
    offset: usize,
}

impl Bodies {
    pub fn new(body_bytes: usize) -> Self {
        let mut noise = vec![0; NOISE_BYTES + body_bytes];
        rand::fill(&mut noise[..]);
        Self { noise, body_bytes, offset: 0 }
    }

    #[inline]
    pub fn stamped(&mut self, time_ns: u64) -> &[u8] {
        let start = self.offset;
        self.offset = if start + self.body_bytes > NOISE_BYTES { 0 } else { start + self.body_bytes };
        let body = &mut self.noise[start..][..self.body_bytes];
        if let Some(stamp) = body.first_chunk_mut() {
            *stamp = time_ns.to_be_bytes();
        }
        body
    }
}

#[inline]
pub fn stamp_ns(body: &[u8]) -> Option<u64> {
    body.first_chunk().copied().map(u64::from_be_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bodies_of_any_size_carry_their_time_if_it_fits() {
        for body_bytes in [0, 7, 8, 700_000, NOISE_BYTES + 1] {
            let mut bodies = Bodies::new(body_bytes);
            for time_ns in 0..5 {
                let body = bodies.stamped(time_ns);
                assert_eq!((body.len(), stamp_ns(body)), (body_bytes, (body_bytes >= 8).then_some(time_ns)));
            }
        }
    }

    #[test]
    fn one_body_differs_from_the_next() {
        let mut bodies = Bodies::new(32);
        assert_ne!(bodies.stamped(1).to_vec(), bodies.stamped(1));
    }
}
