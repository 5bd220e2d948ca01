//! Slices of elements, seen as bytes.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};

use super::datatype::{Datatype, Form};
use super::element::ElementType;
use crate::{Error, Result};

/// Whether a slice of `T` is its own packed form.
pub(crate) const fn is_dense<T: Datatype>() -> bool {
    T::FORM.is_dense
}

/// `T` must be [dense](is_dense).
#[inline(always)]
pub(crate) fn bytes_of<T: Datatype>(values: &[T]) -> &[u8] {
    assert!(is_dense::<T>());
    // SAFETY: they have no padding.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// Lets any bytes be written over elements, and makes them valid again when it goes. It must not
/// be forgotten.
pub(crate) struct BytesMut<'a> {
    bytes: &'a mut [u8],
    /// `None` if any bytes are valid.
    checked: Option<&'static Form>,
    element: ElementType,
}

impl<'a> BytesMut<'a> {
    #[inline]
    pub(crate) fn plain(bytes: &'a mut [u8]) -> Self {
        Self { bytes, checked: None, element: ElementType::BYTES }
    }

    /// `T` must be [dense](is_dense).
    #[inline(always)]
    pub(crate) fn of<T: Datatype>(values: &'a mut [T]) -> Self {
        assert!(is_dense::<T>());
        // SAFETY: they have no padding, and `drop` repairs invalid ones before the borrow ends.
        let bytes = unsafe {
            std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values))
        };
        Self { bytes, checked: T::traits().1.then_some(T::FORM), element: ElementType::of::<T>() }
    }

    /// # Safety
    /// `bytes` are whole values of the `checked` form, which is dense.
    #[inline]
    pub(super) unsafe fn new(
        bytes: &'a mut [u8],
        checked: Option<&'static Form>,
        element: ElementType,
    ) -> Self {
        Self { bytes, checked, element }
    }

    /// Gives up the bytes, and fails if an element had to be repaired.
    #[inline]
    pub(crate) fn finish(&mut self) -> Result<()> {
        if self.repair() { Ok(()) } else { Err(invalid_elements(self.element)) }
    }

    #[inline]
    fn repair(&mut self) -> bool {
        self.checked.is_none_or(|form| {
            let bytes = std::mem::take(&mut self.bytes);
            // SAFETY: they are whole values.
            unsafe {
                form.repair(bytes.as_mut_ptr(), bytes.len() / form.bytes, form.bytes as isize)
            }
        })
    }
}

#[cold]
pub(crate) fn invalid_elements(element: ElementType) -> Error {
    Error::InvalidData(format!(
        "it holds bytes that are no valid {element}; those elements were zeroed"
    ))
}

impl Deref for BytesMut<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl DerefMut for BytesMut<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.bytes
    }
}

impl Drop for BytesMut<'_> {
    #[inline]
    fn drop(&mut self) {
        self.repair();
    }
}
