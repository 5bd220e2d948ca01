//! Where in a target's part an access goes.

use std::ops::Range;

use crate::data::Shape;

/// Offsets wrap, so that one before the part's start lies far beyond its end.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) offset: usize,
    /// The length of the packed form, which may be only the start of `shape`'s.
    pub(crate) bytes: usize,
    /// `None`: `bytes` in a row from `offset`.
    pub(crate) shape: Option<&'a Shape>,
}

impl Place<'_> {
    /// The offset and length of the stretch that it lies in.
    #[inline]
    pub(crate) fn reach(&self) -> (usize, usize) {
        match self.shape {
            None => (self.offset, self.bytes),
            Some(shape) => {
                let Range { start, end } = shape.span();
                (self.offset.wrapping_add_signed(start), end.abs_diff(start))
            }
        }
    }

    /// Visits, as (offset, length), the runs behind `packed`.
    pub(crate) fn for_each_run(&self, packed: Range<usize>, mut visit: impl FnMut(usize, usize)) {
        match self.shape {
            None => visit(self.offset.wrapping_add(packed.start), packed.len()),
            Some(shape) => shape.for_each_run(packed, |offset, bytes| {
                visit(self.offset.wrapping_add_signed(offset), bytes)
            }),
        }
    }

    /// Cuts the packed form into whole elements of about `bytes_max` together.
    pub(crate) fn batches(
        &self,
        bytes_max: usize,
        element_bytes: usize,
    ) -> impl Iterator<Item = Range<usize>> + use<> {
        let (step, bytes) = ((bytes_max / element_bytes).max(1) * element_bytes, self.bytes);
        (0..bytes).step_by(step).map(move |start| start..bytes.min(start + step))
    }
}
