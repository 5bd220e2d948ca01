//! Buffers as the collective algorithms want them: one slice, which is the program's own memory
//! where that is contiguous, and else a packed copy.
//!
//! Rules:
//! 1. A stage lives within one operation, so the rule of [`Memory`] covers its blocks.
//! 2. A slice covers the bytes of blocks and no others: the program may be using the gaps.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::slice;

use super::{List, Memory};
use crate::collective::Scratch;

pub(super) struct Stage<'m> {
    blocks: &'m [Memory],
    /// The program's memory, or `copy`.
    start: *mut u8,
    bytes: usize,
    copy: Option<Scratch>,
}

// SAFETY: it points into `copy`, or into memory that any thread may use.
unsafe impl Send for Stage<'_> {}
// SAFETY: as above.
unsafe impl Sync for Stage<'_> {}

#[inline]
fn overlap(one: &Memory, other: &Memory) -> bool {
    one.start().zip(other.start()).is_some_and(|(first, second)| {
        first < second.wrapping_add(other.bytes()) && second < first.wrapping_add(one.bytes())
    })
}

impl<'m> Stage<'m> {
    #[inline]
    pub(super) fn of(memory: &'m Memory) -> Self {
        Self::direct(memory).unwrap_or_else(|| Self::packed(slice::from_ref(memory)))
    }

    /// The program's own memory, if that is contiguous.
    #[inline]
    pub(super) fn direct(memory: &'m Memory) -> Option<Self> {
        let blocks = slice::from_ref(memory);
        Some(Self { blocks, start: memory.start()?, bytes: memory.bytes(), copy: None })
    }

    /// As [`of`](Self::of), but a copy if `memory` overlaps `other`. The standard forbids that, and
    /// programs do it all the same.
    #[inline]
    pub(super) fn apart_from(memory: &'m Memory, other: &Memory) -> Self {
        if overlap(memory, other) {
            Self::packed(slice::from_ref(memory))
        } else {
            Self::of(memory)
        }
    }

    /// Several blocks as one slice, if each begins where the one before ends.
    pub(super) fn abutting(blocks: &'m [Memory]) -> Option<Self> {
        let mut filled = blocks.iter().filter(|block| block.bytes() > 0).peekable();
        let (start, mut bytes) = (filled.peek()?.start()?, 0);
        for block in filled {
            block.start().filter(|&at| at == start.wrapping_add(bytes))?;
            bytes += block.bytes();
        }
        Some(Self { blocks, start, bytes, copy: None })
    }

    /// Each block as a slice of its own, if all are contiguous and no two overlap.
    pub(super) fn disjoint(blocks: &'m [Memory]) -> Option<List<Self>> {
        let mut filled: List<_> = blocks.iter().filter(|block| block.bytes() > 0).collect();
        filled.sort_unstable_by_key(|block| block.start());
        let are_apart = filled.iter().all(|block| block.start().is_some())
            && filled.array_windows().all(|[first, second]| !overlap(first, second));
        are_apart.then(|| blocks.iter().map(Self::of).collect())
    }

    /// Room for the blocks end to end, which the call must fill.
    pub(super) fn blank(blocks: &'m [Memory]) -> Self {
        let mut copy = Scratch::new(blocks.iter().map(Memory::bytes).sum());
        Self { blocks, start: copy.as_mut_ptr(), bytes: copy.len(), copy: Some(copy) }
    }

    /// A copy of the blocks, end to end.
    pub(super) fn packed(blocks: &'m [Memory]) -> Self {
        let mut stage = Self::blank(blocks);
        let mut rest = &mut stage[..];
        for block in blocks {
            block.pack_into(rest.split_off_mut(..block.bytes()).expect("it has room for all"));
        }
        stage
    }

    /// Makes what was written to the slice appear in the program's memory.
    #[inline]
    pub(super) fn write_back(&self) {
        if self.copy.is_some() {
            self.unpack();
        }
    }

    fn unpack(&self) {
        let mut rest = &self[..];
        for block in self.blocks {
            block.unpack(rest.split_off(..block.bytes()).expect("the copy holds every block"));
        }
    }
}

impl Deref for Stage<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: rules 1 and 2.
        unsafe { slice::from_raw_parts(self.start, self.bytes) }
    }
}

impl DerefMut for Stage<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: rules 1 and 2.
        unsafe { slice::from_raw_parts_mut(self.start, self.bytes) }
    }
}
