//! Bounds what decoding may cost by the length of the message.
//!
//! bincode's own limit is a constant, which cannot suit both a damaged message of ten bytes and a
//! sound one of gigabytes, and it knows nothing of depth. So [`Limited`] wraps every party to the
//! decoding, and:
//! - asks for strings and byte strings as borrowed, which checks their length before any allocation;
//! - refuses sequences and maps that claim more items than the message can hold;
//! - refuses to nest deeper than a share of the stack.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use crate::sys::cpu::stack_position;
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor,
};

/// Half of what Rust gives a new thread.
const STACK_BYTES_MAX: usize = 1 << 20;
/// Every item takes a byte or more, except for the likes of `()`.
const EMPTY_ITEMS_MAX: usize = 1 << 20;

pub(super) struct Limits {
    items_left: Cell<usize>,
    stack_start: usize,
}

impl Limits {
    pub(super) fn for_message(bytes: usize) -> Self {
        Self { items_left: Cell::new(bytes + EMPTY_ITEMS_MAX), stack_start: stack_position() }
    }

    pub(super) fn seed<T>(&self) -> Limited<'_, PhantomData<T>> {
        self.on(PhantomData)
    }

    #[inline]
    fn on<X>(&self, inner: X) -> Limited<'_, X> {
        Limited { inner, limits: self }
    }

    /// Enters a value that holds others, `items` of them if the message says how many.
    #[inline]
    fn enter<E: Error>(&self, items: Option<usize>) -> Result<(), E> {
        if stack_position().abs_diff(self.stack_start) > STACK_BYTES_MAX {
            return Err(E::custom("it nests too deeply"));
        }
        let items = items.unwrap_or(0);
        let left = self.items_left.get().checked_sub(items);
        self.items_left
            .set(left.ok_or_else(|| E::custom(format_args!("it claims {items} items")))?);
        Ok(())
    }
}

/// A seed, deserializer, visitor or accessor that keeps to the limits, and hands them on.
pub(super) struct Limited<'l, X> {
    inner: X,
    limits: &'l Limits,
}

/// A visitor. `COUNTED` says that the number of items comes from the message, not from the type.
struct Visiting<'l, V, const COUNTED: bool>(V, &'l Limits);

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Limited<'_, S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(self.limits.on(from))
    }
}

/// Methods for values that hold no others, and so need no watching.
macro_rules! flat {
    ($($method:ident)*) => {
        flat!($($method => $method)*);
    };
    ($($method:ident => $inner:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
            self.inner.$inner(visitor)
        }
    )*};
}

macro_rules! nested {
    ($counted:literal: $($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(
            self,
            $($argument: $type,)*
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            self.inner.$method($($argument,)* Visiting::<V, $counted>(visitor, self.limits))
        }
    )*};
}

type Name = &'static str;

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Limited<'_, D> {
    type Error = D::Error;

    flat! {
        deserialize_bool deserialize_char deserialize_f32 deserialize_f64 deserialize_unit
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_str deserialize_bytes
        deserialize_any deserialize_identifier deserialize_ignored_any
    }
    flat! { deserialize_string => deserialize_str  deserialize_byte_buf => deserialize_bytes }
    nested! { true: deserialize_seq() deserialize_map() }
    nested! { false:
        deserialize_option()
        deserialize_unit_struct(name: Name)
        deserialize_newtype_struct(name: Name)
        deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: Name, length: usize)
        deserialize_struct(name: Name, fields: &'static [Name])
        deserialize_enum(name: Name, variants: &'static [Name])
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

impl<'de, V: Visitor<'de>, const COUNTED: bool> Visitor<'de> for Visiting<'_, V, COUNTED> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(f)
    }

    fn visit_unit<E: Error>(self) -> Result<V::Value, E> {
        self.0.visit_unit()
    }

    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.0.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<V::Value, D::Error> {
        self.1.enter(None)?;
        self.0.visit_some(self.1.on(from))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<V::Value, D::Error> {
        self.1.enter(None)?;
        self.0.visit_newtype_struct(self.1.on(from))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        self.1.enter(items.size_hint().filter(|_| COUNTED))?;
        self.0.visit_seq(self.1.on(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<V::Value, A::Error> {
        self.1.enter(entries.size_hint())?;
        self.0.visit_map(self.1.on(entries))
    }

    fn visit_enum<A: EnumAccess<'de>>(self, variant: A) -> Result<V::Value, A::Error> {
        self.1.enter(None)?;
        self.0.visit_enum(self.1.on(variant))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Limited<'_, A> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_element_seed(self.limits.on(seed))
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint()
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Limited<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(self.limits.on(seed))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(self.limits.on(seed))
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint()
    }
}

impl<'de, 'l, A: EnumAccess<'de>> EnumAccess<'de> for Limited<'l, A> {
    type Error = A::Error;
    type Variant = Limited<'l, A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        self.inner.variant_seed(seed).map(|(name, content)| (name, self.limits.on(content)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Limited<'_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.newtype_variant_seed(self.limits.on(seed))
    }

    nested! { false: tuple_variant(length: usize) struct_variant(fields: &'static [Name]) }
}
