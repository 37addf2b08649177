//! The macro that turns the table of methods into types and their codec.

/// Each row gives a struct, a variant of `Method` of the same name, and both directions of the codec. The types after
/// `skip` are reserved arguments: ignored when read, and written as zero or empty.
macro_rules! methods {
    ($(
        $class:literal $number:literal $text:literal $name:ident $(<$borrow:lifetime>)?
        $(skip($($before:ty),*))? { $($field:ident: $kind:ty),* } $(skip($($after:ty),*))?;
    )*) => {
        /// The payload of a method frame.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Method<'a> {
            $($name($name $(<$borrow>)?),)*
        }

        impl<'a> Method<'a> {
            #[inline]
            pub fn parse(payload: &'a [u8]) -> Result<Self, FrameError> {
                let mut reader = Reader::new(payload);
                let [c0, c1, m0, m1] =
                    reader.array().map_err(|cause| FrameError::BadMethod { method: MethodId::NONE, cause })?;
                let method = MethodId::new(u16::from_be_bytes([c0, c1]), u16::from_be_bytes([m0, m1]));
                match method {
                    $($name::ID => $name::read(reader).map(Self::$name),)*
                    _ => return Err(FrameError::UnknownMethod(method)),
                }
                .map_err(|cause| FrameError::BadMethod { method, cause })
            }

            #[inline]
            pub fn id(&self) -> MethodId {
                match self { $(Self::$name(_) => $name::ID,)* }
            }

            /// The name in the specification, such as `queue.declare-ok`.
            pub fn name(&self) -> &'static str {
                match self { $(Self::$name(_) => $text,)* }
            }
        }

        impl MethodId {
            /// The name in the specification, if there is such a method.
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $($name::ID => Some($text),)*
                    _ => None,
                }
            }
        }

        impl Encode for Method<'_> {
            fn encode(&self, out: &mut (impl BufMut + AsMut<[u8]>)) {
                match self { $(Self::$name(method) => method.encode(out),)* }
            }
        }

        $(
            #[doc = concat!("`", $text, "`")]
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            pub struct $name $(<$borrow>)? {
                $(pub $field: $kind,)*
            }

            #[allow(unused_mut, unused_variables, reason = "some methods have no arguments")]
            impl<'a> $name $(<$borrow>)? {
                pub const ID: MethodId = MethodId::new($class, $number);

                #[inline]
                fn read(mut reader: Reader<'a>) -> Result<Self, Malformed> {
                    let flags = &mut Flags::default();
                    $($(<$before>::read_from(&mut reader, flags)?;)*)?
                    let method = Self { $($field: Argument::read_from(&mut reader, flags)?,)* };
                    $($(<$after>::read_from(&mut reader, flags)?;)*)?
                    reader.finish().map(|()| method)
                }
            }

            #[allow(unused_variables, reason = "some methods have no arguments")]
            impl<'a> Encode for $name $(<$borrow>)? {
                #[inline]
                fn encode(&self, out: &mut (impl BufMut + AsMut<[u8]>)) {
                    let flags = &mut Flags::default();
                    out.put_u32($class << 16 | $number);
                    $($(<$before>::default().write_to(out, flags);)*)?
                    $(self.$field.write_to(out, flags);)*
                    $($(<$after>::default().write_to(out, flags);)*)?
                }
            }

            impl<'a> From<$name $(<$borrow>)?> for Method<'a> {
                fn from(method: $name $(<$borrow>)?) -> Self {
                    Self::$name(method)
                }
            }
        )*
    };
}

pub(super) use methods;
