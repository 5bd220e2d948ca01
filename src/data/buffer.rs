//! The types that a program can send from and receive into.
#![allow(unsafe_code)]

use std::sync::Arc;

use bytemuck::TransparentWrapper;

use super::datatype::{Datatype, Tuple};
use super::element::ElementType;
use super::op::Located;
use super::region::{Region, RegionMut};

/// The working halves of the public traits. Only the hidden support modules name them outside.
pub(crate) mod sealed {
    use super::{Region, RegionMut};

    /// Makes a type a [`Buffer`](crate::Buffer).
    pub trait Readable {
        /// Its memory, for one operation.
        fn region(&self) -> Region<'_>;
    }

    /// Makes a type a [`BufferMut`](crate::BufferMut).
    pub trait Writable {
        /// Its memory, for one operation.
        fn region_mut(&mut self) -> RegionMut<'_>;
    }

    /// Makes a type an [`OwnedBuffer`](crate::OwnedBuffer).
    ///
    /// # Safety
    /// The elements stay where they are when the buffer moves.
    pub unsafe trait OnHeap {}

    /// A buffer that a call can take by value, without filling a mere copy.
    #[diagnostic::on_unimplemented(
        message = "a call would fill a copy of this `{Self}`",
        note = "lend the buffer with `&mut`"
    )]
    pub trait Lasting: super::Buffer + super::BufferMut {}
}

/// Something to send: one [`Data`] value or tuple; a slice, array, `Vec`, `Box<[T]>` or `Arc<[T]>` of a
/// [`Datatype`]; [`Bytes`](bytes::Bytes); or a [`View`](crate::View). With the `ndarray` feature, also
/// any array or array view, which travels in logical order whatever its strides.
pub trait Buffer: sealed::Readable {}

/// Something to receive into: one [`Data`] value or tuple; a slice, array, `Vec` or `Box<[T]>` of a
/// [`Datatype`]; a [`ViewMut`](crate::ViewMut); or with the `ndarray` feature any mutable array. Its
/// length is the most that it takes; a `Vec` does not grow.
pub trait BufferMut: sealed::Writable {}

/// A [`Buffer`] whose elements are `T`s, as a reduction needs to know.
pub trait BufferOf<T>: Buffer {}

/// A [`Datatype`] of which one value is a buffer too: numbers, `bool`, `char`, arrays of them, and
/// whatever derives it. It is the bound for generic code.
///
/// ```
/// fn pass_on<T: rmpi::Data>(world: &rmpi::Comm, mut value: T) -> rmpi::Result<T> {
///     let next = (world.rank() + 1) % world.size();
///     world.sendrecv_in_place(next, 0, rmpi::Any, 0, &mut value)?;
///     Ok(value)
/// }
/// assert_eq!(rmpi::local(2, |world| pass_on(&world, world.rank()))?, [1, 0]);
/// # Ok::<(), rmpi::Error>(())
/// ```
pub trait Data: Datatype + Buffer + BufferMut {}

impl<T: Datatype + Buffer + BufferMut> Data for T {}

/// A buffer that a request can own: `Vec<T>`, `Box<[T]>`, `Arc<[T]>`, [`Bytes`](bytes::Bytes), or
/// with the `ndarray` feature an `Array`.
pub trait OwnedBuffer: sealed::OnHeap + Send + 'static {}

impl<B: sealed::Readable + ?Sized> Buffer for B {}
impl<B: sealed::Writable + ?Sized> BufferMut for B {}
impl<B: sealed::OnHeap + Send + 'static> OwnedBuffer for B {}

macro_rules! readable {
    ($([$($generics:tt)*] $buffer:ty as $item:ty),*) => {$(
        impl<$($generics)*> BufferOf<$item> for $buffer {}

        impl<$($generics)*> sealed::Readable for $buffer {
            #[inline]
            fn region(&self) -> Region<'_> {
                Region::of(&self[..])
            }
        }
    )*};
}

macro_rules! writable {
    ($([$($generics:tt)*] $buffer:ty),*) => {$(
        readable!([$($generics)*] $buffer as T);

        impl<$($generics)*> sealed::Writable for $buffer {
            #[inline]
            fn region_mut(&mut self) -> RegionMut<'_> {
                RegionMut::of(&mut self[..])
            }
        }
    )*};
}

/// Makes one value of a type a buffer. It is an `$item`, or a wrapper's inside.
#[doc(hidden)]
#[macro_export]
macro_rules! __one_value_is_a_buffer {
    ([$($generics:tt)*] $value:ty, [$($bounds:tt)*]) => {
        $crate::__one_value_is_a_buffer!(
            [$($generics)*] $value, [$($bounds)*],
            $value, ::core::convert::identity, ::core::convert::identity
        );
    };
    ([$($generics:tt)*] $value:ty, [$($bounds:tt)*], $item:ty, $wrap:expr, $wrap_mut:expr) => {
        impl<$($generics)*> $crate::BufferOf<$item> for $value where $($bounds)* {}

        impl<$($generics)*> $crate::derive_support::Readable for $value where $($bounds)* {
            #[inline]
            fn region(&self) -> $crate::derive_support::Region<'_> {
                $crate::derive_support::Region::of::<$item>(::core::slice::from_ref($wrap(self)))
            }
        }

        impl<$($generics)*> $crate::derive_support::Writable for $value where $($bounds)* {
            #[inline]
            fn region_mut(&mut self) -> $crate::derive_support::RegionMut<'_> {
                let values = ::core::slice::from_mut($wrap_mut(self));
                $crate::derive_support::RegionMut::of::<$item>(values)
            }
        }
    };
}

macro_rules! single {
    ($($element:ty),*) => {$(__one_value_is_a_buffer!([] $element, []);)*};
}

macro_rules! tuples {
    () => {};
    ($first:ident $($field:ident)*) => {
        __one_value_is_a_buffer!(
            [$first: Datatype, $($field: Datatype),*] ($first, $($field),*), [],
            Tuple<Self>, Tuple::wrap_ref, Tuple::wrap_mut
        );
        tuples!($($field)*);
    };
}

writable!([T: Datatype] [T], [T: Datatype, const N: usize] [T; N], [T: Datatype] Vec<T>, [T: Datatype] Box<[T]>);
readable!([T: Datatype] Arc<[T]> as T, [] bytes::Bytes as u8);
single!(u8, i8, u16, i16, u32, i32, u64, i64, u128, i128, usize, isize, f32, f64, bool, char);
#[cfg(feature = "half")]
single!(half::f16, half::bf16);
#[cfg(feature = "num-complex")]
__one_value_is_a_buffer!([T] num_complex::Complex<T>, [Self: Datatype]);
__one_value_is_a_buffer!([T: Copy] Located<T>, [Self: Datatype]);
__one_value_is_a_buffer!([T] Tuple<T>, [Self: Datatype]);
tuples!(A B C D E F G H);

impl<T: Datatype> sealed::Lasting for Vec<T> {}
impl<T: Datatype> sealed::Lasting for Box<[T]> {}
impl<B: Buffer + BufferMut + ?Sized> sealed::Lasting for &mut B {}

impl<T, B: BufferOf<T> + ?Sized> BufferOf<T> for &B {}
impl<T, B: BufferOf<T> + ?Sized> BufferOf<T> for &mut B {}

// SAFETY: it holds its elements by a pointer.
unsafe impl<T: Datatype> sealed::OnHeap for Vec<T> {}
// SAFETY: it holds its elements by a pointer.
unsafe impl<T: Datatype> sealed::OnHeap for Box<[T]> {}
// SAFETY: it holds its elements by a pointer.
unsafe impl<T: Datatype> sealed::OnHeap for Arc<[T]> {}
// SAFETY: it holds its elements by a pointer.
unsafe impl sealed::OnHeap for bytes::Bytes {}

impl<B: sealed::Readable + ?Sized> sealed::Readable for &B {
    #[inline]
    fn region(&self) -> Region<'_> {
        (**self).region()
    }
}

impl<B: sealed::Readable + ?Sized> sealed::Readable for &mut B {
    #[inline]
    fn region(&self) -> Region<'_> {
        (**self).region()
    }
}

impl<B: sealed::Writable + ?Sized> sealed::Writable for &mut B {
    #[inline]
    fn region_mut(&mut self) -> RegionMut<'_> {
        (**self).region_mut()
    }
}

/// Bytes that are announced as another type.
pub(crate) struct Labelled(pub(crate) Vec<u8>, pub(crate) ElementType);

// SAFETY: it holds its elements by a pointer.
unsafe impl sealed::OnHeap for Labelled {}

impl sealed::Readable for Labelled {
    fn region(&self) -> Region<'_> {
        Region::of(&self.0).labelled(self.1)
    }
}

impl sealed::Writable for Labelled {
    fn region_mut(&mut self) -> RegionMut<'_> {
        RegionMut::of(&mut self.0).labelled(self.1)
    }
}
