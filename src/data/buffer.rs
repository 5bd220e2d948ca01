//! The types that a program can send from and receive into.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::element::{Element, ElementType};
use super::region::{Region, RegionMut};

/// The working halves of the public traits. Only `offload_support` names them outside.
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
}

/// Something to send: a slice, array, `Vec`, `Box<[T]>` or `Arc<[T]>` of [`Element`]s,
/// [`Bytes`](bytes::Bytes), one number, or a [`View`](crate::View). With the `ndarray` feature, also
/// any array or array view, which travels in logical order whatever its strides.
pub trait Buffer: sealed::Readable {}

/// Something to receive into: a slice, array, `Vec` or `Box<[T]>` of [`Element`]s, one number, a
/// [`ViewMut`](crate::ViewMut), or with the `ndarray` feature any mutable array. Its length is the
/// most that it takes; a `Vec` does not grow.
pub trait BufferMut: sealed::Writable {}

/// A buffer that a request can own: `Vec<T>`, `Box<[T]>`, `Arc<[T]>`, [`Bytes`](bytes::Bytes), or
/// with the `ndarray` feature an `Array`.
pub trait OwnedBuffer: sealed::OnHeap + Send + 'static {}

impl<B: sealed::Readable + ?Sized> Buffer for B {}
impl<B: sealed::Writable + ?Sized> BufferMut for B {}
impl<B: sealed::OnHeap + Send + 'static> OwnedBuffer for B {}

macro_rules! readable {
    ($([$($generics:tt)*] $buffer:ty),*) => {$(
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
        readable!([$($generics)*] $buffer);

        impl<$($generics)*> sealed::Writable for $buffer {
            #[inline]
            fn region_mut(&mut self) -> RegionMut<'_> {
                RegionMut::of(&mut self[..])
            }
        }
    )*};
}

macro_rules! single {
    ($($element:ty),*) => {$(
        impl sealed::Readable for $element {
            #[inline]
            fn region(&self) -> Region<'_> {
                Region::of(std::slice::from_ref(self))
            }
        }

        impl sealed::Writable for $element {
            #[inline]
            fn region_mut(&mut self) -> RegionMut<'_> {
                RegionMut::of(std::slice::from_mut(self))
            }
        }
    )*};
}

writable!([T: Element] [T], [T: Element, const N: usize] [T; N], [T: Element] Vec<T>, [T: Element] Box<[T]>);
readable!([T: Element] Arc<[T]>, [] bytes::Bytes);
single!(u8, i8, u16, i16, u32, i32, u64, i64, u128, i128, usize, isize, f32, f64, bool, char);

// SAFETY: it holds its elements by a pointer.
unsafe impl<T: Element> sealed::OnHeap for Vec<T> {}
// SAFETY: it holds its elements by a pointer.
unsafe impl<T: Element> sealed::OnHeap for Box<[T]> {}
// SAFETY: it holds its elements by a pointer.
unsafe impl<T: Element> sealed::OnHeap for Arc<[T]> {}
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
