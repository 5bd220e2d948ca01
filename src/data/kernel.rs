//! The loops that move scattered bytes. Each picks its instructions once for many runs.
//!
//! Rule: the caller may read every byte that it names as a source, and write every byte that it
//! names as a destination; all are initialised, and none is both.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ops::Range;
use std::{ptr, slice};

use super::copy::{anew, copy_bytes};
use super::datatype::Datatype;
use super::shape::{Batch, Shape, Strided};

/// Structs are copied one field at a time, in groups that fill about this much of the cache.
const GROUP_BYTES: usize = 4 << 10;
/// Fewer structs than this do not pay for setting up a loop for each field.
const GROUP_ITEMS_MIN: usize = 4;
/// What two unlike shapes pass through at a time. It stays in the first-level cache.
const BOUNCE_BYTES: usize = 8 << 10;

/// The first of some runs, and the step to the next.
#[derive(Clone, Copy)]
struct Cursor {
    at: *mut u8,
    stride: isize,
}

impl Cursor {
    #[inline(always)]
    fn new(base: *mut u8, Strided { offset, stride }: Strided) -> Self {
        Self { at: base.wrapping_offset(offset), stride }
    }

    #[inline(always)]
    fn shifted(self, bytes: isize) -> Self {
        Self { at: self.at.wrapping_offset(bytes), ..self }
    }

    #[inline(always)]
    fn advance(&mut self, runs: usize) {
        *self = self.shifted(self.stride.wrapping_mul(runs as isize));
    }
}

/// Copies `N` to `2 * N` bytes as their first and last `N`.
///
/// # Safety
/// The rule.
#[inline(always)]
unsafe fn copy_ends<const N: usize>(to: *mut u8, from: *const u8, bytes: usize) {
    // SAFETY: the rule.
    unsafe {
        ptr::copy_nonoverlapping(from, to, N);
        ptr::copy_nonoverlapping(from.add(bytes - N), to.add(bytes - N), N);
    }
}

/// Copies `count` runs of `bytes` each.
///
/// # Safety
/// The rule.
#[inline(always)]
unsafe fn copy_runs(mut to: Cursor, mut from: Cursor, count: usize, bytes: usize) {
    macro_rules! each {
        ($copy:expr) => {
            for _ in 0..count {
                // SAFETY: the rule.
                unsafe { $copy };
                to.advance(1);
                from.advance(1);
            }
        };
    }
    match bytes {
        8 => each!(ptr::copy_nonoverlapping(anew(from.at), anew(to.at), 8)),
        4 => each!(ptr::copy_nonoverlapping(anew(from.at), anew(to.at), 4)),
        16 => each!(ptr::copy_nonoverlapping(anew(from.at), anew(to.at), 16)),
        1 => each!(ptr::copy_nonoverlapping(anew(from.at), anew(to.at), 1)),
        2..4 => each!(copy_ends::<2>(anew(to.at), anew(from.at), bytes)),
        5..8 => each!(copy_ends::<4>(anew(to.at), anew(from.at), bytes)),
        9..16 => each!(copy_ends::<8>(anew(to.at), anew(from.at), bytes)),
        17..=32 => each!(copy_ends::<16>(anew(to.at), anew(from.at), bytes)),
        33..=64 => each!(copy_ends::<32>(anew(to.at), anew(from.at), bytes)),
        65..=128 => each!(copy_ends::<64>(anew(to.at), anew(from.at), bytes)),
        _ => each!(copy_bytes(
            slice::from_raw_parts_mut(anew(to.at), bytes),
            slice::from_raw_parts(anew(from.at), bytes)
        )),
    }
}

/// [`copy_runs`], of which a program needs only one copy.
///
/// # Safety
/// The rule.
#[inline(never)]
unsafe fn copy_strided(to: Cursor, from: Cursor, count: usize, bytes: usize) {
    // SAFETY: the rule.
    unsafe { copy_runs(to, from, count, bytes) }
}

/// As destination and source.
#[inline(always)]
fn directed<const PACKS: bool>(scattered: Cursor, packed: Cursor) -> (Cursor, Cursor) {
    if PACKS { (packed, scattered) } else { (scattered, packed) }
}

/// Copies a batch whose items have several runs.
///
/// # Safety
/// The rule.
#[inline(never)]
unsafe fn copy_structs<const PACKS: bool>(
    mut items: Cursor,
    mut packed: Cursor,
    batch: &Batch<'_>,
) {
    let cached_bytes = batch.item_bytes + items.stride.unsigned_abs().min(64 * batch.runs.len());
    let group_max = if batch.count < GROUP_ITEMS_MIN { 1 } else { GROUP_BYTES / cached_bytes };
    let mut left = batch.count;
    while left > 0 {
        let group = if group_max < GROUP_ITEMS_MIN { 1 } else { group_max.min(left) };
        let mut field = packed;
        for run in batch.runs {
            let (to, from) = directed::<PACKS>(items.shifted(run.offset), field);
            // SAFETY: the rule.
            unsafe {
                match group {
                    1 => copy_runs(to, from, 1, run.bytes),
                    _ => copy_strided(to, from, group, run.bytes),
                }
            }
            field = field.shifted(run.bytes as isize);
        }
        items.advance(group);
        packed.advance(group);
        left -= group;
    }
}

/// Copies `part` of the packed form of `shape` at `base` to the row at `packed`, or from it.
///
/// # Safety
/// The rule.
unsafe fn transfer<const PACKS: bool>(
    shape: &Shape,
    base: *mut u8,
    part: Range<usize>,
    mut packed: *mut u8,
) {
    shape.walk(part, |batch| {
        let items = Cursor::new(base, batch.items);
        let row = Cursor { at: packed, stride: batch.item_bytes as isize };
        packed = packed.wrapping_add(batch.count * batch.item_bytes);
        // SAFETY: the rule; the batches add up to `part`.
        unsafe {
            let [run] = batch.runs else { return copy_structs::<PACKS>(items, row, &batch) };
            let (to, from) = directed::<PACKS>(items.shifted(run.offset), row);
            copy_strided(to, from, batch.count, run.bytes);
        }
    });
}

/// Fills `into` with the packed form of `shape` at `base`, from `position` on.
///
/// # Safety
/// The rule.
pub(super) unsafe fn pack(shape: &Shape, base: *const u8, position: usize, into: &mut [u8]) {
    let part = position..position.strict_add(into.len());
    // SAFETY: the rule.
    unsafe { transfer::<true>(shape, base.cast_mut(), part, into.as_mut_ptr()) }
}

impl Shape {
    /// Fills `into` with the start of its packed form in `values`. It must pick whole ones of them,
    /// without their padding.
    #[inline]
    pub(crate) fn gather<T: Datatype>(&self, values: &[T], into: &mut [u8]) {
        assert!(self.lies_within(size_of_val(values)));
        // SAFETY: every run is fields of `values`.
        unsafe { pack(self, values.as_ptr().cast(), 0, into) }
    }
}

/// The inverse of [`pack`].
///
/// # Safety
/// The rule.
pub(super) unsafe fn unpack(shape: &Shape, base: *mut u8, position: usize, from: &[u8]) {
    let part = position..position.strict_add(from.len());
    // SAFETY: the rule.
    unsafe { transfer::<false>(shape, base, part, from.as_ptr().cast_mut()) }
}

/// Copies from one shape to another, as much as both have.
///
/// # Safety
/// The rule.
pub(super) unsafe fn copy(to: &Shape, to_base: *mut u8, from: &Shape, from_base: *const u8) {
    let were_alike = to.walk_beside(from, |[to, from], count, bytes| {
        let (to, from) = (Cursor::new(to_base, to), Cursor::new(from_base.cast_mut(), from));
        // SAFETY: the rule.
        unsafe { copy_strided(to, from, count, bytes) }
    });
    if were_alike {
        return;
    }
    // Not on the stack, of which a C program's thread may have only twice as much.
    thread_local!(static BOUNCE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    let (bytes, mut bounce) =
        (to.bytes().min(from.bytes()), BOUNCE.try_with(Cell::take).unwrap_or_default());
    bounce.resize(BOUNCE_BYTES, 0);
    for position in (0..bytes).step_by(BOUNCE_BYTES) {
        let piece = &mut bounce[..BOUNCE_BYTES.min(bytes - position)];
        // SAFETY: the rule.
        unsafe {
            pack(from, from_base, position, piece);
            unpack(to, to_base, position, piece);
        }
    }
    let _ = BOUNCE.try_with(|kept| kept.set(bounce));
}
