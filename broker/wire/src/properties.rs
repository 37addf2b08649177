//! The properties of a message: the part of a content header that follows the body size.

use bytes::BufMut;

use crate::{Malformed, PutAmqp, Reader, TableRef};

/// A property's encoding.
trait Field<'a>: Sized + Copy {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed>;
    fn write(self, out: &mut impl BufMut);
}

impl<'a> Field<'a> for &'a [u8] {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        reader.short_string()
    }

    fn write(self, out: &mut impl BufMut) {
        out.put_short_string(self);
    }
}

impl<'a> Field<'a> for TableRef<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        reader.long_string().map(TableRef::trusted)
    }

    fn write(self, out: &mut impl BufMut) {
        TableRef::write(self, out);
    }
}

impl Field<'_> for u8 {
    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        reader.u8()
    }

    fn write(self, out: &mut impl BufMut) {
        out.put_u8(self);
    }
}

impl Field<'_> for u64 {
    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        reader.u64()
    }

    fn write(self, out: &mut impl BufMut) {
        out.put_u64(self);
    }
}

macro_rules! properties {
    ($($bit:literal $name:ident: $kind:ty,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct Properties<'a> {
            $(pub $name: Option<$kind>,)*
        }

        impl<'a> Properties<'a> {
            /// Like [`Self::parse`], but steps over the headers unchecked: for properties that were checked before.
            #[inline]
            pub fn trusted(encoded: &'a [u8]) -> Result<Self, Malformed> {
                let mut reader = Reader::new(encoded);
                let flags = reader.u16()?;
                let properties = Self {
                    $($name: if flags & (1 << $bit) != 0 { Some(Field::read(&mut reader)?) } else { None },)*
                };
                reader.finish().map(|()| properties)
            }

            pub fn write(&self, out: &mut impl BufMut) {
                out.put_u16(0 $(| (u16::from(self.$name.is_some()) << $bit))*);
                $(if let Some(value) = self.$name {
                    Field::write(value, out);
                })*
            }
        }
    };
}

properties! {
    15 content_type: &'a [u8],
    14 content_encoding: &'a [u8],
    13 headers: TableRef<'a>,
    12 delivery_mode: u8,
    11 priority: u8,
    10 correlation_id: &'a [u8],
    9 reply_to: &'a [u8],
    8 expiration: &'a [u8],
    7 message_id: &'a [u8],
    6 timestamp: u64,
    5 kind: &'a [u8],
    4 user_id: &'a [u8],
    3 app_id: &'a [u8],
    2 cluster_id: &'a [u8],
}

impl<'a> Properties<'a> {
    /// Reads the flags and the properties they announce, and checks the headers.
    #[inline]
    pub fn parse(encoded: &'a [u8]) -> Result<Self, Malformed> {
        let properties = Self::trusted(encoded)?;
        if let Some(headers) = properties.headers {
            TableRef::new(headers.as_bytes())?;
        }
        Ok(properties)
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut encoded = Vec::new();
        self.write(&mut encoded);
        encoded
    }
}
