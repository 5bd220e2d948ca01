//! The encoding of every control message.
//!
//! Integers are base-128 varints, and strings and lists start with their length. A *record* is a
//! little-endian `u32` length followed by fields in order. A *message* is a record whose first
//! field is its kind. Two rules let programs and launchers of different ages talk:
//!
//! 1. A reader skips a message of unknown kind, and whatever follows the fields that it knows.
//! 2. A field added later comes last and is an `Option`, which reads as `None` where a record ends.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

/// Bytes that no writer of this encoding produces.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("malformed control message: {0}")]
pub(crate) struct Malformed(pub(crate) &'static str);

/// A value that can travel. Every encoding takes at least one byte.
pub(crate) trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Result<Self, Malformed>;
}

/// An enum declared with [`messages!`].
pub(crate) trait Message: Wire {
    /// Reads the inside of a record; `None` if its kind is unknown.
    fn from_body(body: &[u8]) -> Result<Option<Self>, Malformed>;

    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.put(&mut out);
        out
    }
}

pub(crate) const LENGTH_BYTES: usize = 4;

pub(crate) fn put_record(out: &mut Vec<u8>, fields: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len() + LENGTH_BYTES;
    out.resize(start, 0);
    fields(out);
    // An oversized record is announced as such, for its reader to refuse.
    let length = u32::try_from(out.len() - start).unwrap_or(u32::MAX);
    out[start - LENGTH_BYTES..start].copy_from_slice(&length.to_le_bytes());
}

pub(crate) fn take_record<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = u32::from_le_bytes(Wire::take(input)?);
    take_bytes(input, length as usize)
}

fn take_bytes<'a>(input: &mut &'a [u8], count: usize) -> Result<&'a [u8], Malformed> {
    input.split_off(..count).ok_or(Malformed("it ends early"))
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    bytes.len().put(out);
    out.extend_from_slice(bytes);
}

/// Declares a struct that travels as a record.
macro_rules! record {
    ($(#[$meta:meta])* $vis:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field_vis:vis $field:ident: $type:ty,)*
    }) => {
        $(#[$meta])*
        $vis struct $name { $($(#[$field_meta])* $field_vis $field: $type,)* }

        impl $crate::protocol::wire::Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $crate::protocol::wire::put_record(out, |out| {
                    $($crate::protocol::wire::Wire::put(&self.$field, out);)*
                });
            }

            fn take(input: &mut &[u8]) -> Result<Self, $crate::protocol::wire::Malformed> {
                let mut body = $crate::protocol::wire::take_record(input)?;
                Ok(Self { $($field: $crate::protocol::wire::Wire::take(&mut body)?,)* })
            }
        }
    };
}

/// Declares an enum whose variants travel as messages. A kind's number is never reused.
macro_rules! messages {
    ($(#[$meta:meta])* $vis:vis enum $name:ident {
        $($(#[$variant_meta:meta])* $kind:literal => $variant:ident
            $({ $($field:ident: $type:ty),* $(,)? })?,)*
    }) => {
        $(#[$meta])*
        $vis enum $name { $($(#[$variant_meta])* $variant $({ $($field: $type),* })?,)* }

        const _: () = {
            use $crate::protocol::wire::{Malformed, Message, Wire, put_record, take_record};

            impl Message for $name {
                fn from_body(mut body: &[u8]) -> Result<Option<Self>, Malformed> {
                    Ok(Some(match u32::take(&mut body)? {
                        $($kind => Self::$variant $({ $($field: Wire::take(&mut body)?),* })?,)*
                        _ => return Ok(None),
                    }))
                }
            }

            impl Wire for $name {
                fn put(&self, out: &mut Vec<u8>) {
                    put_record(out, |out| match self {
                        $(Self::$variant $({ $($field),* })? => {
                            <u32 as Wire>::put(&$kind, out);
                            $($(Wire::put($field, out);)*)?
                        })*
                    });
                }

                fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
                    Self::from_body(take_record(input)?)?.ok_or(Malformed("an unknown kind"))
                }
            }
        };
    };
}

pub(crate) use {messages, record};

impl Wire for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = Wire::take(input)?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed("an integer without an end"))
    }
}

macro_rules! narrow_integers {
    ($($type:ty),*) => {$(
        impl Wire for $type {
            fn put(&self, out: &mut Vec<u8>) {
                (*self as u64).put(out);
            }

            fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
                u64::take(input)?.try_into().map_err(|_| Malformed("an integer out of range"))
            }
        }
    )*};
}

narrow_integers!(u16, u32, usize);

impl Wire for i32 {
    fn put(&self, out: &mut Vec<u8>) {
        self.cast_unsigned().put(out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        u32::take(input).map(u32::cast_signed)
    }
}

impl Wire for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        Wire::take(input).map(|[byte]: [u8; 1]| byte != 0)
    }
}

impl<const N: usize> Wire for [u8; N] {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        let mut array = [0; N];
        array.copy_from_slice(take_bytes(input, N)?);
        Ok(array)
    }
}

impl Wire for Vec<u8> {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self, out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        let count = usize::take(input)?;
        take_bytes(input, count).map(<[u8]>::to_vec)
    }
}

impl Wire for String {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self.as_bytes(), out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        String::from_utf8(Wire::take(input)?).map_err(|_| Malformed("text that is not UTF-8"))
    }
}

impl Wire for OsString {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self.as_bytes(), out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        Wire::take(input).map(OsString::from_vec)
    }
}

impl Wire for PathBuf {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self.as_os_str().as_bytes(), out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        OsString::take(input).map(PathBuf::from)
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        let count = usize::take(input)?;
        if count > input.len() {
            return Err(Malformed("a list longer than its message"));
        }
        (0..count).map(|_| T::take(input)).collect()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        let present = !input.is_empty() && bool::take(input)?;
        present.then(|| T::take(input)).transpose()
    }
}

impl<T: Wire> Wire for Box<T> {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        T::take(input).map(Box::new)
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok((A::take(input)?, B::take(input)?))
    }
}
