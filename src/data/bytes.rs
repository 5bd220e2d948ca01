//! Slices of elements, seen as bytes.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};

use super::element::{Element, ElementType, Repair, repair_for};
use crate::{Error, Result};

#[inline]
pub(crate) fn bytes_of<T: Element>(values: &[T]) -> &[u8] {
    bytemuck::cast_slice(values)
}

/// Lets any bytes be written over elements, and makes them valid again when it goes. It must not
/// be forgotten.
pub(crate) struct BytesMut<'a> {
    bytes: &'a mut [u8],
    repair: Option<Repair>,
    element: ElementType,
}

impl<'a> BytesMut<'a> {
    #[inline]
    pub(crate) fn new<T: Element>(values: &'a mut [T]) -> Self {
        // SAFETY: an element has no padding, and `drop` repairs invalid ones before the borrow ends.
        let bytes = unsafe {
            std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values))
        };
        Self { bytes, repair: repair_for::<T>(), element: ElementType::of::<T>() }
    }

    /// Gives up the bytes, and fails if an element had to be repaired.
    #[inline]
    pub(crate) fn finish(&mut self) -> Result<()> {
        if self.repair() { Ok(()) } else { Err(invalid_elements(self.element)) }
    }

    #[inline]
    fn repair(&mut self) -> bool {
        self.repair.is_none_or(|repair| repair(std::mem::take(&mut self.bytes)))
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
