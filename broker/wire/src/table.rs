//! Field tables and arrays. They stay encoded, so that order, repeats and integer widths pass through untouched.

use std::fmt;

use bytes::BufMut;
use serde::{Deserialize, Serialize};

use crate::{Malformed, PutAmqp, Reader};

pub const TABLE_DEPTH_MAX: usize = 64;

/// A field value, under RabbitMQ's type tags.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    Decimal { scale: u8, value: i32 },
    String(&'a [u8]),
    Bytes(&'a [u8]),
    Timestamp(u64),
    Array(ArrayRef<'a>),
    Table(TableRef<'a>),
    Void,
}

impl<'a> Value<'a> {
    /// The value of an integer of any width.
    pub fn integer(self) -> Option<i64> {
        match self {
            Self::I8(n) => Some(n.into()),
            Self::U8(n) => Some(n.into()),
            Self::I16(n) => Some(n.into()),
            Self::U16(n) => Some(n.into()),
            Self::I32(n) => Some(n.into()),
            Self::U32(n) => Some(n.into()),
            Self::I64(n) => Some(n),
            _ => None,
        }
    }

    /// The value of an integer, a float or a decimal, which is the only fraction that some clients can send.
    pub fn number(self) -> Option<f64> {
        match self {
            Self::F32(n) => Some(n.into()),
            Self::F64(n) => Some(n),
            // `f64::powi` may round differently from one platform to the next.
            Self::Decimal { scale, value } => Some(f64::from(value) / (0..scale).fold(1.0, |power, _| power * 10.0)),
            _ => self.integer().map(|n| n as f64),
        }
    }

    pub fn string(self) -> Option<&'a [u8]> {
        if let Self::String(bytes) = self { Some(bytes) } else { None }
    }

    pub fn text(self) -> Option<&'a str> {
        str::from_utf8(self.string()?).ok()
    }

    /// Equal, counting integers of different widths as the same.
    pub fn is_equivalent(self, other: Value<'_>) -> bool {
        self == other || self.integer().is_some_and(|n| other.integer() == Some(n))
    }

    /// What RabbitMQ calls this type in its reply texts.
    pub fn type_name(self) -> &'static str {
        self.tag_and_name().1
    }

    fn tag_and_name(self) -> (u8, &'static str) {
        match self {
            Self::Bool(_) => (b't', "bool"),
            Self::I8(_) => (b'b', "byte"),
            Self::U8(_) => (b'B', "unsignedbyte"),
            Self::I16(_) => (b's', "short"),
            Self::U16(_) => (b'u', "unsignedshort"),
            Self::I32(_) => (b'I', "signedint"),
            Self::U32(_) => (b'i', "unsignedint"),
            Self::I64(_) => (b'l', "long"),
            Self::F32(_) => (b'f', "float"),
            Self::F64(_) => (b'd', "double"),
            Self::Decimal { .. } => (b'D', "decimal"),
            Self::String(_) => (b'S', "longstr"),
            Self::Bytes(_) => (b'x', "binary"),
            Self::Timestamp(_) => (b'T', "timestamp"),
            Self::Array(_) => (b'A', "array"),
            Self::Table(_) => (b'F', "table"),
            Self::Void => (b'V', "void"),
        }
    }

    /// Reads one value without looking inside a nested table or array.
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(match reader.u8()? {
            b't' => Self::Bool(reader.u8()? != 0),
            b'b' => Self::I8(i8::from_be_bytes(reader.array()?)),
            b'B' => Self::U8(reader.u8()?),
            b's' => Self::I16(i16::from_be_bytes(reader.array()?)),
            b'u' => Self::U16(reader.u16()?),
            b'I' => Self::I32(i32::from_be_bytes(reader.array()?)),
            b'i' => Self::U32(reader.u32()?),
            b'l' | b'L' => Self::I64(i64::from_be_bytes(reader.array()?)),
            b'f' => Self::F32(f32::from_be_bytes(reader.array()?)),
            b'd' => Self::F64(f64::from_be_bytes(reader.array()?)),
            b'D' => Self::Decimal { scale: reader.u8()?, value: i32::from_be_bytes(reader.array()?) },
            b'S' => Self::String(reader.long_string()?),
            b'x' => Self::Bytes(reader.long_string()?),
            b'T' => Self::Timestamp(reader.u64()?),
            b'A' => Self::Array(ArrayRef(reader.long_string()?)),
            b'F' => Self::Table(TableRef(reader.long_string()?)),
            b'V' => Self::Void,
            tag => return Err(Malformed::UnknownFieldType(tag)),
        })
    }

    fn validate(self, depth: usize) -> Result<(), Malformed> {
        let (mut reader, named) = match self {
            Self::Array(array) => (Reader::new(array.0), false),
            Self::Table(table) => (Reader::new(table.0), true),
            _ => return Ok(()),
        };
        if depth == TABLE_DEPTH_MAX {
            return Err(Malformed::NestedTooDeep);
        }
        while !reader.rest().is_empty() {
            if named {
                reader.short_string()?;
            }
            Self::read(&mut reader)?.validate(depth + 1)?;
        }
        Ok(())
    }

    /// Writes the type tag and the value.
    pub fn write(self, out: &mut impl BufMut) {
        out.put_u8(self.tag_and_name().0);
        match self {
            Self::Bool(value) => out.put_u8(value.into()),
            Self::I8(n) => out.put_i8(n),
            Self::U8(n) => out.put_u8(n),
            Self::I16(n) => out.put_i16(n),
            Self::U16(n) => out.put_u16(n),
            Self::I32(n) => out.put_i32(n),
            Self::U32(n) => out.put_u32(n),
            Self::I64(n) => out.put_i64(n),
            Self::F32(n) => out.put_f32(n),
            Self::F64(n) => out.put_f64(n),
            Self::Decimal { scale, value } => {
                out.put_u8(scale);
                out.put_i32(value);
            }
            Self::Timestamp(seconds) => out.put_u64(seconds),
            Self::String(bytes) | Self::Bytes(bytes) | Self::Array(ArrayRef(bytes)) | Self::Table(TableRef(bytes)) => {
                out.put_long_string(bytes);
            }
            Self::Void => {}
        }
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(text.as_bytes())
    }
}

impl From<bool> for Value<'_> {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i64> for Value<'_> {
    fn from(value: i64) -> Self {
        Self::I64(value)
    }
}

impl<'a> From<&'a Table> for Value<'a> {
    fn from(table: &'a Table) -> Self {
        Self::Table(table.view())
    }
}

impl<'a> From<&'a Array> for Value<'a> {
    fn from(array: &'a Array) -> Self {
        Self::Array(ArrayRef(&array.0))
    }
}

/// A value as reply texts quote it.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::String(bytes) | Self::Bytes(bytes) => f.write_str(&String::from_utf8_lossy(bytes)),
            Self::Timestamp(seconds) => write!(f, "{seconds}"),
            other => match (other.integer(), other.number()) {
                (Some(n), _) => write!(f, "{n}"),
                (_, Some(n)) => write!(f, "{n:?}"),
                _ => f.write_str(other.type_name()),
            },
        }
    }
}

/// The encoded fields of a table, without the length that precedes them on the wire.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct TableRef<'a>(&'a [u8]);

impl<'a> TableRef<'a> {
    /// Checks the fields, to every depth.
    pub fn new(fields: &'a [u8]) -> Result<Self, Malformed> {
        Value::Table(Self(fields)).validate(0).map(|()| Self(fields))
    }

    /// For fields that were checked before. Should they be malformed after all, they end where the fault is.
    #[inline]
    pub fn trusted(fields: &'a [u8]) -> Self {
        Self(fields)
    }

    /// Reads and checks a table with its length.
    #[inline]
    pub fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Self::new(reader.long_string()?)
    }

    /// Writes the table with its length.
    pub fn write(self, out: &mut impl BufMut) {
        out.put_long_string(self.0);
    }

    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> + Clone {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || Some((reader.short_string().ok()?, Value::read(&mut reader).ok()?)))
    }

    /// The first field of that name.
    pub fn get(self, name: impl AsRef<[u8]>) -> Option<Value<'a>> {
        self.iter().find_map(|(key, value)| (key == name.as_ref()).then_some(value))
    }

    pub fn to_table(self) -> Table {
        Table(self.0.to_vec())
    }

    /// A copy, byte for byte, of the fields whose names are wanted.
    pub fn filtered(self, wanted: impl Fn(&[u8]) -> bool) -> Table {
        let (mut reader, mut kept) = (Reader::new(self.0), Vec::with_capacity(self.0.len()));
        loop {
            let field = reader.rest();
            let (Ok(name), Ok(_)) = (reader.short_string(), Value::read(&mut reader)) else { return Table(kept) };
            if wanted(name) {
                kept.extend_from_slice(&field[..field.len() - reader.rest().len()]);
            }
        }
    }
}

impl fmt::Debug for TableRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(name, value)| (String::from_utf8_lossy(name), value))).finish()
    }
}

/// An owned table.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Table(Vec<u8>);

impl Table {
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a field, whose name must fit a short string.
    pub fn push<'v>(&mut self, name: impl AsRef<[u8]>, value: impl Into<Value<'v>>) {
        self.0.put_short_string(name.as_ref());
        value.into().write(&mut self.0);
    }

    #[must_use]
    pub fn with<'v>(mut self, name: impl AsRef<[u8]>, value: impl Into<Value<'v>>) -> Self {
        self.push(name, value);
        self
    }

    #[inline]
    pub fn view(&self) -> TableRef<'_> {
        TableRef(&self.0)
    }

    pub fn get(&self, name: impl AsRef<[u8]>) -> Option<Value<'_>> {
        self.view().get(name)
    }
}

impl<'v, N: AsRef<[u8]>> FromIterator<(N, Value<'v>)> for Table {
    fn from_iter<I: IntoIterator<Item = (N, Value<'v>)>>(fields: I) -> Self {
        fields.into_iter().fold(Self::new(), |table, (name, value)| table.with(name, value))
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

/// The encoded values of an array.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ArrayRef<'a>(&'a [u8]);

impl<'a> ArrayRef<'a> {
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn iter(self) -> impl Iterator<Item = Value<'a>> + Clone {
        let mut reader = Reader::new(self.0);
        std::iter::from_fn(move || Value::read(&mut reader).ok())
    }
}

impl fmt::Debug for ArrayRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// An owned array.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Array(Vec<u8>);

impl Array {
    pub fn push<'v>(&mut self, value: impl Into<Value<'v>>) {
        value.into().write(&mut self.0);
    }
}

impl<'v> FromIterator<Value<'v>> for Array {
    fn from_iter<I: IntoIterator<Item = Value<'v>>>(values: I) -> Self {
        let mut array = Self::default();
        values.into_iter().for_each(|value| array.push(value));
        array
    }
}
