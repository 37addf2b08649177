//! How each type of method argument is encoded.

use bytes::BufMut;

use crate::{Malformed, PutAmqp, Reader, TableRef};

/// Bytes with a 32-bit length. A plain `&[u8]` argument is a short string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LongString<'a>(pub &'a [u8]);

/// Neighbouring flags share one octet, lowest bit first. No method has a second run of flags, or more than eight.
#[derive(Default)]
pub(super) struct Flags {
    octet: u8,
    count: u8,
}

pub(super) trait Argument<'a>: Copy {
    fn read_from(reader: &mut Reader<'a>, flags: &mut Flags) -> Result<Self, Malformed>;
    fn write_to(self, out: &mut (impl BufMut + AsMut<[u8]>), flags: &mut Flags);
}

impl Argument<'_> for bool {
    #[inline]
    fn read_from(reader: &mut Reader<'_>, flags: &mut Flags) -> Result<Self, Malformed> {
        if flags.count == 0 {
            flags.octet = reader.u8()?;
        }
        flags.count += 1;
        Ok(flags.octet & (1 << (flags.count - 1)) != 0)
    }

    #[inline]
    fn write_to(self, out: &mut (impl BufMut + AsMut<[u8]>), flags: &mut Flags) {
        flags.octet |= u8::from(self) << flags.count;
        match out.as_mut().last_mut() {
            Some(octet) if flags.count > 0 => *octet = flags.octet,
            _ => out.put_u8(flags.octet),
        }
        flags.count += 1;
    }
}

macro_rules! arguments {
    ($($kind:ty: |$reader:ident| $read:expr, |$out:ident, $value:ident| $write:expr;)*) => {$(
        impl<'a> Argument<'a> for $kind {
            #[inline]
            fn read_from($reader: &mut Reader<'a>, _: &mut Flags) -> Result<Self, Malformed> {
                $read
            }

            #[inline]
            fn write_to(self, $out: &mut (impl BufMut + AsMut<[u8]>), _: &mut Flags) {
                let $value = self;
                $write
            }
        }
    )*};
}

arguments! {
    u8: |reader| reader.u8(), |out, value| out.put_u8(value);
    u16: |reader| reader.u16(), |out, value| out.put_u16(value);
    u32: |reader| reader.u32(), |out, value| out.put_u32(value);
    u64: |reader| reader.u64(), |out, value| out.put_u64(value);
    &'a [u8]: |reader| reader.short_string(), |out, value| out.put_short_string(value);
    LongString<'a>: |reader| reader.long_string().map(LongString), |out, value| out.put_long_string(value.0);
    TableRef<'a>: |reader| TableRef::read(reader), |out, value| value.write(out);
}
