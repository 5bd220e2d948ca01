//! A Rust program's buffers as the algorithms want them: its own memory where that is contiguous, and
//! else a packed copy, which is a *stage*.

use std::ops::Range;
use std::slice;

use super::layout::{Input, Output, Places};
use super::scratch::Scratch;
use crate::Result;
use crate::data::{
    BytesMut, Datatype, Region, RegionMut, bytes_of, invalid_elements, is_dense, packed_bytes,
};
use crate::engine::recycle::{List, Placed};

/// What a rank gives to a call.
pub(crate) enum Source<'a> {
    /// Nothing, or `MPI_IN_PLACE`.
    InPlace,
    /// A slice whose type says that it needs no stage.
    Direct(Input<'a>),
    Whole(Region<'a>),
    Cut(Region<'a>, Places<'a>),
    Blocks(List<Region<'a>>),
}

/// Where it receives.
pub(crate) enum Sink<'a> {
    /// Likewise, or no slice at all.
    Direct(Output<'a>),
    Whole(RegionMut<'a>),
    Cut(RegionMut<'a>, Places<'a>),
    Blocks(List<RegionMut<'a>>),
}

/// In a box, since most calls have none and would only carry its room around.
pub(crate) type Stage = Placed<Packed>;

/// Blocks end to end.
pub(crate) struct Packed {
    packed: Scratch,
    /// Where each starts, and the last ends.
    starts: List<usize>,
}

impl Packed {
    fn blank(lengths: impl ExactSizeIterator<Item = usize>) -> Stage {
        let (mut starts, mut end) = (List::with_capacity(lengths.len() + 1), 0_usize);
        starts.push(0);
        starts.extend(lengths.map(|bytes| {
            end = end.strict_add(bytes);
            end
        }));
        Placed::new(Self { packed: Scratch::new(end), starts })
    }

    fn block(&mut self, index: usize) -> &mut [u8] {
        &mut self.packed[self.starts[index]..self.starts[index + 1]]
    }

    /// It has one block, which these `lengths` add up to.
    pub(crate) fn cut(&mut self, lengths: impl Iterator<Item = usize>) {
        self.starts = [0].into_iter().chain(lengths).collect();
        (1..self.starts.len()).for_each(|block| self.starts[block] += self.starts[block - 1]);
    }
}

impl<'a> Source<'a> {
    #[inline(always)]
    pub(crate) fn of<T: Datatype>(values: &'a [T]) -> Self {
        match is_dense::<T>() {
            true => Self::Direct(Input::Whole(bytes_of(values))),
            false => Self::Whole(Region::of(values)),
        }
    }

    #[inline(always)]
    pub(crate) fn ranges<T: Datatype>(values: &'a [T], ranges: &'a [Range<usize>]) -> Self {
        Self::cut(values, Places::Ranges(ranges, packed_bytes::<T>()))
    }

    /// With the element at which each block starts, and the last ends.
    #[inline(always)]
    pub(crate) fn starts<T: Datatype>(values: &'a [T], starts: &'a [usize]) -> Self {
        Self::cut(values, Places::Starts(starts, packed_bytes::<T>()))
    }

    #[inline(always)]
    fn cut<T: Datatype>(values: &'a [T], places: Places<'a>) -> Self {
        match is_dense::<T>() {
            true => Self::Direct(Input::Placed(bytes_of(values), places)),
            false => Self::Cut(Region::of(values), places),
        }
    }

    pub(crate) fn blocks<T: Datatype>(blocks: impl IntoIterator<Item = &'a [T]>) -> Self {
        Self::Blocks(blocks.into_iter().map(Region::of).collect())
    }

    #[inline(always)]
    pub(crate) fn regions(&self) -> &[Region<'a>] {
        match self {
            Self::InPlace | Self::Direct(_) => &[],
            Self::Whole(region) | Self::Cut(region, _) => slice::from_ref(region),
            Self::Blocks(blocks) => blocks,
        }
    }

    #[inline]
    pub(crate) fn is_foreign(&self) -> bool {
        self.regions().iter().any(|region| region.transfer().is_some())
    }

    /// Its one buffer, whole.
    pub(crate) fn uncut(self) -> Self {
        self.regions().first().cloned().map_or(Self::InPlace, Self::Whole)
    }

    /// A copy of it.
    pub(crate) fn stage(&self) -> Result<Stage> {
        let mut stage = Packed::blank(self.regions().iter().map(Region::bytes));
        for (index, region) in self.regions().iter().enumerate() {
            region.pack_into(0, stage.block(index));
            region.finish()?;
        }
        Ok(stage)
    }

    /// Itself, if it holds no region.
    #[inline(always)]
    pub(super) fn direct(&self) -> Option<Input<'a>> {
        match self {
            Self::InPlace => Some(Input::InPlace),
            Self::Direct(input) => Some(*input),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn needs_stage(&self) -> bool {
        self.regions().iter().any(|region| region.as_slice().is_none())
    }

    /// It has a `stage` if it needs one. One that is in place and has a stage is that.
    #[inline(always)]
    pub(crate) fn open<'s>(&'s self, stage: Option<&'s Stage>) -> Input<'s> {
        let bytes = |region: &'s Region<'_>| match stage {
            Some(stage) => &*stage.packed,
            None => region.as_slice().expect("it is contiguous"),
        };
        match (self, stage) {
            (Self::Direct(input), _) => *input,
            (Self::Whole(region), _) => Input::Whole(bytes(region)),
            (Self::Cut(region, places), _) => Input::Placed(bytes(region), *places),
            (_, Some(stage)) => Input::Placed(&stage.packed, Places::Starts(&stage.starts, 1)),
            (Self::Blocks(blocks), None) => Input::Apart(blocks),
            (Self::InPlace, None) => Input::InPlace,
        }
    }
}

impl<'a> Sink<'a> {
    /// Nowhere, or `MPI_IN_PLACE`.
    pub(crate) const IN_PLACE: Self = Self::Direct(Output::InPlace);

    #[inline(always)]
    pub(crate) fn of<T: Datatype>(values: &'a mut [T]) -> Self {
        match is_dense::<T>() {
            true => Self::Direct(Output::Whole(BytesMut::of(values))),
            false => Self::Whole(RegionMut::of(values)),
        }
    }

    #[inline(always)]
    pub(crate) fn ranges<T: Datatype>(values: &'a mut [T], ranges: &'a [Range<usize>]) -> Self {
        let places = Places::Ranges(ranges, packed_bytes::<T>());
        match is_dense::<T>() {
            true => Self::Direct(Output::Placed(BytesMut::of(values), places)),
            false => Self::Cut(RegionMut::of(values), places),
        }
    }

    /// A vector whose length the call finds out.
    pub(crate) fn vec<T: Datatype>(values: &'a mut Vec<T>) -> Self {
        Self::Direct(Output::Vec(values))
    }

    /// The same, with the element at which each sender's block starts, and the last ends.
    pub(crate) fn parts<T: Datatype>(values: &'a mut Vec<T>, starts: &'a mut Vec<usize>) -> Self {
        Self::Direct(Output::Parts(values, starts))
    }

    /// Its one buffer, whole.
    pub(crate) fn uncut(self) -> Self {
        match self {
            Self::Cut(region, _) => Self::Whole(region),
            Self::Blocks(mut blocks) => blocks.pop().map_or(Self::IN_PLACE, Self::Whole),
            whole => whole,
        }
    }

    /// The first `bytes` of that.
    pub(crate) fn shortened(self, bytes: usize) -> Self {
        match self.uncut() {
            Self::Whole(region) => Self::Whole(region.shortened(bytes)),
            none => none,
        }
    }

    fn regions(&mut self) -> &mut [RegionMut<'a>] {
        match self {
            Self::Whole(region) | Self::Cut(region, _) => slice::from_mut(region),
            Self::Blocks(blocks) => blocks,
            Self::Direct(_) => &mut [],
        }
    }

    #[inline(always)]
    pub(super) fn needs_stage(&self) -> bool {
        match self {
            Self::Whole(region) | Self::Cut(region, _) => !region.is_dense(),
            Self::Blocks(blocks) => !blocks.iter().all(RegionMut::is_plain),
            Self::Direct(_) => false,
        }
    }

    /// Room for it, which holds what it holds if that `is_read` or the call leaves gaps.
    pub(super) fn stage(&mut self, is_read: bool) -> Stage {
        let has_gaps = matches!(self, Self::Cut(all, places) if !places.cover(all.bytes()));
        let mut stage = Packed::blank(self.regions().iter().map(RegionMut::bytes));
        for (index, region) in self.regions().iter().enumerate().filter(|_| is_read || has_gaps) {
            region.contents().pack_into(0, stage.block(index));
        }
        stage
    }

    /// It has a `stage` if it needs one. It serves one call.
    #[inline(always)]
    pub(super) fn open<'s>(&'s mut self, stage: Option<&'s mut Stage>) -> Output<'s> {
        const DENSE: &str = "it needs no stage";
        match (self, stage.map(|stage| &mut **stage)) {
            (Self::Direct(output), _) => std::mem::replace(output, Output::InPlace),
            (Self::Whole(region), None) => Output::Whole(region.as_bytes().expect(DENSE)),
            (Self::Whole(_), Some(stage)) => Output::of(&mut stage.packed),
            (Self::Cut(all, places), None) => Output::Placed(all.as_bytes().expect(DENSE), *places),
            (Self::Cut(_, places), Some(stage)) => {
                Output::Placed(BytesMut::plain(&mut stage.packed), *places)
            }
            (Self::Blocks(blocks), None) => Output::Apart(
                blocks.iter_mut().map(|it| it.as_plain_bytes().expect(DENSE)).collect(),
            ),
            (Self::Blocks(_), Some(Packed { packed, starts })) => {
                Output::Placed(BytesMut::plain(packed), Places::Starts(starts, 1))
            }
        }
    }

    /// Makes what was written to its stage appear in the program's memory.
    pub(super) fn write_back(&mut self, stage: &mut Stage) -> Result<()> {
        let mut outcome = Ok(());
        for (index, region) in self.regions().iter_mut().enumerate() {
            region.unpack(0, stage.block(index));
            outcome = outcome.and(settle(region));
        }
        outcome
    }
}

/// Follows the writing of all of `region`. It fails if bytes arrived that are no valid element.
pub(crate) fn settle(region: &mut RegionMut<'_>) -> Result<()> {
    match region.repair(region.bytes()) {
        true => region.finish(),
        false => Err(invalid_elements(region.element())),
    }
}
