//! The types that messages are made of: elements, and structs that travel field by field.
//!
//! Rule: a type's [`Form`] is true of it. Its fields lie where that says, they are all of it but
//! its padding, and any valid values of them make a valid whole.
#![allow(unsafe_code)]

mod description;
mod form;
mod tuple;

use std::alloc::{self, Layout};
use std::mem::MaybeUninit;
use std::ptr;

pub(super) use self::description::describe;
pub use self::form::{Fieldless, Form};
pub use self::tuple::Tuple;
use super::element::{DERIVED_BYTES_MAX, Element, ElementType};

/// What buffers and collectives hold: any [`Element`], any type that derives [`Data`](trait@crate::Data),
/// and a [`Tuple`].
///
/// # Safety
/// Only the derive implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an element of a message",
    note = "derive `rmpi::Data` (the feature `derive`), or send it with an `_object` method",
    note = "a slice of tuples is one of `rmpi::Tuple`s through `Tuple::slice`"
)]
pub unsafe trait Datatype: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const FORM: &'static Form;

    /// What a message announces, and whether some bytes are no value of the type.
    #[doc(hidden)]
    #[inline]
    fn traits() -> (ElementType, bool) {
        const { assert!(Self::FORM.packed_bytes <= DERIVED_BYTES_MAX, "a struct is 8 MiB at most") };
        describe(Self::FORM, |it| (it.element, it.is_checked))
    }

    /// The value of these bytes. Unless it `is_checked`, any bytes must be one.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn read_packed(packed: &[u8], is_checked: bool) -> Self {
        let mut value = MaybeUninit::<Self>::uninit();
        // SAFETY: by the rule, this fills every field with a valid value.
        unsafe {
            Self::FORM.unpack(packed, value.as_mut_ptr().cast());
            if is_checked {
                Self::FORM.repair(value.as_mut_ptr().cast(), 1, 0);
            }
            value.assume_init()
        }
    }
}

// SAFETY: it is one field, without padding.
unsafe impl<T: Element> Datatype for T {
    const FORM: &'static Form = &Form::of_element::<T>();

    #[inline(always)]
    fn traits() -> (ElementType, bool) {
        let element = ElementType::of_element::<T>();
        (element, !element.is_number())
    }

    #[inline(always)]
    unsafe fn read_packed(packed: &[u8], _: bool) -> Self {
        bytemuck::checked::try_pod_read_unaligned(packed).unwrap_or_else(|_| T::zeroed())
    }
}

impl ElementType {
    #[inline(always)]
    pub(crate) fn of<T: Datatype>() -> Self {
        const { assert!(packed_bytes::<T>() > 0, "a zero-sized type cannot be counted in a message") };
        T::traits().0
    }
}

/// The length of a `T` in a message.
#[inline(always)]
pub(crate) const fn packed_bytes<T: Datatype>() -> usize {
    T::FORM.packed_bytes
}

/// Reads values from their packed form, at any alignment. A field that is not valid reads as blank.
#[inline(always)]
pub(crate) fn reader<T: Datatype>() -> impl Fn(&[u8]) -> T + Copy {
    let (_, is_checked) = T::traits();
    // SAFETY: the flag is the type's own.
    move |packed| unsafe { T::read_packed(packed, is_checked) }
}

#[inline(always)]
pub(crate) fn write_packed<T: Datatype>(value: T, packed: &mut [u8]) {
    // SAFETY: the rule.
    unsafe { T::FORM.pack(ptr::from_ref(&value).cast(), packed) }
}

/// All zeroes, but for enums that have no such variant.
pub(crate) fn blank<T: Datatype>() -> T {
    let mut value = MaybeUninit::<T>::zeroed();
    // SAFETY: by the rule, the repair makes it valid.
    unsafe {
        T::FORM.repair(value.as_mut_ptr().cast(), 1, 0);
        value.assume_init()
    }
}

/// So many [`blank`] values. `None` if memory is short.
pub(crate) fn try_blank_vec<T: Datatype>(count: usize) -> Option<Vec<T>> {
    const { assert!(size_of::<T>() > 0, "a zero-sized type cannot be counted in a message") };
    if count == 0 {
        return Some(Vec::new());
    }
    // SAFETY: the layout is a vector's and not empty, and by the rule the repair makes all valid.
    unsafe {
        let first = ptr::NonNull::new(alloc::alloc_zeroed(Layout::array::<T>(count).ok()?))?;
        // The kernel's fresh pages need no clearing, so leave them untouched where that can be.
        if T::FORM.has_enums {
            T::FORM.repair(first.as_ptr(), count, size_of::<T>() as isize);
        }
        Some(Vec::from_raw_parts(first.as_ptr().cast(), count, count))
    }
}

/// The same, where the length is the program's own.
pub(crate) fn blank_vec<T: Datatype>(count: usize) -> Vec<T> {
    try_blank_vec(count).unwrap_or_else(|| panic!("out of memory for {count} elements"))
}
