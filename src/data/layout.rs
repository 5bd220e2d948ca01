//! Scattered parts of a slice, as buffers.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use super::datatype::{Datatype, Form, packed_bytes};
use super::shape::{Joiner, Loop, Shape};
use super::strides::{Spacing, item_shape, repeat};
use super::view::{View, ViewMut};
use crate::{Error, Result};

/// Which elements of a slice make a message, and in which order: MPI's derived datatype.
///
/// A layout borrows nothing, so one serves many slices. [`view`](Self::view) and
/// [`view_mut`](Self::view_mut) put it on one, and give a buffer for any send or receive. The
/// message is just the elements, so the other side may use another layout, or none.
///
/// ```
/// use rmpi::Layout;
///
/// rmpi::local(2, |world| {
///     if world.rank() == 0 {
///         return world.send(1, 0, &[7, 8]);
///     }
///     let mut grid = [0; 2 * 3];
///     let last_column = Layout::subarray([2, 3], [0..2, 2..3])?;
///     world.recv_into(0, 0, &mut last_column.view_mut(&mut grid)?)?;
///     assert_eq!(grid, [0, 0, 7, 0, 0, 8]);
///     Ok(())
/// })?;
/// # Ok::<(), rmpi::Error>(())
/// ```
#[derive(Clone)]
pub struct Layout<T> {
    shape: Arc<Shape>,
    /// The fewest elements that a slice must have.
    extent: usize,
    /// An index that it names twice.
    repeated: Option<usize>,
    element: PhantomData<T>,
}

impl<T: Datatype> Layout<T> {
    /// `count` blocks, of which the first is `block` and each starts `stride` elements after the one
    /// before: `MPI_Type_vector`. Column `j` of a grid is `strided(j..j + 1, rows, columns)`.
    #[track_caller]
    pub fn strided(block: Range<usize>, count: usize, stride: usize) -> Result<Self> {
        let repeated = (count > 1 && stride < block.len()).then(|| block.start + stride);
        Self::new(&[block], &[(count, stride)], repeated)
    }

    /// These blocks, in this order: `MPI_Type_indexed`.
    #[track_caller]
    pub fn indexed(blocks: impl IntoIterator<Item = Range<usize>>) -> Result<Self> {
        let blocks = Vec::from_iter(blocks);
        let mut sorted = Vec::from_iter(blocks.iter().filter(|block| !block.is_empty()));
        sorted.sort_unstable_by_key(|block| block.start);
        let overlap = sorted.windows(2).find(|pair| pair[1].start < pair[0].end);
        Self::new(&blocks, &[], overlap.map(|pair| pair[1].start))
    }

    /// The box `ranges` of a row-major array of `shape`: `MPI_Type_create_subarray`.
    #[track_caller]
    pub fn subarray<const D: usize>(shape: [usize; D], ranges: [Range<usize>; D]) -> Result<Self> {
        let (mut first, mut stride, mut loops) = (0, 1_usize, Vec::new());
        for (range, &length) in ranges.iter().zip(&shape).rev() {
            if range.start > range.end || range.end > length {
                return Err(Error::argument(format!(
                    "the subarray {ranges:?} is not within an array of shape {shape:?}"
                )));
            }
            loops.push((range.len(), stride));
            let Some(outer_stride) = stride.checked_mul(length) else { return Err(too_large()) };
            // An empty range may start at the very end, and picks nothing wherever it starts.
            first += if range.is_empty() { 0 } else { range.start * stride };
            stride = outer_stride;
        }
        let first_element = first..first + 1;
        Ok(Self { extent: stride, ..Self::new(&[first_element], &loops, None)? })
    }

    /// `loops` are counts and strides, innermost first.
    #[track_caller]
    fn new(
        blocks: &[Range<usize>],
        loops: &[(usize, usize)],
        repeated: Option<usize>,
    ) -> Result<Self> {
        let shape = shape_of(T::FORM, blocks, loops)?;
        let extent = (shape.span().end as usize).div_ceil(size_of::<T>());
        Ok(Self { shape: Arc::new(shape), extent, repeated, element: PhantomData })
    }

    /// How many elements it picks.
    pub fn count(&self) -> usize {
        self.shape.bytes() / packed_bytes::<T>()
    }

    /// Its elements of `values`, to send. Fails if `values` is too short.
    #[track_caller]
    pub fn view<'a>(&self, values: &'a [T]) -> Result<View<'a, T>> {
        Ok(View::within(values, self.shape_to_read(values.len())?))
    }

    /// Its elements of `values`, to receive into. Fails if `values` is too short, or if the layout
    /// names an element twice.
    #[track_caller]
    pub fn view_mut<'a>(&self, values: &'a mut [T]) -> Result<ViewMut<'a, T>> {
        let shape = self.shape_to_write(values.len())?;
        Ok(ViewMut::within(values, shape))
    }

    /// Its shape, and an index that it names twice if there is one.
    pub(crate) fn shape_and_repeat(&self) -> (&Arc<Shape>, Option<usize>) {
        (&self.shape, self.repeated)
    }

    /// Its shape, for sending from a slice of `length` elements.
    #[track_caller]
    pub(crate) fn shape_to_read(&self, length: usize) -> Result<Arc<Shape>> {
        if length >= self.extent {
            return Ok(self.shape.clone());
        }
        Err(Error::argument(format!(
            "the layout needs a slice of {} elements, but this one has {length}",
            self.extent
        )))
    }

    /// The same, for receiving into one.
    #[track_caller]
    pub(crate) fn shape_to_write(&self, length: usize) -> Result<Arc<Shape>> {
        let shape = self.shape_to_read(length)?;
        let Some(index) = self.repeated else { return Ok(shape) };
        Err(Error::argument(format!(
            "the layout names element {index} twice, so it can only be sent from"
        )))
    }
}

/// The `blocks` of a slice of `form`s, within `loops`: counts and strides, innermost first.
#[track_caller]
pub(crate) fn shape_of(
    form: &'static Form,
    blocks: &[Range<usize>],
    loops: &[(usize, usize)],
) -> Result<Shape> {
    if let Some(block) = blocks.iter().find(|block| block.start > block.end) {
        return Err(Error::argument(format!("the block {block:?} ends before it starts")));
    }
    let bytes = |elements: usize| isize::try_from(elements.checked_mul(form.bytes)?).ok();
    let in_bytes = || {
        let (item, mut joiner) = (item_shape(form), Joiner::default());
        for block in blocks {
            joiner.push(&item.repeated(block.len(), bytes(1)?)?.shifted(bytes(block.start)?)?)?;
        }
        let loops = loops.iter().map(|&(count, step)| Some(Loop { count, stride: bytes(step)? }));
        repeat(joiner.finish(), &loops.collect::<Option<Vec<_>>>()?, Spacing::Together)
    };
    match in_bytes() {
        Some(shape) => Ok(shape),
        None => Err(too_large()),
    }
}

#[track_caller]
fn too_large() -> Error {
    Error::argument(format!("the layout spans more than {} bytes", isize::MAX))
}

impl<T: Datatype> fmt::Debug for Layout<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut layout = f.debug_struct("Layout");
        layout.field("count", &self.count()).field("extent", &self.extent).finish_non_exhaustive()
    }
}
