//! The pair that `MinLoc` and `MaxLoc` work on.
#![allow(unsafe_code)]

use std::cmp::Ordering;
use std::fmt;

use bytemuck::{Pod, Zeroable};

/// A value and where it was found, such as a rank or a global index: the element of
/// [`MinLoc`](super::MinLoc) and [`MaxLoc`](super::MaxLoc).
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Located<T: Copy> {
    value: T,
    index: usize,
}

// SAFETY: zero is a valid value of both fields.
unsafe impl<T: Pod> Zeroable for Located<T> {}
// SAFETY: both fields are `Pod`, and `repr(C, packed)` leaves no padding.
unsafe impl<T: Pod> Pod for Located<T> {}

impl<T: Copy> Located<T> {
    /// `value`, found at `index`.
    pub fn new(value: T, index: usize) -> Self {
        Self { value, index }
    }

    /// What was found.
    pub fn value(self) -> T {
        self.value
    }

    /// Where it was found.
    pub fn index(self) -> usize {
        self.index
    }

    /// Whichever lies further towards `wanted`. NaN beats every number.
    #[inline]
    pub(super) fn extreme(self, other: Self, wanted: Ordering) -> Self
    where
        T: PartialOrd,
    {
        let is_nan = |value: T| value.partial_cmp(&value).is_none();
        let other_wins = match other.value().partial_cmp(&self.value()) {
            Some(Ordering::Equal) => other.index() < self.index(),
            Some(order) => order == wanted,
            None => {
                is_nan(other.value()) && (!is_nan(self.value()) || other.index() < self.index())
            }
        };
        if other_wins { other } else { self }
    }
}

impl<T: Copy + PartialEq> PartialEq for Located<T> {
    fn eq(&self, other: &Self) -> bool {
        (self.value(), self.index()) == (other.value(), other.index())
    }
}

impl<T: Copy + Eq> Eq for Located<T> {}

impl<T: Copy + fmt::Debug> fmt::Debug for Located<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Located")
            .field("value", &self.value())
            .field("index", &self.index())
            .finish()
    }
}
