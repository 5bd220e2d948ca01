//! Where in a file the bytes of a call lie.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::invalid;
use crate::data::Shape;
use crate::data::raw::Layout;

/// The mean length of an access's runs is measured on this much of it.
const SAMPLE_BYTES: usize = 1 << 20;

/// Which bytes of a file a rank sees.
#[derive(Clone, Debug)]
pub struct FileView {
    displacement: u64,
    /// `None`: every byte from the displacement on.
    tile: Option<Tile>,
}

#[derive(Clone, Debug)]
struct Tile {
    shape: Arc<Shape>,
    /// From one copy to the next.
    extent: i64,
    ascends: bool,
}

impl FileView {
    pub(super) const WHOLE: Self = Self { displacement: 0, tile: None };

    /// Copies of `tile`, `extent` bytes apart, from `displacement` on.
    pub fn new(displacement: u64, tile: Layout, extent: i64) -> Self {
        Self::of_shape(displacement, tile.0, extent)
    }

    pub(super) fn of_shape(displacement: u64, shape: Arc<Shape>, extent: i64) -> Self {
        let has_no_gap = shape.is_contiguous() && extent > 0 && shape.bytes() as i64 == extent;
        match displacement.checked_add_signed(shape.span().start as i64) {
            Some(displacement) if has_no_gap => Self { displacement, tile: None },
            _ => {
                let tile = Tile { ascends: shape.ascends(), shape, extent };
                Self { displacement, tile: Some(tile) }
            }
        }
    }

    /// Whether it picks no byte.
    pub fn is_empty(&self) -> bool {
        self.tile.as_ref().is_some_and(|tile| tile.shape.bytes() == 0)
    }

    /// The file offset of a position in the stream.
    pub fn locate(&self, position: u64) -> i128 {
        let origin = i128::from(self.displacement);
        let Some(Tile { shape, extent, .. }) = &self.tile else {
            return origin + i128::from(position);
        };
        let Some(copy) = position.checked_div(shape.bytes() as u64) else { return origin };
        let (within, mut offset) = ((position % shape.bytes() as u64) as usize, 0);
        shape.for_each_run(within..within + 1, |at, _| offset = at);
        origin + i128::from(copy) * i128::from(*extent) + offset as i128
    }

    /// The first of `positions` that lies at `offset` or beyond, or else their end.
    fn first_from(&self, offset: u64, positions: Range<u64>) -> u64 {
        let Range { start: mut low, end: mut high } = positions;
        while low < high {
            let middle = low + (high - low) / 2;
            if self.locate(middle) < offset.into() { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The length of the stream in a file of `bytes`.
    pub fn length_in(&self, bytes: u64) -> u64 {
        match &self.tile {
            Some(Tile { shape, extent, .. }) if *extent <= 0 || self.is_empty() => {
                self.first_from(bytes, 0..shape.bytes() as u64)
            }
            _ => self.first_from(bytes, 0..i64::MAX as u64),
        }
    }

    /// `bytes` of the stream from `start` on, unless they lie outside every file.
    pub(super) fn access(&self, start: u64, bytes: usize) -> io::Result<Access<'_>> {
        let mut access = Access { view: self, start, bytes, bounds: 0..0, ascends: true };
        if bytes == 0 {
            return Ok(access);
        }
        let outside = || invalid("the access lies outside the offsets that a file can have");
        let last = start.checked_add(bytes as u64 - 1).filter(|_| !self.is_empty());
        let last = last.ok_or_else(outside)?;
        let mut bounds = self.locate(start)..self.locate(last) + 1;
        if let Some(Tile { shape, extent, ascends }) = &self.tile {
            let span = shape.span();
            let copies = [start, last].map(|position| position / shape.bytes() as u64);
            let follow = copies[0] == copies[1] || *extent as i128 >= span.len() as i128;
            access.ascends = *ascends && follow;
            if !access.ascends {
                let [one, other] = copies
                    .map(|copy| self.displacement as i128 + copy as i128 * i128::from(*extent));
                bounds = one.min(other) + span.start as i128..one.max(other) + span.end as i128;
            }
        }
        if bounds.start < 0 || bounds.end > i64::MAX.into() {
            return Err(outside());
        }
        Ok(Access { bounds: bounds.start as u64..bounds.end as u64, ..access })
    }
}

/// The part of a stream that one call reads or writes. Its bytes count from 0, as those of the
/// buffer's packed form do.
#[derive(Clone)]
pub(super) struct Access<'t> {
    view: &'t FileView,
    start: u64,
    pub(super) bytes: usize,
    /// File offsets that include all its runs.
    pub(super) bounds: Range<u64>,
    /// Each run lies beyond the one before.
    pub(super) ascends: bool,
}

impl Access<'_> {
    /// The file offset of one of its bytes.
    pub(super) fn locate(&self, byte: usize) -> u64 {
        self.view.locate(self.start + byte as u64) as u64
    }

    /// How many of its bytes lie before `offset`, if it ascends.
    pub(super) fn bytes_before(&self, offset: u64) -> usize {
        if offset >= self.bounds.end {
            return self.bytes;
        }
        (self.view.first_from(offset, self.start..self.start + self.bytes as u64) - self.start)
            as usize
    }

    /// Visits, as (file offset, length), the runs behind `part`, in order.
    pub(super) fn for_each_run(&self, part: Range<usize>, mut visit: impl FnMut(u64, usize)) {
        if part.is_empty() {
            return;
        }
        let Some(Tile { shape, extent, .. }) = &self.view.tile else {
            return visit(self.locate(part.start), part.len());
        };
        let (position, mut left) = (self.start + part.start as u64, part.len());
        let copy = position / shape.bytes() as u64;
        let mut within = (position % shape.bytes() as u64) as usize;
        // These may wrap: only their sums with offsets within the tile are known to be in range.
        let mut origin = self.view.displacement.wrapping_add(copy.wrapping_mul(*extent as u64));
        let (mut run_start, mut run_bytes) = (self.locate(part.start), 0);
        while left > 0 {
            let taken = left.min(shape.bytes() - within);
            shape.for_each_run(within..within + taken, |offset, bytes| {
                let offset = origin.wrapping_add(offset as u64);
                if offset != run_start + run_bytes as u64 {
                    visit(run_start, run_bytes);
                    (run_start, run_bytes) = (offset, 0);
                }
                run_bytes += bytes;
            });
            (left, within, origin) = (left - taken, 0, origin.wrapping_add(*extent as u64));
        }
        visit(run_start, run_bytes);
    }

    /// The mean length of its first runs.
    pub(super) fn run_bytes(&self) -> usize {
        let (sample, mut runs) = (self.bytes.min(SAMPLE_BYTES), 0);
        self.for_each_run(0..sample, |_, _| runs += 1);
        sample / usize::max(runs, 1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_access_has_the_offsets_of_plain_nested_loops(
            blocks in prop::collection::vec((0..20_isize, 1..6_usize), 1..3),
            loops in prop::collection::vec((1..4_usize, 0..40_isize), 0..3),
            extent in 0..200_i64,
            (start, bytes, end) in (0..50_usize, 0..100_usize, 0..600_u64),
        ) {
            let repeat = |shape: Shape, (count, stride)| shape.repeated(count, stride).unwrap();
            let shape = Arc::new(loops.into_iter().fold(Shape::new(blocks, []).unwrap(), repeat));
            let mut tile = Vec::new();
            shape.for_each_run(0..shape.bytes(), |at, bytes| tile.extend(at as u64..at as u64 + bytes as u64));
            let stream = (0..).flat_map(|copy| tile.iter().map(move |at| 7 + copy * extent as u64 + at));
            let expected = Vec::from_iter(stream.skip(start).take(bytes));

            let view = FileView::of_shape(7, shape, extent);
            let (access, mut visited) = (view.access(start as u64, bytes).unwrap(), Vec::new());
            access.for_each_run(0..bytes, |at, bytes| visited.extend(at..at + bytes as u64));
            prop_assert_eq!(&visited, &expected);
            prop_assert!(expected.iter().all(|at| access.bounds.contains(at)));
            if access.ascends {
                prop_assert!(expected.is_sorted_by(|one, next| one < next));
                prop_assert_eq!(access.bytes_before(end), expected.partition_point(|&at| at < end));
            }
        }
    }
}
