//! Type maps: where a datatype's bytes lie, which values they are, and its bounds.

use std::cmp::Reverse;
use std::ops::Range;

use rmpi::abi_support::{Joiner, Label, Layout, Shape};

use super::{Basic, Signature};
use crate::prelude::*;

#[cold]
pub fn too_large() -> Error {
    Error::new(ERR_VALUE_TOO_LARGE, format_args!("a size or displacement overflows 64 bits"))
}

#[derive(Clone, Default)]
pub struct TypeMap {
    pub shape: Shape,
    pub signature: Signature,
    /// The standard's size.
    pub bytes: i64,
    /// From the lower to the upper bound.
    pub bounds: Range<i64>,
    /// Each says that a bound was set, by resizing or by `MPI_LB` or `MPI_UB`, and outranks the data's.
    has_lower_marker: bool,
    has_upper_marker: bool,
    pub alignment: usize,
    /// The predefined datatype that it consists of, if there is just one.
    pub uniform: Option<Datatype>,
}

fn moved(range: &Range<i64>, start_by: i64, end_by: i64) -> Result<Range<i64>> {
    let ends = range.start.checked_add(start_by).zip(range.end.checked_add(end_by));
    let ends = ends.filter(|(start, end)| end.checked_sub(*start).is_some());
    ends.map(|(start, end)| start..end).ok_or_else(too_large)
}

impl TypeMap {
    pub(super) fn basic(basic: &'static Basic) -> Self {
        Self {
            shape: Shape::run(0, basic.bytes() as usize).expect("it is small"),
            signature: Signature::value(basic),
            bytes: basic.bytes(),
            bounds: 0..basic.bytes(),
            alignment: basic.number.bytes() as usize,
            uniform: Some(basic.handle),
            ..Self::default()
        }
    }

    /// Of `MPI_LB` or `MPI_UB`.
    pub(super) fn marker(marker: Datatype) -> Self {
        Self { has_lower_marker: marker == LB, has_upper_marker: marker == UB, ..Self::default() }
    }

    pub(super) fn pair(pair: Datatype, value: Datatype, index: Datatype) -> Self {
        let [value, index] =
            [value, index].map(|part| Self::basic(Basic::of(part).expect("it is basic")));
        let offset = value.bytes.max(index.bytes);
        let map = Self::joined([Ok(value), index.shifted(offset)]).and_then(Self::padded);
        Self { uniform: Some(pair), ..map.expect("it is small") }
    }

    #[inline]
    pub fn extent(&self) -> i64 {
        self.bounds.end - self.bounds.start
    }

    /// From the true lower to the true upper bound.
    pub fn data(&self) -> Range<i64> {
        self.shape.span().start as i64..self.shape.span().end as i64
    }

    /// `count` copies, `stride` bytes apart.
    pub fn repeated(&self, count: i64, stride: i64) -> Result<Self> {
        if length(count)? == 0 {
            return Ok(Self::default());
        }
        let reach = (count - 1).checked_mul(stride).ok_or_else(too_large)?;
        let shape = self.shape.repeated(count as usize, stride as isize).ok_or_else(too_large)?;
        let bounds = match self.has_bounds() {
            true => moved(&self.bounds, reach.min(0), reach.max(0))?,
            false => self.bounds.clone(),
        };
        let (bytes, signature) = (shape.bytes() as i64, self.signature.repeated(count));
        Ok(Self { shape, signature, bytes, bounds, ..*self })
    }

    /// `count` copies, an extent apart.
    pub fn contiguous(&self, count: i64) -> Result<Self> {
        self.repeated(count, self.extent())
    }

    pub fn shifted(mut self, by: i64) -> Result<Self> {
        if self.has_bounds() {
            self.bounds = moved(&self.bounds, by, by)?;
        }
        Ok(Self { shape: self.shape.shifted(by as isize).ok_or_else(too_large)?, ..self })
    }

    pub fn resized(&self, lower_bound: i64, extent: i64) -> Result<Self> {
        let bounds = moved(&(lower_bound..lower_bound), 0, extent)?;
        Ok(Self { bounds, has_lower_marker: true, has_upper_marker: true, ..self.clone() })
    }

    /// With the padding at the end that a C struct has.
    pub fn padded(mut self) -> Result<Self> {
        if !self.has_upper_marker && self.alignment > 1 {
            let padding = (-self.extent()).rem_euclid(self.alignment as i64);
            self.bounds = moved(&self.bounds, 0, padding)?;
        }
        Ok(self)
    }

    /// One after the other.
    pub fn joined(parts: impl IntoIterator<Item = Result<Self>>) -> Result<Self> {
        let (mut map, mut joiner, mut signatures) = (Self::default(), Joiner::default(), vec![]);
        for part in parts {
            let part = part?;
            if !part.has_bounds() {
                continue;
            }
            let so_far = if map.has_bounds() { &map } else { &part };
            let lower = |map: &Self| (map.has_lower_marker, Reverse(map.bounds.start));
            let upper = |map: &Self| (map.has_upper_marker, map.bounds.end);
            let (lower, upper) = (lower(so_far).max(lower(&part)), upper(so_far).max(upper(&part)));
            (map.has_lower_marker, Reverse(map.bounds.start)) = lower;
            (map.has_upper_marker, map.bounds.end) = upper;
            if part.bytes > 0 {
                joiner.push(&part.shape).ok_or_else(too_large)?;
                map.uniform =
                    part.uniform.filter(|_| map.bytes == 0 || map.uniform == part.uniform);
                map.alignment = map.alignment.max(part.alignment);
                map.bytes += part.bytes;
                part.signature.append_to(&mut signatures);
            }
        }
        let (shape, signature) = (joiner.finish(), Signature::joined(signatures));
        Ok(Self { shape, signature, bounds: moved(&map.bounds, 0, 0)?, ..map })
    }

    fn has_bounds(&self) -> bool {
        self.bytes > 0 || self.has_lower_marker || self.has_upper_marker
    }

    /// That of all its values if they agree, and else one that matches everything but another
    /// format of `long double`.
    pub(super) fn label(&self) -> Label {
        let labels = || self.signature.census().map(|(_, basic)| basic.label());
        match labels().next() {
            Some(first) if labels().all(|label| label == first) => first,
            _ if labels().any(|label| label == Label::X87) => Label::WITH_X87,
            _ if labels().any(|label| label == Label::QUAD) => Label::WITH_QUAD,
            _ => Label::BYTES,
        }
    }

    pub fn layout(&self, count: i64) -> Result<Layout> {
        let shape = self.shape.repeated(count as usize, self.extent() as isize);
        shape.map(Layout::from).ok_or_else(too_large)
    }

    /// How many basic values the first `bytes` of a buffer hold. `None` if the last is cut off.
    pub fn values_in(&self, bytes: i64) -> Option<i64> {
        let (values, rest) = self.signature.measure(bytes, &Basic::bytes, &|_| 1)?;
        (rest == 0).then_some(values)
    }

    /// How many bytes the first `values` basic values of a buffer take.
    pub fn bytes_in(&self, values: i64) -> Option<i64> {
        let (bytes, rest) = self.signature.measure(values, &|_| 1, &Basic::bytes)?;
        (rest == 0).then_some(bytes)
    }
}
