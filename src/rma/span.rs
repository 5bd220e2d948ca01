//! Window memory, which other threads and processes may read and write at any moment.
//!
//! Rules:
//! 1. Whoever holds a [`Span`] keeps its memory mapped.
//! 2. The compiler sees no access to it but aligned atomic words. All else is copied by a routine
//!    that it cannot see into, so a race garbles values and no more.
//! 3. A slice over it is made only while nobody can write it, as under the exclusive lock. In a C
//!    program's window the latch is enough for a long run: MPI lets only other accumulates meet it.
//!    A short one may be a flag that its owner polls.
//! 4. Every read acquires and every write releases. A program that polls a flag and then reads data
//!    therefore sees what was written before the flag, also on processors that reorder loads. On
//!    x86 neither costs an instruction.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use crate::data::op::atomic::Kernel;
use crate::sys::memory::MEMMOVE;

/// # Safety
/// Both sides are mapped for `bytes`.
#[inline(always)]
unsafe fn copy_unseen(to: *mut u8, from: *const u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    if crate::sys::x86_copy::has_vectors_for(bytes)
        && bytes <= crate::tuning::Tuning::get().vector_copy_bytes_max
        && to.addr().abs_diff(from.addr()) >= bytes
    {
        // SAFETY: the caller's promise, and the rest was just tested.
        return unsafe { crate::sys::x86_copy::copy_raw_by_vectors(to, from, bytes) };
    }
    // SAFETY: the caller's promise. The volatile read hides which function this is: rule 2.
    unsafe { (&raw const MEMMOVE).read_volatile()(to.cast(), from.cast(), bytes) };
}

/// Bytes in a row.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    start: *mut u8,
    bytes: usize,
}

// SAFETY: rule 2 does not depend on the thread.
unsafe impl Send for Span {}
// SAFETY: as above.
unsafe impl Sync for Span {}

impl Span {
    pub(crate) const EMPTY: Self = Self { start: std::ptr::dangling_mut(), bytes: 0 };

    /// # Safety
    /// The rules, for those bytes, which are writable.
    pub(crate) unsafe fn new(start: *mut u8, bytes: usize) -> Self {
        Self { start, bytes }
    }

    #[inline(always)]
    pub(crate) fn start(self) -> *mut u8 {
        self.start
    }

    #[inline(always)]
    pub(crate) fn bytes(self) -> usize {
        self.bytes
    }

    /// Both, if `next` begins where this one ends. It may be used while both may.
    pub(crate) fn joined(self, next: Self) -> Option<Self> {
        let bytes = self.bytes + next.bytes;
        (self.start.wrapping_add(self.bytes) == next.start).then_some(Self { bytes, ..self })
    }

    /// `None` if that reaches outside.
    #[inline(always)]
    pub(crate) fn cut(self, offset: usize, bytes: usize) -> Option<Self> {
        (offset <= self.bytes && bytes <= self.bytes - offset)
            .then(|| Self { start: self.start.wrapping_add(offset), bytes })
    }

    #[inline(always)]
    fn as_word(&self) -> Option<&AtomicU64> {
        let word = self.start.cast::<AtomicU64>();
        // SAFETY: rules 1 and 2.
        (self.bytes == size_of::<u64>() && word.is_aligned()).then(|| unsafe { &*word })
    }

    #[inline(always)]
    pub(crate) fn read(self, to: &mut [u8]) {
        self.read_relaxed(to);
        fence(Acquire);
    }

    #[inline(always)]
    pub(crate) fn write(self, from: &[u8]) {
        fence(Release);
        self.write_relaxed(from);
    }

    #[inline(always)]
    fn read_relaxed(self, to: &mut [u8]) {
        assert!(to.len() == self.bytes);
        match self.as_word() {
            Some(word) => to.copy_from_slice(&word.load(Relaxed).to_ne_bytes()),
            // SAFETY: rule 1.
            None => unsafe { copy_unseen(to.as_mut_ptr(), self.start, self.bytes) },
        }
    }

    #[inline(always)]
    fn write_relaxed(self, from: &[u8]) {
        assert!(from.len() == self.bytes);
        match self.as_word() {
            Some(word) => word.store(bytemuck::pod_read_unaligned(from), Relaxed),
            // SAFETY: rule 1.
            None => unsafe { copy_unseen(self.start, from.as_ptr(), self.bytes) },
        }
    }

    /// Applies `kernel` in place.
    ///
    /// # Safety
    /// Rule 3.
    pub(crate) unsafe fn combine(self, kernel: &dyn Kernel, operands: &[u8]) {
        fence(Release);
        // SAFETY: rule 1, and the caller's promise.
        kernel.apply(unsafe { self.as_mut_slice() }, operands);
    }

    /// # Safety
    /// Rules 1 and 3, for `'a`.
    pub(crate) unsafe fn as_slice<'a>(self) -> &'a [u8] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.start, self.bytes) }
    }

    /// # Safety
    /// Rules 1 and 3, for `'a`.
    pub(crate) unsafe fn as_mut_slice<'a>(self) -> &'a mut [u8] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.bytes) }
    }
}

/// Fills `packed`, which is as long as `runs` together.
#[inline(always)]
pub(crate) fn gather(runs: &[Span], mut packed: &mut [u8]) {
    for run in runs {
        run.read_relaxed(packed.split_off_mut(..run.bytes).expect("the runs add up to the length"));
    }
    fence(Acquire);
}

/// The way back.
#[inline(always)]
pub(crate) fn scatter(runs: &[Span], mut packed: &[u8]) {
    fence(Release);
    for run in runs {
        run.write_relaxed(packed.split_off(..run.bytes).expect("the runs add up to the length"));
    }
}
