//! `ndarray`'s arrays and views as buffers. Whatever their strides, the message holds their
//! elements in logical order, the last index running fastest.
//!
//! Rule: an array's pointer, shape and strides name initialised elements, which a borrow of the
//! array lends; a mutable borrow lends them to nobody else.
#![allow(unsafe_code)]

use std::sync::Arc;

use ndarray::{Array, ArrayBase, ArrayRef, Data, DataMut, Dimension};

use super::buffer::sealed::{Lasting, OnHeap, Readable, Writable};
use super::shape::{Loop, Shape};
use super::strides::{self, Loops, Spacing};
use super::{BufferOf, Datatype, Region, RegionMut};

fn shape_of<T: Datatype, D: Dimension>(array: &ArrayRef<T, D>) -> Arc<Shape> {
    // An axis of one element may have any stride at all.
    let axes = array.shape().iter().zip(array.strides()).rev().filter(|&(&count, _)| count != 1);
    let loops =
        axes.map(|(&count, stride)| Loop { count, stride: stride * size_of::<T>() as isize });
    strides::shape_of(T::FORM, &Loops::from_iter(loops), Spacing::Together)
        .expect("a broadcast view of more than isize::MAX bytes cannot be sent")
}

impl<T: Datatype, D: Dimension> Readable for ArrayRef<T, D> {
    fn region(&self) -> Region<'_> {
        match self.as_slice() {
            Some(values) => Region::of(values),
            // SAFETY: the rule.
            None => unsafe { Region::from_raw(self.as_ptr(), &shape_of(self)) },
        }
    }
}

impl<T: Datatype, D: Dimension> Writable for ArrayRef<T, D> {
    fn region_mut(&mut self) -> RegionMut<'_> {
        if self.is_standard_layout() {
            return RegionMut::of(self.as_slice_mut().expect("its layout is standard"));
        }
        let shape = shape_of(self);
        // SAFETY: the rule.
        unsafe { RegionMut::from_raw(self.as_mut_ptr(), &shape) }
    }
}

impl<T: Datatype, S: Data<Elem = T>, D: Dimension> Readable for ArrayBase<S, D> {
    fn region(&self) -> Region<'_> {
        (**self).region()
    }
}

impl<T: Datatype, S: DataMut<Elem = T>, D: Dimension> Writable for ArrayBase<S, D> {
    fn region_mut(&mut self) -> RegionMut<'_> {
        // Dereferencing gives a shared array elements of its own first.
        (**self).region_mut()
    }
}

// SAFETY: it holds its elements in a vector.
unsafe impl<T: Datatype, D: Dimension> OnHeap for Array<T, D> {}

impl<T: Datatype, D: Dimension> BufferOf<T> for ArrayRef<T, D> {}

impl<T: Datatype, S: Data<Elem = T>, D: Dimension> BufferOf<T> for ArrayBase<S, D> {}

impl<T: Datatype, S: DataMut<Elem = T>, D: Dimension> Lasting for ArrayBase<S, D> {}
