//! The two sides of a call, as bytes: what a rank gives, and where it receives.

use std::mem;
use std::ops::Range;

use super::blocks::{Blocks, even};
use crate::Result;
use crate::data::{BytesMut, Datatype, Region, RegionMut, blank, blank_vec, packed_bytes};
use crate::engine::recycle::List;

/// Where each block lies in a buffer. Blocks that are written do not overlap.
#[derive(Clone, Copy)]
pub(crate) enum Places<'a> {
    /// End to end, with this many bytes each.
    Even(usize),
    /// End to end: where each starts and the last ends, in units of so many bytes.
    Starts(&'a [usize], usize),
    /// In any order and with any gaps, in units of so many bytes.
    Ranges(&'a [Range<usize>], usize),
    Packed(Blocks<'a>),
}

impl Places<'_> {
    /// Whether its blocks leave none of a buffer's `bytes` out.
    pub(super) fn cover(self, bytes: usize) -> bool {
        let Self::Ranges(ranges, unit) = self else { return true };
        ranges.iter().fold(0, |sum: usize, range| sum.saturating_add(range.len())) == bytes / unit
    }

    #[inline(always)]
    pub(crate) fn of(self, block: usize) -> Range<usize> {
        match self {
            Self::Even(bytes) => even(block, bytes),
            Self::Starts(starts, unit) => starts[block] * unit..starts[block + 1] * unit,
            Self::Ranges(ranges, unit) => ranges[block].start * unit..ranges[block].end * unit,
            Self::Packed(blocks) => blocks.of(block),
        }
    }
}

/// Blocks that each have a buffer of their own.
pub(crate) trait Slices: Sync {
    fn block(&self, index: usize) -> &[u8];
}

/// They must all be contiguous.
impl Slices for List<Region<'_>> {
    fn block(&self, index: usize) -> &[u8] {
        self[index].as_slice().expect("it is contiguous")
    }
}

/// What a rank gives to a call.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    /// Nothing, or `MPI_IN_PLACE`: the operand lies in the output.
    InPlace,
    /// One buffer. A call that needs blocks cuts it evenly.
    Whole(&'a [u8]),
    Placed(&'a [u8], Places<'a>),
    Apart(&'a dyn Slices),
}

impl<'a> Input<'a> {
    /// `None` in place.
    #[inline]
    pub(super) fn whole(self) -> Option<&'a [u8]> {
        match self {
            Self::InPlace => None,
            Self::Whole(bytes) | Self::Placed(bytes, _) => Some(bytes),
            Self::Apart(_) => unreachable!("this collective takes one buffer"),
        }
    }

    /// As so many blocks, unless it is in blocks already.
    #[inline]
    pub(super) fn cut(self, blocks: usize) -> Self {
        match self {
            Self::Whole(bytes) => Self::Placed(bytes, Places::Even(bytes.len() / blocks.max(1))),
            blocks => blocks,
        }
    }

    /// A buffer that is not cut is every block.
    #[inline(always)]
    pub(crate) fn block(self, index: usize) -> &'a [u8] {
        match self {
            Self::InPlace => &[],
            Self::Whole(bytes) => bytes,
            Self::Placed(bytes, places) => &bytes[places.of(index)],
            Self::Apart(slices) => slices.block(index),
        }
    }
}

/// A vector whose length only the call finds out.
pub(crate) trait Resize: Send {
    fn element_bytes(&self) -> usize;
    fn count(&self) -> usize;
    /// Keeps the first `count` elements, and adds blank ones.
    fn resize(&mut self, count: usize) -> RegionMut<'_>;
}

impl<T: Datatype> Resize for Vec<T> {
    fn element_bytes(&self) -> usize {
        packed_bytes::<T>()
    }

    fn count(&self) -> usize {
        self.len()
    }

    fn resize(&mut self, count: usize) -> RegionMut<'_> {
        if self.capacity() == 0 {
            // The kernel's fresh pages need no clearing.
            *self = blank_vec(count);
        } else {
            self.resize(count, blank());
        }
        RegionMut::of(self)
    }
}

/// Where a rank receives.
pub(crate) enum Output<'a> {
    /// Nowhere, or `MPI_IN_PLACE`: a scatter's root leaves its block in the input.
    InPlace,
    /// One buffer. A call that needs blocks cuts it evenly.
    Whole(BytesMut<'a>),
    Placed(BytesMut<'a>, Places<'a>),
    Apart(List<&'a mut [u8]>),
    /// One block, of a length that only its sender knows.
    Vec(&'a mut (dyn Resize + 'static)),
    /// Such blocks end to end, and the element at which each starts and the last ends.
    Parts(&'a mut (dyn Resize + 'static), &'a mut Vec<usize>),
}

impl<'a> Output<'a> {
    #[inline]
    pub(crate) fn of(bytes: &'a mut [u8]) -> Self {
        Self::Whole(BytesMut::plain(bytes))
    }

    /// `None` in place.
    #[inline]
    pub(super) fn whole(&mut self) -> Option<&mut [u8]> {
        match self {
            Self::InPlace => None,
            Self::Whole(bytes) => Some(bytes),
            _ => unreachable!("this collective takes one buffer"),
        }
    }

    #[inline]
    pub(super) fn bytes(&mut self) -> &mut [u8] {
        self.whole().unwrap_or_default()
    }

    /// As so many blocks, unless it is in blocks already. It serves one call.
    #[inline]
    pub(super) fn cut(&mut self, blocks: usize) -> BlocksMut<'_> {
        match self {
            Self::Placed(bytes, places) => BlocksMut::Placed(bytes, *places),
            Self::Apart(slices) => BlocksMut::Apart(mem::take(slices)),
            whole => {
                let bytes = whole.bytes();
                let places = Places::Even(bytes.len() / blocks.max(1));
                BlocksMut::Placed(bytes, places)
            }
        }
    }

    /// Fails if bytes arrived that are no valid element.
    #[inline]
    pub(super) fn finish(&mut self) -> Result<()> {
        match self {
            Self::Whole(bytes) | Self::Placed(bytes, _) => bytes.finish(),
            _ => Ok(()),
        }
    }
}

/// The blocks into which an algorithm receives.
pub(crate) enum BlocksMut<'a> {
    Placed(&'a mut [u8], Places<'a>),
    /// A C program may use the gaps between its blocks meanwhile, so no slice may span them.
    Apart(List<&'a mut [u8]>),
}

impl<'a> BlocksMut<'a> {
    #[inline(always)]
    pub(super) fn block(&mut self, index: usize) -> &mut [u8] {
        match self {
            Self::Placed(bytes, places) => &mut bytes[places.of(index)],
            Self::Apart(slices) => slices[index],
        }
    }

    /// All `count` blocks at once.
    pub(super) fn split(self, count: usize) -> List<&'a mut [u8]> {
        let (mut rest, places) = match self {
            Self::Placed(bytes, places) => (bytes, places),
            Self::Apart(slices) => return slices,
        };
        let filled = (0..count).map(|block| (places.of(block), block));
        let mut filled: List<_> = filled.filter(|(place, _)| !place.is_empty()).collect();
        filled.sort_unstable_by_key(|(place, _)| place.start);
        let mut blocks: List<_> = (0..count).map(|_| <&mut [u8]>::default()).collect();
        for (place, block) in filled.iter().rev() {
            (rest, blocks[*block]) = rest[..place.end].split_at_mut(place.start);
        }
        blocks
    }

    /// Gives each of `count` blocks once, if it has `bytes_min` or more.
    pub(super) fn dealer(
        self,
        count: usize,
        bytes_min: usize,
    ) -> impl FnMut(usize) -> Option<&'a mut [u8]> + Send {
        let mut blocks = self.split(count);
        move |index| Some(mem::take(&mut blocks[index])).filter(|block| block.len() >= bytes_min)
    }

    /// All blocks as one slice, if each lies in it from its entry of `starts` to the next.
    pub(super) fn as_packed(&mut self, starts: &[usize]) -> Option<&mut [u8]> {
        let Self::Placed(bytes, places) = self else { return None };
        let is_packed = |(block, &[start, end]): (usize, &[usize; 2])| {
            start == end || places.of(block) == (start..end)
        };
        starts
            .array_windows()
            .enumerate()
            .all(is_packed)
            .then(|| &mut bytes[..starts[starts.len() - 1]])
    }
}
