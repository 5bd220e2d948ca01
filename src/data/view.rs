//! Scattered values that are borrowed, as buffers.
//!
//! Rule: a view's shape, from its base, picks whole values that its borrow lends, without their padding.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;

use super::buffer::BufferOf;
use super::buffer::sealed::{Lasting, Readable, Writable};
use super::datatype::{Datatype, Form};
use super::region::{Region, RegionMut};
use super::shape::{Loop, Shape};
use super::strides::{self, Loops, Spacing};
use crate::{Error, Result};

/// Some values of a container, in an order: a [`Buffer`](crate::Buffer). A [`Layout`](crate::Layout)
/// makes one of a slice, and [`strided`](Self::strided) or [`of`](Self::of) of any other container.
#[derive(Clone)]
pub struct View<'a, T> {
    places: Places,
    borrow: PhantomData<&'a [T]>,
}

/// A [`View`] that is a [`BufferMut`](crate::BufferMut) too.
pub struct ViewMut<'a, T> {
    places: Places,
    borrow: PhantomData<&'a mut [T]>,
}

#[derive(Clone)]
struct Places {
    base: *mut u8,
    shape: Arc<Shape>,
}

// SAFETY: it stands for the borrow beside it, which says what threads may do.
unsafe impl Send for Places {}
// SAFETY: as above.
unsafe impl Sync for Places {}

impl<'a, T: Datatype> View<'a, T> {
    /// `shape` picks whole values.
    pub(super) fn within(values: &'a [T], shape: Arc<Shape>) -> Self {
        assert!(shape.lies_within(size_of_val(values)));
        let places = Places { base: values.as_ptr().cast_mut().cast(), shape };
        Self { places, borrow: PhantomData }
    }

    /// An array of `shape` within `values`, of which index `[i, j]` is `values[first + i * strides[0] +
    /// j * strides[1]]`. It travels with the last index running fastest. Fails if it reaches outside.
    ///
    /// ```
    /// # rmpi::local(1, |world| {
    /// let by_columns = [1, 4, 2, 5, 3, 6];
    /// world.send(0, 0, &rmpi::View::strided(&by_columns, 0, [2, 3], [1, 2])?)?;
    /// assert_eq!(world.recv::<i32>(0, 0)?.0, [1, 2, 3, 4, 5, 6]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn strided<const D: usize>(
        values: &'a [T],
        first: usize,
        shape: [usize; D],
        strides: [isize; D],
    ) -> Result<Self> {
        let slice = (values.as_ptr().cast_mut().cast(), values.len());
        Ok(Self {
            places: Places::strided(T::FORM, slice, first, &shape, &strides)?,
            borrow: PhantomData,
        })
    }

    /// The values that `items` lends, in that order, for a container that shows no slice:
    /// `View::of(matrix.row(2).iter())`. It notes where each lies, and they are then packed one by one.
    pub fn of(items: impl IntoIterator<Item = &'a T>) -> Self {
        let addresses = items.into_iter().map(|item| ptr::from_ref(item).expose_provenance());
        Self { places: Places::at(T::FORM, addresses), borrow: PhantomData }
    }
}

impl<'a, T: Datatype> ViewMut<'a, T> {
    /// `shape` picks whole values.
    pub(super) fn within(values: &'a mut [T], shape: Arc<Shape>) -> Self {
        assert!(shape.lies_within(size_of_val(values)));
        Self { places: Places { base: values.as_mut_ptr().cast(), shape }, borrow: PhantomData }
    }

    /// As [`View::strided`]. It also fails unless each axis steps past all that the finer ones span,
    /// so that no value comes twice.
    #[track_caller]
    pub fn strided<const D: usize>(
        values: &'a mut [T],
        first: usize,
        shape: [usize; D],
        strides: [isize; D],
    ) -> Result<Self> {
        let slice = (values.as_mut_ptr().cast(), values.len());
        let places = Places::strided(T::FORM, slice, first, &shape, &strides)?;
        let mut axes: [_; D] = std::array::from_fn(|at| (strides[at].unsigned_abs(), shape[at]));
        axes.sort_unstable();
        let grow = |span, &(stride, count): &(usize, usize)| match count {
            1 => Some(span),
            _ => (stride >= span).then(|| span + (count - 1) * stride),
        };
        if !shape.contains(&0) && axes.iter().try_fold(1, grow).is_none() {
            return Err(Error::argument(format!(
                "the axes of shape {shape:?} with strides {strides:?} overlap, so it can only be sent from"
            )));
        }
        Ok(Self { places, borrow: PhantomData })
    }

    /// As [`View::of`]: `ViewMut::of(matrix.row_mut(2).iter_mut())`.
    pub fn of(items: impl IntoIterator<Item = &'a mut T>) -> Self {
        let addresses = items.into_iter().map(|item| ptr::from_mut(item).expose_provenance());
        Self { places: Places::at(T::FORM, addresses), borrow: PhantomData }
    }
}

/// Evenly spaced values, or rows of them.
#[derive(Clone, Copy)]
struct Progression<S> {
    first: usize,
    last: usize,
    steps: Loop,
    /// What its members have in common.
    inner: S,
}

/// Joins each member to those before it, for as long as they are alike and evenly spaced.
#[inline]
fn progressions<S: Copy + PartialEq>(
    mut members: impl Iterator<Item = (usize, S)>,
) -> impl Iterator<Item = Progression<S>> {
    let mut next = members.next();
    std::iter::from_fn(move || {
        let (first, inner) = next.take()?;
        let mut all =
            Progression { first, last: first, steps: Loop { count: 1, stride: 0 }, inner };
        next = members.find(|&(address, theirs)| {
            let stride = address.wrapping_sub(all.last) as isize;
            let fits = theirs == inner && (all.steps.count == 1 || stride == all.steps.stride);
            if fits {
                (all.last, all.steps) = (address, Loop { count: all.steps.count + 1, stride });
            }
            !fits
        });
        Some(all)
    })
}

impl Places {
    #[track_caller]
    fn strided(
        form: &'static Form,
        (start, length): (*mut u8, usize),
        first: usize,
        counts: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let find = || {
            let axes = counts.iter().zip(strides).rev().filter(|&(&count, _)| count != 1);
            let loops = axes.map(|(&count, stride)| {
                Some(Loop { count, stride: stride.checked_mul(form.bytes as isize)? })
            });
            let shape =
                strides::shape_of(form, &loops.collect::<Option<Loops>>()?, Spacing::Together)?;
            let (origin, span) = (first as i128 * form.bytes as i128, shape.span());
            let is_inside = origin + span.start as i128 >= 0
                && origin + span.end as i128 <= (length * form.bytes) as i128;
            let base = start.wrapping_add(origin as usize);
            (is_inside || shape.bytes() == 0).then_some(Self { base, shape })
        };
        match find() {
            Some(places) => Ok(places),
            None => Err(Error::argument(format!(
                "shape {counts:?} with strides {strides:?} from element {first} is not within a slice of {length}"
            ))),
        }
    }

    /// Of values whose provenance is exposed. Each may be an allocation of its own, so no run spans two,
    /// and the kernels reach each [anew](super::copy::anew).
    fn at(form: &'static Form, addresses: impl Iterator<Item = usize>) -> Self {
        let rows = progressions(addresses.map(|address| (address, ())));
        let mut blocks = progressions(rows.map(|row| (row.first, row.steps))).peekable();
        let loops = |block: &Progression<Loop>| {
            Loops::from_iter([block.inner, block.steps].into_iter().filter(|it| it.count != 1))
        };
        let none = Loop { count: 0, stride: 0 };
        let first =
            blocks.next().unwrap_or(Progression { first: 0, last: 0, steps: none, inner: none });
        let shape = match blocks.peek() {
            None => strides::shape_of(form, &loops(&first), Spacing::Apart),
            Some(_) => {
                let shapes = std::iter::once(first).chain(blocks).map(|block| {
                    let shape =
                        strides::repeat(strides::item_shape(form), &loops(&block), Spacing::Apart);
                    shape?.shifted(block.first.wrapping_sub(first.first) as isize)
                });
                shapes.collect::<Option<_>>().and_then(Shape::joined_apart).map(Arc::new)
            }
        };
        let shape = shape.expect("the values span more than isize::MAX bytes");
        Self { base: ptr::with_exposed_provenance_mut(first.first), shape }
    }
}

macro_rules! views {
    ($($view:ident)*) => {$(
        impl<T: Datatype> BufferOf<T> for $view<'_, T> {}

        impl<T: Datatype> Readable for $view<'_, T> {
            fn region(&self) -> Region<'_> {
                // SAFETY: the rule.
                unsafe { Region::from_raw(self.places.base.cast::<T>(), &self.places.shape) }
            }
        }

        impl<T> fmt::Debug for $view<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut view = f.debug_struct(stringify!($view));
                view.field("bytes", &self.places.shape.bytes()).finish_non_exhaustive()
            }
        }
    )*};
}

views!(View ViewMut);

impl<T: Datatype> Lasting for ViewMut<'_, T> {}

impl<T: Datatype> Writable for ViewMut<'_, T> {
    fn region_mut(&mut self) -> RegionMut<'_> {
        // SAFETY: the rule.
        unsafe { RegionMut::from_raw(self.places.base.cast::<T>(), &self.places.shape) }
    }
}
