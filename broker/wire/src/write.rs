//! AMQP's two kinds of string, for any buffer.

use bytes::BufMut;

pub const SHORT_STRING_BYTES_MAX: usize = u8::MAX as usize;

pub trait PutAmqp: BufMut {
    /// # Panics
    /// If `bytes` is longer than [`SHORT_STRING_BYTES_MAX`]. Text that did not arrive as a short string must be
    /// checked first.
    #[inline]
    fn put_short_string(&mut self, bytes: &[u8]) {
        self.put_u8(u8::try_from(bytes.len()).expect("a short string holds at most 255 bytes"));
        self.put_slice(bytes);
    }

    #[inline]
    fn put_long_string(&mut self, bytes: &[u8]) {
        self.put_u32(u32::try_from(bytes.len()).expect("frames are far smaller than 4 GiB"));
        self.put_slice(bytes);
    }
}

impl<B: BufMut + ?Sized> PutAmqp for B {}
