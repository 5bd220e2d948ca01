//! A C program's buffers as the collective algorithms want them: slices of its own memory where that
//! is contiguous, and else of a packed copy.
//!
//! Rules:
//! 1. A slice lives within one operation, so the rule of [`Memory`] covers it.
//! 2. A slice covers the bytes of one block and no others: the program may be using the gaps.
//! 3. An operation takes the blocks that it writes once, and reads them through those slices only.
#![allow(unsafe_code)]

use std::ops::Range;
use std::slice;

use super::{List, Memory};
use crate::collective::{Scratch, Slices};

#[inline]
fn overlap(one: &Memory, other: &Memory) -> bool {
    one.start().zip(other.start()).is_some_and(|(first, second)| {
        first < second.wrapping_add(other.bytes()) && second < first.wrapping_add(one.bytes())
    })
}

/// The program's own memory, if that is contiguous and apart from the buffer that is `written`. The
/// standard forbids an overlap, and programs have them all the same.
#[inline]
pub(super) fn readable<'m>(memory: &'m Memory, written: Option<&Memory>) -> Option<&'m [u8]> {
    let start = memory.start().filter(|_| !written.is_some_and(|it| overlap(memory, it)))?;
    // SAFETY: the rules.
    Some(unsafe { slice::from_raw_parts(start, memory.bytes()) })
}

/// The program's own memory, if that is contiguous.
#[inline]
#[expect(clippy::mut_from_ref, reason = "a `Memory` is a pointer")]
pub(super) fn writable(memory: &Memory) -> Option<&mut [u8]> {
    // SAFETY: the rules.
    Some(unsafe { slice::from_raw_parts_mut(memory.start()?, memory.bytes()) })
}

/// Each block, if all are contiguous and no two overlap.
pub(super) fn all_writable(blocks: &[Memory]) -> Option<List<&mut [u8]>> {
    let mut filled: List<_> = blocks.iter().filter(|block| block.bytes() > 0).collect();
    filled.sort_unstable_by_key(|block| block.start());
    let are_apart = filled.iter().all(|block| block.start().is_some())
        && filled.array_windows().all(|[first, second]| !overlap(first, second));
    are_apart.then(|| blocks.iter().map(|block| writable(block).unwrap_or_default()).collect())
}

/// Its blocks must all be [`readable`].
impl Slices for List<Memory> {
    fn block(&self, index: usize) -> &[u8] {
        readable(&self[index], None).expect("it is contiguous")
    }
}

/// Room for some blocks, end to end.
pub(super) struct Stage<'m> {
    blocks: &'m [Memory],
    pub(super) packed: Scratch,
    /// Where each block starts, and the last ends.
    pub(super) starts: List<usize>,
}

impl<'m> Stage<'m> {
    /// One that the call must fill.
    pub(super) fn blank(blocks: &'m [Memory]) -> Self {
        Self::cropped(blocks, usize::MAX)
    }

    /// The same for the first `bytes_max` of each block.
    #[inline]
    pub(super) fn cropped(blocks: &'m [Memory], bytes_max: usize) -> Self {
        let mut starts = List::with_capacity(blocks.len() + 1);
        starts.push(0);
        for (index, block) in blocks.iter().enumerate() {
            let end = starts[index] + block.bytes().min(bytes_max);
            starts.push(end);
        }
        Self { blocks, packed: Scratch::new(starts[blocks.len()]), starts }
    }

    pub(super) fn copy_of(blocks: &'m [Memory]) -> Self {
        let mut stage = Self::blank(blocks);
        for (block, &start) in blocks.iter().zip(stage.starts.iter()) {
            block.pack_into(&mut stage.packed[start..][..block.bytes()]);
        }
        stage
    }

    /// The part `place` of `room`, with `short` over its start.
    #[cold]
    pub(super) fn padded(short: &Memory, room: &Memory, place: Range<usize>) -> Self {
        let mut packed = Scratch::new(place.len());
        room.source().pack_into(place.start, &mut packed);
        short.pack_into(&mut packed[..short.bytes()]);
        Self { blocks: &[], packed, starts: List::default() }
    }

    /// Makes what was written here appear in the program's memory.
    pub(super) fn write_back(&self) {
        for (block, &[start, end]) in self.blocks.iter().zip(self.starts.array_windows()) {
            block.unpack(&self.packed[start..end]);
        }
    }
}
