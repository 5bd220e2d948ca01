//! Where a type's fields lie, as a constant that the derive can write.
//!
//! A value's *packed form* is its fields end to end, in the order of their declaration. So it does not
//! depend on how a compiler lays them out. The rule of [the parent](super) applies.

use std::{ptr, slice};

use bytemuck::checked::CheckedBitPattern;

use crate::data::copy::anew;
use crate::data::element::{Element, ElementType};

/// Makes so many values valid, of which each lies a stride after the one before. It returns whether
/// all were.
type Repair = unsafe fn(*mut u8, usize, isize) -> bool;

pub(super) enum Kind {
    Element(fn() -> ElementType, Repair),
    /// With its variants' bytes.
    Enum(fn() -> &'static [u8], Repair),
    Array(&'static Form, usize),
    /// Each field, after its offset.
    Struct(&'static [(usize, &'static Form)]),
}

/// How a type lies in memory.
pub struct Form {
    /// With its padding.
    pub(in crate::data) bytes: usize,
    pub(in crate::data) packed_bytes: usize,
    /// The packed form is the memory itself.
    pub(in crate::data) is_dense: bool,
    pub(super) has_enums: bool,
    pub(super) kind: Kind,
}

/// An enum without fields.
///
/// # Safety
/// It has no padding.
pub unsafe trait Fieldless: Copy + 'static {
    /// At least one. The first takes the place of invalid values.
    const VARIANTS: &'static [Self];
}

fn bytes_of_variants<E: Fieldless>() -> &'static [u8] {
    // SAFETY: they have no padding.
    unsafe { slice::from_raw_parts(E::VARIANTS.as_ptr().cast(), size_of_val(E::VARIANTS)) }
}

/// # Safety
/// As for [`Form::repair`], of values with the size of `T`.
#[inline(always)]
unsafe fn repair_each<T>(
    (first, count, stride): (*mut u8, usize, isize),
    is_valid: impl Fn(&[u8]) -> bool,
    blank: impl Fn(&mut [u8]),
) -> bool {
    let value = |index: usize, stride: isize| {
        let at = first.wrapping_offset(stride.wrapping_mul(index as isize));
        // SAFETY: the caller's promise; one slice lives at a time.
        unsafe { slice::from_raw_parts_mut(anew(at), size_of::<T>()) }
    };
    let are_valid = |stride| (0..count).fold(true, |all, at| all & is_valid(value(at, stride)));
    // A constant stride lets the compiler use vectors.
    let row = size_of::<T>() as isize;
    let all_valid = if stride == row { are_valid(row) } else { are_valid(stride) };
    if !all_valid {
        (0..count).map(|at| value(at, stride)).filter(|it| !is_valid(it)).for_each(blank);
    }
    all_valid
}

unsafe fn repair_elements<T: CheckedBitPattern>(
    first: *mut u8,
    count: usize,
    stride: isize,
) -> bool {
    let is_valid = |bytes: &[u8]| T::is_valid_bit_pattern(&bytemuck::pod_read_unaligned(bytes));
    // SAFETY: the caller's promise.
    unsafe { repair_each::<T>((first, count, stride), is_valid, |bytes| bytes.fill(0)) }
}

unsafe fn repair_enums<E: Fieldless>(first: *mut u8, count: usize, stride: isize) -> bool {
    let (variants, bytes) = (bytes_of_variants::<E>(), size_of::<E>());
    let is_valid = |value: &[u8]| bytes == 0 || variants.chunks_exact(bytes).any(|it| it == value);
    let blank = |value: &mut [u8]| value.copy_from_slice(&variants[..bytes]);
    // SAFETY: the caller's promise.
    unsafe { repair_each::<E>((first, count, stride), is_valid, blank) }
}

impl Form {
    const fn of_leaf<T>(kind: Kind) -> Self {
        let (bytes, has_enums) = (size_of::<T>(), matches!(kind, Kind::Enum(..)));
        Self { bytes, packed_bytes: bytes, is_dense: true, has_enums, kind }
    }

    pub(super) const fn of_element<T: Element>() -> Self {
        Self::of_leaf::<T>(Kind::Element(ElementType::of_element::<T>, repair_elements::<T>))
    }

    /// Of `E`.
    pub const fn of_enum<E: Fieldless>() -> Self {
        Self::of_leaf::<E>(Kind::Enum(bytes_of_variants::<E>, repair_enums::<E>))
    }

    /// Of an array of `count`.
    pub const fn of_array(item: &'static Self, count: usize) -> Self {
        let (bytes, packed_bytes) = (item.bytes * count, item.packed_bytes * count);
        Self { bytes, packed_bytes, kind: Kind::Array(item, count), ..*item }
    }

    /// Of a struct or tuple `T`, from its fields and their offsets.
    pub const fn of_struct<T>(fields: &'static [(usize, &'static Self)]) -> Self {
        let (mut packed_bytes, mut is_dense, mut has_enums, mut rest) = (0, true, false, fields);
        while let [(offset, field), others @ ..] = rest {
            is_dense &= field.bytes == 0 || (field.is_dense && *offset == packed_bytes);
            has_enums |= field.has_enums;
            (packed_bytes, rest) = (packed_bytes + field.packed_bytes, others);
        }
        let (bytes, kind) = (size_of::<T>(), Kind::Struct(fields));
        Self { bytes, packed_bytes, is_dense: is_dense && packed_bytes == bytes, has_enums, kind }
    }

    /// Its fields or items, each after its offset.
    fn parts(&self) -> impl Iterator<Item = (usize, &'static Self)> {
        let (fields, items) = match self.kind {
            Kind::Struct(fields) => (fields, None),
            Kind::Array(item, count) => {
                (&[][..], Some((0..count).map(move |index| (index * item.bytes, item))))
            }
            Kind::Element(..) | Kind::Enum(..) => (&[][..], None),
        };
        fields.iter().copied().chain(items.into_iter().flatten())
    }

    /// The offset of the first byte of the packed form.
    pub(in crate::data) fn first_offset(&self) -> usize {
        let first = self.parts().find(|(_, part)| part.packed_bytes > 0);
        first.map_or(0, |(offset, part)| offset + part.first_offset())
    }

    /// Visits, as (offset, length), the runs of one value at `origin`, in packed order.
    fn for_each_run(&self, origin: usize, visit: &mut impl FnMut(usize, usize)) {
        for (offset, part) in self.parts() {
            match part.is_dense {
                true => visit(origin + offset, part.bytes),
                false => part.for_each_run(origin + offset, visit),
            }
        }
    }

    /// Calls `copy` with the offset, the packed position and the length of each run.
    #[inline(always)]
    fn copy_runs(&self, packed_bytes: usize, mut copy: impl FnMut(usize, usize, usize)) {
        assert!(packed_bytes == self.packed_bytes);
        if self.is_dense {
            return copy(0, 0, self.bytes);
        }
        let mut position = 0;
        self.for_each_run(0, &mut |offset, bytes| {
            copy(offset, position, bytes);
            position += bytes;
        });
    }

    /// # Safety
    /// `value` is one of this form.
    #[inline(always)]
    pub(super) unsafe fn pack(&self, value: *const u8, packed: &mut [u8]) {
        // SAFETY: the runs lie within the value, and add up to the packed form.
        self.copy_runs(packed.len(), |offset, position, bytes| unsafe {
            ptr::copy_nonoverlapping(value.add(offset), packed.as_mut_ptr().add(position), bytes)
        });
    }

    /// # Safety
    /// `value` has room for one of this form.
    #[inline(always)]
    pub(super) unsafe fn unpack(&self, packed: &[u8], value: *mut u8) {
        // SAFETY: as in `pack`.
        self.copy_runs(packed.len(), |offset, position, bytes| unsafe {
            ptr::copy_nonoverlapping(packed.as_ptr().add(position), value.add(offset), bytes)
        });
    }

    /// Blanks the fields that are no value of their type, and returns whether there were none.
    ///
    /// # Safety
    /// The fields of `count` values from `first`, `stride` bytes apart, are initialised and the
    /// caller's to write.
    pub(in crate::data) unsafe fn repair(
        &self,
        first: *mut u8,
        count: usize,
        stride: isize,
    ) -> bool {
        if !self.is_checked() {
            return true;
        }
        // SAFETY: the caller's promise covers each part of each value.
        unsafe {
            match self.kind {
                Kind::Element(_, repair) | Kind::Enum(_, repair) => repair(first, count, stride),
                Kind::Array(item, items) if items > count => (0..count).fold(true, |all, index| {
                    let array = first.wrapping_offset(stride.wrapping_mul(index as isize));
                    all & item.repair(array, items, item.bytes as isize)
                }),
                _ => self.parts().fold(true, |all, (offset, part)| {
                    all & part.repair(first.wrapping_add(offset), count, stride)
                }),
            }
        }
    }

    /// Whether some bytes may be no value of it.
    pub(super) fn is_checked(&self) -> bool {
        match self.kind {
            Kind::Element(element, _) => !element().is_number(),
            Kind::Enum(..) => true,
            Kind::Array(item, _) => item.is_checked(),
            Kind::Struct(fields) => fields.iter().any(|(_, field)| field.is_checked()),
        }
    }
}
