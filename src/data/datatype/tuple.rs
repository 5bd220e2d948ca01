//! Tuples as elements.

use std::mem::offset_of;

use bytemuck::TransparentWrapper;

use super::{Datatype, Form};

/// A tuple of up to eight [`Datatype`]s, as an element of a buffer. It travels as a struct with those
/// fields does.
///
/// One tuple is a buffer as it is, and so is a tuple within a derived struct. Only slices need this:
/// Rust's coherence rules cannot tell a tuple from a `Pod`.
///
/// ```
/// use rmpi::Tuple;
///
/// # rmpi::local(2, |world| {
/// let edges = [(world.rank() as u32, 0.5_f64)];
/// let all = world.allgather(Tuple::slice(&edges))?;
/// assert_eq!(all, [Tuple((0, 0.5)), Tuple((1, 0.5))]);
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Tuple<T>(pub T);

// SAFETY: it is `repr(transparent)`, and asks nothing of its field.
unsafe impl<T> TransparentWrapper<T> for Tuple<T> {}

impl<T> Tuple<T> {
    /// The same memory, as elements.
    pub fn slice(tuples: &[T]) -> &[Self] {
        Self::wrap_slice(tuples)
    }

    /// The same, to receive into.
    pub fn slice_mut(tuples: &mut [T]) -> &mut [Self] {
        Self::wrap_slice_mut(tuples)
    }
}

macro_rules! tuples {
    ($(($($field:ident $index:tt),*))*) => {$(
        // SAFETY: these are its fields.
        unsafe impl<$($field: Datatype),*> Datatype for Tuple<($($field,)*)> {
            const FORM: &'static Form =
                &Form::of_struct::<Self>(&[$((offset_of!(Self, 0.$index), $field::FORM)),*]);
        }
    )*};
}

tuples! {
    (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5) (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
